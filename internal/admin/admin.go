// Package admin does what commands and the status page ask for: bans, unbans and exemptions, keys, tiers, the mode, and
// the answers to questions about them. It confirms a change only once the kernel and the disk have it.
package admin

import (
	"errors"
	"net/http"
	"sync"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/banner/nft"
	"github.com/edgeban/edgeban/internal/action"
	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/audit"
	"github.com/edgeban/edgeban/internal/census"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/cluster"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/findings"
	"github.com/edgeban/edgeban/internal/gate/markers"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/rules"
	"github.com/edgeban/edgeban/internal/store"
	"github.com/edgeban/edgeban/internal/traffic"
)

// Parts are what operators act on.
type Parts struct {
	Config func() *config.Config
	Rules  func() *client.Rules

	Ledger   *banner.Ledger
	Registry *registry.Registry
	Census   *census.Census
	Saver    *store.Saver
	Trail    *audit.Trail
	Pipeline *pipeline.Pipeline
	Router   *route.Router
	Engine   *rules.Engine
	Traffic  *traffic.Counter
	Findings *findings.Table
	Notices  *health.Notices
	// Markers is nil if none are written.
	Markers *markers.Writer
	// Mirror is nil in a dry run, and Cluster on a host that stands alone.
	Mirror  *nft.Mirror
	Cluster *cluster.Cluster

	Status func() control.Status
	Reload func() (control.Outcome, error)
	// OnBan runs a jail's actions, and TotalBans counts its bans since the start.
	OnBan     func(action.Ban)
	TotalBans func(jail string) int
	// OnEntries puts a change of the registry in force.
	OnEntries func([]registry.Entry)
	// Stopping is closed when the daemon is told to stop.
	Stopping <-chan struct{}
}

// An Admin is safe for concurrent use once its Parts are set.
type Admin struct {
	Parts
	// changing keeps a check of the registry together with the change that rests on it.
	changing sync.Mutex
}

// Handler serves the control socket. This is the one place where a command gets its answer.
func (a *Admin) Handler() http.Handler {
	mux := http.NewServeMux()
	control.GetStatus.Handle(mux, func(string, control.None) (control.Status, error) { return a.Status(), nil })
	control.List.Handle(mux, a.list)
	control.Explain.Handle(mux, func(_, text string) (control.Explanation, error) { return a.Explain(text) })
	control.Top.Handle(mux, func(_ string, q traffic.Query) (traffic.Report, error) { return a.Top(q) })
	control.Findings.Handle(mux, a.listFindings)
	control.Ban.Handle(mux, a.ban)
	control.Unban.Handle(mux, a.unban)
	control.Allow.Handle(mux, a.allow)
	control.GetJail.Handle(mux, a.describeJail)
	control.Import.Handle(mux, a.importBans)
	control.Unlock.Handle(mux, a.unlock)
	control.UnlockAny.Handle(mux, a.unlockAny)
	control.Locks.Handle(mux, func(_ string, typed []string) (control.LockList, error) { return a.Locks(typed) })
	control.AddKeys.Handle(mux, a.addKeys)
	control.ChangeKey.Handle(mux, a.changeKey)
	control.ListKeys.Handle(mux, a.listKeys)
	control.SetTier.Handle(mux, a.setTier)
	control.ListTiers.Handle(mux, a.listTiers)
	control.SetMode.Handle(mux, a.setMode)
	control.History.Handle(mux, a.history)
	control.TestAlert.Handle(mux, a.testAlert)
	control.Reload.Handle(mux, func(string, control.None) (control.Outcome, error) { return a.Reload() })
	return mux
}

func (a *Admin) testAlert(user string, _ control.None) (outcome control.Outcome, _ error) {
	cfg := a.Config()
	if len(cfg.Alerts.Receivers) == 0 {
		return outcome, errors.New("nobody receives alerts: set webhook_url, slack_url, alertmanager_url, or smtp_url and mail_to, in [alerts], and reload")
	}
	outcome.Notes, outcome.Failures = alert.Test(cfg.Alerts, cfg.Node, user, clock.Now().UTC())
	return outcome, nil
}
