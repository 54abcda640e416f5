package lab

import (
	"net"
	"path/filepath"
	"slices"
	"strings"
)

// A Redis is a redis-server, or a Sentinel.
type Redis struct {
	*Process
	Host *Host
	// Addr is its host and port, and Socket a way in that needs no network.
	Addr, Socket string
	command      []string
}

// Redis starts a server that keeps nothing on disk. Each setting is a line of redis.conf.
func (h *Host) Redis(port string, settings ...string) *Redis {
	h.t.Helper()
	dir := Dir(h.t)
	r := &Redis{Host: h, Addr: net.JoinHostPort(h.Addr, port), Socket: filepath.Join(dir, "redis.sock"), command: []string{"redis-server", filepath.Join(dir, "redis.conf")}}
	base := []string{"port " + port, "unixsocket " + r.Socket, "dir " + dir, "protected-mode no", `save ""`}
	Write(h.t, r.command[1], strings.Join(slices.Concat(base, settings), "\n")+"\n")
	if slices.ContainsFunc(settings, func(s string) bool { return strings.HasPrefix(s, "sentinel ") }) {
		r.command = append(r.command, "--sentinel")
	}
	return r.Start()
}

// Start runs the server, which comes back empty after a Kill.
func (r *Redis) Start() *Redis {
	r.Host.t.Helper()
	r.Process = r.Host.Start(r.command...)
	Eventually(r.Host.t, "Redis answers", func() bool { return r.Host.Execute("", "redis-cli", "-s", r.Socket, "ping").Stdout != "" })
	return r
}

// CLI runs a command, and returns its answer.
func (r *Redis) CLI(args ...string) string {
	r.Host.t.Helper()
	return strings.TrimSpace(r.Host.Run(append([]string{"redis-cli", "-s", r.Socket}, args...)...))
}

// Settings is the files of a daemon that joins through this server, and signs.
func (r *Redis) Settings() Files { return ClusterSettings("url = redis://" + r.Addr) }

// ClusterKey is the key in ClusterSettings.
const ClusterKey = "the-first-key-of-the-lab"

// ClusterSettings is the files of a daemon with these lines in [redis].
func ClusterSettings(lines string) Files {
	return Files{"edgeban.d/10-redis.conf": "[redis]\nsecret_file = DIR/etc/cluster.key\n" + lines, "cluster.key": ClusterKey}
}

// AwaitConnected waits until the daemon is in step with Redis.
func (d *Daemon) AwaitConnected() *Daemon {
	d.Host.t.Helper()
	d.AwaitMetric("edgeban_cluster_connected", 1)
	return d
}
