package file

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/source"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig is a folder of logs, a program that writes to access.log as nginx does, and a tailer that looks only when told.
// It runs in a bubble, so it dates files itself.
type rig struct {
	t      *testing.T
	dir    string
	writer *os.File
	tailer *Tailer // nil while stopped
	saved  State
	// offBy is the error of stamps that name no zone. They do name one if it is zero.
	offBy   time.Duration
	undated bool

	written int
	// read counts the times that each line was passed on, by its number.
	read map[int]int
	// gap is the last one that was reported.
	gap string
}

func inRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, dir: filepath.Join(t.TempDir(), "logs"), read: map[int]int{}}
		must(t, os.Mkdir(r.dir, 0o755))
		r.reopen()
		r.start()
		defer func() {
			r.stop()
			must(t, r.writer.Close())
		}()
		test(r)
	})
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) date(_ string, _ []string, line []byte) source.Stamp {
	seconds, err := strconv.ParseInt(string(bytes.Fields(line)[0]), 10, 64)
	if err != nil || r.undated {
		return source.Stamp{}
	}
	return source.Stamp{Time: time.Unix(seconds, 0).Add(r.offBy), Zoned: r.offBy == 0}
}

func numberOf(line string) int {
	number, _ := strconv.Atoi(strings.Fields(line)[1])
	return number
}

func (r *rig) start() {
	if r.tailer != nil {
		return
	}
	r.tailer = New(r.saved, []string{r.path("*.log")}, source.Sink{Date: r.date, Consume: func(batch source.Batch) {
		for line := range strings.Lines(string(batch.Data)) {
			r.read[numberOf(line)]++
		}
	}})
	r.drain()
}

func (r *rig) stop() {
	if r.tailer == nil {
		return
	}
	text, err := json.Marshal(r.tailer.State())
	must(r.t, err)
	r.saved = State{}
	must(r.t, json.Unmarshal(text, &r.saved))
	for _, f := range r.tailer.files {
		f.close()
	}
	r.tailer = nil
}

func (r *rig) look() {
	if r.tailer != nil {
		r.tailer.check()
		r.drain()
	}
}

func (r *rig) drain() {
	for range 1000 {
		if read, more := r.tailer.readDue(false); !read && !more {
			r.noteGap()
			return
		}
	}
	r.t.Fatal("the tailer does not come to rest")
}

func (r *rig) noteGap() {
	for _, p := range r.tailer.Status().Problems {
		if p.Kind == health.LogGap {
			r.gap = p.Message
		}
	}
}

// wait looks about once a second.
func (r *rig) wait(d time.Duration) {
	for r.look(); d > 0; d -= time.Second {
		time.Sleep(min(d, time.Second))
		r.look()
	}
}

func (r *rig) touch(file *os.File) {
	must(r.t, os.Chtimes(fmt.Sprint("/proc/self/fd/", file.Fd()), time.Now(), time.Now()))
}

