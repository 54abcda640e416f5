package blame

import (
	"hash/maphash"
	"time"
)

const (
	// Addresses that share a slot pass for each other, so a busy site recognises only a part of its newcomers.
	addressSlots = 1 << 17
	// A slot counts minutes from 1 to minutesInSlot and then begins again. Zero is never.
	minutesInSlot = 255
	recentMinutes = int(newcomerTime / time.Minute)
	clearInterval = time.Hour
	maxUnwritten  = 64
)

// lastSeen has the minute of each address's last request. Every access line writes here, so a slot
// is one byte: a larger table falls out of the processor's cache.
type lastSeen struct {
	slots   *[addressSlots]uint8
	cleared time.Time
	// unwritten waits so that many slots are fetched from memory at once, and not one for each line.
	unwritten []visit
}

type visit struct {
	slot   uint32
	minute uint8
}

func minuteOf(at time.Time) uint8 { return uint8(uint64(at.Unix())/60%minutesInSlot) + 1 }

// ageOf is in minutes. It is negative for one that lies ahead, as in another log that is read further.
func ageOf(minute, now uint8) int {
	const half = minutesInSlot / 2
	return (int(now)-int(minute)+minutesInSlot+half)%minutesInSlot - half
}

func slotOf(address []byte) uint32 { return uint32(maphash.Bytes(seed, address) % addressSlots) }

func (s *lastSeen) note(address []byte, at time.Time) {
	s.unwritten = append(s.unwritten, visit{slotOf(address), minuteOf(at)})
	if len(s.unwritten) == maxUnwritten {
		s.write()
	}
}

func (s *lastSeen) write() {
	if s.slots == nil {
		s.slots = new([addressSlots]uint8)
	}
	for _, v := range s.unwritten {
		s.slots[v.slot] = v.minute
	}
	s.unwritten = s.unwritten[:0]
}

// noteFirst is note, and reports whether the address has been away.
func (s *lastSeen) noteFirst(address []byte, at time.Time) bool {
	s.write()
	slot, now := &s.slots[slotOf(address)], minuteOf(at)
	age := ageOf(*slot, now)
	first := *slot == 0 || max(age, -age) > recentMinutes
	*slot = now
	return first
}

// sweep clears old minutes before they come round and pass for recent ones.
func (s *lastSeen) sweep(now time.Time) {
	isUnused := s.slots == nil && len(s.unwritten) == 0
	if isUnused || now.Sub(s.cleared).Abs() < clearInterval {
		return
	}
	s.cleared = now
	s.write()
	minute := minuteOf(now)
	for i, seen := range s.slots {
		if seen != 0 && ageOf(seen, minute) > 2*recentMinutes { // a line may come that late
			s.slots[i] = 0
		}
	}
}
