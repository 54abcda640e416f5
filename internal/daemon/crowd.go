package daemon

import (
	"context"
	"slices"

	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/cluster"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/crowd"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/source"
	"github.com/edgeban/edgeban/internal/source/catalog"
	"github.com/edgeban/edgeban/internal/source/file"
)

func (d *daemon) watchCrowd(ctx context.Context) {
	options := crowd.Options{Now: clock.Now, OnChange: func(isCrowd bool) {
		d.rules.SetCrowd(isCrowd)
		if isCrowd {
			d.Log.Warn("there is a crowd: far more addresses are visiting than is usual")
		} else {
			d.Log.Info("the crowd is over")
		}
	}}
	if d.cluster != nil {
		options.Share = d.shareCrowd
	}
	d.crowd.Run(ctx, options)
}

// shareCrowd notes only a Redis that refuses, since status shows one that is out of reach.
func (d *daemon) shareCrowd(ctx context.Context, report crowd.Report) (crowd.ClusterCount, error) {
	count, err := d.cluster.ShareCrowd(ctx, report)
	if cluster.IsRefusal(err) {
		d.notices.Note(health.Problem{Kind: health.Gate, Subject: "crowd", Message: "each host looks for crowds by itself, since Redis does not count for them: " + err.Error()})
	}
	return count, err
}

// configureCrowd first reads back the logs that are new to the meter, or a busy site would begin as a crowd.
func (d *daemon) configureCrowd(cfg, previous *config.Config) {
	if cfg.Crowd.Floor > 0 && !d.recallVisits(newlyCounted(cfg, previous)) {
		d.crowd.Relearn(clock.Now())
	}
	d.crowd.Configure(cfg.Crowd)
}

// newlyCounted lists the patterns of the files whose visits were not counted before.
func newlyCounted(cfg, previous *config.Config) []string {
	var known []string
	if previous != nil && previous.Crowd.Floor > 0 {
		known = previous.Sources().Patterns
	}
	all := catalog.Files(cfg.Sources().Patterns)
	return slices.DeleteFunc(all, func(pattern string) bool { return slices.Contains(known, pattern) })
}

func (d *daemon) recallVisits(patterns []string) (complete bool) {
	return file.ReadBack(patterns, crowd.Memory, func(batch source.Batch) (wantsEarlier bool) {
		now := clock.Now()
		return now.Sub(d.pipeline.RecallVisits(batch, now)) <= crowd.Memory
	})
}
