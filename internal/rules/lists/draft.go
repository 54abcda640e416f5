package lists

import (
	"os"
	"path/filepath"
)

// A draft is the next copy of a list. A disk that fails must not fail the reading, so only commit reports that.
type draft struct {
	path string
	file *os.File // nil if no copy is kept
	err  error
}

func newDraft(path string) *draft {
	d := &draft{path: path}
	if path == "" {
		return d
	}
	d.err = os.MkdirAll(filepath.Dir(path), 0o750)
	if d.err == nil {
		d.file, d.err = os.Create(path + ".new")
	}
	return d
}

func (d *draft) Write(text []byte) (int, error) {
	if d.file != nil && d.err == nil {
		_, d.err = d.file.Write(text)
	}
	return len(text), nil
}

func (d *draft) commit() error {
	if d.file == nil || d.err != nil {
		return d.err
	}
	if err := d.file.Sync(); err != nil {
		return err
	}
	return os.Rename(d.file.Name(), d.path)
}

func (d *draft) discard() {
	if d.file != nil {
		_ = d.file.Close()           // commit has synced it, if it counts
		_ = os.Remove(d.file.Name()) // which is gone after commit
	}
}
