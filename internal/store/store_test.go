package store

import (
	"bytes"
	"errors"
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
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// written returns the path of a closed store, and the records in it.
func written(t *testing.T) (path string, records []banner.Record) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "state.db")
	s, _, err := Open(path)
	must(t, err)
	update, at := Update{}, time.Unix(1_800_000_000, 0).UTC()
	for i := range byte(100) {
		r := banner.Record{
			Kind: banner.Ban, Client: netip.PrefixFrom(netip.AddrFrom4([4]byte{203, 0, 113, i}), 32),
			At: at, Until: at.Add(time.Hour), Keep: at.Add(time.Hour), Jail: "a", Ports: banner.WebPorts, Enforce: banner.Drop,
		}
		update.Changes, records = append(update.Changes, banner.Change{Client: r.Client, After: []banner.Record{r}}), append(records, r)
	}
	must(t, errors.Join(s.Write(update), s.Close()))
	return path, records
}

func TestDamageNeverYieldsARecordThatWasNotWritten(t *testing.T) {
	path, records := written(t)
	sound, err := os.ReadFile(path)
	must(t, err)
	random, noticed := rand.New(rand.NewPCG(9, 10)), 0
	for round := range 60 {
		damaged := bytes.Clone(sound)
		if round%10 == 1 {
			damaged = damaged[:random.IntN(len(damaged)/2)]
		} else if round > 0 {
			damaged[8192+random.IntN(len(damaged)-8192)] ^= 1 << random.IntN(8)
		}
		path := filepath.Join(t.TempDir(), "state.db")
		must(t, os.WriteFile(path, damaged, 0o600))
		s, contents, err := Open(path)
		must(t, err)
		must(t, s.Close())
		if slices.ContainsFunc(contents.Records, func(r banner.Record) bool { return !slices.Contains(records, r) }) ||
			contents.Damage == "" && len(contents.Records) != len(records) {
			t.Fatalf("round %d: %d records, damage %q", round, len(contents.Records), contents.Damage)
		}
		if contents.Damage != "" {
			noticed++
			aside, _ := filepath.Glob(path + ".damaged-*")
			if kept, err := os.ReadFile(aside[0]); err != nil || !bytes.Equal(kept, damaged) {
				t.Fatalf("round %d: the damaged file was changed (%v)", round, err)
			}
		}
	}
	if noticed < 10 {
		t.Fatalf("damage was noticed only %d times", noticed)
	}
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	path, _ := written(t)
	db, err := bbolt.Open(path, 0, nil)
	must(t, err)
	must(t, db.Update(func(tx *bbolt.Tx) error { return put(tx.Bucket(metaBucket), versionKey, version+1) }))
	must(t, db.Close())
	if _, _, err := Open(path); !errors.Is(err, errNewer) {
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
	want, reader := []banner.Record{full, {Kind: banner.Unban, Client: netip.MustParsePrefix("0.0.0.0/0")}}, unpacker{texts: map[string]string{}}
	if got, err := reader.unpack(seal(pack(want))); err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %v, %v; want %v", got, err, want)
	}
}

func FuzzWhatUnpacksIsPackedTheSameAgain(f *testing.F) {
	f.Add(pack([]banner.Record{{Kind: banner.Ban, Client: netip.MustParsePrefix("203.0.113.9/32"), At: time.Unix(1e9, 5), Jail: "a", Top: true}}))
	f.Fuzz(func(t *testing.T, packed []byte) {
		first, second := unpacker{texts: map[string]string{}}, unpacker{texts: map[string]string{}}
		if records, err := first.unpack(seal(packed)); err == nil {
			if again, err := second.unpack(seal(pack(records))); err != nil || !bytes.Equal(pack(again), pack(records)) {
				t.Fatalf("%v became %v (%v)", records, again, err)
			}
		}
	})
}
