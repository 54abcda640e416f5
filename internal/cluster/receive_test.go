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

// The fixture's messages were signed with this key, just before this time.
const fixtureKey = "the-first-key-of-the-lab"

var fixtureTime = time.Date(2026, 12, 26, 8, 7, 57, 0, time.UTC)

func fixtureMessages(t testing.TB) []string {
	text, err := os.ReadFile("../../test/testdata/format-1/messages.txt")
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

func TestMessagesOfFormat1AreBelieved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newListener(t, fixtureKey)
		time.Sleep(time.Until(fixtureTime))
		for _, payload := range fixtureMessages(t) {
			l.handleMessage(payload)
		}
		if l.records != 7 || l.entries != 5 || l.strikes == 0 || len(l.state.refused) > 0 {
			t.Fatalf("%d records, %d entries and %d strikes; refused: %v", l.records, l.entries, l.strikes, l.state.refused)
		}
	})
}

func FuzzOnlySignedAndValidMessagesAreBelieved(f *testing.F) {
	signed := map[string]bool{}
	for _, payload := range fixtureMessages(f) {
		signed[strings.SplitN(payload, " ", 3)[2]] = true
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload string) {
		synctest.Test(t, func(t *testing.T) {
			wary := newListener(t, fixtureKey)
			trusting := newListener(t)
			time.Sleep(time.Until(fixtureTime))
			wary.handleMessage(payload)
			trusting.handleMessage(payload)
			if parts := strings.SplitN(payload, " ", 3); wary.records+wary.entries+wary.strikes > 0 && !signed[parts[2]] {
				t.Fatal("an altered message is believed")
			}
		})
	})
}
