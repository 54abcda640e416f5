package gate

import (
	"net/http"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/page"
)

// explain is the answer that nginx passes on to a client which it has refused, since auth_request drops all bodies and cookies.
func (g gate) explain(w http.ResponseWriter, question *http.Request) {
	addr, _ := client.RealIP(question)
	r := &guard.Request{HTTP: question, Writer: w, Client: g.Clients.Addr(addr), Route: &guard.Route{Page: g.Page()}}
	restoreRequest(r)
	refused := decodeRefusal(question.Header.Get(refusalHeader))
	switch {
	case refused == nil:
		r.Client.BannedFor = max(r.Client.BannedFor, time.Second) // the ban may just have ended
		r.Refuse(guard.NotBanned(r))
	case refused.Code != guard.ChallengeRequired:
		r.Refuse(refused)
	case page.AsksForScript(r.HTTP):
		page.ServeScript(w, r.HTTP)
	default:
		g.challenge(r)
	}
}

func (g gate) challenge(r *guard.Request) {
	r.ServesScript = true
	if refused := g.Rules.Redeem(r); refused != nil {
		r.Refuse(refused)
		return
	}
	r.Writer.Header().Set("Location", onSameSite(r.HTTP.RequestURI))
	r.Writer.Header().Set("Cache-Control", "no-store")
	r.Writer.WriteHeader(http.StatusTemporaryRedirect)
}

// onSameSite spells a target so that no browser takes it for another host's, as it would //host and /\host. The dot segment changes nothing else.
func onSameSite(target string) string {
	target = "/" + strings.TrimPrefix(target, "/")
	if len(target) > 1 && strings.ContainsRune("/\\\t", rune(target[1])) {
		return "/." + target
	}
	return target
}
