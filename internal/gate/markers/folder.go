package markers

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// DefaultFolder is where edgeban-gate.conf looks.
const DefaultFolder = "/run/edgeban/markers"

const (
	// All files are links to the file originalName. They cost the kernel little, and an nginx that may see one may see all.
	originalName = "original"
	// maxMarkers bounds the kernel's memory for them, at some 200 bytes each.
	maxMarkers = 250_000
)

// A folder is the path of one.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

// prepare opens the folder to nginx, whatever the umask is. Others can look a name up, but not list them.
func (f folder) prepare() error {
	if err := os.MkdirAll(string(f), 0o711); err != nil {
		return err
	}
	if err := os.WriteFile(f.path(originalName), nil, 0o644); err != nil {
		return err
	}
	return errors.Join(os.Chmod(string(f), 0o711), os.Chmod(f.path(originalName), 0o644))
}

func (f folder) add(name string) (isNew bool, _ error) {
	err := os.Link(f.path(originalName), f.path(name))
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	}
	return err == nil, err
}

func (f folder) remove(name string) error {
	if err := os.Remove(f.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (f folder) has(name string) bool {
	_, err := os.Lstat(f.path(name))
	return err == nil
}

// names lists the markers, and passes over the files of others.
func (f folder) names() (names, error) {
	dir, err := os.Open(string(f))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	all, err := dir.Readdirnames(0)
	found := make(names, len(all))
	for _, name := range all {
		if namePattern.MatchString(name) {
			found[name] = true
		}
	}
	return found, err
}

// room is how many markers there may be. Each takes an inode of a tmpfs, and other programs need them too.
func (f folder) room(present int) int {
	var usage unix.Statfs_t
	if unix.Statfs(string(f), &usage) != nil || usage.Files == 0 {
		return maxMarkers
	}
	return int(min((usage.Ffree+uint64(present))*3/4, maxMarkers))
}
