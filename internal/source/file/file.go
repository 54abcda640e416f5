package file

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/edgeban/edgeban/internal/source"
)

type fileID struct{ device, inode uint64 }

func statOf(info fs.FileInfo) *syscall.Stat_t {
	stat, _ := info.Sys().(*syscall.Stat_t) // always so on Linux
	return stat
}

func idOf(info fs.FileInfo) fileID { return fileID{statOf(info).Dev, statOf(info).Ino} }

// folderOf is zero if the folder is out of sight.
func folderOf(path string) fileID {
	info, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return fileID{}
	}
	return idOf(info)
}

// A logFile is an open log. It buffers nothing: a half-written line is read again once it has grown.
type logFile struct {
	Position
	handle     *os.File
	id, folder fileID
	// formerPath is set if the file was renamed to another path that is followed.
	formerPath string
	head       []byte

	// These are as of the last stat.
	size     int64
	modified time.Time
	changed  syscall.Timespec
	deleted  bool

	foundEmpty bool
	// headSince is when the head was first seen.
	headSince time.Time
	// firstSkip and lastSkip span the latest run of skipping.
	firstSkip, lastSkip time.Time

	backlogEnd int64
	// lastLook is the last attempt to read, and lastRead the last that found lines.
	lastLook, lastRead time.Time
	err                error
	due                atomic.Bool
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
		return fmt.Errorf("%w: add edgeban's user to the group that may read the logs (adm on Debian). If you ran a command, use sudo", err)
	}
	return err
}

func openFile(path string, now time.Time) (*logFile, error) {
	handle, info, err := Open(path)
	if err != nil {
		return nil, err
	}
	f := &logFile{handle: handle, id: idOf(info), foundEmpty: info.Size() == 0, lastRead: now}
	f.Path = path
	f.Inode = f.id.inode
	f.Found = now.UTC()
	f.Target, _ = filepath.EvalSymlinks(path) // without it, only the wake-ups are lost
	f.folder = folderOf(path)
	f.stat(now)
	f.keepsHead(now)
	f.due.Store(true)
	return f, nil
}

func (f *logFile) close() {
	_ = f.handle.Close() // only read from
	f.handle = nil
}

// stat reports whether the file was written to, renamed or removed since the last one.
func (f *logFile) stat(now time.Time) (changed bool) {
	info, err := f.handle.Stat()
	if err != nil { // which the next read meets too
		return true
	}
	stat := statOf(info)
	changed = stat.Ctim != f.changed || stat.Size != f.size
	f.size = stat.Size
	f.changed = stat.Ctim
	f.deleted = stat.Nlink == 0
	if changed {
		f.modified = info.ModTime().UTC()
	}
	if f.modified.After(now) {
		f.modified = now.UTC()
	}
	return changed
}

// realPath is the name that the file has now, or nothing.
func (f *logFile) realPath() string {
	path, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", f.handle.Fd()))
	return path
}

// intact reports whether the file still holds what was read.
func (f *logFile) intact(now time.Time) bool {
	return f.keepsHead(now) && f.fits(f)
}

// read returns the next whole lines, unless the file no longer holds what was read.
func (f *logFile) read(buffer []byte, now time.Time) (batch source.Batch, intact bool) {
	// The tail is read in the same call, so that it vouches for what follows it.
	known := int(min(f.Offset, sampleSize))
	start := f.Offset - int64(known)
	n, err := f.handle.ReadAt(buffer, start)
	f.err = nil
	if err != nil && !errors.Is(err, io.EOF) {
		f.err = err
		return batch, true
	}
	if n < known || f.TailSize == known && crc32.ChecksumIEEE(buffer[:known]) != f.TailSum {
		return batch, false
	}
	if n == known {
		return batch, true
	}
	if !f.keepsHead(now) {
		return batch, false
	}
	if n == len(buffer) {
		f.due.Store(true)
	}
	// The byte before the offset shows whether a line begins there.
	data := buffer[:n]
	if known > 0 {
		_, data, _ = bytes.Cut(data[known-1:], []byte("\n"))
	}
	batch = source.Batch{Path: f.Path, Patterns: f.Patterns, Head: f.head, Data: wholeLines(data), Backlog: f.Offset < f.backlogEnd}
	batch.AfterLongLine = known == sampleSize && bytes.IndexByte(buffer[:known-1], '\n') < 0
	if unfinished := len(data) - len(batch.Data); unfinished > source.MaxLine+len("\r") {
		batch.Dropped = 1
	} else {
		n -= unfinished
	}
	f.stat(now)
	f.setOffset(start+int64(n), buffer[:n])
	return batch, true
}

func wholeLines(text []byte) []byte { return text[:bytes.LastIndexByte(text, '\n')+1] }
