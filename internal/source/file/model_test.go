package file

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

var seeds = flag.Int("seeds", 300, "how many random histories of a log to try")

// A model is the naive account of a log: every line is to be read once. A line may be missed only if a gap is
// reported, or if it was destroyed before any reader could see it.
type model struct {
	*rig
	random  *rand.Rand
	history []string
	// pending has the lines that have been neither read nor excused.
	pending map[int]bool
	names   int
}

func (m *model) name(format string) string {
	m.names++
	return fmt.Sprintf(format, m.names)
}

func (m *model) either() bool { return m.random.IntN(2) == 0 }

func (m *model) write() {
	for _, number := range m.log(1 + m.random.IntN(50)) {
		m.pending[number] = true
	}
}

func (m *model) edit() func(string) string { return edits[m.random.IntN(len(edits))] }

// destroy is called before the log loses its text.
func (m *model) destroy() {
	for line := range strings.Lines(m.text("access.log")) {
		delete(m.pending, numberOf(line))
	}
}

func (m *model) hasBeenALog(name string) bool {
	state := m.saved
	if m.tailer != nil {
		state = m.tailer.State()
	}
	return slices.ContainsFunc(state.Files, func(p Position) bool { return p.Path == m.path(name) && p.Doubt == "" })
}

// age lets the lines so far fall into the past. What a new file holds of the current second is taken for new.
func (m *model) age() { m.wait(3500 * time.Millisecond) }

type step struct {
	name string
	// harmless steps must lose no line, and raise no alarm.
	harmless bool
	do       func(*model)
}

var steps = []step{
	{"append", true, (*model).write},
	{"append", true, (*model).write},
	{"append", true, (*model).write},
	{"wait", true, func(m *model) { m.wait(time.Duration(m.random.IntN(3000)) * time.Millisecond) }},
	{"rename", true, func(m *model) {
		m.look()
		m.rename("access.log", m.name([]string{"access.log.%d", "access.%d.log"}[m.random.IntN(2)]))
		if m.either() {
			m.look()
			m.write()
		}
		m.reopen()
		m.write()
		m.wait(time.Second)
		m.start()
	}},
	{"copytruncate", true, func(m *model) {
		m.start()
		m.write()
		m.look()
		if m.either() {
			m.stop()
		}
		m.write()
		m.put(m.name([]string{"access.log.%d", "access.%d.log"}[m.random.IntN(2)]), m.text("access.log"), m.either())
		m.put("access.log", "", m.either())
		m.write()
		m.wait(time.Second)
		m.start()
	}},
	{"copy", true, func(m *model) {
		m.start()
		m.age()
		m.put(m.name("backup%d.log"), m.text("access.log"), m.either())
		m.look()
	}},
	{"hide", true, func(m *model) {
		m.look()
		m.hide(func() {
			m.wait(time.Duration(m.random.IntN(40)) * time.Second)
			m.write()
		})
		m.look()
	}},
	{"stop", true, func(m *model) { m.stop() }},
	{"start", true, func(m *model) { m.start() }},

	{"sed -i", false, func(m *model) {
		m.destroy()
		m.sed(m.edit(), []string{"", "access.log.bak", "access.log~"}[m.random.IntN(3)])
		if m.either() {
			m.look()
		}
		m.reopen()
	}},
	{"rewrite", false, func(m *model) {
		m.destroy()
		m.put("access.log", m.edit()(m.text("access.log")), m.either())
	}},
	{"truncate", false, func(m *model) {
		m.destroy()
		m.put("access.log", "", m.either())
	}},
	{"remove", false, func(m *model) {
		m.destroy()
		must(m.t, os.Remove(m.path("access.log")))
		m.reopen()
	}},
	{"grep into a new log", false, func(m *model) {
		m.age()
		m.put(m.name("found%d.log"), m.edit()(m.text("access.log")), m.either())
	}},
	{"grep into the same log again", false, func(m *model) {
		m.age()
		// A file that stood in for the log, as its only copy, has become a log. What is poured into one is taken for its own.
		if text := m.edit()(m.text("access.log")); text != "" && !m.hasBeenALog("found.log") {
			m.put("found.log", text, m.either())
		}
	}},
	{"rename and grep back", false, func(m *model) {
		m.start()
		m.age()
		old := m.name("access.log.%d")
		m.rename("access.log", old)
		m.put("access.log", m.edit()(m.text(old)), m.either())
		m.reopen()
		m.look()
	}},
	{"copytruncate unseen", false, func(m *model) {
		m.destroy()
		m.put(m.name([]string{"access.log.%d", "access.%d.log"}[m.random.IntN(2)]), m.text("access.log"), false)
		m.put("access.log", "", false)
	}},
	{"rename unseen", false, func(m *model) {
		m.look()
		m.rename("access.log", m.name("access.log.%d"))
		m.reopen()
	}},
}

func (m *model) run(onlyHarmless bool) {
	for len(m.history) < 25 {
		s := steps[m.random.IntN(len(steps))]
		if onlyHarmless && !s.harmless {
			continue
		}
		m.history = append(m.history, fmt.Sprintf("%s(%d)", s.name, m.written))
		s.do(m)
		if m.either() {
			m.look()
		}
		m.wantNoneTwice()
	}
	m.start()
	m.age()
	last := m.log(3)
	m.age()
	m.wantRead(last)
	if onlyHarmless && m.gap != "" {
		m.t.Fatal(m.gap)
	}
	for number := range m.pending {
		if m.read[number] == 0 && m.gap == "" {
			m.t.Fatalf("line %d was missed without a word", number)
		}
	}
}

func TestNoLineIsReadTwiceOrMissedSilently(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inRig(t, func(r *rig) {
				m := &model{rig: r, random: rand.New(rand.NewPCG(seed, 13)), pending: map[int]bool{}}
				defer func() { r.t.Log(strings.Join(m.history, ", ")) }()
				m.run(seed%3 == 0)
			})
		})
	}
}
