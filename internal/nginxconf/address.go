package nginxconf

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// An Address is one that nginx listens on, or passes requests to.
type Address struct {
	// Host is empty for all of this machine's addresses. It begins with unix: for a socket.
	Host string
	Port uint16
}

// ParseAddress reads what listen and an upstream's server take: 80, host, host:80, [::]:80 or unix:/path.
func ParseAddress(text string, defaultPort uint16) Address {
	if strings.HasPrefix(text, "unix:") {
		return Address{Host: text}
	}
	if port, err := strconv.ParseUint(text, 10, 16); err == nil {
		return Address{Port: uint16(port)}
	}
	a := Address{Host: strings.Trim(text, "[]"), Port: defaultPort}
	if host, portText, err := net.SplitHostPort(text); err == nil {
		port, _ := strconv.ParseUint(portText, 10, 16) // a variable makes it zero
		a = Address{Host: host, Port: uint16(port)}
	}
	a.Host = strings.ToLower(a.Host)
	switch a.Host {
	case "*", "0.0.0.0", "::":
		a.Host = ""
	case "localhost":
		a.Host = "127.0.0.1"
	}
	return a
}

// IsSocket reports whether it is a Unix socket.
func (a Address) IsSocket() bool { return strings.HasPrefix(a.Host, "unix:") }

// IsLocal reports whether only this machine can reach it.
func (a Address) IsLocal() bool {
	addr, _ := netip.ParseAddr(a.Host) // a name is no loopback address
	return a.IsSocket() || addr.IsLoopback()
}

// Takes reports whether a listener is known to get the connections to a target.
func (a Address) Takes(target Address) bool {
	return a.Port == target.Port && (a.Host == target.Host || a.Host == "" && target.IsLocal())
}

func (a Address) String() string {
	if a.IsSocket() {
		return a.Host
	}
	return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port)))
}

// Listens lists the addresses of a server.
func (d *Directive) Listens() (addresses []Address) {
	for _, listen := range d.Own("listen") {
		addresses = append(addresses, ParseAddress(listen.Arg(0), 80))
	}
	if addresses == nil {
		return []Address{{Port: 80}}
	}
	return addresses
}

// DefaultServers has the server that takes the names which none lists, for each address.
func (c *Config) DefaultServers() map[Address]*Directive {
	defaults := map[Address]*Directive{}
	for _, server := range c.HTTP.Own("server") {
		for _, address := range server.Listens() {
			defaults[address] = cmp.Or(defaults[address], server)
		}
		for _, listen := range server.Own("listen") {
			if slices.Contains(listen.Args, "default_server") || slices.Contains(listen.Args, "default") {
				defaults[ParseAddress(listen.Arg(0), 80)] = server
			}
		}
	}
	return defaults
}

// A Target is the argument of a proxy_pass or the like, in parts.
type Target struct {
	// Scheme and Path may be empty. Name is a host with its port, a socket, or an upstream block.
	Scheme, Name, Path string
}

// ParseTarget reads http://name/path, http://unix:/socket:/path, or either without the scheme.
func ParseTarget(text string) (t Target) {
	if scheme, rest, found := strings.Cut(text, "://"); found {
		t.Scheme = strings.ToLower(scheme)
		text = rest
	}
	if socket, is := strings.CutPrefix(text, "unix:"); is {
		socket, t.Path, _ = strings.Cut(socket, ":")
		t.Name = "unix:" + socket
		return t
	}
	t.Name = text
	if end := strings.IndexAny(text, "/$"); end > 0 {
		t.Name, t.Path = text[:end], text[end:]
	}
	return t
}

// Pass is the directive by which a block hands requests to another program, or nil.
func (d *Directive) Pass() *Directive {
	for _, name := range []string{"proxy_pass", "grpc_pass", "fastcgi_pass", "uwsgi_pass", "scgi_pass"} {
		if own := d.Own(name); own != nil {
			return own[0]
		}
	}
	return nil
}

// Targets lists where a pass leads, through variables and upstream blocks.
func (c *Config) Targets(pass *Directive) (addresses []Address) {
	if pass == nil {
		return nil
	}
	for _, value := range c.Evaluate(pass.Arg(0), Request{Site: pass.Parent}).Values {
		addresses = append(addresses, Resolve(ParseTarget(value), pass)...)
	}
	return addresses
}

// Resolve lists the servers of the upstream block that a target names, or else its own address.
func Resolve(target Target, from *Directive) (addresses []Address) {
	for _, upstream := range from.Effective("upstream") {
		if !strings.EqualFold(upstream.Arg(0), target.Name) {
			continue
		}
		for _, server := range upstream.Own("server") {
			addresses = append(addresses, ParseAddress(server.Arg(0), 80))
		}
		return addresses
	}
	if target.Scheme == "https" {
		return []Address{ParseAddress(target.Name, 443)}
	}
	return []Address{ParseAddress(target.Name, 80)}
}

// Header is the proxy_set_header for a name that is effective in a block, or nil.
func (d *Directive) Header(name string) *Directive {
	for _, header := range d.Effective("proxy_set_header") {
		if strings.EqualFold(header.Arg(0), name) {
			return header
		}
	}
	return nil
}
