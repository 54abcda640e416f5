package crawler

// Settings say which search engines are spared.
type Settings struct {
	Domains []string
	// Resolver is the name server's host:port, or empty for the system's.
	Resolver string
}
