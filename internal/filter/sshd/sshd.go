// Package sshd finds failed logins in the log of OpenSSH.
//
// A client chooses its user name, and sshd cuts a long message short. So an address is taken only from the end of a message
// that no name can make that long, or from one whose name is a single plain word.
package sshd

import (
	"bytes"
	"net/netip"
	"strconv"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/filter/failregex"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/wrapper"
)

// maxConnections bounds those of one log. One that is pushed out may earn one strike more.
const maxConnections = 10_000

// New returns the filter. With probes it also counts the connections that end before they name a user.
func New(name string, probes bool) *filter.Filter {
	return &filter.Filter{
		Name: name, LogKind: parse.Text, FindStamp: findStamp, FollowsConnections: true,
		NewMatcher: func() filter.Matcher {
			connections, _ := simplelru.NewLRU[int, connection](maxConnections, nil) // which fails only for a size below one
			logins, _ := simplelru.NewLRU[netip.AddrPort, struct{}](maxConnections, nil)
			return &matcher{probes: probes, connections: connections, logins: logins, unwrapper: wrapper.Unwrapper{Kind: wrapper.Syslog}}
		},
	}
}

func findStamp(raw []byte) failregex.Stamp {
	var line wrapper.Line
	unwrapper := wrapper.Unwrapper{Kind: wrapper.Syslog}
	_ = unwrapper.Unwrap(raw, &line) // which leaves no date
	return filter.StampOf(&line)
}

// A matcher gives a connection a strike for each wrong password, and one if it fails without any.
type matcher struct {
	probes bool
	// connections has those that have earned a strike, by their process.
	connections *simplelru.LRU[int, connection]
	// logins has the sessions, if probes count. At LogLevel VERBOSE, one that breaks off is logged as a probe is, by another process.
	logins    *simplelru.LRU[netip.AddrPort, struct{}]
	unwrapper wrapper.Unwrapper
	line      wrapper.Line
	whyNot    string
}

type connection struct {
	addr netip.Addr
	// paidAhead is true while the strike for an unknown user stands for the first password too.
	paidAhead bool
}

func (m *matcher) WhyNot() string { return m.whyNot }

func (m *matcher) Match(event *parse.Event, found *filter.Match) bool {
	line := m.lineOf(event)
	if line == nil {
		m.whyNot = "it is no line of sshd's as syslog or the journal has them"
		return false
	}
	said := read(line.Text)
	peer := netip.AddrPortFrom(said.addr, said.port)
	if said.kind == login && m.probes {
		m.logins.Add(peer, struct{}{})
	}
	isHarmless := said.kind == probe && (!m.probes || m.logins.Remove(peer))
	if said.kind == other || said.kind == login || isHarmless {
		m.whyNot = "it is no failed login"
		return false
	}
	process, _ := strconv.Atoi(string(line.PID)) // without one, the lines of a client share one connection
	if !m.counts(process, said) {
		m.whyNot = "its connection has had its strike"
		return false
	}
	*found = filter.Match{Addr: said.addr, Stamp: filter.StampOf(line), User: said.user}
	return true
}

func (m *matcher) lineOf(event *parse.Event) *wrapper.Line {
	line := event.Wrapped
	if line == nil || line.Tagged == nil {
		line = &m.line
		if !bytes.Contains(event.Raw, []byte("sshd")) || m.unwrapper.Unwrap(event.Raw, line) != nil {
			return nil
		}
	}
	if program := string(line.Program); program != "sshd" && program != "sshd-session" {
		return nil
	}
	return line
}

func (m *matcher) counts(process int, said message) bool {
	c, _ := m.connections.Peek(process)
	struck := c.addr == said.addr
	switch said.kind {
	case unknownUser:
		m.connections.Add(process, connection{addr: said.addr, paidAhead: true})
		return true
	case wrongPassword:
		m.connections.Add(process, connection{addr: said.addr})
		return !struck || !c.paidAhead
	case probe:
		m.connections.Add(process, connection{addr: said.addr})
	default:
		m.connections.Remove(process)
	}
	return !struck
}
