package admin

import (
	"errors"
	"net/netip"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/traffic"
)

// Top says who has sent most to this host, and of each client whether it is banned or cannot be.
func (a *Admin) Top(q traffic.Query) (traffic.Report, error) {
	if !a.Config().CountsTraffic {
		return traffic.Report{}, errors.New("requests are not counted, since count_traffic is false in [daemon]: edgeban top FILE still reads a log")
	}
	now := clock.Now()
	report, err := a.Traffic.Report(q, now)
	if q.By != traffic.Client {
		return report, err
	}
	for i, row := range report.Rows {
		if prefix, err := client.ParsePrefix(row.Key); err == nil {
			report.Rows[i].Note = a.noteOn(prefix, now)
		}
	}
	return report, err
}

func (a *Admin) noteOn(sender netip.Prefix, now time.Time) string {
	if reason, spared := a.Ledger.Spared(sender, now); spared {
		return reason
	}
	tense := ""
	if a.suspension() != "" {
		tense = "would be "
	}
	switch standing := a.Ledger.Standing(sender.Addr(), now); {
	case standing.Banned():
		return tense + "banned"
	case standing.Challenged:
		return tense + "challenged"
	}
	return ""
}
