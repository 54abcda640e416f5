package sshd

import (
	"bytes"
	"net/netip"
	"strconv"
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
	login
)

// A message is what sshd has said of a client.
type message struct {
	kind kind
	addr netip.Addr
	user []byte
	// port is known only of a login and a probe.
	port uint16
}

// shapes lists the messages by how they begin.
var shapes = []struct {
	beginning string
	read      func(rest []byte) message
}{
	{"Failed password for ", func(rest []byte) message { return readNamed(wrongPassword, rest, " ssh2") }},
	{"Accepted ", readLogin},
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

// readProbe takes "ADDR port N", before which no client text stands.
func readProbe(text []byte) message { return readPeer(probe, text) }

// readLogin takes "METHOD for USER from ADDR port N". The user exists, and so is no client's choice.
func readLogin(text []byte) message {
	_, peer, _ := bytes.Cut(text, []byte(" from "))
	return readPeer(login, peer)
}

func readPeer(k kind, text []byte) message {
	addr, rest, _ := bytes.Cut(text, []byte(" port "))
	digits := rest[:len(rest)-len(bytes.TrimLeft(rest, "0123456789"))]
	port, _ := strconv.ParseUint(string(digits), 10, 16) // without one, all connections of a client look alike
	said := messageOf(k, addr, nil)
	said.port = uint16(port)
	return said
}

func messageOf(k kind, addr, user []byte) message {
	parsed, err := netip.ParseAddr(string(addr))
	if err != nil || bytes.ContainsRune(addr, ' ') { // which a zone may hold
		return message{}
	}
	return message{kind: k, addr: parsed.WithZone(""), user: user}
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
