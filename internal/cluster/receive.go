package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/cluster/redisconn"
	"github.com/edgeban/edgeban/internal/registry"
)

const (
	// messageLife is how old a message may be. Within it, its number shows whether it came before.
	messageLife = 30 * time.Second
	// maxSenders bounds what an unsigned cluster can be made to remember.
	maxSenders = 100_000
	// maxAhead keeps one wild clock from dating an unban so late that it voids every ban to come.
	maxAhead      = 24 * time.Hour
	maxRecordSize = 16 << 10
)

// A sender is the last message of another process.
type sender struct {
	number uint64
	sent   time.Time
}

// receive pings when it is quiet, since a half-open connection is quiet too.
func (c *Cluster) receive(ctx context.Context, subscription *redis.PubSub) error {
	for pinged := false; ; {
		event, err := subscription.ReceiveTimeout(ctx, redisconn.CallTimeout)
		quiet := os.IsTimeout(err) && !pinged
		pinged = quiet
		if quiet {
			err = subscription.Ping(ctx)
		}
		if err != nil {
			return err
		}
		if m, isMessage := event.(*redis.Message); isMessage {
			c.handleMessage(m.Payload)
		}
	}
}

func (c *Cluster) handleMessage(payload string) {
	change, signed, _ := strings.Cut(payload, " ")
	m, rejection := c.openMessage(signed)
	if rejection != "" {
		c.reject(rejection)
	} else if m.Instance != c.instance {
		c.apply(m)
	}
	// A message that only came too late is stored all the same, and the gap that it leaves fetches it.
	if number, _ := strconv.ParseInt(change, 10, 64); number > 0 && rejection != Replayed {
		c.lastChange.CompareAndSwap(number-1, number)
	}
}

func (c *Cluster) openMessage(signed string) (m message, rejection Rejection) {
	body, _, rejection := c.signerFor(c.channel).open(signed)
	if rejection != "" {
		return m, rejection
	}
	if json.Unmarshal(body, &m) != nil || len(m.Instance) > 64 {
		return m, Malformed
	}
	now := c.redisNow()
	last, known := c.senders[m.Instance]
	// What was sent before this process began may have been counted by the one before it.
	if age := now.Sub(m.Sent); age.Abs() > messageLife || age > time.Since(c.started) || m.Number <= last.number {
		return m, Replayed
	}
	if !known && len(c.senders)%1024 == 1023 {
		maps.DeleteFunc(c.senders, func(_ string, s sender) bool { return now.Sub(s.sent) > messageLife || len(c.senders) > maxSenders })
	}
	c.senders[m.Instance] = sender{m.Number, m.Sent}
	return m, ""
}

func (c *Cluster) apply(m message) {
	var entries []registry.Entry
	for _, body := range m.Entries {
		if entry, valid := c.decodeEntry(body); valid {
			entries = append(entries, entry)
		}
	}
	c.mergeEntries(entries)

	var records []banner.Record
	for _, body := range slices.Concat(m.Records, m.Challenges) {
		if record, valid := c.decodeRecord(body); valid {
			records = append(records, record)
		}
	}
	c.merge(records)

	skew := int64((time.Duration(c.offset.Load()) - m.Offset).Round(time.Second) / time.Second)
	total := uint64(0)
	strikes := m.Strikes[:0]
	for _, strike := range m.Strikes {
		strike.Unix += skew
		if !strike.Client.IsValid() || strike.Count < 1 || strike.Unix < 0 || strike.Unix > 1<<32 {
			c.reject(Malformed)
			continue
		}
		strikes = append(strikes, strike)
		total += uint64(strike.Count)
	}
	if total > 0 {
		c.OnStrikes(strikes)
		c.update(func(s *state) { s.strikesHeard += total })
	}
}

// decodeRecord skips a record of an unknown kind quietly. It stays in Redis, for the hosts that know it.
func (c *Cluster) decodeRecord(body []byte) (_ banner.Record, valid bool) {
	record, err := readRecord(body)
	valid = err == nil && !c.isFarAhead(record.At)
	if !valid && !errors.Is(err, banner.ErrUnknownKind) {
		c.reject(Malformed)
	}
	return record, valid
}

// readRecord finds a later version's record to be of an unknown kind, whatever form its other fields have.
func readRecord(body []byte) (record banner.Record, _ error) {
	if len(body) > maxRecordSize {
		return record, errors.New("the record is too large")
	}
	if json.Unmarshal(body, &record) == nil {
		return record, record.Validate()
	}
	var head struct {
		Kind banner.Kind `json:"kind"`
	}
	_ = json.Unmarshal(body, &head) // a record without a kind is invalid
	return record, banner.Record{Kind: head.Kind}.Validate()
}

func (c *Cluster) isFarAhead(at time.Time) bool { return at.Sub(c.redisNow()) > maxAhead }

// merge takes the bans last, so that one which an unban voids is not enforced even for a moment.
func (c *Cluster) merge(records []banner.Record) (complete bool) {
	complete = true
	for chunk := range slices.Chunk(bansLast(records), recordsPerCall) {
		news, err := c.Ledger.MergeAll(chunk, clock.Now())
		if len(news) > 0 {
			c.OnRecords(news)
		}
		if err != nil {
			complete = false
			c.update(func(s *state) { s.ledgerFull.Note(time.Now()) })
		}
	}
	return complete
}

func bansLast(records []banner.Record) []banner.Record {
	others := 0
	for i := range records {
		if records[i].Kind != banner.Ban {
			records[i], records[others] = records[others], records[i]
			others++
		}
	}
	return records
}
