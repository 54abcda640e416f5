package journal

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestAJournalmatchAsPeopleWriteIt(t *testing.T) {
	for text, want := range map[string]string{
		"_SYSTEMD_UNIT=sshd.service + _COMM=sshd":    "journal:_SYSTEMD_UNIT=sshd.service + _COMM=sshd",
		" _systemd_unit=a.service,  _UID=0\r\n\nA=b": "journal:_SYSTEMD_UNIT=a.service _UID=0 + A=b",
		`A='b c' journalpath="/var/x y"`:             `journal:journalpath="/var/x y" A="b c"`,
		"":                                           "journal:",
		"sshd.service":                               "is no match",
		"--vacuum-size=1":                            "is no match",
		"A=":                                         "is no match",
		`A="b`:                                       "",
	} {
		got, err := ParsePattern(text)
		if wantsError := !strings.HasPrefix(want, "journal:"); wantsError != (err != nil) || wantsError && !strings.Contains(err.Error(), want) || !wantsError && got != want {
			t.Errorf("%q gives %q and %v, want %q", text, got, err, want)
		}
	}
}

func FuzzAPatternReadsBackAsItself(f *testing.F) {
	f.Add(`A='b c' namespace=x + _UID=0`)
	f.Fuzz(func(t *testing.T, text string) {
		pattern, err := ParsePattern(text)
		if err != nil {
			return
		}
		if again, err := ParsePattern(pattern); again != pattern {
			t.Errorf("%q becomes %q, and then %q and %v", text, pattern, again, err)
		}
	})
}

func entryOf(fields string) entry {
	e := entry{}
	for field := range strings.FieldsSeq(fields) {
		name, value, _ := strings.Cut(field, "=")
		e[name] = text(value)
	}
	return e
}

func TestOnlyWhatTheJournalVouchesForIsBelieved(t *testing.T) {
	const sshd = "_SYSTEMD_UNIT=sshd.service + _COMM=sshd"
	for _, c := range []struct {
		match, entry string
		believed     bool
	}{
		{sshd, "_UID=0 _COMM=sshd-session", true},
		{sshd, "_UID=1000 _COMM=sshd SYSLOG_IDENTIFIER=sshd", false},
		{sshd, "_UID=33 _COMM=sshd _SYSTEMD_UNIT=php-fpm.service", false},
		{sshd, "_UID=1000 _COMM=logger _SYSTEMD_UNIT=ssh.service", false},
		{sshd, "_COMM=sshd", false},
		{"_SYSTEMD_UNIT=postfix.service", "_UID=105 _SYSTEMD_UNIT=postfix@-.service", true},
		{"_SYSTEMD_UNIT=postfix.service", "_UID=1000 _SYSTEMD_UNIT=postfix@-.service", false},
		{"_SYSTEMD_UNIT=shop.service", "_UID=1000 _SYSTEMD_UNIT=shop.service", true},
		{"SYSLOG_IDENTIFIER=nginx", "_UID=33 SYSLOG_IDENTIFIER=nginx", false},
		{"SYSLOG_IDENTIFIER=nginx _UID=33 _UID=34", "_UID=33 SYSLOG_IDENTIFIER=nginx", true},
		{"_UID=33 A=b + SYSLOG_IDENTIFIER=nginx", "_UID=33 SYSLOG_IDENTIFIER=nginx", false},
		{"", "_TRANSPORT=kernel", true},
	} {
		query, err := ParseQuery(c.match)
		if err != nil || query.believes(entryOf(c.entry)) != c.believed {
			t.Errorf("%q under %q: believed should be %v (%v)", c.entry, c.match, c.believed, err)
		}
	}
}

func TestAnEntryIsOneLineWhateverItHolds(t *testing.T) {
	for fields, want := range map[string]string{
		`"MESSAGE":"a\nb","SYSLOG_IDENTIFIER":"x sshd[1]:\n","_PID":"7"`:  `stdout - x_sshd[1]__[7]: a\nb`,
		`"MESSAGE":"web shop: a b: c","_TRANSPORT":"syslog"`:              "stdout - shop: a b: c",
		`"MESSAGE":[97,255],"_COMM":"app","_TRANSPORT":"stdout"`:          "stderr - app: a\xff",
		`"MESSAGE":["first",[98]],"_HOSTNAME":"web","_COMM":null,"A":[ ]`: "stdout web -: first",
	} {
		var e entry
		err := json.Unmarshal([]byte(`{"__REALTIME_TIMESTAMP":"1500000",`+fields+`}`), &e)
		if got := string(e.appendLine(nil)); err != nil || got != "1970-01-01T00:00:01.5Z "+want+"\n" {
			t.Errorf("%s gives %q and %v", fields, got, err)
		}
	}
}
