package gate_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/gate"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/identify"
)

func TestOnlyANamedAndBannedClientIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rules := client.NewRules(client.Policy{IPv6Prefix: 64}, nil)
		ledger := banner.New(rules)
		now := time.Now()
		ban := banner.Record{
			Kind: banner.Ban, Client: netip.MustParsePrefix("203.0.113.9/32"), At: now, Until: now.Add(90500 * time.Millisecond), Keep: now.Add(time.Hour),
			Jail: "manual", Ports: banner.WebPorts, Enforce: banner.HTTP,
		}
		if _, err := ledger.Merge(ban, now); err != nil {
			t.Fatal(err)
		}
		clients := identify.New(ledger)
		var notices health.Notices
		handler := gate.New(gate.Options{Clients: clients, Notices: &notices, Observe: func(bool) {}})

		for _, c := range []struct {
			realIP   string
			enforced bool
			want     string
		}{
			{"203.0.113.9", true, `403 "91" 0`},
			{"::ffff:203.0.113.9", true, `403 "91" 0`},
			{"203.0.113.10", true, `204 "" 0`},
			{"203.0.113.9", false, `204 "" 0`},
			{"", true, `204 "" 1`},
		} {
			clients.Configure(rules, c.enforced)
			request := httptest.NewRequest(http.MethodGet, "/check", nil)
			request.Header.Set("X-Real-IP", c.realIP)
			answer := httptest.NewRecorder()
			handler.ServeHTTP(answer, request)
			if got := fmt.Sprintf("%d %q %d", answer.Code, answer.Header().Get("Retry-After"), len(notices.Problems())); got != c.want {
				t.Errorf("%+v: got %s", c, got)
			}
		}
	})
}
