package failregex

import (
	"bytes"
	"errors"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestTheOldestConnectionsAreForgottenAndLongNamesAreNotKept(t *testing.T) {
	var all connections
	now := time.Unix(1_800_000_000, 0)
	long := strings.Repeat("a", 10*maxKept)
	for i := range 10 * maxConnections {
		if err := all.follow(&finding{connection: strconv.Itoa(i), addr: netip.MustParseAddr("203.0.113.9"), user: long}, now); err != nil {
			t.Fatal(err)
		}
	}
	newest, _ := all.byName.Get(strconv.Itoa(10*maxConnections - 1))
	if all.byName.Len() != maxConnections || len(newest.user) != maxKept {
		t.Errorf("%d are followed, with users of %d bytes", all.byName.Len(), len(newest.user))
	}
	if err := all.follow(&finding{connection: "0"}, now); !errors.Is(err, errPending) {
		t.Errorf("a line of the first gives %v", err)
	}
}

func TestAPatternSeesOnlyTheEndOfManyLongLines(t *testing.T) {
	var w window
	line := bytes.Repeat([]byte("a"), 10*maxWindow/mostLines)
	for range mostLines {
		if seen := w.add(line, mostLines); len(seen) > maxWindow || len(seen) <= len(line) {
			t.Fatalf("it sees %d bytes", len(seen))
		}
	}
}
