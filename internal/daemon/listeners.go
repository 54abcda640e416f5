package daemon

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/gate"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/handover"
	"github.com/edgeban/edgeban/internal/httpserver"
	"github.com/edgeban/edgeban/internal/statuspage"
)

// shutdownGrace is how long requests under way may take once the daemon is told to stop.
const shutdownGrace = 5 * time.Second

// servers are the daemon's listeners. All are opened before any serves, so a start fails whole.
type servers []*server

type server struct {
	*http.Server
	listener net.Listener
	// drain is set if the socket outlives this process, which must then lose no request on it.
	drain *httpserver.Drain
}

func (d *daemon) inheritSockets(listen config.Listen) (err error) {
	d.sockets, err = handover.Inherit(listen.Control, listen.Metrics, listen.Gate, listen.Proxy)
	if err != nil {
		return fmt.Errorf("taking the sockets that systemd passed: %w", err)
	}
	for _, address := range d.sockets.Unused {
		d.Log.Warn("systemd passed a socket that no address in [listen] has, so nothing answers on it", "socket", address)
	}
	return nil
}

func (d *daemon) listen(cfg *config.Config) (all servers, _ error) {
	for _, wanted := range []struct {
		key, address string
		open         func(string) (net.Listener, error)
		server       *http.Server
	}{
		{"control", cfg.Listen.Control, control.Listen, control.NewServer(d.admin.Handler())},
		{"metrics", cfg.Listen.Metrics, listenPublicly, httpserver.New(d.monitor.Handler(d.statusPage()))},
		{"gate", cfg.Listen.Gate, listenPublicly, httpserver.NewLean(d.gate())},
		{"proxy", cfg.Listen.Proxy, listenPublicly, httpserver.New(d.proxy.Handler())},
	} {
		if wanted.address == "" {
			continue
		}
		listener, err := d.sockets.Listen(wanted.address, wanted.open)
		switch {
		case err == nil:
			s := &server{Server: wanted.server, listener: listener}
			s.ErrorLog = slog.NewLogLogger(d.Log.Handler(), slog.LevelWarn)
			if wanted.key == "proxy" {
				d.prepareProxy(s, cfg.Listen)
			}
			all = append(all, s)
		case d.DryRun: // which may run beside the real daemon, and as any user
			d.Log.Warn("this dry run goes without its "+wanted.key+" listener", "error", err)
		default:
			return all, fmt.Errorf("%w (the address is %s in [listen])", err, wanted.key)
		}
	}
	return all, nil
}

// listenPublicly opens a socket to every user, as a port on loopback is. Its folder can keep them out.
func listenPublicly(address string) (net.Listener, error) {
	if !filepath.IsAbs(address) {
		return net.Listen("tcp", address)
	}
	listener, err := control.Listen(address)
	if err != nil {
		return nil, err
	}
	return listener, os.Chmod(address, 0o666)
}

// prepareProxy has systemd keep its socket, and no other: nginx does better to find the gate closed than to wait for it.
func (d *daemon) prepareProxy(s *server, listen config.Listen) {
	kept := d.sockets.Has(listen.Proxy)
	if !kept {
		var err error
		if kept, err = handover.Store(s.listener); err != nil {
			d.Log.Warn("systemd did not take the proxy's socket, so a restart will refuse requests for a moment", "error", err)
		}
	}
	if kept {
		s.drain = httpserver.NewDrain(s.Server)
	}
	if listen.ProxyTLS {
		current := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &d.config().ProxyCertificates[0], nil }
		s.listener = tls.NewListener(s.listener, &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: current})
		s.ErrorLog = slog.NewLogLogger(d.Log.Handler(), slog.LevelDebug) // any scanner could fill the log with failed handshakes
	}
}

func (d *daemon) gate() http.Handler {
	observe := func(e route.Event) {
		d.monitor.CountRequest(e)
		d.proxy.Blame(e)
	}
	return gate.New(gate.Options{Clients: d.clients, Rules: d.rules, Notices: &d.notices, Page: d.page, Count: d.monitor.CountGate, Observe: observe})
}

func (d *daemon) statusPage() http.Handler {
	return statuspage.New(statuspage.Inputs{
		Now: clock.Now, Settings: func() statuspage.Settings { return d.config().Status }, Clients: d.clients.Rules,
		Status: d.monitor.Status, Explain: d.admin.Explain, Locks: d.admin.Locks, History: d.admin.BansSince, LatestBans: d.admin.LatestBans,
		Top: d.admin.Top, Minutes: d.traffic.Minutes,
	})
}

func (all servers) run(ctx context.Context, log *slog.Logger) {
	var running sync.WaitGroup
	for _, s := range all {
		running.Go(func() { s.run(ctx, log) })
	}
	running.Wait()
}

func (s *server) run(ctx context.Context, log *slog.Logger) {
	defer context.AfterFunc(ctx, s.close)()
	if err := s.Serve(s.listener); ctx.Err() == nil {
		log.Error("no longer listening", "address", s.listener.Addr(), "error", err)
		<-ctx.Done()
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if s.drain != nil {
		s.drain.Wait(grace)
	}
	if s.Shutdown(grace) != nil {
		_ = s.Close() // its listener is closed already
	}
}

func (s *server) close() { _ = s.listener.Close() } // it may be closed already

func (all servers) close() {
	for _, s := range all {
		s.close()
	}
}
