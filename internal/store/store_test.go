package store

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/action"
	"github.com/edgeban/edgeban/internal/guard/lockout"
	"github.com/edgeban/edgeban/internal/source/file"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var start = time.Unix(1_800_000_000, 0).UTC()

func banOf(i int) banner.Record {
	return banner.Record{
		Kind: banner.Ban, Client: netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)}), 32),
		At: start, Until: start.Add(time.Hour), Keep: start.Add(time.Hour), Jail: "a", Ports: banner.WebPorts, Enforce: banner.Drop,
	}
}

func banning(from, to int) (u Update) {
	u.Evidence = map[BanKey][]string{}
	for i := from; i < to; i++ {
		r := banOf(i)
		u.Changes = append(u.Changes, banner.Change{Client: r.Client, After: []banner.Record{r}})
		u.Events = append(u.Events, []Event{{At: start.Add(time.Duration(i) * time.Second), Action: "ban", Client: r.Client.String()}})
		if i%100 == 0 {
			u.Evidence[BanKey{r.Client, r.Jail}] = []string{"a line"}
		}
	}
	return u
}

// opened is all that a store held.
type opened struct {
	Contents
	Records []banner.Record
}

func open(path string) (s *Store, held opened, err error) {
	s, held.Contents, err = Open(path, func(r banner.Record) { held.Records = append(held.Records, r) })
	return s, held, err
}

// written returns the path of a closed store, and the records in it. Its free pages hold bans that were lifted.
func written(t *testing.T, bans int) (path string, records []banner.Record) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "state.db")
	s, _, err := open(path)
	must(t, err)
	lifted, lifting := banning(bans, bans+300), Update{}
	lifted.Events = nil
	for _, change := range lifted.Changes {
		lifting.Changes = append(lifting.Changes, banner.Change{Client: change.Client})
	}
	last := banning(0, bans)
	last.Positions = new(savedPositions).changeTo(file.State{Patterns: []string{"/a"}, Files: []file.Position{{ID: 1, Path: "/a"}}})
	lock := &lockout.Lock{Route: "login", Key: "ip", ID: "00ff", Until: start}
	last.Locks = lockout.Changes{lock.Name(): lock}
	duty := &action.Duty{Ban: action.Ban{Client: banOf(0).Client, Jail: "a"}, Action: "cloudflare", Banned: true}
	last.Duties = action.Changes{duty.Name(): duty}
	must(t, errors.Join(s.Write(lifted), s.Write(lifting), s.Write(last), s.Close()))
	for i := range bans {
		records = append(records, banOf(i))
	}
	return path, records
}

// A flipTrial is a state of 3,000 bans, to be damaged again and again.
type flipTrial struct {
	t       *testing.T
	path    string
	valid   []byte
	records map[banner.Record]bool
}

func newFlipTrial(t *testing.T) *flipTrial {
	path, records := written(t, 3000)
	valid, err := os.ReadFile(path)
	must(t, err)
	trial := &flipTrial{t: t, path: path, valid: valid, records: map[banner.Record]bool{}}
	for _, r := range records {
		trial.records[r] = true
	}
	return trial
}

// open returns the share of the bans or of the history that is left, whichever is less.
func (f *flipTrial) open(damaged []byte, what string) (share float64, noticed bool) {
	t := f.t
	t.Helper()
	must(t, os.WriteFile(f.path, damaged, 0o600))
	s, contents, err := open(f.path)
	must(t, err)
	events, err := s.History(start, 10_000, func(Event) bool { return true })
	must(t, errors.Join(err, s.Write(banning(5000, 5100)), s.Close()))
	if slices.ContainsFunc(contents.Records, func(r banner.Record) bool { return !f.records[r] }) {
		t.Fatalf("%s: a record came up that the state did not hold", what)
	}
	share = float64(min(len(contents.Records), len(events))) / float64(len(f.records))
	if share > 1 || (share < 1 || len(contents.Positions.Files) != 1 || len(contents.Locks) != 1 || len(contents.Duties) != 1) && (!contents.Incomplete || contents.Damage == "") {
		t.Fatalf("%s: %d records, %d events, %v, damage %q", what, len(contents.Records), len(events), contents.Positions, contents.Damage)
	}
	if contents.Damage != "" {
		aside, _ := filepath.Glob(f.path + ".damaged-*")
		if kept, err := os.ReadFile(aside[0]); err != nil || !bytes.Equal(kept, damaged) {
			t.Fatalf("%s: the damaged file was changed (%v)", what, err)
		}
		must(t, os.Remove(aside[0]))
	}
	// Damage that went unnoticed would spread at the next write.
	again, err := loadToRemake(f.path)
	must(t, err)
	if again.First != nil || len(again.records) != len(contents.Records)+100 {
		t.Fatalf("%s: after a write, %d records and %v", what, len(again.records), again.First)
	}
	return share, contents.Damage != ""
}

// flip tries each place, and returns how many were noticed.
func (f *flipTrial) flip(bits []int) (noticed int) {
	least := 1.0
	for _, bit := range bits {
		damaged := bytes.Clone(f.valid)
		what := fmt.Sprintf("bit %d of byte %d of page %d", bit%8, bit/8%os.Getpagesize(), bit/8/os.Getpagesize())
		damaged[bit/8] ^= 1 << (bit % 8)
		share, wasNoticed := f.open(damaged, what)
		if share < 0.9 {
			f.t.Errorf("%s: %.0f%% are left", what, 100*share)
		}
		least = min(least, share)
		if wasNoticed {
			noticed++
		}
	}
	f.t.Logf("%d of %d flips hit something; at least %.1f%% was left", noticed, len(bits), 100*least)
	return noticed
}

var flips = flag.Int("flips", 150, "how many bits of a state to flip, one at a time")

