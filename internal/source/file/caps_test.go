package file

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/source"
)

func TestAForgottenLogThatComesBackCountsNoLineTwice(t *testing.T) {
	inRig(t, func(r *rig) {
		away := filepath.Dir(r.dir)
		const rotations = 10 * closedPerPath
		for i := range rotations {
			lines := r.log(3)
			r.wait(3 * time.Second)
			r.wantRead(lines)
			r.stop()
			must(r.t, os.Rename(r.path("access.log"), filepath.Join(away, fmt.Sprint(i))))
			r.reopen()
			r.start()
		}
		if remembered := len(r.tailer.closed); remembered != closedPerPath {
			r.t.Errorf("%d closed files are remembered", remembered)
		}
		must(r.t, os.Rename(filepath.Join(away, "0"), r.path("access.log")))
		r.reopen()
		r.wait(3 * time.Second)
		lines := r.log(3)
		r.wait(3 * time.Second)
		r.wantRead(lines)
		r.wantNoneTwice()
	})
}

// writeLarge makes a log of at least so many bytes, whose lines are all of one time.
func writeLarge(b *testing.B, path string, size int, at time.Time) {
	file, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	block := strings.Repeat(fmt.Sprintf("%d 1 GET /%s\n", at.Unix(), strings.Repeat("a", 200)), 5000)
	for written := 0; written < size; written += len(block) {
		if _, err := file.WriteString(block); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkPastTheCap(b *testing.B) {
	path, now := filepath.Join(b.TempDir(), "large.log"), time.Now()
	writeLarge(b, path, 10*max(maxReadBack, maxSearched), now.Add(-time.Hour))
	b.Run("read back", func(b *testing.B) {
		for b.Loop() {
			read := 0
			complete := ReadBack([]string{path}, time.Hour, func(batch source.Batch) bool {
				read += len(batch.Data)
				return true
			})
			if complete || read < maxReadBack || read > maxReadBack+readBackStep {
				b.Errorf("%d bytes are read, and complete is %v", read, complete)
			}
		}
	})
	b.Run("search for a copy", func(b *testing.B) {
		large, err := openFile(path, now)
		if err != nil {
			b.Fatal(err)
		}
		defer large.close()
		// The large log's lines have no date here, so only the cap can end the search.
		tailer := New(State{}, nil, source.Sink{Date: func(string, []string, []byte) source.Stamp { return source.Stamp{} }})
		tailer.files = []*logFile{large}
		isCopy := func(age time.Duration) bool {
			first := datedLine{Stamp: source.Stamp{Time: now.Add(-age), Zoned: true}, text: []byte("a line that is nowhere else")}
			return tailer.standsElsewhereLocked(&logFile{}, first, make([]byte, chunkSize), now)
		}
		for b.Loop() {
			if isCopy(time.Minute) || !isCopy(source.MaxDelay+time.Minute) {
				b.Error("the age of the first line does not decide")
			}
		}
	})
}
