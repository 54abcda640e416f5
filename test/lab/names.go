package lab

import (
	"net"
	"net/netip"
	"strings"
	"sync/atomic"

	"golang.org/x/net/dns/dnsmessage"
)

// ServeNames answers on port 53 of the host's loopback, and keeps silent on names that it does not know.
func (h *Host) ServeNames(records map[string]string) (questions *atomic.Int32) {
	h.t.Helper()
	var conn net.PacketConn
	Must(h.t, h.Do(func() (err error) { conn, err = net.ListenPacket("udp", "127.0.0.1:53"); return err }))
	h.t.Cleanup(func() { _ = conn.Close() })
	questions = new(atomic.Int32)
	go func() {
		for buffer := make([]byte, 1500); ; {
			var m dnsmessage.Message
			n, from, err := conn.ReadFrom(buffer)
			if err != nil || m.Unpack(buffer[:n]) != nil {
				return
			}
			name := m.Questions[0].Name
			answer := dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: name, Class: dnsmessage.ClassINET}}
			if record := records[name.String()]; record == "" {
				continue
			} else if strings.HasSuffix(record, ".") {
				answer.Body = &dnsmessage.PTRResource{PTR: dnsmessage.MustNewName(record)}
			} else {
				answer.Body = &dnsmessage.AResource{A: netip.MustParseAddr(record).As4()}
			}
			questions.Add(1)
			m.Response = true
			m.RecursionAvailable = true
			m.Answers = []dnsmessage.Resource{answer}
			m.Additionals = nil
			packed, _ := m.Pack()
			_, _ = conn.WriteTo(packed, from)
		}
	}()
	return questions
}
