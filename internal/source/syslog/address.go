package syslog

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"

	"github.com/edgeban/edgeban/internal/source"
)

const (
	unixPrefix = source.SyslogPrefix + "unix:"
	// maxSocketPath is the kernel's limit.
	maxSocketPath = 107
)

// ParsePattern checks an entry of logpath. It also takes the whole of what nginx's access_log names, such as syslog:server=127.0.0.1:5140,tag=shop.
func ParsePattern(text string) (string, error) {
	parameters := strings.Split(strings.TrimPrefix(text, source.SyslogPrefix), ",")
	address := parameters[0]
	for _, parameter := range parameters {
		if server, isServer := strings.CutPrefix(parameter, "server="); isServer {
			address = server
		}
	}
	if path, isSocket := strings.CutPrefix(address, "unix:"); isSocket {
		switch {
		case !filepath.IsAbs(path) || len(path) > maxSocketPath:
			return "", fmt.Errorf("%q is no socket: write an absolute path of up to %d bytes, as in syslog:unix:/run/edgeban/nginx.sock", text, maxSocketPath)
		case filepath.Clean(path) == "/dev/log":
			return "", fmt.Errorf("%q is the system's own socket: read its messages with backend = systemd, or from syslog's file with logwrapper = syslog", text)
		}
		return unixPrefix + filepath.Clean(path), nil
	}
	if strings.HasPrefix(address, ":") {
		address = "[::]" + address
	}
	parsed, err := netip.ParseAddrPort(strings.Replace(strings.ToLower(address), "localhost:", "127.0.0.1:", 1))
	if err != nil || parsed.Port() == 0 {
		return "", fmt.Errorf("%q is no address to listen on: write syslog:127.0.0.1:5140 or syslog:unix:/run/edgeban/nginx.sock", text)
	}
	return source.SyslogPrefix + parsed.String(), nil
}
