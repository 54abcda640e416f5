package daemon

import (
	"context"
	"crypto/tls"
	"errors"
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
	"github.com/edgeban/edgeban/internal/httpserver"
	"github.com/edgeban/edgeban/internal/statuspage"
)

// shutdownGrace is how long requests under way may take once the daemon is told to stop.
const shutdownGrace = 5 * time.Second

// servers are the daemon's listeners. All are opened before any serves, so a start fails whole.
type servers struct {
	log       *slog.Logger
	listeners map[*http.Server]net.Listener
}

func (d *daemon) listen(cfg *config.Config) (*servers, error) {
	s := &servers{log: d.Log, listeners: map[*http.Server]net.Listener{}}
	for _, wanted := range []struct {
		key, address string
		listen       func(string) (net.Listener, error)
		server       *http.Server
	}{
		{"control", cfg.Listen.Control, control.Listen, control.NewServer(d.admin.Handler())},
		{"metrics", cfg.Listen.Metrics, listenPublicly, httpserver.New(d.monitor.Handler(d.statusPage()))},
		{"gate", cfg.Listen.Gate, listenPublicly, httpserver.New(d.gate())},
		{"proxy", cfg.Listen.Proxy, d.listenAsProxy, httpserver.New(d.proxy.Handler())},
	} {
		if wanted.address == "" {
			continue
		}
		listener, err := wanted.listen(wanted.address)
		switch {
		case err == nil:
			wanted.server.ErrorLog = slog.NewLogLogger(d.Log.Handler(), slog.LevelWarn)
			if wanted.key == "proxy" && cfg.Listen.ProxyTLS {
				wanted.server.ErrorLog = slog.NewLogLogger(d.Log.Handler(), slog.LevelDebug) // any scanner could fill the log with failed handshakes
			}
			s.listeners[wanted.server] = listener
		case d.DryRun: // which may run beside the real daemon, and as any user
			d.Log.Warn("this dry run goes without its "+wanted.key+" listener", "error", err)
		default:
			return s, fmt.Errorf("%w (the address is %s in [listen])", err, wanted.key)
		}
	}
	return s, nil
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

func (d *daemon) listenAsProxy(address string) (net.Listener, error) {
	listener, err := listenPublicly(address)
	if err != nil || !d.config().Listen.ProxyTLS {
		return listener, err
	}
	current := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return &d.config().ProxyCertificates[0], nil
	}
	return tls.NewListener(listener, &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: current}), nil
}

func (d *daemon) gate() http.Handler {
	return gate.New(gate.Options{Clients: d.clients, Notices: &d.notices, Observe: d.monitor.CountGate, Page: d.page})
}

func (d *daemon) statusPage() http.Handler {
	return statuspage.New(statuspage.Inputs{
		Now: clock.Now, Settings: func() statuspage.Settings { return d.config().Status },
		Status: d.monitor.Status, Explain: d.admin.Explain, Bans: d.admin.BansSince,
	})
}

func (s *servers) run(ctx context.Context) {
	var running sync.WaitGroup
	for server, listener := range s.listeners {
		running.Go(func() {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				s.log.Error("no longer listening", "address", listener.Addr(), "error", err)
			}
		})
	}
	<-ctx.Done()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	for server := range s.listeners {
		running.Go(func() {
			if server.Shutdown(grace) != nil {
				_ = server.Close() // its listener is closed already
			}
		})
	}
	running.Wait()
}

func (s *servers) close() {
	for _, listener := range s.listeners {
		_ = listener.Close() // run may have closed it
	}
}
