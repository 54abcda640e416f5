package nft

import (
	"testing"
	"time"
)

func TestNoTimeoutIsShorterThanAKernelsTick(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	for left, want := range map[time.Duration]bool{-time.Second: false, 0: false, 9 * time.Millisecond: false, 10 * time.Millisecond: true} {
		if _, wanted := (edit{until: now.Add(left)}).element(now); wanted != want {
			t.Errorf("with %v left, the element is wanted: %v", left, wanted)
		}
	}
}
