package jails

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/action"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/hostnames"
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
	"action_": "%(banaction)s", "action_mw": "%(action_)s mail" + mailOptions, "action_mwl": "%(action_)s mail-lines" + mailOptions,
	"action_cf_mwl": `cloudflare[cfuser="%(cfemail)s", cftoken="%(cfapikey)s"] mail-lines` + mailOptions,
	"postfix_log":   "/var/log/mail.log", "postfix_backend": "auto", "dovecot_log": "/var/log/mail.log", "dovecot_backend": "auto",
	"mode": "normal", "port": "http,https", "protocol": "tcp", "chain": "", "sender": "", "destemail": "", "mta": "sendmail",
	"fail2ban_version": "",
}

const mailOptions = `[dest="%(destemail)s", sender="%(sender)s"]`

// fallbacksIn adds the folder, to which fail2ban's scripts have been copied with its files.
func fallbacksIn(dir string) map[string]string {
	fallbacks := maps.Clone(jailFallbacks)
	fallbacks["fail2ban_confpath"] = strings.ReplaceAll(dir, "%", "%%")
	return fallbacks
}

var (
	// idleKeys change nothing here: they are for actions, or ask for what edgeban always or never does.
	idleKeys = strings.Fields(`usedns ignoreself ignorecache maxmatches logtype mode protocol chain blocktype returntype
		destemail sender sendername mta fail2ban_agent cfemail cfapikey cfuser cftoken`)
)

// isVariable tells a key that is there to be referred to from one that is mistyped.
func isVariable(l *reader.Loader, scope *reader.Scope, v *ini.Value) bool {
	if _, fallsBack := scope.Fallbacks[v.Key]; fallsBack || slices.Contains(idleKeys, v.Key) || strings.HasPrefix(v.Key, "action_") || slices.Contains(l.Included, v.File) {
		return true
	}
	refers := func(other *ini.Value) bool { return strings.Contains(strings.ToLower(other.Text), "("+v.Key+")s") }
	return slices.ContainsFunc(scope.Doc.Sections, func(s *ini.Section) bool { return slices.ContainsFunc(s.Values, refers) })
}

// readFail2banKeys returns what keeps a jail from running here.
func readFail2banKeys(s *reader.Section, j *jail.Settings, host *Host) (unsupported []reader.Finding) {
	text := func(key string) string {
		if v := s.Value(key); v != nil {
			return v.Text
		}
		return ""
	}
	var err error
	j.Actions.Ignore, err = action.Compile(text("ignorecommand"), nil)
	if err != nil { // without it the wrong clients would be banned
		unsupported = append(unsupported, reader.Finding{Position: s.At("ignorecommand"), Message: "ignorecommand: " + err.Error()})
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
	return append(unsupported, readActions(s, j, host)...)
}

// completeRecidive sets up fail2ban's jail for repeaters, which reads fail2ban's own log. Here it counts the bans themselves.
func completeRecidive(s *reader.Section, j *jail.Settings) {
	j.CountsBans = true
	j.Logs = nil
	j.Witnesses = nil
	if s.Own.Value("bantime") == nil && s.Own.Value("lockout") == nil {
		j.Policy.Ladder = []detector.Rung{{Strikes: j.Policy.Ladder[0].Strikes, Duration: 7 * duration.Day}}
	}
	if s.Own.Value("findtime") == nil {
		j.Policy.Window = duration.Day
	}
	if s.Own.Value("port") == nil && s.Own.Value("action") == nil {
		j.Ports = banner.AllPorts
	}
}

// readIgnoreIP takes the host names out, and leaves the rest to be read as ranges.
func readIgnoreIP(s *reader.Section, j *jail.Settings) {
	reader.Key(s, "ignoreip", &j.Ignore, func(text string) ([]netip.Prefix, error) {
		var ranges []string
		for _, item := range ini.List(text) {
			if _, err := s.Ranges(item); err != nil && hostnames.IsName(item) {
				j.IgnoreNames = append(j.IgnoreNames, strings.ToLower(item))
			} else {
				ranges = append(ranges, item)
			}
		}
		return s.Ranges(strings.Join(ranges, " "))
	})
	j.IgnoreAt = s.At("ignoreip")
}
