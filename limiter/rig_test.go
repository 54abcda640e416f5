package limiter

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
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
	t.Run("redis", func(t *testing.T) { t.Parallel(); test(t, newRig(t, startRedis(t))) })
}

func startRedis(t testing.TB) *redis.Client {
	socket := filepath.Join(t.TempDir(), "r")
	server := exec.CommandContext(t.Context(), "redis-server", "--port", "0", "--unixsocket", socket, "--save", "")
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	client := redis.NewClient(&redis.Options{Network: "unix", Addr: socket, MaxRetries: -1})
	t.Cleanup(func() { must(t, client.Close()) })
	client.AddHook(settableClock{})
	for deadline := time.Now().Add(30 * time.Second); client.Ping(t.Context()).Err() != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("Redis does not answer")
		}
	}
	return client
}

// settableClock makes scripts read the time from a key. It also lifts their deadline, which a busy machine could miss.
type settableClock struct{}

func (settableClock) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (settableClock) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }
func (settableClock) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		for _, c := range commands {
			if c.Name() == "eval" {
				c.Args()[1] = strings.ReplaceAll(c.Args()[1].(string), "redis.call('TIME')", "redis.call('MGET', 'seconds', 'micros')")
			}
		}
		return next(context.WithoutCancel(ctx), commands)
	}
}

func newRig(t testing.TB, client *redis.Client) *rig {
	r := &rig{t: t, client: client, clock: new(atomic.Int64)}
	options := Options{Observe: func(e Event) { r.last = e }}
	if client != nil {
		options.Redis = client
	}
	r.Limiter = New(options)
	r.now = r.clock.Load
	r.pass(time.Duration(time.Date(2030, 1, 30, 0, 0, 0, 0, time.UTC).UnixNano()))
	return r
}

func (r *rig) pass(d time.Duration) {
	if now := r.clock.Add(d.Microseconds()); r.client != nil {
		must(r.t, r.client.MSet(r.t.Context(), "seconds", now/1e6, "micros", now%1e6).Err())
	}
}

func (r *rig) routes(routes ...Route) *rig {
	r.t.Helper()
	must(r.t, r.Configure(routes))
	return r
}

func (r *rig) zones(zones ...Zone) *rig { return r.routes(Route{Name: "all", Zones: zones}) }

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
