// Package lists keeps lists of addresses fresh, from files or over HTTPS. A list that turns bad stays as it last was good.
// What is done with the addresses is for rules to say.
package lists

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/rules/addrset"
	"github.com/edgeban/edgeban/internal/safetext"
)

// A Keeper is safe for concurrent use, apart from Configure and Close.
type Keeper struct {
	// Folder holds the last good copies. If it is empty, none are kept.
	Folder string
	// OnUpdate is called when a list may have changed, but not by Configure.
	OnUpdate func()

	lists     atomic.Pointer[[]*list]
	stop      context.CancelFunc
	followers sync.WaitGroup
}

// Configure returns once the files and the saved copies are read. Fetching goes on until Close.
func (k *Keeper) Configure(all []Settings, protected *addrset.Set) {
	isReload := k.stop != nil
	k.Close()
	var ctx context.Context
	ctx, k.stop = context.WithCancel(context.Background())
	var lists []*list
	for _, settings := range all {
		l := &list{Settings: settings, protected: protected}
		if k.Folder != "" && settings.Select == nil {
			l.copyPath = filepath.Join(k.Folder, fmt.Sprintf("%s@%.6x.txt", settings.Name, sha256.Sum256([]byte(settings.Source))))
		}
		l.state.Store(k.inherited(l))
		l.load(ctx)
		lists = append(lists, l)
	}
	k.lists.Store(&lists)
	k.removeOtherCopies()
	for _, l := range lists {
		k.followers.Go(func() { l.follow(ctx, isReload, k.OnUpdate) })
	}
}

// inherited is what a list held before a reload.
func (k *Keeper) inherited(l *list) *state {
	old := k.named(l.Name)
	if old == nil || old.Select != nil && old.Source != l.Source {
		return &state{}
	}
	return new(*old.state.Load())
}

func (k *Keeper) removeOtherCopies() {
	entries, _ := os.ReadDir(k.Folder) // there may be none
	for _, entry := range entries {
		path := filepath.Join(k.Folder, entry.Name())
		if !slices.ContainsFunc(k.all(), func(l *list) bool { return l.lastCopy() == path }) {
			_ = os.Remove(path) // it only takes room
		}
	}
}

// Close ends all updates.
func (k *Keeper) Close() {
	if k.stop != nil {
		k.stop()
	}
	k.followers.Wait()
}

func (k *Keeper) all() []*list {
	if lists := k.lists.Load(); lists != nil {
		return *lists
	}
	return nil
}

func (k *Keeper) named(name string) *list {
	for _, l := range k.all() {
		if l.Name == name {
			return l
		}
	}
	return nil
}

// Addresses is nil until a list has been read.
func (k *Keeper) Addresses(name string) *addrset.Set {
	if l := k.named(name); l != nil {
		return l.state.Load().Addresses
	}
	return nil
}

// A Status says how a list fares.
type Status struct {
	Name    string `json:"name"`
	Entries int    `json:"entries"`
	// Protected counts the entries with addresses that are skipped, since this host never bans them.
	Protected int `json:"protected"`
	// Updated is absent until the list has been read.
	Updated time.Time `json:"updated,omitzero"`
}

// Status leaves out the databases.
func (k *Keeper) Status() (all []Status) {
	for _, l := range k.all() {
		if s := l.state.Load(); l.Select == nil {
			all = append(all, Status{Name: l.Name, Entries: s.Entries, Protected: s.Protected, Updated: s.updated.UTC().Truncate(time.Second)})
		}
	}
	return all
}

// Problems names the lists that are not as their sources have them.
func (k *Keeper) Problems() (problems []health.Problem) {
	for _, l := range k.all() {
		if message := l.problem(); message != "" {
			problems = append(problems, health.Problem{Kind: health.List, Subject: l.Name, Message: message})
		}
	}
	return problems
}

func (l *list) problem() string {
	label := "[list " + l.Name + "]"
	if l.Select != nil {
		label = l.Name
	}
	switch s := l.state.Load(); {
	case s.err != nil && s.Addresses == nil:
		return fmt.Sprintf("%s gets nobody refused until it can be read from %s: %s", label, l.origin(), safetext.Escape(s.err.Error()))
	case s.err != nil:
		return fmt.Sprintf("%s stays as it was at %s, since it cannot be read from %s: %s", label, s.updated.Format(time.DateTime), l.origin(), safetext.Escape(s.err.Error()))
	case s.Ambiguous.Count > 0:
		return fmt.Sprintf("%s takes only the first address of %d of its lines, such as %s: write a range with a dash, and give each entry a line", label, s.Ambiguous.Count, s.Ambiguous.First)
	case s.Unreadable.Count > 0:
		return fmt.Sprintf("%s lacks %d of its lines, which are no address, prefix or range. The first is %s", label, s.Unreadable.Count, s.Unreadable.First)
	case s.copyErr != nil:
		return fmt.Sprintf("%s is in force, but no copy of it is kept for a restart: %v", label, s.copyErr)
	}
	return ""
}

// Inspect reads a list that is a file, and says what is wrong with it, if anything.
func Inspect(settings Settings) (problem string) {
	l := &list{Settings: settings, protected: addrset.Of()}
	l.state.Store(&state{})
	l.load(context.Background())
	return l.problem()
}
