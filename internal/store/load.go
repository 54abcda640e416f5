package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/guard/apikey"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/source/file"
	"github.com/edgeban/edgeban/internal/store/boltfile"
)

var (
	errNewer    = errors.New("it was written by a newer edgeban: upgrade, or give this one another state_dir")
	errMisfiled = errors.New("a value is filed under a wrong key")
)

// A loader turns what a file holds into its contents. It keeps each value that is sound, whatever else is not.
type loader struct {
	Contents
	restore func(banner.Record)
	// These are filled only for a file that is to be made anew, as a damaged one is.
	toRemake bool
	records  []banner.Record
	events   [][]Event
	evidence map[BanKey][]string

	mapping     *boltfile.Mapping
	version     int
	format1Tail *file.State
	unpacker    unpacker
	history     []boltfile.Item
	boltfile.Faults
}

// load only reads, so that a damaged file stays as it was found. Damage is no error, but the loader's fault.
func load(path string, restore func(banner.Record)) (*loader, error) {
	l := &loader{restore: restore}
	return l, l.readFile(path)
}

// loadToRemake keeps all that the file holds in memory.
func loadToRemake(path string) (*loader, error) {
	l := &loader{toRemake: true, evidence: map[BanKey][]string{}}
	l.restore = func(r banner.Record) { l.records = append(l.records, r) }
	return l, l.readFile(path)
}

func (l *loader) readFile(path string) error {
	mapping, err := boltfile.Map(path)
	if err != nil {
		return err
	}
	l.mapping = mapping
	l.unpacker.texts = map[string]string{}
	if err := withoutPanic(func() error { l.read(boltfile.Read(mapping)); return nil }); err != nil {
		l.Lose(err)
	}
	l.Incomplete = l.Lossy
	if l.version > version {
		err = fmt.Errorf("its format is version %d, not %d: %w", l.version, version, errNewer)
	}
	return errors.Join(err, mapping.Close())
}

// A decoder keeps a value of one bucket, or returns why it is none.
type decoder func(key, value []byte) error

func (l *loader) read(pages *boltfile.Contents) {
	l.Faults = pages.Faults
	decoders := []decoder{l.readMeta, l.readEvidence, l.readRecords, l.readEntry, l.readUsage, l.readEvents, l.readLock, l.readDuty, l.readPosition}
	strays := pages.Strays
	var missing, lacksOptional bool
	for i, name := range buckets {
		items, found := pages.Buckets[string(name)]
		delete(pages.Buckets, string(name))
		isOptional := bytes.Equal(name, logsBucket) || bytes.Equal(name, locksBucket) || bytes.Equal(name, dutiesBucket)
		missing = missing || !found && !isOptional
		lacksOptional = lacksOptional || !found
		for _, it := range items {
			if err := l.decode(it, decoders[i]); err != nil {
				l.Note(err)
				strays = append(strays, it)
			}
		}
	}
	// One that is left over may be an optional one, under a damaged name.
	if missing || l.version == 0 || lacksOptional && len(pages.Buckets) > 0 {
		l.Lose(errors.New("a part of it is missing"))
		for _, items := range pages.Buckets {
			strays = append(strays, items...)
		}
	}
	for _, it := range strays {
		if !slices.ContainsFunc(decoders, func(d decoder) bool { return l.decode(it, d) == nil }) {
			l.Lossy = true
		}
	}
	l.Note(checkHistory(l.history, l.mapping))
	l.finish()
}

func (l *loader) decode(it boltfile.Item, decode decoder) error {
	l.mapping.Visit(len(it.Value))
	value, err := verified(it.Value)
	if err != nil {
		l.Note(err)
		value, err = repairBit(it.Value)
	}
	if err != nil {
		return err
	}
	return decode(it.Key, value)
}

func (l *loader) finish() {
	if l.format1Tail != nil {
		l.Positions = *l.format1Tail
	}
	if l.Lossy { // a log whose place is lost would be read from its beginning
		l.Positions = file.State{}
	}
	if l.toRemake {
		l.events = recoverEvents(l.history)
	}
}

func (l *loader) readMeta(key, value []byte) error {
	switch memo := l.byKey()[string(key)]; {
	case bytes.Equal(key, versionKey):
		return json.Unmarshal(value, &l.version)
	case memo != nil:
		return json.Unmarshal(value, memo)
	case bytes.Equal(key, format1TailKey):
		return json.Unmarshal(value, &l.format1Tail)
	case bytes.Equal(key, format2DutiesKey):
		return l.readFormat2Duties(value)
	}
	return errMisfiled
}

func (l *loader) readRecords(key, value []byte) error {
	records, err := l.unpacker.unpack(value)
	if err != nil || len(records) == 0 {
		return cmp.Or(err, errMisfiled)
	}
	client := records[0].Client
	known := records[:0]
	for _, r := range records {
		switch err := r.Validate(); {
		case err == nil:
			known = append(known, r)
		case !errors.Is(err, banner.ErrUnknownKind): // which a later version has left, and is no damage
			return err
		}
	}
	if !bytes.Equal(key, clientKey(client)) {
		l.Note(errMisfiled)
	}
	for _, r := range known {
		l.restore(r)
	}
	return nil
}

func (l *loader) readEvidence(key, value []byte) error {
	if !banKeyOf(key).Client.IsValid() || !bytes.HasPrefix(value, []byte(`["`)) {
		return errMisfiled
	}
	var lines []string
	if l.toRemake && json.Unmarshal(value, &lines) == nil {
		l.evidence[banKeyOf(key)] = lines
	}
	return nil
}

func banKeyOf(key []byte) BanKey {
	if len(key) <= clientKeySize || key[clientKeySize] != '/' {
		return BanKey{}
	}
	return BanKey{netip.PrefixFrom(netip.AddrFrom16([16]byte(key)).Unmap(), int(key[16])), string(key[clientKeySize+1:])}
}

func (l *loader) readEntry(key, value []byte) error {
	var entry registry.Entry
	if err := json.Unmarshal(value, &entry); err != nil {
		return err
	}
	if err := entry.Validate(); err != nil {
		return err
	}
	if entry.ID() != string(key) {
		l.Note(errMisfiled)
	}
	l.Entries = append(l.Entries, entry)
	return nil
}

func (l *loader) readUsage(key, value []byte) error {
	var usage apikey.Usage
	if err := json.Unmarshal(value, &usage); err != nil || usage.Consumer == "" {
		return cmp.Or(err, errMisfiled)
	}
	if usage.Consumer != string(key) {
		l.Note(errMisfiled)
	}
	l.Usage = append(l.Usage, usage)
	return nil
}

func (l *loader) readEvents(key, value []byte) error {
	if !bytes.HasPrefix(value, []byte("["+eventStart)) {
		return errMisfiled
	}
	l.history = append(l.history, boltfile.Item{Key: key, Value: value})
	return nil
}

func (l *loader) readPosition(key, value []byte) error {
	if bytes.Equal(key, patternsKey) {
		return json.Unmarshal(value, &l.Positions.Patterns)
	}
	var position file.Position
	if err := json.Unmarshal(value, &position); err != nil || position.ID == 0 {
		return cmp.Or(err, errMisfiled)
	}
	if !bytes.Equal(key, positionKey(position.ID)) {
		l.Note(errMisfiled)
	}
	l.Positions.Files = append(l.Positions.Files, position)
	return nil
}
