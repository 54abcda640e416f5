package banner_test

import (
	"sync"
	"testing"
	"time"

	"github.com/edgeban/edgeban/banner"
)

func TestAClosedFeedGetsNothingAndTheOthersGoOn(t *testing.T) {
	ledger := banner.New(noGuard{})
	closed, open := ledger.Follow(), ledger.Follow()
	merge(t, ledger, record(banner.Ban, clients[0], noon, time.Hour))
	closed.Close()
	closed.Close()
	merge(t, ledger, record(banner.Ban, clients[1], noon, time.Hour))

	if closed.Waiting() || len(closed.Ready()) != 0 {
		t.Error("the closed feed announces changes")
	}
	if changes := closed.Take(); len(changes) != 0 {
		t.Errorf("the closed feed has %+v", changes)
	}
	if changes := open.Take(); len(changes) != 2 {
		t.Errorf("the open feed has %+v", changes)
	}
}

func TestAFeedCanBeClosedWhileItIsInUse(t *testing.T) {
	ledger := banner.New(noGuard{})
	for round := range time.Duration(200) {
		feed := ledger.Follow()
		var users sync.WaitGroup
		users.Go(feed.Close)
		users.Go(feed.Close)
		users.Go(func() { feed.TakeSome(1) })
		merge(t, ledger, record(banner.Ban, clients[0], noon.Add(round), time.Hour))
		users.Wait()
		if changes := feed.Take(); len(changes) != 0 {
			t.Fatalf("round %d: the closed feed has %+v", round, changes)
		}
	}
}
