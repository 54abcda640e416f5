package counter

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/internal/guard/redislink"
	"github.com/edgeban/edgeban/internal/redistest"
)

// naive decides from the times of all requests that passed, at 5 in 100 s with a burst of 4.
func naive(kind Kind, passed []int64, now int64) bool {
	const size, span = 5, int64(100e6)
	between := func(from, to int64) (n int64) {
		for _, at := range passed {
			if from <= at && at < to {
				n++
			}
		}
		return n
	}
	start := now - now%span
	switch kind {
	case FixedWindow:
		return between(start, now+1) < size
	case SlidingLog:
		return between(now-span+1, now+1) < size
	case SlidingCounter:
		return between(start-span, start)*(start+span-now)+(between(start, now+1)+1)*span <= size*span
	}
	// No stretch of time may hold more than the bucket and what flowed into it.
	return !slices.ContainsFunc(passed, func(at int64) bool { return (between(at, now+1)+1-size)*span/size > now-at })
}

// A rig is a store under a clock that the test sets, for Redis too.
type rig struct {
	*Store
	t      *testing.T
	client *redis.Client // nil to count in memory
	micros int64
}

func newRig(t *testing.T, client *redis.Client) *rig {
	r := &rig{t: t, client: client}
	var link *redislink.Link
	if client != nil {
		client.AddHook(redistest.SettableClock{})
		link = redislink.New(client, "test")
	}
	r.Store = NewStore(link, func() int64 { return r.micros })
	r.pass(time.Date(2030, 1, 30, 0, 0, 0, 0, time.UTC).UnixMicro())
	return r
}

func (r *rig) pass(micros int64) {
	r.micros += micros
	if r.client != nil {
		redistest.SetClock(r.t, r.client, r.micros)
	}
}

func (r *rig) pay(table *Table, rule Rule, key string) *Bill {
	bill := &Bill{}
	bill.Open(r.Store)
	bill.Add(Charge{Rule: rule, Table: table, ID: Hash(key), Shared: r.client != nil})
	if err := bill.Pay(Closed); err != nil {
		r.t.Fatal(err)
	}
	return bill
}

func TestEveryAlgorithmAgreesWithItsNaiveTwinAndNamesTheExactWait(t *testing.T) {
	for _, rule := range []Rule{{TokenBucket, 5, 20e6}, {FixedWindow, 5, 100e6}, {SlidingLog, 5, 100e6}, {SlidingCounter, 5, 100e6}} {
		t.Run(rule.Kind.String(), func(t *testing.T) {
			memory := newRig(t, nil)
			shared := newRig(t, redistest.Start(t))
			ask := func(r *rig) Verdict { return r.pay(r.Table("z", rule.Kind), rule, "client").Charges[0].Verdict }
			random := rand.New(rand.NewPCG(4, 4))
			refusals := 0
			var passed []int64
			for range 600 {
				step := random.Int64N([]int64{1, 1e6, 1e6, 10e6, 40e6, 150e6}[random.IntN(6)])
				memory.pass(step)
				shared.pass(step)
				now := memory.micros
				passed = slices.DeleteFunc(passed, func(at int64) bool { return at < now-3000e6 })
				verdict, fromRedis := ask(memory), ask(shared)
				if verdict.Wait > 0 {
					fromRedis.Reset = verdict.Reset // a known refusal keeps the reset of its own time
				}
				if fromRedis != verdict || naive(rule.Kind, passed, now) != (verdict.Wait == 0) {
					t.Fatalf("in memory %+v, in Redis %+v, and the twin passes: %v", verdict, fromRedis, naive(rule.Kind, passed, now))
				}
				if verdict.Wait == 0 {
					passed = append(passed, now)
					continue
				}
				refusals++
				if naive(rule.Kind, passed, now+verdict.Wait-1) || !naive(rule.Kind, passed, now+verdict.Wait) {
					t.Fatalf("a wait of %d µs is not the exact one", verdict.Wait)
				}
			}
			if refusals <= 30 {
				t.Fatalf("only %d refusals were compared", refusals)
			}
		})
	}
}

func TestAFloodOfKeysStaysWithinTheCapAndPushesOutNoRefusedKey(t *testing.T) {
	r := newRig(t, nil)
	table := r.Table("z", TokenBucket)
	hourly := Rule{TokenBucket, 1, time.Hour.Microseconds()}
	r.pay(table, hourly, "victim")
	r.pay(table, hourly, "victim")
	for i := range 1_000_000 {
		if r.pay(table, hourly, strconv.Itoa(i)).Refused() || len(table.buckets) > MaxKeys {
			t.Fatalf("key %d was refused, or the table is over its cap", i)
		}
	}
	if !r.pay(table, hourly, "victim").Refused() || !slices.Equal(r.Full(), []string{"z"}) {
		t.Fatalf("the refused key was forgotten, or %q is reported as full", r.Full())
	}
}

func TestAConnectionThatHasEndedLeavesNothingBehind(t *testing.T) {
	for _, client := range []*redis.Client{nil, redistest.Start(t)} {
		r := newRig(t, client)
		table := r.Table("z", Connections)
		one := Rule{Connections, 1, LeaseTime.Microseconds()}
		first := r.pay(table, one, "client")
		second := r.pay(table, one, "client")
		second.Close()
		first.Close()
		if first.Refused() || !second.Refused() || len(table.buckets) > 0 {
			t.Errorf("refused: %v and %v, with %d buckets left", first.Refused(), second.Refused(), len(table.buckets))
		}
	}
}
