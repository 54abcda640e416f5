package test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/edgeban/edgeban/test/lab"
)

// Debian's fail2ban is read where its package puts it. It is under the GPL, so none of it is copied here.
const fail2banDir, fail2banSamples = "/etc/fail2ban", "/usr/lib/python3/dist-packages/fail2ban/tests/files/logs"

var fail2banRoot = flag.String("fail2ban", "", "the `folder` in which another version of fail2ban's package is unpacked")

// A sample is a line, and what fail2ban's authors expect of it.
type sample struct {
	Time, Host, IP4, IP6, Constraint string
	Match                            bool
	line                             string
}

var (
	remarkPattern = regexp.MustCompile(`^#+ ?(failJSON|fileOptions|filterOptions|addFILE):(.+)$`)
	modePattern   = regexp.MustCompile(`^opts.get\('mode'\) ([=!])= '(\w+)'$`)
)

// holdsUnder reads the conditions that the samples have. Any other names the filter that they are for.
func (s sample) holdsUnder(options map[string]string) bool {
	m := modePattern.FindStringSubmatch(s.Constraint)
	return m == nil || (options["mode"] == m[2]) == (m[1] == "=")
}

func optionsText(options map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(options)) {
		if !strings.HasPrefix(key, "test.") {
			pairs = append(pairs, key+`="`+options[key]+`"`)
		}
	}
	return "[" + strings.Join(pairs, ",") + "]"
}

// readSamples sorts the lines of a sample file, and of those that it names, by the filter options under which they hold.
func readSamples(t *testing.T, name string, samples map[string][]sample) {
	t.Helper()
	var common map[string]string
	var further []string
	var next sample
	modes := []map[string]string{{}}
	for line := range strings.Lines(lab.Read(t, filepath.Join(*fail2banRoot, fail2banSamples, name))) {
		line = strings.TrimRight(line, "\r\n")
		remark := append(remarkPattern.FindStringSubmatch(line), "", "", "")
		switch kind, text := remark[1], remark[2]; {
		case kind == "failJSON":
			lab.Must(t, json.Unmarshal([]byte(text), &next))
		case kind == "addFILE":
			further = append(further, strings.Trim(text, ` "`))
		case kind == "fileOptions":
			lab.Must(t, json.Unmarshal([]byte(text), &common))
		case kind == "filterOptions":
			modes = nil
			lab.Must(t, json.Unmarshal([]byte("["+strings.Trim(text, " []")+"]"), &modes))
		case strings.TrimSpace(line) != "" && line[0] != '#':
			for _, options := range modes {
				maps.Copy(options, common)
				next.line = options["test.prefix-line"] + line
				if options["logtype"] == "journal" { // as journalctl -o short-iso prints it
					next.line = "2026-01-02T15:04:05+0000 " + next.line
				}
				if next.holdsUnder(options) {
					samples[optionsText(options)] = append(samples[optionsText(options)], next)
				}
			}
			next = sample{}
		}
	}
	for _, name := range further {
		readSamples(t, name, samples)
	}
}

type filterMatch struct {
	Line   int
	Client netip.Addr
	Time   time.Time
}

// trySamples fails on a wrong match, and on one that is missed. It returns how many samples have a host name for their client, which must be found and not resolved.
func trySamples(t *testing.T, filter string, samples []sample) (byName int) {
	t.Helper()
	var log strings.Builder
	for _, s := range samples {
		log.WriteString(s.line + "\n")
	}
	path := filepath.Join(*fail2banRoot, fail2banDir, "filter.d", filter)
	try := func(flags ...string) lab.Result {
		return lab.Execute(t, log.String(), append([]string{"env", "TZ=Europe/Zurich", lab.Binary(), "test-filter", "-c", t.TempDir(), path, "-"}, flags...)...)
	}
	result := try("--json")
	explained := sync.OnceValue(func() string { return "\n" + try().Stdout })
	if result.Status != 0 {
		t.Errorf("%s does not run: %s", filter, result.Stderr)
		return 0
	}
	zone, err := time.LoadLocation("Europe/Zurich")
	lab.Must(t, err)
	matches := lab.Decode[filterMatch](t, result.Stdout)
	for i, s := range samples {
		want, _ := netip.ParseAddr(cmp.Or(s.IP4, s.IP6, s.Host))
		found := slices.IndexFunc(matches, func(m filterMatch) bool { return m.Line == i+1 })
		switch {
		case found < 0 && s.Match && !want.IsValid() && s.Host != "":
			contains(t, explained(), fmt.Sprintf("\n%d: no: a failregex matches, but %q is a host name", i+1, s.Host))
			byName++
		case found < 0 && s.Match:
			t.Errorf("%s misses %s", filter, s.line)
		case found < 0:
		case s.Match && !want.IsValid() && s.Host == "": // its authors name no client, so it must be one of its connection's lines
			contains(t, log.String(), matches[found].Client.String())
		case !s.Match || matches[found].Client != want.Unmap():
			t.Errorf("%s finds %s in %s", filter, matches[found].Client, s.line)
		case strings.HasPrefix(filter, "nginx") && s.Time != "" && !strings.Contains(filter, "journal"):
			equal(t, "the time of "+s.line, matches[found].Time.In(zone).Format("2006-01-02T15:04:05"), s.Time)
		}
	}
	return byName
}

func TestFail2bansFiltersOnItsOwnSamples(t *testing.T) {
	t.Parallel()
	files, err := os.ReadDir(filepath.Join(*fail2banRoot, fail2banDir, "filter.d"))
	lab.Must(t, err)
	var filters, total, byName int
	var withNames []string
	for _, file := range files {
		name, isFilter := strings.CutSuffix(file.Name(), ".conf")
		if !isFilter || strings.HasSuffix(name, "common") {
			continue
		}
		filters++
		byMode := map[string][]sample{}
		readSamples(t, name, byMode)
		for mode, samples := range byMode {
			total += len(samples)
			if n := trySamples(t, file.Name()+mode, samples); n > 0 {
				byName += n
				withNames = append(withNames, name)
			}
		}
	}
	named := strings.Join(slices.Compact(withNames), ", ")
	figures := fmt.Sprintf("All %d filters", filters)
	share := fmt.Sprintf("%d of the %d samples", byName, total)
	t.Log(figures, "run, and a host name stands in", share, "of", named)
	if *fail2banRoot == "" {
		manual := strings.Join(strings.Fields(lab.Read(t, "../docs/fail2ban.md")), " ")
		contains(t, manual, figures, share, named)
	}
}
