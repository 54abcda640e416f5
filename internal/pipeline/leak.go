package pipeline

import (
	"bytes"
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/safetext"
)

// leakGrace is how long after a ban a request that was already under way may still be served.
const leakGrace = 5 * time.Second

func (p *Pipeline) noticeLeakLocked(l *Log, now time.Time) {
	switch l.event.Nginx.Status {
	case 0, http.StatusBadRequest, http.StatusRequestTimeout, 444, 499:
		return // what a connection that was cut off looks like
	}
	addr, found := l.client(p.rules)
	if !found || l.event.Nginx.Time.IsZero() {
		return
	}
	standing := p.ledger.Standing(addr, l.event.Nginx.Time)
	if !standing.Banned() {
		return
	}
	if began := l.event.Nginx.Time.Add(-l.event.Nginx.Duration()); began.Sub(standing.KnownSince) <= leakGrace || began.Sub(p.resumed) <= leakGrace {
		return
	}
	// nginx's limits come before the gate, whose own answer is 403 in a location with an error_page.
	refused := l.event.Nginx.Status == http.StatusForbidden || l.event.Nginx.IsRefusal(p.settings.Nginx.RefusalStatuses)
	if refused && p.settings.HasGate || p.causeLocked(l, now).excused {
		return
	}
	if p.leaks.Note(now) {
		p.leaks.Detail = fmt.Sprintf("%s. %s: %s", p.explainLeakLocked(l, addr), l.path, safetext.Excerpt(l.event.Raw))
	}
}

const (
	addPort = "run edgeban init --update or add that port to the jail, reload, and unban the client, since a ban keeps its ports"
	useGate = "a packet filter cannot stop it, so use the gate"
)

func (p *Pipeline) explainLeakLocked(l *Log, addr netip.Addr) string {
	ban := p.dropOnLocked(addr, l.event.Nginx.Time)
	peer := l.event.Nginx.Variable("realip_remote_addr")
	proxied := client.Canonical(l.event.Nginx.Addr()) != addr || len(peer) > 0 && !bytes.Equal(peer, l.event.Nginx.AddrText())
	port := l.port()
	switch {
	case ban.Enforce != banner.Drop:
		return "Its ban has enforce = http, and the request passed neither the gate nor the proxy: include the gate in that server"
	case proxied:
		return "It came through a CDN or load balancer, where " + useGate
	case port != 0 && !ban.Ports.Contains(port):
		return fmt.Sprintf("It came to port %d, and the ban is on ports %s: %s", port, ban.Ports, addPort)
	}
	return fmt.Sprintf("The ban is on ports %s. If it came to another port, %s. If it came through a CDN or load balancer, %s. "+
		"Without $request_time in the log, a download that the ban cut off looks the same", ban.Ports, addPort, useGate)
}

// dropOnLocked returns a ban that should have dropped an address, or none.
func (p *Pipeline) dropOnLocked(addr netip.Addr, at time.Time) banner.Record {
	for _, r := range p.ledger.Overlapping(client.Single(addr)) {
		if r.Kind == banner.Ban && r.Enforce == banner.Drop && r.InForce(at) && r.Ports.TouchesWeb() {
			return r
		}
	}
	return banner.Record{}
}

// port is the one that the current request came to, or zero if the line does not say.
func (l *Log) port() uint16 {
	text := l.event.Nginx.Variable("server_port")
	if host := l.event.Nginx.Variable("host"); len(text) == 0 { // which the default format reads with a port behind it
		text = host[bytes.LastIndexByte(host, ':')+1:]
	}
	port, err := strconv.ParseUint(string(text), 10, 16)
	if err != nil {
		return 0
	}
	return uint16(port)
}
