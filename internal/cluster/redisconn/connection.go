// Package redisconn connects to Redis, however that is deployed, and knows which addresses this takes.
package redisconn

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/edgeban/edgeban/internal/wake"
)

const (
	dialTimeout = time.Second
	// CallTimeout bounds each call.
	CallTimeout = 2 * time.Second
	// maxServers bounds the addresses remembered of a Redis that keeps moving. The oldest loses its protection.
	maxServers = 256
)

// A Connection is a Redis client that knows the addresses it depends on.
type Connection struct {
	redis.UniversalClient
	settings atomic.Pointer[Settings]

	mu      sync.Mutex
	servers []netip.Addr
	changed chan struct{}
}

// Connect does not wait for Redis.
func Connect(settings *Settings) *Connection {
	logging.Disable() // it would repeat at each retry what status says once
	c := &Connection{changed: make(chan struct{}, 1)}
	c.settings.Store(settings)
	addrs := strings.Fields(settings.Addrs)
	for _, addr := range addrs {
		c.note(addr)
	}
	c.UniversalClient = redis.NewUniversalClient(&redis.UniversalOptions{
		Addrs: addrs, MasterName: settings.MasterName, DB: settings.DB, IsClusterMode: settings.Mode == Cluster,
		SentinelUsername: settings.SentinelUsername, SentinelPassword: settings.SentinelPassword,
		CredentialsProvider: func() (username, password string) {
			current := c.settings.Load()
			return current.Username, current.Password
		},
		Dialer: c.dial, DialTimeout: dialTimeout, DialerRetries: 1,
		ReadTimeout: CallTimeout, WriteTimeout: CallTimeout, ContextTimeoutEnabled: true,
		MaxRetries: -1, MaxRedirects: -1, // a retry could run a script twice, and Redis Cluster's client retries by the second
		PoolSize: 64, Protocol: 2, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	if nodes, isCluster := c.UniversalClient.(*redis.ClusterClient); isCluster {
		nodes.AddHook(slotReloader{nodes})
	}
	return c
}

// A slotReloader asks Redis Cluster for its masters after each failure. The client itself would go on
// speaking to a hanging one for a minute after another was elected.
type slotReloader struct{ nodes *redis.ClusterClient }

func (slotReloader) DialHook(next redis.DialHook) redis.DialHook { return next }

func (r slotReloader) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error { return r.after(ctx, next(ctx, command)) }
}

func (r slotReloader) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error { return r.after(ctx, next(ctx, commands)) }
}

func (r slotReloader) after(ctx context.Context, err error) error {
	if err != nil && !errors.Is(err, redis.Nil) && !redis.HasErrorPrefix(err, "NOSCRIPT") {
		r.nodes.ReloadState(ctx) // in the background, and one at a time
	}
	return err
}

func (c *Connection) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	// Noting the address before connecting lifts a ban that would keep this very attempt from succeeding.
	dialer := &net.Dialer{Timeout: dialTimeout, Control: func(_, resolved string, _ syscall.RawConn) error {
		c.note(resolved)
		return nil
	}}
	if trust := c.settings.Load().TLS; trust != nil {
		return (&tls.Dialer{NetDialer: dialer, Config: trust}).DialContext(ctx, network, addr)
	}
	return dialer.DialContext(ctx, network, addr)
}

func (c *Connection) note(hostAndPort string) {
	server, err := netip.ParseAddrPort(hostAndPort)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && !slices.Contains(c.servers, server.Addr()) {
		c.servers = append(c.servers[max(len(c.servers)+1-maxServers, 0):], server.Addr())
		wake.Up(c.changed)
	}
}

// Servers lists the addresses of the Redis servers and Sentinels met so far.
func (c *Connection) Servers() []netip.Addr {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.servers)
}

// ServersChanged receives when Servers has news.
func (c *Connection) ServersChanged() <-chan struct{} { return c.changed }

// Settings are those in force.
func (c *Connection) Settings() *Settings { return c.settings.Load() }

// Configure takes new keys, passwords and certificates, and returns the old settings.
func (c *Connection) Configure(settings *Settings) (old *Settings) { return c.settings.Swap(settings) }
