package syslog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/serial"
	"github.com/edgeban/edgeban/internal/source"
)

// maxWaiting bounds the bytes that wait for the sink. Senders do not wait, so the socket is emptied whatever the sink does.
const maxWaiting = 16 << 20

// A listener has one goroutine that reads its socket. Its other methods are called under the source's lock.
type listener struct {
	pattern string
	sink    source.Sink
	admits  func(netip.Addr) bool
	queue   serial.Queue

	// socket is nil while it cannot be opened, and openErr says why.
	socket    socket
	openErr   error
	isReading bool
	reading   sync.WaitGroup

	mu            sync.Mutex
	refused, lost health.Notice
}

func newListener(pattern string, sink source.Sink, admits func(netip.Addr) bool) *listener {
	return &listener{pattern: pattern, sink: sink, admits: admits, queue: serial.Queue{Limit: maxWaiting}}
}

func (l *listener) keepOpen() {
	if l.socket != nil && !l.socket.isReachable() {
		l.closeSocket()
	}
	if l.socket == nil {
		l.socket, l.openErr = open(l.pattern)
	}
}

func (l *listener) keepReading() {
	if opened := l.socket; opened != nil && !l.isReading {
		l.isReading = true
		l.reading.Go(func() { l.read(opened) })
	}
}

func (l *listener) read(from socket) {
	buffer := make([]byte, source.MaxLine+1)
	for {
		d, err := from.receive(buffer)
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			l.noteLost(1)
		case d.sender.IsValid() && !l.admits(d.sender):
			l.noteRefused(d.sender)
		default:
			l.pass(d.text)
		}
		if d.lostBefore > 0 {
			l.noteLost(d.lostBefore)
		}
	}
}

// queueOverhead is about the bytes that a waiting message takes besides its text.
const queueOverhead = 128

// pass spells line breaks out, so that text from a client cannot begin a line.
func (l *listener) pass(datagram []byte) {
	line := bytes.ReplaceAll(bytes.TrimRight(datagram, "\x00\r\n"), []byte("\n"), []byte(`\n`))
	consume := func() { l.sink.Consume(source.Batch{Path: l.pattern, Patterns: []string{l.pattern}, Data: line}) }
	if len(line) > 0 && !l.queue.Add(len(line)+queueOverhead, consume) {
		l.noteLost(1)
	}
}

func (l *listener) noteLost(datagrams uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lost.Follow(l.lost.Count+datagrams, time.Now())
}

func (l *listener) noteRefused(sender netip.Addr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.refused.Note(time.Now()) {
		l.refused.Detail = sender.Unmap().String()
	}
}

func (l *listener) closeSocket() {
	if l.socket != nil {
		_ = l.socket.Close() // only read from
		l.reading.Wait()
	}
	l.socket = nil
	l.isReading = false
}

// close returns once the sink has all that was received.
func (l *listener) close() {
	l.closeSocket()
	l.queue.Close(context.Background())
}

func (l *listener) problems() (problems []health.Problem) {
	report := func(kind health.Kind, message string) {
		problems = append(problems, health.Problem{Kind: kind, Subject: l.pattern, Message: message})
	}
	if l.openErr != nil {
		report(health.LogUnreadable, fmt.Sprintf("nothing is received on %s (%v): choose a free port above 1023, or a socket in /run/edgeban", l.pattern, l.openErr))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.refused.Current(time.Now()) {
		report(health.LogRefused, fmt.Sprintf("%d messages to %s were refused, one of them from %s: if that is your nginx, add it to syslog_senders in [listen]", l.refused.Count, l.pattern, l.refused.Detail))
	}
	if l.lost.Current(time.Now()) {
		report(health.LogGap, fmt.Sprintf("%d messages to %s came faster than they could be read, and are lost: raise net.core.rmem_max, or have nginx log to a file", l.lost.Count, l.pattern))
	}
	return problems
}
