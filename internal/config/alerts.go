package config

import (
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/ini/value"
)

func readAlerts(s *reader.Section) alert.Settings {
	a := alert.Settings{
		Window: 5 * time.Minute, Factor: 5, BanFloor: 20, LoginFloor: 100, LoginJails: []string{"nginx-login", "nginx-http-auth"},
		RepeatOffences: 3, RefusedShare: 0.05, RefusedFloor: 50,
	}
	for _, kind := range []alert.ReceiverKind{alert.Webhook, alert.Slack, alert.Alertmanager} {
		var written, filed []string
		reader.Key(s, string(kind)+"_url", &written, parseReceivers)
		reader.Key(s, string(kind)+"_url_file", &filed, reader.SecretFile(s.Loader, parseReceivers))
		for _, address := range append(written, filed...) {
			a.Receivers = append(a.Receivers, alert.Receiver{Kind: kind, URL: address})
		}
	}
	reader.Key(s, "window", &a.Window, duration.ParseWindow)
	if a.Window < 5*time.Second || a.Window > time.Hour {
		s.Mistake(s.At("window"), "window: write a duration from 5s to 1h")
	}
	reader.Key(s, "factor", &a.Factor, value.Positive)
	reader.Key(s, "ban_floor", &a.BanFloor, value.Between(1, 1e9))
	reader.Key(s, "login_floor", &a.LoginFloor, value.Between(1, 1e9))
	reader.Key(s, "login_jails", &a.LoginJails, value.ListOf(value.Name))
	reader.Key(s, "repeat_offences", &a.RepeatOffences, value.Between(2, 1e9))
	reader.Key(s, "refused_share", &a.RefusedShare, parsePercentage)
	reader.Key(s, "refused_floor", &a.RefusedFloor, value.Between(1, 1e9))
	reader.Key(s, "disable", &a.Disabled, value.ListOf(value.OneOf(alert.Names...)))
	s.RefuseUnknown()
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
	percent, err := value.Positive(strings.TrimSpace(number))
	if err != nil || !marked || percent > 100 {
		return 0, errors.New("write a percentage, such as 5%")
	}
	return percent / 100, nil
}
