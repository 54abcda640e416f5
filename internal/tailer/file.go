package tailer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"
)

// headSize bytes tell a file from what replaced it, since they hold time stamps.
const headSize = 1024

type fileID struct{ device, inode uint64 }

func idOf(info fs.FileInfo) fileID {
	stat, _ := info.Sys().(*syscall.Stat_t) // always so on Linux
	return fileID{stat.Dev, stat.Ino}
}

// A file is an open log. It buffers nothing: a half-written line is read again once it has grown.
type file struct {
	handle   *os.File
	id       fileID
	path     string
	target   string // path without symbolic links, which is what inotify speaks of
	patterns []string
	head     []byte
	// headSince is when the head was first seen.
	headSince time.Time

	offset, size int64
	backlogEnd   int64
	lastRead     time.Time
	rotated      bool
	closed       bool
	err          error
	due          atomic.Bool
}

// Open opens a log. Its errors say what to do.
func Open(path string) (*os.File, fs.FileInfo, error) {
	// Opening a pipe or a device can block, or disturb its real reader.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("%s is no regular file and cannot be followed: let nginx log to a file too, and name that", path)
	}
	handle, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, withAdvice(err)
	}
	info, err := handle.Stat()
	if err != nil {
		return nil, nil, errors.Join(err, handle.Close())
	}
	return handle, info, nil
}

func withAdvice(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w: add edgeban's user to the group that may read the logs (adm on Debian)", err)
	}
	return err
}

func openFile(path string, now time.Time) (*file, error) {
	handle, info, err := Open(path)
	if err != nil {
		return nil, err
	}
	f := &file{handle: handle, id: idOf(info), path: path, size: info.Size(), lastRead: now}
	f.target, _ = filepath.EvalSymlinks(path) // without it, only the wake-ups are lost
	f.keepsHead()
	f.due.Store(true)
	return f, nil
}

func (f *file) close() {
	f.closed = true
	_ = f.handle.Close() // only read from
}

// read returns the next whole lines. If the file was truncated, it goes back to the start instead.
func (f *file) read(buffer []byte) (batch Batch, truncated bool) {
	// The byte before the offset shows whether a line begins there, and whether the file still reaches it.
	start := max(f.offset-1, 0)
	n, err := f.handle.ReadAt(buffer, start)
	if f.err = nil; err != nil && !errors.Is(err, io.EOF) {
		f.err = err
		return batch, false
	}
	// The head is compared after the read, so that nothing from a regrown file is passed on.
	if int64(n) < f.offset-start || int64(n) > f.offset-start && !f.keepsHead() {
		f.offset, f.backlogEnd, f.head = 0, 0, nil
		f.due.Store(true)
		return batch, true
	}
	if n == len(buffer) {
		f.due.Store(true)
	}
	end, data := start+int64(n), buffer[:n]
	if f.offset > 0 {
		_, data, _ = bytes.Cut(data, []byte("\n"))
	}
	batch = Batch{Path: f.path, Patterns: f.patterns, Head: f.head, Backlog: f.offset < f.backlogEnd}
	batch.Data = data[:bytes.LastIndexByte(data, '\n')+1]
	if unfinished := len(data) - len(batch.Data); unfinished > MaxLine+len("\r") {
		batch.Dropped = 1
	} else {
		end -= int64(unfinished)
	}
	f.offset, f.size = end, max(f.size, end)
	return batch, false
}

// keepsHead reports whether the file still begins as it did, and learns more of its beginning.
func (f *file) keepsHead() bool {
	var current [headSize]byte
	n, _ := f.handle.ReadAt(current[:], 0) // a failure shows as a short head, or in read
	if !bytes.HasPrefix(current[:n], f.head) {
		return false
	}
	if len(f.head) == 0 {
		f.headSince = time.Now()
	}
	f.head = append(f.head, current[len(f.head):n]...)
	return true
}
