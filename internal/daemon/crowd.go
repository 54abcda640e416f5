package daemon

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/crowd"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/source"
	"github.com/edgeban/edgeban/internal/source/catalog"
	"github.com/edgeban/edgeban/internal/source/file"
)

// A log is read back in steps of recallStep bytes, and all of them together up to maxRecalled.
const recallStep, maxRecalled = 2 * source.MaxLine, 64 << 20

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
func (d *daemon) shareCrowd(ctx context.Context, report crowd.Report) (crowd.Tally, error) {
	tally, err := d.cluster.ShareCrowd(ctx, report)
	if redis.HasErrorPrefix(err, "NOPERM") || redis.HasErrorPrefix(err, "WRONGTYPE") || redis.HasErrorPrefix(err, "ERR") {
		d.notices.Note(health.Problem{Kind: health.Gate, Subject: "crowd", Message: "each host looks for crowds by itself, since Redis does not count for them: " + err.Error()})
	}
	return tally, err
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
	budget := int64(maxRecalled)
	for _, pattern := range patterns {
		paths, _ := file.Expand(pattern) // status reports one that is missing
		for _, path := range paths {
			budget -= d.recallLog(path, pattern, budget)
		}
	}
	return budget > 0
}

// recallLog reads from the end, until the lines are too old to matter.
func (d *daemon) recallLog(path, pattern string, budget int64) (read int64) {
	log, info, err := file.Open(path)
	if err != nil { // which status reports
		return 0
	}
	defer log.Close()
	since := clock.Now().Add(-crowd.Memory)
	if time.Since(info.ModTime()) > crowd.Memory {
		return 0
	}
	buffer := make([]byte, min(info.Size(), recallStep))
	for end := info.Size(); end > 0 && read < budget; {
		start := max(end-recallStep, 0)
		n, _ := log.ReadAt(buffer[:end-start], start) // one that was truncated meanwhile gives less
		lines := buffer[:n]
		if start > 0 {
			_, lines, _ = bytes.Cut(lines, []byte("\n"))
		}
		first := d.pipeline.RecallVisits(source.Batch{Path: path, Patterns: []string{pattern}, Data: lines, Backlog: true}, clock.Now())
		read += int64(len(lines))
		end -= int64(len(lines))
		if first.Before(since) {
			break
		}
	}
	return read
}
