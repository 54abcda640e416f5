package proxy

import (
	"context"
	"net/http"
	"slices"

	"github.com/edgeban/edgeban/internal/client"
)

// snippetHost is what nginx sends as Host where a location sets none.
const snippetHost = "edgeban_proxy"

// locationHeaders are those that the operator's location set for the application, where they differ from the client's.
type locationHeaders struct {
	host   string
	scheme []string
}

// fromSnippet gives a request from edgeban-route.conf the headers that any other proxy would have sent.
func (p *Proxy) fromSnippet(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if routed, found := p.options.Clients.Rules().Routed(r); found {
			r = applyRouted(r, routed)
		}
		next.ServeHTTP(w, r)
	})
}

func applyRouted(r *http.Request, routed client.Routed) *http.Request {
	own := locationHeaders{r.Host, r.Header["X-Forwarded-Proto"]}
	if own.host == snippetHost {
		own.host = routed.Host
	}
	r = r.WithContext(context.WithValue(r.Context(), locationKey{}, own))
	r.Host = routed.Host
	r.Header["X-Real-Ip"] = []string{routed.Addr}
	r.Header["X-Forwarded-Proto"] = []string{routed.Scheme}
	return r
}

type locationKey struct{}

// toApplication runs once a route is chosen, which goes by the host that the client asked for.
func toApplication(proxy http.Handler, passed []string) http.Handler {
	passesScheme := slices.Contains(passed, "X-Forwarded-Proto")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if own, routed := r.Context().Value(locationKey{}).(locationHeaders); routed {
			r.Host = own.host
			if passesScheme {
				r.Header["X-Forwarded-Proto"] = own.scheme
			}
		}
		proxy.ServeHTTP(w, r)
	})
}
