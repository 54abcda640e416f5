package daemon

import (
	"math"
	"net/http"
	"strconv"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/health"
)

// gateRoutes answers nginx's auth_request, which knows no 429: the snippet makes one of the 403.
func (d *daemon) gateRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	passed := d.metrics.gate.WithLabelValues("allowed")
	refused := d.metrics.gate.WithLabelValues("refused")
	mux.HandleFunc("/check", func(w http.ResponseWriter, r *http.Request) {
		addr, named := client.RealIP(r)
		if !named {
			d.notices.Note(health.Problem{Kind: health.NoClient, Subject: "gate", Message: "the gate is asked without a client, and lets those requests through: set X-Real-IP to $remote_addr, as the snippet does"})
		}
		bannedFor, _ := d.standing(addr)
		if !named || bannedFor <= 0 {
			passed.Inc()
			w.WriteHeader(http.StatusNoContent)
			return
		}
		refused.Inc()
		w.Header().Set("Retry-After", strconv.FormatFloat(math.Ceil(bannedFor.Seconds()), 'f', 0, 64))
		w.WriteHeader(http.StatusForbidden)
	})
	return mux
}
