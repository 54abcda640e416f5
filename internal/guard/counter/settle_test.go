package counter

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/internal/guard/redislink"
	"github.com/edgeban/edgeban/internal/redistest"
)

const testSync = 100 * time.Millisecond

// A fleet is hosts that share a Redis. Its timers go by the test's clock, and the hosts' own clocks are wrong.
type fleet struct {
	*rig
	hosts       []*Store
	timers      []timer
	settlements int
	// delay is how late each timer is, and redisBehind how far Redis's clock has been set back.
	delay, redisBehind int64
	// syncs has the setting of each host that differs from testSync. Zero is exact.
	syncs map[*Store]time.Duration
	// outward and homeward are how long the next call to Redis and its reply take.
	outward, homeward int64
	isCutOff          bool
}

type timer struct {
	due int64
	run func()
}

func newFleet(t *testing.T, client *redis.Client, hosts int) *fleet {
	f := &fleet{rig: newRig(t, client), syncs: map[*Store]time.Duration{}}
	client.AddHook(travel{fleet: f})
	for i := range int64(hosts) {
		host := NewStore(redislink.New(client, t.Name()), func() int64 { return f.micros + i*7_300_000 })
		host.after = func(d time.Duration, run func()) {
			f.timers = append(f.timers, timer{f.micros + d.Microseconds() + f.delay, run})
			slices.SortStableFunc(f.timers, func(a, b timer) int { return cmp.Compare(a.due, b.due) })
		}
		f.hosts = append(f.hosts, host)
		f.send(host, Rule{TokenBucket, 1, 1}, "to learn Redis's time")
	}
	f.wait(testSync.Microseconds())
	return f
}

func (f *fleet) wait(micros int64) {
	end := f.micros + micros
	for len(f.timers) > 0 && f.timers[0].due <= end {
		next := f.timers[0]
		f.timers = f.timers[1:]
		f.micros = max(f.micros, next.due)
		next.run()
		f.settlements++
	}
	f.micros = max(f.micros, end)
}

// travel is a hook that moves a fleet's clock on during a call, and shows Redis the time.
type travel struct {
	redistest.SettableClock
	fleet *fleet
}

func (h travel) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		f := h.fleet
		if f.isCutOff {
			return next(ctx, commands)
		}
		f.micros += f.outward
		redistest.SetClock(f.t, f.client, f.micros-f.redisBehind)
		err := next(ctx, commands)
		f.micros += f.homeward
		f.outward, f.homeward = 0, 0
		return err
	}
}

func (f *fleet) send(host *Store, rule Rule, key string, more ...Charge) (passed bool) {
	var bill Bill
	bill.Open(host)
	sync, differs := f.syncs[host]
	if !differs {
		sync = testSync
	}
	bill.Add(Charge{Rule: rule, Table: host.Table("z", rule.Kind), ID: Hash(key), Shared: true, Sync: sync})
	bill.Charges = append(bill.Charges, more...)
	if err := bill.Pay(Closed); err != nil {
		f.t.Fatal(err)
	}
	return !bill.Refused()
}

// Each allows 100 requests a second.
var syncedRules = []Rule{{TokenBucket, 3, 10_000}, {TokenBucket, 200, 10_000}, {FixedWindow, 50, 500_000}, {SlidingCounter, 50, 500_000}}

func forSyncedRules(t *testing.T, hosts int, test func(t *testing.T, f *fleet, rule Rule, random *rand.Rand)) {
	for i, rule := range syncedRules {
		t.Run(rule.Kind.String()+strconv.Itoa(i), func(t *testing.T) {
			test(t, newFleet(t, redistest.Start(t), hosts), rule, rand.New(rand.NewPCG(20, uint64(i))))
		})
	}
}

func TestSyncRefusesNobodyWhoKeepsToTheLimit(t *testing.T) {
	for name, trouble := range map[string]func(*fleet, *rand.Rand){
		"on time":       func(*fleet, *rand.Rand) {},
		"always late":   func(f *fleet, _ *rand.Rand) { f.delay = 1e6 },
		"at times late": func(f *fleet, random *rand.Rand) { f.delay = random.Int64N(2) * random.Int64N(2e6) },
		"slow calls": func(f *fleet, random *rand.Rand) {
			if random.IntN(100) == 0 {
				f.outward = random.Int64N(90_000)
				f.homeward = random.Int64N(90_000 - f.outward)
			}
		},
		"unequal hosts": func(f *fleet, _ *rand.Rand) { f.syncs[f.hosts[0]], f.syncs[f.hosts[1]] = 0, 2*time.Second },
		"reloads": func(f *fleet, random *rand.Rand) {
			if random.IntN(200) == 0 {
				f.syncs[f.hosts[random.IntN(len(f.hosts))]] = []time.Duration{0, testSync, time.Second}[random.IntN(3)]
			}
		},
		"set back": func(f *fleet, random *rand.Rand) {
			if random.IntN(1000) == 0 {
				f.redisBehind += 60e6
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			forSyncedRules(t, 3, func(t *testing.T, f *fleet, rule Rule, random *rand.Rand) {
				var exact count
				for range 6000 {
					trouble(f, random)
					f.wait(random.Int64N([]int64{100, 5000, 20_000}[random.IntN(3)]))
					next, verdict := rule.take(exact, f.micros)
					if verdict.Wait > 0 {
						continue
					}
					exact = next
					if !f.send(f.hosts[random.IntN(len(f.hosts))], rule, "client") {
						t.Fatal("a request within the limit was refused")
					}
				}
			})
		})
	}
}

