package redisconn

import "crypto/tls"

// A Mode is how Redis is deployed.
type Mode string

// The modes.
const (
	Single   Mode = "single"
	Sentinel Mode = "sentinel"
	Cluster  Mode = "cluster"
)

// Settings say how hosts reach each other.
type Settings struct {
	Servers
	Username, Password                 string
	SentinelUsername, SentinelPassword string
	// TLS is nil for a plain connection.
	TLS *tls.Config
	// Keys holds the key that signs, and then one that is only accepted. It is empty if nothing is signed.
	Keys []string
}

// Servers is the part that only a restart changes.
type Servers struct {
	Mode Mode
	// Addrs is host:port pairs between spaces, or the path of a socket.
	Addrs      string
	MasterName string
	DB         int
	Prefix     string
}
