package sshd

import (
	"net/netip"
	"testing"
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
