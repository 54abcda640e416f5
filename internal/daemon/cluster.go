package daemon

import (
	"context"
	"slices"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/cluster"
	"github.com/edgeban/edgeban/internal/control"
)

// hostsTimeout keeps status quick while Redis hangs.
const hostsTimeout = 500 * time.Millisecond

func (d *daemon) join(node string) *cluster.Cluster {
	return cluster.New(d.redis, cluster.Options{
		Node: node, Version: d.Version, Ledger: d.ledger, Registry: d.registry, OnEntries: d.onEntries,
		OnRecords: func(records []banner.Record) { d.announce(byCluster, "", records...) },
		OnJoined: func() {
			if d.mirror.Sync() == nil { // a failure shows in status
				d.Log.Info("in step with Redis")
			}
		},
		OnStrikes: func(strikes []cluster.Strike) {
			now := clock.Now()
			for _, s := range strikes {
				d.pipeline.Hear(s.Jail, s.Client, time.Unix(s.Unix, 0), s.Count, now)
			}
		},
	})
}

func (d *daemon) share(records ...banner.Record) {
	if d.cluster != nil && len(records) > 0 {
		d.cluster.Share(records...)
	}
}

// vitals lists the addresses that this host depends on.
func (d *daemon) vitals() ([]client.Vital, error) {
	vitals, err := client.HostVitals()
	if d.redis != nil {
		for _, addr := range d.redis.Servers() {
			vitals = append(vitals, client.Vital{Addr: addr, Reason: client.RedisServer})
		}
	}
	return vitals, err
}

// addHosts completes a status with what only Redis knows.
func (d *daemon) addHosts(status *control.Status) {
	if status.Cluster == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), hostsTimeout)
	defer cancel()
	hosts, _ := d.cluster.Hosts(ctx) // the last contacts show how old they are
	status.Cluster.Hosts = append([]cluster.Host{}, hosts...)
	for _, host := range hosts {
		if host.Node != status.Node && clock.Now().Sub(host.Seen) < time.Minute {
			status.Problems = slices.Concat(status.Problems, host.Problems())
		}
	}
	status.Healthy = len(status.Problems) == 0
}
