package file

import (
	"slices"
	"sync"

	"github.com/nxadm/tail/watch"
	"golang.org/x/sys/unix"
)

// wakeups turns inotify events into signals. They only save waiting: the check finds every write too.
type wakeups struct {
	signal     chan struct{}
	files      []*logFile
	targets    []string
	forwarders *sync.WaitGroup
}

func newWakeups() wakeups {
	return wakeups{signal: make(chan struct{}, 1), forwarders: &sync.WaitGroup{}}
}

// inotifyWorks is asked first, because the watch package ends the process if it does not.
var inotifyWorks = sync.OnceValue(func() bool {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	return err == nil && unix.Close(fd) == nil
})

// armed reports whether every file has a watch.
func (w *wakeups) armed() bool { return len(w.targets) > 0 && len(w.targets) >= len(w.files) }

// watch makes writes to these files, and no others, mark them due and send a signal.
func (w *wakeups) watch(files []*logFile) {
	if slices.Equal(files, w.files) || !inotifyWorks() {
		return
	}
	// All are armed afresh, since a folder that was made again needs a new watch.
	for _, target := range w.targets {
		_ = watch.RemoveWatchCreate(target) // fails if the folder is gone, and its watch with it
	}
	w.forwarders.Wait()
	w.files = slices.Clone(files)
	w.targets = nil

	byTarget := map[string][]*logFile{}
	for _, f := range files {
		f.due.Store(true) // for what was written while nothing was armed
		byTarget[f.Target] = append(byTarget[f.Target], f)
	}
	for target, files := range byTarget {
		if target == "" || watch.WatchCreate(target) != nil {
			continue
		}
		w.targets = append(w.targets, target)
		events := watch.Events(target)
		// The library blocks until an event is taken, so this must never wait for the reader.
		w.forwarders.Go(func() {
			for range events {
				for _, f := range files {
					f.due.Store(true)
				}
				select {
				case w.signal <- struct{}{}:
				default:
				}
			}
		})
	}
}
