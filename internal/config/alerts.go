package config

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/ini/value"
	"github.com/edgeban/edgeban/internal/mail"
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
	a.Mail = readMail(s)
	if a.Mail.Server != nil && len(a.Mail.To) > 0 {
		a.Receivers = append(a.Receivers, alert.Receiver{Kind: alert.Mail, URL: "smtp://" + net.JoinHostPort(a.Mail.Server.Host, strconv.Itoa(a.Mail.Server.Port))})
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

func readMail(s *reader.Section) (m mail.Settings) {
	var filed *mail.Server
	var from []string
	reader.Key(s, "smtp_url", &m.Server, mail.ParseServer)
	reader.Key(s, "smtp_url_file", &filed, reader.SecretFile(s.Loader, mail.ParseServer))
	reader.Key(s, "mail_from", &from, mail.ParseAddresses)
	reader.Key(s, "mail_to", &m.To, mail.ParseAddresses)
	m.Server = cmp.Or(filed, m.Server)
	m.From = cmp.Or(from...)
	switch hasServer := s.Raw("smtp_url") != nil || s.Raw("smtp_url_file") != nil; {
	case len(from) > 1:
		s.Mistake(s.At("mail_from"), "mail_from: write one address, such as edgeban@example.com or Edge <edgeban@example.com>")
	case len(m.To) > 0 && !hasServer:
		s.Warn(s.At("mail_to"), "no mail is sent without a server: add smtp_url, such as smtp://localhost")
	case m.Server != nil && s.Raw("mail_to") == nil:
		s.Warn(s.At("smtp_url"), "alerts are not mailed without mail_to: add it, or leave it empty if only the jails' mail actions are to use smtp_url")
	}
	return m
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
