package test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

const (
	cloudflareKey = "0123456789abcdef-not-a-real-key"
	// cloudflareLocal points fail2ban's own action at the stand-in.
	cloudflareLocal = "[Definition]\n_cf_api_url = http://127.0.0.1:8099/rules\n"
)

// A cloudflare stands in for the part of that API which keeps access rules.
type cloudflare struct {
	mu sync.Mutex
	// rules has "TARGET ADDRESS NOTES" by the address, which is also the rule's id.
	rules map[string]string
}

func serveCloudflare(host *lab.Host) *cloudflare {
	c := &cloudflare{rules: map[string]string{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /rules", func(_ http.ResponseWriter, r *http.Request) {
		var rule struct {
			Mode, Notes   string
			Configuration struct{ Target, Value string }
		}
		if json.NewDecoder(r.Body).Decode(&rule) == nil && rule.Mode == "block" {
			c.rules[rule.Configuration.Value] = rule.Configuration.Target + " " + rule.Configuration.Value + " " + rule.Notes
		}
	})
	mux.HandleFunc("GET /rules", func(w http.ResponseWriter, r *http.Request) {
		if addr := r.FormValue("configuration_value"); c.rules[addr] == r.FormValue("configuration_target")+" "+addr+" "+r.FormValue("notes") {
			fmt.Fprintf(w, `{"result":[{"id":%q}]}`, addr)
		}
	})
	mux.HandleFunc("DELETE /rules/{id}", func(_ http.ResponseWriter, r *http.Request) { delete(c.rules, r.PathValue("id")) })
	host.Serve("127.0.0.1:8099", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if r.Header.Get("X-Auth-Key") == cloudflareKey {
			mux.ServeHTTP(w, r)
		}
	}))
	return c
}

func (c *cloudflare) await(t *testing.T, rules ...string) {
	t.Helper()
	slices.Sort(rules)
	lab.Eventually(t, fmt.Sprintf("Cloudflare has exactly %q", rules), func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return slices.Equal(slices.Sorted(maps.Values(c.rules)), rules)
	})
}