func TestNoTimeThatACallTakesIsADebt(t *testing.T) {
	rule := Rule{TokenBucket, 50, 100_000}
	const refill = 50 * 100_000
	for name, way := range map[string][2]int64{"Redis stalls": {refill, 0}, "the reply is slow": {0, 80_000}} {
		f := newFleet(t, redistest.Start(t), 1)
		burst := func() (passed int64) {
			for range rule.Size {
				if f.send(f.hosts[0], rule, "client") {
					passed++
				}
			}
			return passed
		}
		refilled := f.micros + refill
		burst()
		f.outward, f.homeward = way[0], way[1]
		f.wait(testSync.Microseconds())
		f.wait(max(refilled-f.micros, 0))
		f.send(f.hosts[0], rule, "client") // so that the host hears from Redis again
		f.wait(rule.Span)
		if passed := burst(); passed != rule.Size {
			t.Errorf("%s: only %d pass", name, passed)
		}
	}
}

func TestSyncOnOneHostIsExact(t *testing.T) {
	forSyncedRules(t, 1, func(t *testing.T, f *fleet, rule Rule, random *rand.Rand) {
		var exact count
		var verdict Verdict
		for i := range 6000 {
			f.wait(random.Int64N([]int64{100, 5000, 20_000}[random.IntN(3)]))
			exact, verdict = rule.take(exact, f.micros)
			if f.send(f.hosts[0], rule, "client") != (verdict.Wait == 0) {
				t.Fatalf("request %d fared otherwise than %+v", i, verdict)
			}
		}
	})
}

// The bounds are those of the manual.
func TestSyncOvershootsByNoMoreThanIsStated(t *testing.T) {
	const hosts, seconds, perSecond, sentPerSecond = 3, 20, 100, 150
	for name, pick := range map[string]func(request int) int{
		"all hosts at once":  func(request int) int { return request % hosts },
		"one after the next": func(request int) int { return request / 700 % hosts },
	} {
		for _, sent := range []int{sentPerSecond, 100 * perSecond} {
			t.Run(name+strconv.Itoa(sent), func(t *testing.T) {
				forSyncedRules(t, hosts, func(t *testing.T, f *fleet, rule Rule, _ *rand.Rand) {
					f.wait(1e6 - f.micros%1e6)
					var passed int64
					for request := range seconds * sent {
						if f.send(f.hosts[pick(request)], rule, "client") {
							passed++
						}
						f.wait(1e6 / int64(sent))
					}
					twoSyncs := 2 * testSync.Seconds()
					excess := hosts * (rule.Size + int64(twoSyncs*perSecond))
					if rule.Kind != TokenBucket {
						excess = seconds * 1e6 / rule.Span * min((hosts-1)*rule.Size, int64(twoSyncs*float64(sent)))
					}
					if passed > seconds*perSecond+excess || passed < seconds*perSecond*9/10 {
						t.Errorf("%d passed, where %d and %d more may", passed, seconds*perSecond, excess)
					}
					if f.settlements > hosts*(1+seconds*int(time.Second/testSync)) {
						t.Errorf("Redis was called %d times", f.settlements)
					}
				})
			})
		}
	}
}

// Other keys start the timers, so the client's batches are of any age.
func TestAYoungBatchHidesNoOlderOne(t *testing.T) {
	const sync, seconds, perSecond, step = 10 * time.Second, 300, 100, 12_500
	rule := Rule{TokenBucket, 50, 1e6 / perSecond}
	f := newFleet(t, redistest.Start(t), 3)
	passed := 0
	for at := int64(0); at < seconds*1e6; at += step {
		for i, host := range f.hosts {
			f.syncs[host] = sync
			if at < int64(i)*1e6 {
				continue
			}
			f.send(host, rule, strconv.Itoa(i))
			sends := i > 0 || at%10e6 == 9_900_000
			if sends && f.send(host, rule, "client") {
				passed++
			}
		}
		f.wait(step)
	}
	if most := seconds*perSecond + 3*(50+2*perSecond*int(sync.Seconds())); passed > most {
		t.Errorf("%d passed, where %d may", passed, most)
	}
}

