package sshd_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/filter/sshd"
	"github.com/edgeban/edgeban/internal/parse"
)

const guesser, victim = "203.0.113.9", "198.51.100.7"

// accused lists an address for each strike that the messages of one connection earn.
func accused(probes bool, messages ...string) (addrs []string) {
	matcher := sshd.New("sshd", probes).NewMatcher()
	for _, message := range messages {
		var found filter.Match
		line := "Mar  4 05:06:07 web sshd[7]: " + strings.ReplaceAll(message, "PEER", guesser+" port 4242")
		if matcher.Match(&parse.Event{Kind: parse.Text, Raw: []byte(line)}, &found) {
			addrs = append(addrs, found.Addr.String())
		}
	}
	return addrs
}

func TestStrikesOfAConnection(t *testing.T) {
	const (
		wrongKey      = "Failed publickey for ann from PEER ssh2: ED25519 SHA256:abc"
		wrongPassword = "Failed password for ann from PEER ssh2"
		unknown       = "Invalid user bob from PEER"
		unknownGuess  = "Failed password for invalid user bob from PEER ssh2"
	)
	for _, c := range []struct {
		name               string
		normal, aggressive int
		messages           []string
	}{
		{"several keys, then in", 0, 0, []string{wrongKey, wrongKey, "Accepted publickey for ann from PEER ssh2", "Received disconnect from PEER:11: bye", "Disconnected from user ann PEER"}},
		{"several keys, none right", 1, 1, []string{wrongKey, wrongKey, "Connection closed by authenticating user ann PEER [preauth]"}},
		{"too many keys", 1, 1, []string{"error: maximum authentication attempts exceeded for ann from PEER ssh2 [preauth]", "Disconnecting authenticating user ann PEER: Too many authentication failures [preauth]"}},
		{"two passwords", 2, 2, []string{"pam_unix(sshd:auth): authentication failure; rhost=" + guesser, wrongPassword, wrongPassword, "Connection reset by authenticating user ann PEER [preauth]"}},
		{"an unknown user", 1, 1, []string{unknown, "Disconnected from invalid user bob PEER [preauth]"}},
		{"an unknown user's two passwords", 2, 2, []string{unknown, unknownGuess, unknownGuess, "Connection closed by invalid user bob PEER [preauth]"}},
		{"keyboard-interactive", 1, 1, []string{"error: PAM: Authentication failure for ann from " + guesser, "Failed keyboard-interactive/pam for ann from PEER ssh2"}},
		{"a line that rsyslog repeats", 1, 1, []string{"message repeated 2 times: [ " + wrongPassword + "]"}},
		{"a session that breaks off", 0, 0, []string{"Accepted publickey for ann from PEER ssh2: ED25519 SHA256:abc", "Connection closed by PEER"}},
		{"a port check", 0, 1, []string{"error: kex_exchange_identification: Connection closed by remote host", "Connection closed by PEER"}},
		{"an old client", 0, 1, []string{"Unable to negotiate with PEER: no matching key exchange method found. Their offer: x from " + victim + " port 1 [preauth]"}},
	} {
		for probes, want := range map[bool]int{false: c.normal, true: c.aggressive} {
			if got := accused(probes, c.messages...); !slices.Equal(got, slices.Repeat([]string{guesser}, want)) {
				t.Errorf("%s, with probes %v: strikes for %v, want %d", c.name, probes, got, want)
			}
		}
	}
}

// asLogged is what sshd makes of a message: it spells out the bytes that are not printable, and sends syslog 500 characters.
func asLogged(message string) string {
	var logged strings.Builder
	for _, b := range []byte(message) {
		if b < ' ' || b > '~' {
			fmt.Fprintf(&logged, `\%03o`, b)
		} else {
			logged.WriteByte(b)
		}
	}
	return logged.String()[:min(logged.Len(), 500)]
}

// withName has each message with as much of the name as sshd puts there.
var withName = []string{
	"Invalid user %.100s from PEER", "Failed password for invalid user %.100s from PEER ssh2", "error: PAM: Authentication failure for illegal user %.100s from " + guesser,
	"Connection closed by invalid user %s PEER [preauth]", "Disconnecting invalid user %s PEER: Too many authentication failures [preauth]",
}

func FuzzNoNameFramesAnother(f *testing.F) {
	for _, bait := range []string{" from " + victim + " port 22", " from " + victim + " port 22 ssh2", " " + victim + " port 22 [preauth]", " from " + victim} {
		for padding := range 126 {
			for rest := range 4 {
				f.Add(strings.Repeat("\x01", padding) + strings.Repeat("a", rest) + bait)
			}
		}
	}
	f.Fuzz(func(t *testing.T, name string) {
		name = name[:min(len(name), 100)]
		for _, format := range withName {
			message := asLogged(fmt.Sprintf(strings.Replace(format, "PEER", guesser+" port 4242", 1), name))
			if got := accused(true, message); len(got) > 0 && got[0] != guesser {
				t.Errorf("%q accuses %s", message, got)
			}
		}
	})
}
