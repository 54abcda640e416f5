package config

import (
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/duration"
)

func readAlerts(s *section) alert.Settings {
	a := alert.Settings{
		Window: 5 * time.Minute, Factor: 5, BanFloor: 20, LoginFloor: 100, LoginJails: []string{"nginx-login", "nginx-http-auth"},
		RepeatOffences: 3, RefusedShare: 0.05, RefusedFloor: 50,
	}
	for _, kind := range []alert.ReceiverKind{alert.Webhook, alert.Slack, alert.Alertmanager} {
		var written, filed []string
		read(s, string(kind)+"_url", &written, parseReceivers)
		read(s, string(kind)+"_url_file", &filed, secretFile(s.loader, parseReceivers))
		for _, address := range append(written, filed...) {
			a.Receivers = append(a.Receivers, alert.Receiver{kind, address})
		}
	}
	read(s, "window", &a.Window, duration.ParseWindow)
	if a.Window < 5*time.Second || a.Window > time.Hour {
		s.mistake(s.at("window"), "window: write a duration from 5s to 1h")
	}
	read(s, "factor", &a.Factor, parsePositive)
	read(s, "ban_floor", &a.BanFloor, between(1, 1e9))
	read(s, "login_floor", &a.LoginFloor, between(1, 1e9))
	read(s, "login_jails", &a.LoginJails, listOf(parseName))
	read(s, "repeat_offences", &a.RepeatOffences, between(2, 1e9))
	read(s, "refused_share", &a.RefusedShare, parsePercentage)
	read(s, "refused_floor", &a.RefusedFloor, between(1, 1e9))
	read(s, "disable", &a.Disabled, listOf(oneOf(alert.Names...)))
	s.refuseUnknown()
	return a
}

// parseReceivers never quotes an address, which may be a secret.
func parseReceivers(text string) (addresses []string, _ error) {
	for address := range strings.FieldsSeq(strings.ReplaceAll(text, ",http", " http")) {
		u, err := url.Parse(strings.TrimSuffix(address, ","))
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
			return nil, errors.New("write addresses that begin with https:// or http://")
		}
		addresses = append(addresses, u.String())
	}
	return addresses, nil
}

func parsePercentage(text string) (float64, error) {
	number, marked := strings.CutSuffix(text, "%")
	percent, err := parsePositive(strings.TrimSpace(number))
	if err != nil || !marked || percent > 100 {
		return 0, errors.New("write a percentage, such as 5%")
	}
	return percent / 100, nil
}
