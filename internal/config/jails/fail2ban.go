package jails

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
	"github.com/edgeban/edgeban/internal/jail"
)

// This file reads what fail2ban's jails say and ours need not.

// jailFallbacks let a jail.local work without fail2ban's jail.conf.
var jailFallbacks = map[string]string{
	"nginx_access_log": defaultAccessLog, "nginx_error_log": "/var/log/nginx/error.log",
	"sshd_log": "/var/log/auth.log", "sshd_backend": "auto", "backend": "auto", "default_backend": "auto",
	"banaction": "nftables", "banaction_allports": "nftables-allports",
	"action_": "%(banaction)s", "action_mw": "%(action_)s mail", "action_mwl": "%(action_)s mail",
	"mode": "normal", "port": "http,https", "protocol": "tcp", "chain": "", "sender": "", "destemail": "", "mta": "sendmail",
	"fail2ban_version": "", "fail2ban_confpath": "/etc/fail2ban",
}

var (
	// idleKeys change nothing here: they are for actions, or ask for what edgeban always or never does.
	idleKeys = strings.Fields(`usedns ignoreself ignorecache maxmatches journalmatch logtype mode protocol chain blocktype returntype
		destemail sender sendername mta fail2ban_agent cfemail cfapikey cfuser cftoken`)
	firewallAction = regexp.MustCompile(`^(?i)(nftables|iptables|firewallcmd|ufw)`)
	allPortsAction = regexp.MustCompile(`^(?i)(.*allports.*|ufw)$`)
)

// isVariable tells a key that is there to be referred to from one that is mistyped.
func isVariable(l *reader.Loader, doc *ini.Document, v *ini.Value) bool {
	if _, fallsBack := jailFallbacks[v.Key]; fallsBack || slices.Contains(idleKeys, v.Key) || strings.HasPrefix(v.Key, "action_") || slices.Contains(l.Included, v.File) {
		return true
	}
	refers := func(other *ini.Value) bool { return strings.Contains(strings.ToLower(other.Text), "("+v.Key+")s") }
	return slices.ContainsFunc(doc.Sections, func(s *ini.Section) bool { return slices.ContainsFunc(s.Values, refers) })
}

// readFail2banKeys returns what keeps a jail from running here.
func readFail2banKeys(s *reader.Section, j *jail.Settings) (unsupported []reader.Finding) {
	text := func(key string) string {
		if v := s.Value(key); v != nil {
			return v.Text
		}
		return ""
	}
	if text("ignorecommand") != "" {
		unsupported = append(unsupported, reader.Finding{Position: s.At("ignorecommand"), Message: "ignorecommand is not supported, and without it the wrong clients would be banned"})
	}
	if journal := strings.HasPrefix(strings.ToLower(text("backend")), "systemd"); journal && len(j.Logs) == 0 {
		unsupported = append(unsupported, reader.Finding{Position: s.At("backend"), Message: "the journal backend is not supported, and there is no logpath"})
	} else if journal {
		s.Warn(s.At("backend"), "the journal backend is not supported, so logpath is read in its place")
	}
	if encoding := strings.ToLower(text("logencoding")); !slices.Contains([]string{"", "auto", "utf-8", "utf8", "ascii"}, encoding) {
		s.Warn(s.At("logencoding"), "logencoding is not supported: logs are read as UTF-8")
	}
	if text("bantime.formula") != "" {
		s.Warn(s.At("bantime.formula"), "bantime.formula is not supported, so bans double: use bantime.multipliers for other steps")
	}
	if overall, _ := value.Bool(text("bantime.overalljails")); overall {
		s.Warn(s.At("bantime.overalljails"), "bantime.overalljails is not supported: each jail remembers only its own offences")
	}
	return append(unsupported, readActions(s, j)...)
}

func readActions(s *reader.Section, j *jail.Settings) (unsupported []reader.Finding) {
	key := "action"
	s.Raw("banaction")
	if s.Raw(key) == nil {
		key = "banaction"
	}
	var actions []reader.Invocation
	reader.Key(s, key, &actions, reader.ParseInvocations)
	if s.Raw(key) == nil {
		return nil
	}
	var ports []string
	for _, action := range actions {
		switch {
		case !firewallAction.MatchString(action.Name):
			s.Warn(s.At(key), fmt.Sprintf("the action %s is not supported, and is not run: for notice of bans, set up [alerts]", action.Name))
		case strings.EqualFold(action.Options["blocktype"], "RETURN") || strings.EqualFold(action.Options["blocktype"], "ACCEPT"):
			unsupported = append(unsupported, reader.Finding{Position: s.At(key), Message: "an action that lets clients in is not supported"})
		case allPortsAction.MatchString(action.Name) || strings.EqualFold(action.Options["type"], "allports"):
			ports = append(ports, string(banner.AllPorts))
		default:
			ports = append(ports, cmp.Or(action.Options["port"], string(j.Ports)))
		}
	}
	if len(ports) == 0 && s.Raw("enforce") == nil {
		j.Enforce = banner.Observe
		s.Warn(s.At(key), fmt.Sprintf("[%s] has no firewall action, so it only observes: add enforce = drop, or enforce = http behind a CDN", j.Name))
	} else if parsed, err := banner.ParsePorts(strings.Join(ports, ",")); err == nil {
		j.Ports = parsed
	} else if len(ports) > 0 {
		s.Mistake(s.At(key), key+": "+err.Error())
	}
	return unsupported
}

// applyRecidive turns fail2ban's jail for repeaters, which reads fail2ban's own log, into escalation.
func applyRecidive(l *reader.Loader, recidive *jail.Settings, at ini.Position, jails []*jail.Settings) {
	longest := recidive.Policy.Ladder[len(recidive.Policy.Ladder)-1].Duration
	for _, j := range jails {
		if j.Policy.Escalation == nil {
			j.Policy.Escalation = &detector.Escalation{Max: longest}
		}
	}
	l.Warn(at, fmt.Sprintf("[%s] is no jail here: instead, the bans of every jail double for repeaters, up to %s", recidive.Name, duration.Format(longest)))
}