func (r *rig) reopen() {
	if r.writer != nil {
		must(r.t, r.writer.Close())
	}
	var err error
	r.writer, err = os.OpenFile(r.path("access.log"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	must(r.t, err)
	if r.text("access.log") == "" {
		r.touch(r.writer)
	}
}

// log writes lines, and returns their numbers.
func (r *rig) log(lines int) (numbers []int) {
	for range lines {
		r.written++
		_, err := fmt.Fprintf(r.writer, "%d %d GET /some/path HTTP/1.1 429 curl\n", time.Now().Unix(), r.written)
		must(r.t, err)
		numbers = append(numbers, r.written)
	}
	r.touch(r.writer)
	return numbers
}

func (r *rig) text(name string) string {
	text, err := os.ReadFile(r.path(name))
	must(r.t, err)
	return string(text)
}

// put writes a file in place, with a look at it while it is half written if slowly is set.
func (r *rig) put(name, text string, slowly bool) {
	file, err := os.Create(r.path(name))
	must(r.t, err)
	defer file.Close()
	for _, part := range []string{"", text[:len(text)/2], text[len(text)/2:]} {
		_, err := file.WriteString(part)
		must(r.t, err)
		r.touch(file)
		if slowly {
			r.look()
		}
	}
}

func (r *rig) rename(from, to string) { must(r.t, os.Rename(r.path(from), r.path(to))) }

// sed replaces the log by an edit of it, as sed -i does.
func (r *rig) sed(edit func(string) string, backup string) {
	r.put("sedXYZ", edit(r.text("access.log")), false)
	if backup != "" {
		r.rename("access.log", backup)
	}
	r.rename("sedXYZ", "access.log")
}

// hide takes the folder out of sight, while the writer goes on.
func (r *rig) hide(meanwhile func()) {
	must(r.t, os.Rename(r.dir, r.dir+".hidden"))
	meanwhile()
	must(r.t, os.Rename(r.dir+".hidden", r.dir))
}

func (r *rig) wantNoneTwice() {
	r.t.Helper()
	for number, times := range r.read {
		if times > 1 {
			r.t.Fatalf("line %d was read %d times", number, times)
		}
	}
}

func (r *rig) wantRead(numbers []int) {
	r.t.Helper()
	r.wantNoneTwice()
	for _, number := range numbers {
		if r.read[number] == 0 {
			r.t.Fatalf("line %d was not read", number)
		}
	}
}

func dropLines(from, to int) func(string) string {
	return func(text string) string {
		lines := slices.Collect(strings.Lines(text))
		return strings.Join(slices.Delete(lines, min(from, len(lines)), min(to, len(lines))), "")
	}
}

var edits = []func(string) string{
	func(text string) string { return text },
	dropLines(0, 1),
	dropLines(30, 31),
	dropLines(10, 1<<30),
	func(text string) string { return dropLines(0, max(strings.Count(text, "\n")-5, 0))(text) },
	func(text string) string { return strings.ReplaceAll(text, "curl", "a longer agent") },
	func(text string) string { return strings.ReplaceAll(text, "curl", "wget") },
	func(text string) string { // which leaves the head as it is
		half := len(wholeLines([]byte(text[:len(text)/2])))
		return text[:half] + strings.ReplaceAll(text[half:], "curl", "a much longer user agent than before")
	},
}

func TestAnEditInTheSecondOfItsLinesCountsNoneTwice(t *testing.T) {
	ways := map[string]func(*rig, func(string) string){
		"sed -i":     func(r *rig, edit func(string) string) { r.sed(edit, "") },
		"sed -i.bak": func(r *rig, edit func(string) string) { r.sed(edit, "access.log.bak") },
		"in place":   func(r *rig, edit func(string) string) { r.put("access.log", edit(r.text("access.log")), true) },
	}
	clocks := map[string]func(*rig){
		"zoned":   func(*rig) {},
		"undated": func(r *rig) { r.undated = true },
		"ahead":   func(r *rig) { r.offBy = 5 * time.Hour },
		"behind":  func(r *rig) { r.offBy = -5*time.Hour - 30*time.Minute },
	}
	for way, replace := range ways {
		for clock, set := range clocks {
			for i, edit := range edits {
				t.Run(fmt.Sprint(way, "/", clock, "/", i), func(t *testing.T) {
					inRig(t, func(r *rig) {
						set(r)
						before := r.log(60)
						r.look()
						replace(r, edit)
						r.wait(5 * time.Second)
						r.reopen()
						after := r.log(30)
						r.look()
						r.wantRead(slices.Concat(before, after))
					})
				})
			}
		}
	}
}

func TestAnEditCountsNoLineTwiceIfTheFilesTimeLagsIntoTheSecondBefore(t *testing.T) {
	inRig(t, func(r *rig) {
		lagging := time.Now().Add(-4 * time.Millisecond)
		lag := func() { must(t, os.Chtimes(r.path("access.log"), lagging, lagging)) }
		r.stop()
		lag()
		r.start()
		before := r.log(60)
		lag()
		r.look()
		r.put("access.log", strings.ReplaceAll(r.text("access.log"), "\n", " edited\n"), true)
		lag()
		r.wait(5 * time.Second)
		r.wantRead(before)
	})
}

func TestRotationLosesNothingWhateverTheZone(t *testing.T) {
	for _, offBy := range []time.Duration{0, 5 * time.Hour, -5 * time.Hour} {
		inRig(t, func(r *rig) {
			r.offBy = offBy
			var all []int
			for i := range 6 {
				all = append(all, r.log(40)...)
				if name := fmt.Sprintf("access.%d.log", i); i%2 == 0 {
					r.rename("access.log", name)
					r.reopen()
				} else {
					r.put(name, r.text("access.log"), true)
					all = append(all, r.log(1)...) // which logrotate destroys
					r.look()
					r.put("access.log", "", false)
				}
				all = append(all, r.log(40)...)
				r.wait(700 * time.Millisecond)
			}
			r.wantRead(all)
			if r.gap != "" {
				r.t.Fatal(r.gap)
			}
		})
	}
}

func TestLinesThatGoToAReplacedLogAreReadUntilItIsReopened(t *testing.T) {
	inRig(t, func(r *rig) {
		all := r.log(10)
		r.look()
		r.sed(dropLines(0, 1), "")
		r.wait(10 * time.Minute)
		all = append(all, r.log(10)...)
		r.wait(2 * time.Second)
		r.reopen()
		all = append(all, r.log(10)...)
		r.wait(time.Minute)
		r.wantRead(all)
		if open := len(r.tailer.files); open != 1 {
			r.t.Fatalf("%d files are open", open)
		}
	})
}

func TestALogThatWasOutOfSightGoesOnWhereItWas(t *testing.T) {
	inRig(t, func(r *rig) {
		r.undated = true
		all := r.log(16)
		r.hide(func() {
			r.wait(35 * time.Second)
			all = append(all, r.log(5)...)
			r.stop()
			r.start()
		})
		r.look()
		r.wantRead(all)
		if problems := r.tailer.Status().Problems; len(problems) > 0 {
			r.t.Fatal(problems)
		}
	})
}

func TestALogThatWasEmptyDoesNotTakeAnothersLinesForItsOwn(t *testing.T) {
	inRig(t, func(r *rig) {
		r.put("found.log", "", false)
		r.wait(5 * time.Second)
		all := r.log(16)
		r.wait(8 * time.Second)
		r.put("found.log", dropLines(0, 1)(r.text("access.log")), false)
		r.look()
		r.wantRead(all)
	})
}

func TestTheUsualSettingsOfLogrotateLoseNothing(t *testing.T) {
	copyTo := func(r *rig, name string) {
		r.put(name, r.text("access.log"), false)
		r.put("access.log", "", false)
	}
	for name, rotate := range map[string]func(*rig){
		"compress": func(r *rig) {
			r.rename("access.log", "access.log.1")
			r.reopen()
			must(r.t, os.Remove(r.path("access.log.1")))
		},
		"olddir with copytruncate": func(r *rig) { copyTo(r, "old/access.log.1") },
		"olddir while stopped": func(r *rig) {
			r.stop()
			r.log(5)
			r.rename("access.log", "old/access.log.1")
			r.reopen()
		},
		"copytruncate with a buffer": func(r *rig) {
			r.look()
			buffered := fmt.Sprintf("%d 1000 GET /\n", time.Now().Unix())
			r.wait(3 * time.Second)
			copyTo(r, "access.log.1")
			r.wait(2 * time.Second)
			_, err := r.writer.WriteString(buffered)
			must(r.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(r *rig) {
				must(r.t, os.Mkdir(r.path("old"), 0o755))
				r.log(40)
				r.wait(10 * time.Second)
				r.log(5)
				rotate(r)
				r.log(5)
				r.start()
				r.look()
				r.wantNoneTwice()
				if len(r.read) < r.written || r.gap != "" {
					r.t.Fatalf("%d of %d lines were read, and the gap is %q", len(r.read), r.written, r.gap)
				}
			})
		})
	}
}
