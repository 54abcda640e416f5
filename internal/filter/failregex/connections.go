package failregex

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// maxConnections bounds those of one log. One that is pushed out loses only the failures whose lines name no address.
	maxConnections = 2000
	// connectionMemory is short, since a process id comes round again and would then stand for another client.
	connectionMemory = 5 * time.Minute
	// maxKept is the most of a connection's name, or a user's, that is remembered.
	maxKept = 500
)

// connections joins the lines that <F-MLFID> gives the same name.
type connections struct {
	byName *simplelru.LRU[string, connection]
}

type connection struct {
	seen time.Time
	addr netip.Addr
	user string
	// severalUsers makes every further line a failure, so that a guesser gains nothing by an account of their own.
	severalUsers bool
	// pending is true after a failure whose address is not known yet.
	pending bool
}

// follow completes a finding by the earlier lines of its connection, and returns why it is no failure.
func (all *connections) follow(found *finding, now time.Time) error {
	if all.byName == nil {
		all.byName, _ = simplelru.NewLRU[string, connection](maxConnections, nil) // which fails only for a size below one
	}
	c, _ := all.byName.Get(found.connection)
	if now.Sub(c.seen) > connectionMemory {
		c = connection{}
	}
	c.seen = now
	err := c.take(found)
	if found.forget || len(found.connection) > maxKept {
		all.byName.Remove(found.connection)
	} else {
		all.byName.Add(found.connection, c)
	}
	return err
}

func (c *connection) take(found *finding) error {
	if user := found.user[:min(len(found.user), maxKept)]; user != "" {
		c.severalUsers = c.severalUsers || c.user != "" && c.user != user
		c.user = user
	}
	c.addr = cmp.Or(found.addr, c.addr)
	found.addr = c.addr
	owed := c.pending && !found.gained
	c.pending = false
	switch {
	case (found.excused || found.gained) && !owed && !c.severalUsers:
		return errExcused
	case c.addr.IsValid():
		return nil
	case found.client != "":
		return found.noAddress()
	}
	c.pending = true
	return errPending
}
