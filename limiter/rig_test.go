package limiter

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/internal/redistest"
)

// A rig is a Limiter under a clock that the test sets, for Redis too. Its handler answers
// with the status that the header Answer names, and with the request's body.
type rig struct {
	*Limiter
	t      testing.TB
	clock  *atomic.Int64
	client *redis.Client
	last   Event
}

// onBoth runs a test in memory and on a real Redis.
func onBoth(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("memory", func(t *testing.T) { t.Parallel(); test(t, newRig(t, nil)) })
	t.Run("redis", func(t *testing.T) { t.Parallel(); test(t, newRig(t, redistest.Start(t))) })
}

func newRig(t testing.TB, client *redis.Client) *rig {
	r := &rig{t: t, client: client, clock: new(atomic.Int64)}
	if client != nil {
		client.AddHook(redistest.SettableClock{})
	}
	r.pass(time.Duration(time.Date(2030, 1, 30, 0, 0, 0, 0, time.UTC).UnixNano()))
	options := Options{Observe: func(e Event) { r.last = e }, Clock: r.now, ClockDrivesCounts: true}
	if client != nil {
		options.Redis = client
	}
	r.Limiter = New(options)
	return r
}

func (r *rig) now() time.Time { return time.UnixMicro(r.clock.Load()) }

func (r *rig) pass(d time.Duration) {
	if now := r.clock.Add(d.Microseconds()); r.client != nil {
		redistest.SetClock(r.t, r.client, now)
	}
}

func (r *rig) routes(routes ...Route) *rig {
	r.t.Helper()
	must(r.t, r.Configure(routes))
	return r
}

func (r *rig) zones(zones ...Zone) *rig { return r.routes(Route{Name: "all", Zones: zones}) }

type refusalBody struct {
	Error, Docs string
	Code        Code
	RetryAfter  int64
}

type reply struct {
	*httptest.ResponseRecorder
	refusalBody
	Status int
}

var echo = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	if status, err := strconv.Atoi(r.Header.Get("Answer")); err == nil {
		w.WriteHeader(status)
	}
	_, _ = io.Copy(w, r.Body)
})

// send takes "METHOD TARGET", and headers as "Name: value". From names the peer.
func (r *rig) send(line, body string, headers ...string) reply {
	method, target, _ := strings.Cut(line, " ")
	request := httptest.NewRequest(method, target, strings.NewReader(body))
	for _, header := range headers {
		switch name, value, _ := strings.Cut(header, ": "); name {
		case "From":
			request.RemoteAddr = value + ":1"
		case "Host":
			request.Host = value
		default:
			request.Header.Add(name, value)
		}
	}
	recorder := httptest.NewRecorder()
	r.Wrap(echo).ServeHTTP(recorder, request)
	answer := reply{ResponseRecorder: recorder, Status: recorder.Code}
	if r.last.Code != "" {
		_ = json.Unmarshal(recorder.Body.Bytes(), &answer.refusalBody)
	}
	return answer
}

func (r *rig) get(headers ...string) reply { return r.send("GET /", "", headers...) }

// statuses sends n requests.
func (r *rig) statuses(n int, headers ...string) string {
	var all []string
	for range n {
		all = append(all, strconv.Itoa(r.get(headers...).Status))
	}
	return strings.Join(all, " ")
}

const (
	form     = "Content-Type: application/x-www-form-urlencoded"
	jsonType = "Content-Type: application/json"
)

var hourly = Rate{1, time.Hour}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
