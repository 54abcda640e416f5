package crowd

import (
	"context"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/client"
)

var (
	midnight = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)
	defaults = Settings{Floor: 500, Factor: 5, For: 30 * time.Minute}
)

func idOf(n int) (id client.ID) {
	binary.BigEndian.PutUint64(id[:], uint64(n))
	return id
}

// A site has visitors who come only once.
type site struct {
	*Meter
	now     time.Time
	visitor int
}

func newSite(saved Saved, now time.Time) *site {
	s := &site{Meter: New(saved, now), now: now}
	s.Configure(defaults)
	return s
}

// pass lets minutes go by with so many addresses in each, and returns in how many of them there was a crowd.
func (s *site) pass(minutes, served, refused int) (crowded int) {
	for range minutes {
		isCrowd := false
		for range 6 {
			for range served / 6 {
				s.visitor++
				s.See(idOf(s.visitor), s.now, s.now)
			}
			for range refused / 6 {
				s.visitor++
				s.SeeRefused(idOf(s.visitor), s.now)
			}
			isCrowd = s.Judge(s.now) || isCrowd
			s.now = s.now.Add(10 * time.Second)
		}
		if isCrowd {
			crowded++
		}
	}
	return crowded
}

func TestTheWindowAgreesWithAListOfVisits(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	var w window
	lastSeen, now := map[int]int64{}, midnight.Unix()
	for step := range 20_000 {
		now += []int64{0, 0, 0, 0, 1, 1, 7, 130}[random.IntN(7+step/19_000)]
		visitor, second := random.IntN(80), now-[]int64{0, 0, 3, 59, 60}[random.IntN(5)]
		w.see(hashOf(idOf(visitor)), second, now)
		lastSeen[visitor] = max(lastSeen[visitor], second)
		want := 0
		for _, last := range lastSeen {
			if last > now-60 {
				want++
			}
		}
		if w.total != want {
			t.Fatalf("step %d: got %d, want %d", step, w.total, want)
		}
	}
}

func TestAMorningIsNoCrowd(t *testing.T) {
	for name, rise := range map[string]float64{"over three hours": 180, "over an hour": 60, "within half an hour": 30} {
		s := newSite(Saved{}, midnight.Add(5*time.Hour))
		crowded := s.pass(30, 30, 0)
		for minute := range int(rise) {
			crowded += s.pass(1, int(30*math.Pow(100, float64(minute)/rise)), 0)
		}
		crowded += s.pass(20, 3000, 0)
		if crowded > 0 {
			t.Errorf("a hundredfold rise %s was a crowd for %d minutes", name, crowded)
		}
	}
}

func TestAStepAtTheSameTimeEachDayIsACrowdOnlyOnce(t *testing.T) {
	var saved Saved
	for day, wantsCrowd := range []bool{true, false, false} {
		s := newSite(saved, midnight.AddDate(0, 0, day).Add(7*time.Hour))
		s.pass(60, 12, 0)
		if got := s.pass(20, 1200, 0) > 0; got != wantsCrowd {
			t.Errorf("day %d: a crowd is %v", day, got)
		}
		if got := s.pass(1, 9000, 0) > 0; day == 2 && !got {
			t.Error("a scraper on top of that is no crowd")
		}
		saved = s.Saved()
	}
}

func TestACrowdBeginsAtItsThresholdAndLastsWhileItIsTurnedAway(t *testing.T) {
	for usual, threshold := range map[int]int{0: 500, 60: 500, 300: 1500} {
		s := newSite(Saved{}, midnight)
		s.pass(15, usual, 0)
		for !s.Judge(s.now) {
			s.visitor++
			s.See(idOf(s.visitor), s.now, s.now)
		}
		if got := s.Status(s.now).Addresses; got < threshold*99/100 || got > threshold {
			t.Errorf("where %d are usual, it began at %d", usual, got)
		}
		if got := s.pass(120, usual, 2400); got != 120 {
			t.Errorf("where %d are usual, it lasted %d of 120 minutes", usual, got)
		}
		restarted := newSite(s.Saved(), s.now)
		if got := restarted.pass(40, usual, 0); got != 30 {
			t.Errorf("where %d are usual, it went on for %d minutes", usual, got)
		}
	}
}

func TestABusySiteDoesNotBeginAsACrowd(t *testing.T) {
	recalled := newSite(Saved{}, midnight)
	for age := range int(Memory.Seconds()) {
		for range 20 {
			recalled.visitor++
			recalled.See(idOf(recalled.visitor), midnight.Add(-time.Duration(age)*time.Second), midnight)
		}
	}
	learning := newSite(Saved{}, midnight)
	learning.Relearn(midnight)
	for name, s := range map[string]*site{"recalled": recalled, "learning": learning} {
		if got := s.pass(5, 1200, 0); got > 0 {
			t.Errorf("%s: a crowd for %d minutes", name, got)
		}
		if s.pass(1, 7200, 0) == 0 {
			t.Errorf("%s: six times as many are no crowd", name)
		}
	}
}

func TestACrowdBecomesUsualOnlyIfItIsLetIn(t *testing.T) {
	for name, c := range map[string]struct{ passes, wantMinutes int }{"scrapers, who also leave a redirect's line": {0, 90}, "people": {1800, 37}} {
		s := newSite(Saved{}, midnight)
		s.pass(15, 60, 0)
		crowded := s.pass(1, 1800, 0)
		for range 89 {
			refused := 0
			if s.Judge(s.now) {
				refused = 1800
			}
			for range min(c.passes, refused) {
				s.SeePass(s.now)
			}
			crowded += s.pass(1, 1800, refused)
		}
		if crowded < c.wantMinutes-2 || crowded > c.wantMinutes+2 {
			t.Errorf("%s: a crowd for %d minutes", name, crowded)
		}
	}
}

func TestVisitorsWhoComeOverFromAnotherHostAreNoCrowd(t *testing.T) {
	for inCluster, wantsCrowd := range map[int]bool{1100: false, 1600: true} {
		s := newSite(Saved{}, midnight)
		s.share(t.Context(), Options{Now: func() time.Time { return s.now }, Share: func(context.Context, Report) (ClusterCount, error) {
			return ClusterCount{Reading: Reading{Addresses: inCluster, Usual: 1000}}, nil
		}})
		for visitor := range 600 {
			s.See(idOf(visitor), s.now, s.now)
		}
		if got := s.Judge(s.now); got != wantsCrowd {
			t.Errorf("with %d in the cluster, a crowd is %v", inCluster, got)
		}
	}
}
