package test

import (
	"fmt"
	"testing"
)

// A packet that the lab itself loses would pass for a ban.
func TestNewHostsCarryTheirFirstPacket(t *testing.T) {
	for round := range 40 {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			network, _ := newEdge(t)
			for i := range 3 {
				for _, family := range [][2]string{{"2001:db8:1::", web6}, {"203.0.113.", web4}} {
					addr := fmt.Sprint(family[0], i+1)
					equal(t, addr+" is dropped", network.Client(addr).Dropped(family[1]), false)
				}
			}
		})
	}
}
