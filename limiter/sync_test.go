package limiter

import (
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/detector"
)

func TestSyncIsRefusedWhereCountsMustBeExact(t *testing.T) {
	synced := Zone{Name: "z", Key: "ip", Rate: Rate{Requests: 5, Per: time.Second}, Sync: 100 * time.Millisecond}
	lockout := &Lockout{Keys: []Key{"ip"}, Policy: detector.Policy{Window: time.Hour, Ladder: []detector.Rung{{Strikes: 2, Duration: time.Hour}}}}
	for want, change := range map[string]func(*Route){
		"":                       func(*Route) {},
		"it has a lockout":       func(r *Route) { r.Lockout = lockout },
		"a sliding log is exact": func(r *Route) { r.Zones[0].Algorithm = SlidingLog },
		"is not shared":          func(r *Route) { r.Zones[0].Local = true },
		"from 10ms to 10s":       func(r *Route) { r.Zones[0].Sync = 100 * time.Second },
	} {
		route := Route{Name: "r", Zones: []Zone{synced}}
		change(&route)
		err := New(Options{}).Configure([]Route{route})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
