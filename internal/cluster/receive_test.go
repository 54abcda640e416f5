package cluster

import (
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/cluster/redisconn"
	"github.com/edgeban/edgeban/internal/registry"
)

// A listener is a member that counts what it believes.
type listener struct {
	*Cluster
	records, entries, strikes int
}

func newListener(t *testing.T, keys ...string) *listener {
	l := &listener{}
	connection := &redisconn.Connection{}
	connection.Configure(&redisconn.Settings{Servers: redisconn.Servers{Prefix: "edgeban"}, Keys: keys})
	l.Cluster = New(connection, Options{
		Ledger: banner.New(client.NewRules(client.Policy{}, nil)), Registry: registry.New(nil),
		OnEntries: func(entries []registry.Entry) { l.entries += len(entries) },
		OnStrikes: func(strikes []Strike) { l.strikes += len(strikes) },
		OnRecords: func(records []banner.Record) {
			for _, r := range records {
				l.records++
				if r.Validate() != nil {
					t.Errorf("%+v is believed", r)
				}
			}
		},
	})
	return l
}

// The fixtures' messages were signed with this key, just before these times.
const fixtureKey = "the-first-key-of-the-lab"

var fixtures = []struct {
	file             string
	time             time.Time
	records, entries int
}{
	{"format-1/messages.txt", time.Date(2026, 12, 26, 8, 7, 57, 0, time.UTC), 7, 5},
	{"format-2/cluster/messages.txt", time.Date(2026, 12, 30, 4, 50, 38, 0, time.UTC), 2, 0},
}

func fixtureMessages(t testing.TB, file string) []string {
	text, err := os.ReadFile("../../test/testdata/" + file)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

func TestMessagesOfEachFormatAreBelieved(t *testing.T) {
	for _, fixture := range fixtures {
		synctest.Test(t, func(t *testing.T) {
			l := newListener(t, fixtureKey)
			time.Sleep(time.Until(fixture.time))
			for _, payload := range fixtureMessages(t, fixture.file) {
				l.handleMessage(payload)
			}
			if l.records != fixture.records || l.entries != fixture.entries || l.strikes == 0 || len(l.state.refused) > 0 {
				t.Fatalf("%s: %d records, %d entries and %d strikes; refused: %v", fixture.file, l.records, l.entries, l.strikes, l.state.refused)
			}
		})
	}
}

func FuzzOnlySignedAndValidMessagesAreBelieved(f *testing.F) {
	signed := map[string]bool{}
	for i, fixture := range fixtures {
		for _, payload := range fixtureMessages(f, fixture.file) {
			signed[strings.SplitN(payload, " ", 3)[2]] = true
			f.Add(uint8(i), payload)
		}
	}
	f.Fuzz(func(t *testing.T, format uint8, payload string) {
		synctest.Test(t, func(t *testing.T) {
			wary := newListener(t, fixtureKey)
			trusting := newListener(t)
			time.Sleep(time.Until(fixtures[int(format)%len(fixtures)].time))
			wary.handleMessage(payload)
			trusting.handleMessage(payload)
			if parts := strings.SplitN(payload, " ", 3); wary.records+wary.entries+wary.strikes > 0 && !signed[parts[2]] {
				t.Fatal("an altered message is believed")
			}
		})
	})
}