func TestASweepKeepsTheDebtThatAHostHasHeardOf(t *testing.T) {
	const hosts, seconds = 5, 400
	rule := Rule{TokenBucket, 10, 1e6}
	f := newFleet(t, redistest.Start(t), hosts)
	passed := int64(0)
	for range seconds / 20 {
		for _, host := range f.hosts {
			host.Table("z", TokenBucket).makeRoom(host.now())
			for range rule.Size {
				if f.send(host, rule, "client") {
					passed++
				}
			}
		}
		f.wait(20e6)
	}
	if most := seconds + hosts*(rule.Size+1); passed > most {
		t.Errorf("%d passed, where %d may", passed, most)
	}
}

func TestWhatAnExactZoneRefusesCostsNothingInASyncedOne(t *testing.T) {
	f := newFleet(t, redistest.Start(t), 2)
	hourly := Rule{TokenBucket, 3, time.Hour.Microseconds()}
	host := f.hosts[0]
	exact := Charge{Rule: Rule{TokenBucket, 1, time.Hour.Microseconds()}, Table: host.Table("exact", TokenBucket), Shared: true}
	got := []bool{f.send(host, hourly, "client", exact), f.send(host, hourly, "client", exact)}
	f.wait(testSync.Microseconds())
	for range 3 {
		got = append(got, f.send(f.hosts[1], hourly, "client"))
		f.wait(testSync.Microseconds())
	}
	if !slices.Equal(got, []bool{true, false, true, true, false}) {
		t.Fatalf("these passed: %v", got)
	}
}

func TestASmallerBurstLeavesNoDebtFromTheLargerOne(t *testing.T) {
	f := newFleet(t, redistest.Start(t), 1)
	for range 1000 {
		f.send(f.hosts[0], Rule{TokenBucket, 1000, 1e6}, "client")
	}
	f.wait(testSync.Microseconds())
	smaller := Rule{TokenBucket, 2, 1e6}
	f.send(f.hosts[0], smaller, "client")
	f.wait(3e6)
	if !f.send(f.hosts[0], smaller, "client") {
		t.Fatal("it still waits for the old burst")
	}
}

func TestManyKeysAreAllSettledAndThenLeaveNoTimer(t *testing.T) {
	f := newFleet(t, redistest.Start(t), 1)
	const keys = 10*keysPerSettlement + 1
	for i := range keys {
		f.send(f.hosts[0], Rule{FixedWindow, 5, time.Hour.Microseconds()}, strconv.Itoa(i))
	}
	f.wait(testSync.Microseconds())
	stored, err := f.client.Keys(t.Context(), "*:window:*").Result()
	if len(stored) != keys || len(f.timers) > 0 {
		t.Fatalf("%d keys are stored and %d timers left (%v)", len(stored), len(f.timers), err)
	}
}

func TestKeysThatFindNoRoomToWaitAreCountedInRedisAtOnce(t *testing.T) {
	f := newFleet(t, redistest.Start(t), 1)
	host, twice := f.hosts[0], Rule{FixedWindow, 2, time.Hour.Microseconds()}
	const excess = 1000
	for i := range MaxKeys + excess {
		f.send(host, twice, strconv.Itoa(i))
	}
	stored, err := f.client.Keys(t.Context(), "*:window:*").Result()
	if waiting := len(host.Table("z", FixedWindow).unsettled); waiting != MaxKeys || len(stored) != excess {
		t.Fatalf("%d keys wait and %d are stored (%v)", waiting, len(stored), err)
	}
	for _, key := range []string{"late", strconv.Itoa(MaxKeys)} {
		f.send(host, twice, key)
		f.send(host, twice, key)
		if f.send(host, twice, key) {
			t.Errorf("%s passed a third time", key)
		}
	}
}

func TestOnErrorDecidesForASyncedZoneOnceRedisIsLost(t *testing.T) {
	f := newFleet(t, redistest.Start(t), 1)
	host, once := f.hosts[0], Rule{TokenBucket, 1, time.Hour.Microseconds()}
	f.send(host, once, "client")
	f.isCutOff = true
	if err := f.client.Close(); err != nil {
		t.Fatal(err)
	}
	host.Settle()
	for onError, want := range map[OnError]string{Open: "passed passed", Local: "passed refused", Closed: "failed failed"} {
		var outcomes [2]string
		for i := range outcomes {
			var bill Bill
			bill.Open(host)
			bill.Add(Charge{Rule: once, Table: host.Table("z", TokenBucket), ID: Hash(string(onError)), Shared: true, Sync: testSync})
			switch err := bill.Pay(onError); {
			case err != nil:
				outcomes[i] = "failed"
			case bill.Refused():
				outcomes[i] = "refused"
			default:
				outcomes[i] = "passed"
			}
		}
		if got := outcomes[0] + " " + outcomes[1]; got != want {
			t.Errorf("%s: %s", onError, got)
		}
	}
}
