package sshd

import (
	"bytes"
	"net/netip"
)

type kind int

const (
	other kind = iota
	unknownUser
	wrongPassword
	// gaveUp is the end of a connection that named a user and did not get in. A key that fails is nothing in itself.
	gaveUp
	// probe is the end of one that named none.
	probe
)

// A message is what sshd has said of a client.
type message struct {
	kind kind
	addr netip.Addr
	user []byte
}

// shapes lists the messages by how they begin.
var shapes = []struct {
	beginning string
	read      func(rest []byte) message
}{
	{"Failed password for ", func(rest []byte) message { return readNamed(wrongPassword, rest, " ssh2") }},
	{"Invalid user ", func(rest []byte) message { return readNamed(unknownUser, rest, "") }},
	{"error: PAM: Authentication failure for ", readPAM},
	{"error: PAM: User not known to the underlying authentication module for ", readPAM},
	{"Connection closed by ", readEnd},
	{"Connection reset by ", readEnd},
	{"Disconnected from ", readEnd},
	{"Disconnecting ", readEnd},
	{"Unable to negotiate with ", readProbe},
	{"banner exchange: Connection from ", readProbe},
}

func read(text []byte) message {
	if rest, repeated := bytes.CutPrefix(text, []byte("message repeated ")); repeated { // by rsyslog
		_, text, _ = bytes.Cut(rest, []byte(" times: [ "))
		text = bytes.TrimSuffix(text, []byte("]"))
	}
	for _, shape := range shapes {
		if rest, fits := bytes.CutPrefix(text, []byte(shape.beginning)); fits {
			return shape.read(rest)
		}
	}
	return message{}
}

// readNamed takes "USER from ADDR port N", and then the ending.
func readNamed(k kind, text []byte, ending string) message {
	text, ends := bytes.CutSuffix(text, []byte(ending))
	text, port := cutLast(text, " port ")
	user, addr := cutLast(text, " from ")
	if !ends || !isNumber(port) {
		return message{}
	}
	return messageOf(k, addr, bytes.TrimPrefix(user, []byte("invalid user ")))
}

// readPAM takes "USER from ADDR". With UseDNS a name stands there, which does not count.
func readPAM(text []byte) message {
	user, addr := cutLast(text, " from ")
	if bytes.ContainsRune(user, '\\') {
		return message{}
	}
	return messageOf(wrongPassword, addr, bytes.TrimPrefix(user, []byte("illegal user ")))
}

// readEnd takes "authenticating user USER ADDR port N [preauth]". Here a name can fill the message, but only with
// the characters that sshd spells out behind a backslash.
func readEnd(text []byte) message {
	rest, named := bytes.CutPrefix(text, []byte("authenticating user "))
	if !named {
		rest, named = bytes.CutPrefix(text, []byte("invalid user "))
	}
	if !named {
		return readProbe(text)
	}
	rest, unfinished := bytes.CutSuffix(rest, []byte(" [preauth]"))
	user, rest, _ := bytes.Cut(rest, []byte(" "))
	addr, port, _ := bytes.Cut(rest, []byte(" port "))
	port = bytes.TrimSuffix(port, []byte(": Too many authentication failures"))
	if !unfinished || !isNumber(port) || bytes.ContainsRune(user, '\\') {
		return message{}
	}
	return messageOf(gaveUp, addr, user)
}

// readProbe takes "ADDR port N", before which no client text stands. Once a user is logged in, sshd names them there.
func readProbe(text []byte) message {
	addr, _, _ := bytes.Cut(text, []byte(" port "))
	return messageOf(probe, addr, nil)
}

func messageOf(k kind, addr, user []byte) message {
	parsed, err := netip.ParseAddr(string(addr))
	if err != nil || bytes.ContainsRune(addr, ' ') { // which a zone may hold
		return message{}
	}
	return message{k, parsed.WithZone(""), user}
}

func cutLast(text []byte, separator string) (before, after []byte) {
	i := bytes.LastIndex(text, []byte(separator))
	if i < 0 {
		return nil, nil
	}
	return text[:i], text[i+len(separator):]
}

func isNumber(text []byte) bool {
	return len(text) > 0 && len(bytes.TrimLeft(text, "0123456789")) == 0
}
