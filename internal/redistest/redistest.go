// Package redistest gives a unit test a real Redis, on a Unix socket and without privileges.
package redistest

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// Start returns a client of a new server, which ends with the test.
func Start(t testing.TB) *redis.Client {
	t.Helper()
	socket := filepath.Join(t.TempDir(), "r")
	server := exec.CommandContext(t.Context(), "redis-server", "--port", "0", "--unixsocket", socket, "--save", "")
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() }) // it is killed
	client := redis.NewClient(&redis.Options{Network: "unix", Addr: socket, MaxRetries: -1})
	t.Cleanup(func() { _ = client.Close() }) // the test may have
	for deadline := time.Now().Add(30 * time.Second); client.Ping(t.Context()).Err() != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("Redis does not answer")
		}
	}
	return client
}

// SettableClock is a hook that makes scripts in a pipeline go by SetClock. It also lifts their deadline, which a busy machine could miss.
type SettableClock struct{}

// SetClock takes Unix microseconds.
func SetClock(t testing.TB, client *redis.Client, micros int64) {
	t.Helper()
	if err := client.MSet(t.Context(), "seconds", micros/1e6, "micros", micros%1e6).Err(); err != nil {
		t.Fatal(err)
	}
}

// DialHook changes nothing.
func (SettableClock) DialHook(next redis.DialHook) redis.DialHook { return next }

// ProcessHook changes nothing.
func (SettableClock) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

// ProcessPipelineHook rewrites the scripts.
func (SettableClock) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		for _, c := range commands {
			if c.Name() == "eval" {
				c.Args()[1] = strings.ReplaceAll(c.Args()[1].(string), "redis.call('TIME')", "redis.call('MGET', 'seconds', 'micros')")
			}
		}
		return next(context.WithoutCancel(ctx), commands)
	}
}
