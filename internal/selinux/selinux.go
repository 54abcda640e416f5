// Package selinux reads what SELinux keeps nginx from.
package selinux

import (
	"os"
	"strings"
)

// IsEnforcing is false on a host without it.
func IsEnforcing() bool { return begins("enforce", "1") }

// ForbidsConnections reports whether nginx may not connect to the gate or the proxy.
func ForbidsConnections() bool {
	return IsEnforcing() && begins("booleans/httpd_can_network_connect", "0")
}

func begins(name, digit string) bool {
	text, _ := os.ReadFile("/sys/fs/selinux/" + name) // absent without SELinux
	return strings.HasPrefix(string(text), digit)
}
