package boltfile

import (
	"os"

	"golang.org/x/sys/unix"
)

// maxResident is about how much of a file is in the process at a time.
const maxResident = 8 << 20

// A Mapping is a file in memory. It lets go of what has been read, since a state can have gigabytes.
type Mapping struct {
	mapped        []byte
	size, visited int
}

// Map opens a file for reading.
func Map(path string) (*Mapping, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	size := int(info.Size())
	mapped, err := unix.Mmap(int(file.Fd()), 0, max(size, 1), unix.PROT_READ, unix.MAP_SHARED)
	return &Mapping{mapped: mapped, size: size}, err
}

// Visit says that so many more bytes are being read. What points into the file stays valid.
func (m *Mapping) Visit(bytes int) {
	m.visited += bytes
	if m.visited > maxResident {
		m.visited = 0
		_ = unix.Madvise(m.mapped, unix.MADV_DONTNEED) // a failure only leaves the process larger
	}
}

// Close ends all use of what points into the file.
func (m *Mapping) Close() error { return unix.Munmap(m.mapped) }
