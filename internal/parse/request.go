package parse

import (
	"net/netip"
	"time"

	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

// A Request is an access line, for those who count all traffic and not only strikes. It is valid until the next line is read.
type Request struct {
	Line *nginxlog.Line
	// Addr is the client's, behind any trusted proxy. It is not valid for a Unix socket.
	Addr netip.Addr
	// At is the line's stamp, or when it was read if it has none or one of the future.
	At time.Time
	// Refused is true of a 403, and of what may be a rate limit's answer.
	Refused bool
}
