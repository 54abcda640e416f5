package cluster

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/cluster/redisconn"
	"github.com/edgeban/edgeban/internal/redistest"
	"github.com/edgeban/edgeban/internal/registry"
)

// A site is hosts that share one real Redis, and hear of each other only by resync.
type site struct {
	t     *testing.T
	redis *redis.Client
}

type host struct {
	*Cluster
	t *testing.T
}

func newSite(t *testing.T) site { return site{t, redistest.Start(t)} }

func (s site) host(node string, keys ...string) host {
	servers := redisconn.Servers{Mode: redisconn.Single, Addrs: s.redis.Options().Addr, Prefix: "edgeban"}
	connection := redisconn.Connect(&redisconn.Settings{Servers: servers, Keys: keys})
	s.t.Cleanup(func() { _ = connection.Close() })
	return host{New(connection, Options{
		Node: node, Ledger: banner.New(client.NewRules(client.Policy{}, nil)), Registry: registry.New(nil),
		OnRecords: func([]banner.Record) {}, OnEntries: func([]registry.Entry) {},
	}), s.t}
}

// stored leaves out the empty member that keeps the set in being.
func (s site) stored(key string) []string {
	members := s.redis.ZRange(s.t.Context(), key, 0, -1).Val()
	return slices.DeleteFunc(members, func(member string) bool { return member == "" })
}

func (h host) decide(kind banner.Kind, prefix string) {
	h.t.Helper()
	now := time.Now().UTC()
	record := banner.Record{Kind: kind, Client: netip.MustParsePrefix(prefix), At: now, Keep: now.Add(2 * time.Hour), Node: h.Node}
	if kind == banner.Ban {
		record.Until = now.Add(time.Hour)
		record.Jail, record.Ports, record.Enforce = "manual", banner.WebPorts, banner.Drop
	}
	if _, err := h.Ledger.Decree(record, now); err != nil {
		h.t.Fatal(err)
	}
}

// sync returns the clients that are banned afterwards.
func (h host) sync() string {
	h.t.Helper()
	if err := h.resync(h.t.Context()); err != nil {
		h.t.Fatal(err)
	}
	var banned []string
	for r := range h.Ledger.Bans(time.Now()) {
		banned = append(banned, client.Name(r.Client))
	}
	slices.Sort(banned)
	return strings.Join(banned, " ")
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestHostsThatWereApartEndWithTheSameBans(t *testing.T) {
	s := newSite(t)
	a, b := s.host("a"), s.host("b")
	a.decide(banner.Ban, "203.0.113.1/32")
	a.decide(banner.Ban, "198.51.100.1/32")
	equal(t, "a alone", a.sync(), "198.51.100.1 203.0.113.1")
	b.decide(banner.Unban, "198.51.100.0/24")
	b.decide(banner.Ban, "203.0.113.2/32")

	equal(t, "b", b.sync(), "203.0.113.1 203.0.113.2")
	equal(t, "the records in Redis, without the ban that was lifted", len(s.stored(a.recordsKey)), 3)
	equal(t, "a", a.sync(), "203.0.113.1 203.0.113.2")
	equal(t, "the records once a has caught up", len(s.stored(a.recordsKey)), 3)
}

func TestAnEmptiedRedisIsFilledAgain(t *testing.T) {
	s := newSite(t)
	a := s.host("a")
	a.decide(banner.Ban, "203.0.113.1/32")
	a.Registry.Overrule([]registry.Entry{{At: time.Now(), Mode: &registry.Mode{Name: registry.Attack, Until: time.Now().Add(time.Hour)}}})
	a.sync()
	s.redis.FlushAll(t.Context())
	a.sync()

	newcomer := s.host("b")
	equal(t, "bans", newcomer.sync(), "203.0.113.1")
	equal(t, "the mode", newcomer.Registry.Mode(time.Now()).Name, registry.Attack)
}

func TestRecordsAreSignedAnewWithAChangeOfKeys(t *testing.T) {
	const oldKey, newKey = "the-old-key-of-the-test", "the-new-key-of-the-test"
	s := newSite(t)
	a := s.host("a", oldKey)
	a.decide(banner.Ban, "203.0.113.1/32")
	a.sync()

	early := s.host("b", newKey)
	equal(t, "with only the new key", early.sync(), "")
	equal(t, "rejected", fmt.Sprint(early.Status().Refused), "map[bad_signature:1]")
	equal(t, "with both", s.host("c", newKey, oldKey).sync(), "203.0.113.1")
	equal(t, "with only the new key, afterwards", early.sync(), "203.0.113.1")
	equal(t, "copies in Redis", len(s.stored(a.recordsKey)), 1)
}

func TestWhatALaterVersionStoresIsSkippedQuietlyAndKept(t *testing.T) {
	s := newSite(t)
	a := s.host("a", "the-only-key-of-the-test")
	now := time.Now().UTC()
	times := fmt.Sprintf(`"at":%q,"until":%q,"keep":%[2]q`, now.Format(time.RFC3339), now.Add(time.Hour).Format(time.RFC3339))
	store := func(key string, bodies ...string) {
		for _, body := range bodies {
			s.redis.ZAdd(t.Context(), key, redis.Z{Score: float64(now.Add(time.Hour).Unix()), Member: a.signerFor(key).sign([]byte(body))})
		}
	}
	store(a.recordsKey,
		`{"kind":"pass","client":"203.0.113.1/32",`+times+`}`,
		`{"client":"AS64496","kind":"network"}`,
		`{"kind":"ban","client":"203.0.113.2/32","jail":"j","ports":"80,443","enforce":"tarpit",`+times+`}`,
		`{"kind":"ban","client":"203.0.113.3/32","jail":"j","ports":"80,443","enforce":"drop",`+times+`}`)
	store(a.registryKey, `{"rule":{"name":"x"},`+times+`}`, `{"mode":{"name":"crowd"},`+times+`}`)

	equal(t, "bans", a.sync(), "203.0.113.3")
	equal(t, "problems", fmt.Sprint(a.Status().Problems, a.Status().Refused), "[] map[]")
	equal(t, "still in Redis", len(s.stored(a.recordsKey))+len(s.stored(a.registryKey)), 6)

	store(a.recordsKey, `{"kind":"ban","client":"AS64496"}`, `{"client":"203.0.113.4/32"}`, `[]`)
	a.sync()
	equal(t, "what is broken is still reported", fmt.Sprint(a.Status().Refused), "map[malformed:3]")
}