func TestAFlippedBitCostsLittleAndIsReported(t *testing.T) {
	trial := newFlipTrial(t)
	random := rand.New(rand.NewPCG(9, 10))
	used := len(bytes.TrimRight(trial.valid, "\x00"))
	var anywhere, inHeaders []int
	for range *flips {
		anywhere = append(anywhere, random.IntN(8*used))
		// The pages that lead to all others are the first two, and those that were written last.
		page := (used/os.Getpagesize() + 2 - random.IntN(8)) % (used/os.Getpagesize() + 1)
		inHeaders = append(inHeaders, 8*page*os.Getpagesize()+random.IntN(8*160))
	}
	if trial.flip(anywhere) < *flips/2 || trial.flip(inHeaders) < *flips/4 {
		t.Fatal("too few flips were noticed")
	}
}

func TestAFileThatIsCutShortOrHasALostPageOpens(t *testing.T) {
	trial := newFlipTrial(t)
	random := rand.New(rand.NewPCG(11, 12))
	for range 20 {
		size := random.IntN(len(trial.valid))
		trial.open(trial.valid[:size], fmt.Sprint("cut to ", size))
		damaged := bytes.Clone(trial.valid)
		page := size / os.Getpagesize()
		clear(damaged[page*os.Getpagesize():][:os.Getpagesize()])
		trial.open(damaged, fmt.Sprint("without page ", page))
	}
}

func TestNoStateThatWasWrittenSoundlyIsTakenForDamaged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.db")
	random := rand.New(rand.NewPCG(13, 14))
	s, _, err := open(path)
	must(t, err)
	defer s.Close()
	held := map[netip.Prefix]bool{}
	for round := range 150 {
		from := random.IntN(20_000)
		u := banning(from, from+random.IntN(1<<random.IntN(14)))
		u.HistoryStart = start.Add(time.Duration(random.IntN(20_000)) * time.Second)
		for i, change := range u.Changes {
			held[change.Client] = true
			if round%3 > 0 {
				u.Changes[i].After = nil
				delete(held, change.Client)
			}
		}
		must(t, s.Write(u))
		records := 0
		l, err := load(path, func(banner.Record) { records++ })
		must(t, err)
		if l.First != nil || records != len(held) {
			t.Fatalf("round %d: %d records of %d, and %v", round, records, len(held), l.First)
		}
	}
}

func TestOnlyThePlacesThatChangedAreWritten(t *testing.T) {
	var saved savedPositions
	state := file.State{Patterns: []string{"/*"}, Files: []file.Position{{ID: 1}, {ID: 2}, {ID: 3}}}
	saved.apply(saved.changeTo(state))
	if change := saved.changeTo(state); change != nil {
		t.Fatal(change)
	}
	state.Files = []file.Position{{ID: 1}, {ID: 2, Offset: 5}}
	want := &PositionChange{Patterns: state.Patterns, Files: state.Files[1:], Gone: []uint64{3}}
	if change := saved.changeTo(state); !reflect.DeepEqual(change, want) {
		t.Fatal(change)
	}
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	path, _ := written(t, 1)
	db, err := bbolt.Open(path, 0, nil)
	must(t, err)
	must(t, db.Update(func(tx *bbolt.Tx) error { return put(tx.Bucket(metaBucket), versionKey, version+1) }))
	must(t, db.Close())
	if _, _, err := open(path); !errors.Is(err, errNewer) {
		t.Fatal(err)
	}
}

func TestEveryFieldOfARecordIsPacked(t *testing.T) {
	var full banner.Record
	for field, value := range reflect.ValueOf(&full).Elem().Fields() {
		if !field.IsExported() {
			continue
		}
		n := field.Index[0] + 1
		for _, sample := range []any{time.Unix(9e9, int64(n)).UTC(), netip.MustParsePrefix("2001:db8::/64"), true, n * 1000, field.Name} {
			if reflect.TypeOf(sample).Kind() == value.Kind() && reflect.TypeOf(sample).ConvertibleTo(field.Type) {
				value.Set(reflect.ValueOf(sample).Convert(field.Type))
			}
		}
		if value.IsZero() {
			t.Fatalf("no sample for %s", field.Name)
		}
	}
	want := []banner.Record{full, {Kind: banner.Unban, Client: netip.MustParsePrefix("0.0.0.0/0")}}
	reader := unpacker{texts: map[string]string{}}
	if got, err := reader.unpack(pack(want)); err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %v, %v; want %v", got, err, want)
	}
}

func FuzzWhatUnpacksIsPackedTheSameAgain(f *testing.F) {
	f.Add(pack([]banner.Record{{Kind: banner.Ban, Client: netip.MustParsePrefix("203.0.113.9/32"), At: time.Unix(1e9, 5), Jail: "a", Top: true}}))
	f.Fuzz(func(t *testing.T, packed []byte) {
		first := unpacker{texts: map[string]string{}}
		second := unpacker{texts: map[string]string{}}
		if records, err := first.unpack(packed); err == nil {
			if again, err := second.unpack(pack(records)); err != nil || !bytes.Equal(pack(again), pack(records)) {
				t.Fatalf("%v became %v (%v)", records, again, err)
			}
		}
	})
}

func TestARecordOfALaterVersionsKindIsNoDamage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.db")
	s, _, err := open(path)
	must(t, err)
	known := banOf(1)
	later := known
	later.Enforce = "tarpit"
	must(t, s.Write(Update{Changes: []banner.Change{{Client: known.Client, After: []banner.Record{later, known}}}}))
	must(t, s.Close())

	s, contents, err := open(path)
	must(t, err)
	defer s.Close()
	if contents.Damage != "" || len(contents.Records) != 1 || contents.Records[0].Enforce != known.Enforce {
		t.Fatalf("%+v", contents)
	}
}
