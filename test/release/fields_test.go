package release

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

// A fieldList gathers the path and type of each field in the JSON that edgeban writes.
// Many fields are left out while empty, so its methods bring about a state in which each has a value.
type fieldList struct {
	t *testing.T

	mu    sync.Mutex
	found list
	// alerts counts each receiver's messages on the route /limited.
	alerts map[string]int
}

// add takes one JSON value a line.
func (f *fieldList) add(source, text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for line := range strings.Lines(text) {
		var value any
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			f.t.Errorf("%s: %v in %q", source, err, line)
		}
		f.addValueLocked(source+": $", value)
	}
}

func (f *fieldList) addValueLocked(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		f.found.add("%s object", path)
		for name, field := range value {
			f.addValueLocked(path+"."+name, field)
		}
	case []any:
		for _, element := range value {
			f.addValueLocked(path+"[]", element)
		}
	case string:
		f.found.add("%s string", path)
	case float64:
		f.found.add("%s number", path)
	case bool:
		f.found.add("%s boolean", path)
	}
}

// addCommand runs a command with --json, and returns its output. Some fail by design, as status does with a problem.
func (f *fieldList) addCommand(d daemon, name string, args ...string) string {
	f.t.Helper()
	result := d.Host.Execute("", d.command(slices.Concat(strings.Fields(name), args, []string{"--json"})...)...)
	if result.Stdout == "" {
		f.t.Errorf("%s %q printed nothing:\n%s", name, args, result.Stderr)
	}
	f.add(name+" --json", result.Stdout)
	return result.Stdout
}

func (f *fieldList) addRefusals(d daemon) {
	local, from := d.Host.From(""), "X-Real-IP: 203.0.113.50"
	local.Get(proxyURL+"/trial", from)
	local.Get(proxyURL+"/trial", from)
	f.add("refusal", local.Get(proxyURL+"/limited", "X-Real-IP: "+ignoredAddr).Body)
	f.add("refusal", local.Get(proxyURL+"/puzzle", from).Body)
	f.add("refusal", local.Get(proxyURL+"/captcha", from).Body)
	lab.Eventually(f.t, "the login locks", func() bool {
		return local.Send(http.MethodPost, proxyURL+"/login", "", from).Status == http.StatusTooManyRequests
	})
	f.addCommand(d, "unlock", "203.0.113.50")
}

func (f *fieldList) addBans(d daemon) {
	const (
		banned        = "203.0.113.1"
		expiredJail   = "203.0.113.2"
		expiredManual = "203.0.113.3"
		notYetBanned  = "203.0.113.4"
		exempt        = "203.0.113.5"
	)
	f.addCommand(d, "ban", expiredManual, "--for", "1s", "--reason", "a test")
	d.Log(lab.AccessLines(5, notYetBanned, 429) + lab.AccessLines(2, expiredJail, 418) + lab.AccessLines(30, banned, 429))
	lab.Eventually(f.t, "the long ban is in force and the short ones have ended", func() bool {
		bans := d.run("list")
		return strings.Contains(bans, banned) && !strings.Contains(bans, expiredJail) && !strings.Contains(bans, expiredManual)
	})
	f.addCommand(d, "ban", banned, "--reason", "a test")
	f.addCommand(d, "allow", exempt, "--reason", "a test")
	f.addCommand(d, "list")
	f.addCommand(d, "list --observed")
	f.addCommand(d, "list --exemptions")
	for _, client := range []string{banned, expiredJail, expiredManual, notYetBanned, exempt, ignoredAddr} {
		f.addCommand(d, "explain", client)
	}
	f.addCommand(d, "unban", banned, "--reason", "a test")
	f.addCommand(d, "replay", d.Path("access.log"))
	f.addCommand(d, "test-filter", "nginx-429", d.Path("access.log"))
}

func (f *fieldList) addOtherCommands(d daemon) {
	f.addCommand(d, "version")
	f.addCommand(d, "check")
	lab.Write(f.t, d.Path("keys.txt"), "old a-key-from-another-system gold\n")
	f.addCommand(d, "key import", d.Path("keys.txt"))
	f.addCommand(d, "key add", "new", "--tier", "gold")
	f.addCommand(d, "key list")
	f.addCommand(d, "tier list")
	for _, mode := range []string{"observe", "normal", "attack"} {
		d.run("mode", mode)
	}
	f.addCommand(d, "history")
	lab.Eventually(f.t, "status names the missing log and this host", func() bool {
		status := f.addCommand(d, "status")
		return strings.Contains(status, "missing.log") && strings.Count(status, "edge-"+d.Host.Addr) > 1
	})
}

// receiveAlert names a receiver by the path that it is sent to, so that Alertmanager's is kept too.
func (f *fieldList) receiveAlert(_ http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the daemon has been stopped
	}
	f.add("alert to "+r.URL.Path, string(body))
	if strings.Contains(string(body), "EdgebanRouteRefusing") && strings.Contains(string(body), "limited") {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.alerts[r.URL.Path]++
	}
}

// allReceived reports whether each of the three receivers has had so many messages on the refusing route.
func (f *fieldList) allReceived(messages int) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.alerts) == 3 && slices.Min(slices.Collect(maps.Values(f.alerts))) >= messages
}

func (f *fieldList) raiseAlert(d daemon) {
	local := d.Host.From("")
	lab.Eventually(f.t, "all receivers hear of the refusing route", func() bool {
		local.Get(proxyURL+"/limited", "X-Real-IP: "+ignoredAddr)
		return f.allReceived(1)
	})
}

func (f *fieldList) awaitResolvedAlert() {
	lab.Eventually(f.t, "all receivers hear that the route no longer refuses", func() bool { return f.allReceived(2) })
}

func (f *fieldList) compare() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if recording() {
		f.logUnseenTagsLocked()
	}
	f.found.compare(f.t, "fields.txt")
}

var jsonTag = regexp.MustCompile("`json:\"(\\w+)")

// logUnseenTagsLocked shows whoever records a release which fields may still need a state that prints them.
func (f *fieldList) logUnseenTagsLocked() {
	seen := strings.Join(slices.Collect(maps.Keys(f.found)), "\n")
	code := releaseCode(f.t)
	for _, file := range slices.Sorted(maps.Keys(code)) {
		var unseen []string
		for _, tag := range jsonTag.FindAllStringSubmatch(code[file], -1) {
			if !regexp.MustCompile(`\.` + tag[1] + `\b`).MatchString(seen) {
				unseen = append(unseen, tag[1])
			}
		}
		if unseen != nil {
			f.t.Logf("JSON names in %s that no output had: %s", file, strings.Join(unseen, " "))
		}
	}
}
