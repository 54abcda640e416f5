package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/control"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	// shutdownGrace is how long requests under way may take once the daemon is told to stop.
	shutdownGrace = 5 * time.Second
)

// servers are the daemon's listeners. All are opened before any serves, so a start fails whole.
type servers struct {
	log       *slog.Logger
	listeners map[*http.Server]net.Listener
}

func (d *daemon) listen(cfg *config.Config) (*servers, error) {
	s := &servers{log: d.Log, listeners: map[*http.Server]net.Listener{}}
	listenTCP := func(address string) (net.Listener, error) { return net.Listen("tcp", address) }
	for _, wanted := range []struct {
		key, address string
		listen       func(string) (net.Listener, error)
		server       *http.Server
	}{
		{"control", cfg.Listen.Control, control.Listen, control.NewServer(d.controlRoutes())},
		{"metrics", cfg.Listen.Metrics, listenTCP, &http.Server{Handler: d.metricsRoutes(), ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout}},
	} {
		if wanted.address == "" {
			continue
		}
		listener, err := wanted.listen(wanted.address)
		switch {
		case err == nil:
			wanted.server.ErrorLog = slog.NewLogLogger(d.Log.Handler(), slog.LevelWarn)
			s.listeners[wanted.server] = listener
		case d.DryRun: // which may run beside the real daemon, and as any user
			d.Log.Warn("this dry run goes without its "+wanted.key+" listener", "error", err)
		default:
			return s, fmt.Errorf("%w (the address is %s in [listen])", err, wanted.key)
		}
	}
	return s, nil
}

func (d *daemon) controlRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	control.GetStatus.Handle(mux, func(string, control.None) (control.Status, error) { return d.status(clock.Now()), nil })
	control.List.Handle(mux, d.list)
	control.Explain.Handle(mux, func(_, text string) (control.Explanation, error) { return d.explain(text) })
	control.Ban.Handle(mux, d.ban)
	control.Unban.Handle(mux, d.unban)
	control.Allow.Handle(mux, d.allow)
	control.Reload.Handle(mux, func(string, control.None) (control.Outcome, error) { return d.reload() })
	return mux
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
