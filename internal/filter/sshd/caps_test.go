package sshd

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/parse"
)

func TestAConnectionThatIsPushedOutEarnsOneStrikeMore(t *testing.T) {
	m := New("sshd", false).NewMatcher().(*matcher)
	addr := netip.MustParseAddr("203.0.113.9")
	const last = 10 * maxConnections
	for process := range last + 1 {
		m.counts(process, message{kind: unknownUser, addr: addr})
	}
	guess := message{kind: wrongPassword, addr: addr}
	if m.connections.Len() != maxConnections || m.counts(last, guess) || !m.counts(0, guess) {
		t.Errorf("%d are followed, or the wrong ones", m.connections.Len())
	}
}

func TestASessionThatIsPushedOutCountsAsAProbeWhenItBreaksOff(t *testing.T) {
	m := New("sshd", true).NewMatcher().(*matcher)
	isStrike := func(format string, session int) bool {
		peer := fmt.Sprintf("203.0.113.%d port %d", session/50_000, 1024+session%50_000)
		line := fmt.Appendf(nil, "Mar  4 05:06:07 web sshd[%d]: "+format, 1+session, peer)
		return m.Match(&parse.Event{Kind: parse.Text, Raw: line}, &filter.Match{})
	}
	const last, broken = 10 * maxConnections, "Connection closed by %s"
	for session := range last + 1 {
		isStrike("Accepted password for ann from %s ssh2", session)
	}
	if kept := m.logins.Len(); kept != maxConnections || isStrike(broken, last) || !isStrike(broken, 0) {
		t.Errorf("%d are remembered, or the wrong ones", kept)
	}
}
