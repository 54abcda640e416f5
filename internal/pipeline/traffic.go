package pipeline

import (
	"net/http"
	"time"

	"github.com/edgeban/edgeban/internal/parse"
)

// noteTraffic tells OnRequest of the current line, if that is an access line.
func (l *Log) noteTraffic(now time.Time) {
	p := l.pipeline
	if !p.settings.CountsTraffic || p.options.OnRequest == nil || l.event.Kind != parse.Access {
		return
	}
	line := l.event.Nginx
	l.request.Line = line
	l.request.Addr, _ = l.client(p.rules)
	l.request.At = l.loggedAt(now)
	l.request.Refused = line.Status == http.StatusForbidden || line.IsRefusal(p.settings.Nginx.RefusalStatuses)
	p.options.OnRequest(&l.request)
}

// Skim passes the loaded lines to OnRequest, and to no jail.
func (l *Log) Skim() {
	for stream := l.advance(); stream != nil; stream = l.advance() {
		stream.noteTraffic(l.loaded)
	}
}
