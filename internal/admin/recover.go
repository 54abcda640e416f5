package admin

import (
	"fmt"
	"slices"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/banner/nft"
	"github.com/edgeban/edgeban/internal/clock"
)

const (
	// recoveredJail stands in for a jail whose name was lost.
	recoveredJail = "recovered"
	// recoverTimeout leaves most of the time that systemd allows for a start.
	recoverTimeout = 30 * time.Second
	// recoverSlack is how far the kernel's end of a ban may be from the ledger's.
	recoverSlack = 5 * time.Second
)

// RecoverFromKernel enters the bans and exemptions that a damaged state has lost, and says what came of that.
func (a *Admin) RecoverFromKernel() string {
	now := clock.Now().UTC()
	records, err := nft.Recover(now, recoverTimeout)
	records = slices.DeleteFunc(records, a.knows)
	for i := range records {
		r := &records[i]
		r.Keep = r.Until.Add(endedMemory)
		r.Node = a.Config().Node
		r.Reason = "recovered from the kernel"
		if r.Kind == banner.Ban {
			r.Jail = recoveredJail
		}
	}
	records = slices.DeleteFunc(records, func(r banner.Record) bool { return r.Validate() != nil })
	records, _ = a.Ledger.MergeAll(records, now) // a full ledger has lost nothing
	for _, r := range records {
		a.Trail.AddToHistory(r, "")
	}
	_ = a.Saver.Sync() // a failure shows in status
	outcome := fmt.Sprintf(". %d bans and exemptions that only the kernel still held were taken from there", len(records))
	if err != nil {
		outcome += fmt.Sprintf(", but any others are lifted, since it could not be read whole (%v)", err)
	}
	return outcome
}

func (a *Admin) knows(found banner.Record) bool {
	return slices.ContainsFunc(a.Ledger.Covering(found.Client), func(r banner.Record) bool {
		same := r.Client == found.Client && r.Kind == found.Kind && r.Ports == found.Ports && r.Enforce == found.Enforce
		return same && (r.Permanent() || found.Until.Sub(r.Until) < recoverSlack || r.At.Sub(found.At) > -recoverSlack)
	})
}
