package test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

// restartedSite sends /login on connections that nginx keeps open, and /other on a new one each time.
func restartedSite(t *testing.T, d *lab.Daemon) {
	t.Helper()
	shippedSite(t, d, "location /other { include "+snippetFolder(t)+"/edgeban-route.conf; }")
}

func TestARestartUnderLoadRefusesNoRequest(t *testing.T) {
	contains(t, lab.Read(t, unitFile), "\nFileDescriptorStoreMax=")
	network, edge := newEdge(t)
	edge.Serve(appAddr, lab.LoginApp)
	d := edge.Install(gateAndProxy)
	d.Configure(lab.Files{"limit.d/all.conf": "[route default]\nupstream = http://" + appAddr + "\nlockout = 5:1m"})
	systemd := d.UnderSystemd()
	systemd.Start()
	restartedSite(t, d)

	const mostRequests = 100_000
	visitor := network.Client(bystanderAddr)
	var answered atomic.Int64
	var done atomic.Bool
	var visitors sync.WaitGroup
	defer visitors.Wait()
	defer done.Store(true)
	for _, path := range []string{"/login", "/login", "/login", "/other", "/other"} {
		visitors.Go(func() {
			for i := 0; i < mostRequests && !done.Load(); i++ {
				reply, err := visitor.Try(t.Context(), http.MethodPost, site4+path, "password=right", formType)
				if err != nil || reply.Body != "ok" {
					t.Errorf("%s: %v, %v", path, reply, err)
					return
				}
				answered.Add(1)
			}
		})
	}
	for range 5 {
		before := answered.Load()
		lab.Eventually(t, "requests are answered", func() bool { return answered.Load() > before+100 || t.Failed() })
		d.Stop()
		systemd.Start()
	}
}

func TestARestartFollowsAChangeOfTheProxysAddress(t *testing.T) {
	network, edge := newEdge(t)
	edge.Serve(appAddr, lab.LoginApp)
	d := edge.Install(proxying("[route default]"))
	systemd := d.UnderSystemd()
	restartOn := func(address string) {
		d.Configure(lab.Files{"edgeban.d/20-proxy.conf": "[listen]\nproxy = " + address})
		if d.Process != nil {
			d.Stop()
		}
		systemd.Start()
	}
	restartOn("127.0.0.1:8429")
	restartOn(":8429")
	equal(t, "on the wider address", network.Client(bystanderAddr).Get(proxyURL).Body, "ok")
	for range 2 {
		restartOn("DIR/proxy.sock")
		equal(t, "on a socket", edge.Run("curl", "-s", "--unix-socket", d.Path("proxy.sock"), "http://localhost/"), "ok")
	}
	_, err := edge.Dial(t.Context(), "tcp", "", proxy4)
	contains(t, fmt.Sprint(err), "connection refused")
}

func TestTheSocketsOfASocketUnitAreUsed(t *testing.T) {
	_, edge := newEdge(t)
	edge.Serve(appAddr, lab.LoginApp)
	d := edge.Install(proxying("[route default]"))
	d.Process = edge.Start(append(strings.Fields("systemd-socket-activate -l 8429 -l 127.0.0.1:8431"), d.Command("run")...)...)
	d.AwaitOutput("8431")
	equal(t, "the request that starts it", edge.From("").Get("http://127.0.0.1:8429").Body, "ok")
	d.AwaitOutput("systemd passed a socket that no address in [listen] has")
}
