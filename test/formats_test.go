package test

import (
	"encoding/json"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/store"
	"github.com/edgeban/edgeban/test/lab"
)

// A format is a folder with what an earlier edgeban stored, and the time at which it did. It is never changed.
type format struct {
	folder string
	time   time.Time
}

var (
	format1 = format{"testdata/format-1/", time.Date(2026, 12, 26, 8, 7, 57, 0, time.UTC)}
	format2 = format{"testdata/format-2/", time.Date(2026, 12, 30, 4, 50, 38, 0, time.UTC)}
)

// eachFile passes on the files of a subfolder, by their names within it.
func (f format) eachFile(t *testing.T, subfolder string, do func(name, text string)) {
	lab.Must(t, fs.WalkDir(os.DirFS(f.folder+subfolder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			do(name, lab.Read(t, f.folder+subfolder+"/"+name))
		}
		return err
	}))
}

func (f format) install(t *testing.T, host *lab.Host, app http.Handler) *lab.Daemon {
	d := host.Install(nil)
	f.eachFile(t, "etc", func(name, text string) { d.Configure(lab.Files{name: text}) })
	d.SetClock(time.Until(f.time.Add(time.Minute)))
	host.Serve(appAddr, app)
	return d
}

// printsAsBefore allows for fields that were added since.
func (f format) printsAsBefore(t *testing.T, d *lab.Daemon, file string, command ...string) {
	t.Helper()
	type object = map[string]json.RawMessage
	want := lab.Decode[object](t, lab.Read(t, f.folder+file))
	got := lab.Decode[object](t, d.Run(append(command, "--json")...))
	equal(t, "the lines of "+file, len(got), len(want))
	for i := range want {
		for field, value := range want[i] {
			equal(t, file+": "+field, string(got[i][field]), string(value))
		}
	}
}

func holdsFormat1(t *testing.T, network *lab.Network, d *lab.Daemon) {
	t.Helper()
	format1.printsAsBefore(t, d, "bans.json", "list")
	format1.printsAsBefore(t, d, "observed.json", "list", "--observed")
	format1.printsAsBefore(t, d, "exemptions.json", "list", "--exemptions")
	format1.printsAsBefore(t, d, "tiers.json", "tier", "list")
	contains(t, d.Run("mode"), "attack")
	network.Client(abuserAddr).AwaitDrop(web4)
	local := d.Host.From("")
	for key, want := range map[string]int{"a-key-that-is-in-use": 200, "a-key-that-was-revoked": 403} {
		equal(t, key, local.Get("http://127.0.0.1:8429/api/partner/a", "X-API-Key: "+key, "X-Real-IP: 203.0.113.77").Status, want)
	}
}

func TestAConfigurationAndAStateOfFormat1OpenWhole(t *testing.T) {
	network, edge := newEdge(t)
	d := format1.install(t, edge, mirror)
	lab.Write(t, d.Path("state/state.db"), lab.Read(t, format1.folder+"state.db"))
	format1.printsAsBefore(t, d.Start(), "history.json", "history")
	format1.printsAsBefore(t, d, "keys.json", "key", "list")
	contains(t, d.Run("explain", abuserAddr), `"GET / HTTP/1.1" 402`, "1 offence remembered")
	holdsFormat1(t, network, d)
	equal(t, "damage", strings.Contains(d.Output(), "problem=store"), false)
}

func TestWhatFormat1LeftInRedisOpensWhole(t *testing.T) {
	network, redis := newRedis(t)
	for line := range strings.Lines(lab.Read(t, format1.folder+"redis.txt")) {
		key, member, _ := strings.Cut(strings.TrimSpace(line), " ")
		redis.CLI("zadd", key, "+inf", member) // Redis's clock cannot be set back
	}
	d := format1.install(t, network.Host(edge4), mirror)
	d.Configure(redis.Settings())
	holdsFormat1(t, network, d.Start().AwaitConnected())
	equal(t, "what was refused", d.Metric("edgeban_cluster_refused_total"), 0)
}

// neighbourAddr is in the network that format 2 challenges.
const neighbourAddr = "198.18.7.200"

// askGate returns the status for a request of the neighbour.
func askGate(d *lab.Daemon, headers ...string) int {
	headers = append(headers, "X-Real-IP: "+neighbourAddr, "X-Edgeban-Request: GET shop.example/")
	return d.Host.From("").Get("http://127.0.0.1:8430/check-in-full", headers...).Status
}

func holdsFormat2(t *testing.T, network *lab.Network, d *lab.Daemon, subfolder string) {
	t.Helper()
	format2.printsAsBefore(t, d, subfolder+"/bans.json", "list")
	pass := strings.TrimSpace(lab.Read(t, format2.folder+subfolder+"/pass.txt"))
	equal(t, "the gate without the pass, and with it", []int{askGate(d), askGate(d, pass)}, []int{403, 204})
	home, url := network.Client(bystanderAddr), proxyURL+"/login"
	equal(t, "the locks of the account", len(locksOf(t, d, account)), 1)
	equal(t, "a locked login, and another", []int{logsIn(home, url, account, "right"), logsIn(home, url, "bob", "right")}, []int{429, 200})
}

func installStateOfFormat2(t *testing.T, d *lab.Daemon) {
	format2.eachFile(t, "alone/state", func(name, text string) { lab.Write(t, d.Path("state/"+name), text) })
}

func TestAStateOfFormat2OpensWhole(t *testing.T) {
	network, edge := newEdge(t)
	d := format2.install(t, edge, lab.LoginApp)
	installStateOfFormat2(t, d)
	startWithAppLog(t, d)
	format2.printsAsBefore(t, d, "alone/history.json", "history")
	holdsFormat2(t, network, d, "alone")
	equal(t, "damage", strings.Contains(d.Output(), "problem=store"), false)

	// No server answers for the list or the name.
	network.Client("198.18.9.9").AwaitDrop(web4)
	contains(t, d.AwaitProblem(health.Unresolved), "its last answer holds, [198.18.8.8]")
	d.AwaitMetric("edgeban_crowd ", 1)

	// Only a route that has seen both outcomes before is not doubted after so many successes.
	home := network.Client(bystanderAddr)
	for range 30 {
		logsIn(home, proxyURL+"/login", "bob", "right")
	}
	equal(t, "doubts", d.Problem(health.LoginSigns), "")
}

func TestAnUnbanThatIsOwedRunsOnceWhateverFormatHeldIt(t *testing.T) {
	for _, state := range []string{format2.folder + "alone/state/state.db", "testdata/format-3/state.db"} {
		t.Run(state, func(t *testing.T) {
			_, edge := newEdge(t)
			d := format2.install(t, edge, lab.LoginApp)
			installStateOfFormat2(t, d)
			lab.Write(t, d.Path("state/state.db"), lab.Read(t, state))
			startWithAppLog(t, d)
			d.Stop()
			equal(t, "damage", strings.Contains(d.Output(), "problem=store"), false)
			equal(t, "the duty has its own key", strings.Contains(lab.Read(t, d.Path("state/state.db")), abuserAddr+`/32 "app"`), true)
			d.Start().Run("unban", abuserAddr)
			awaitFile(t, d.Path("notes"), "- "+abuserAddr+" ann\n")
			d.Stop()
			equal(t, "damage after the restart", strings.Contains(d.Output(), "problem=store"), false)

			opened, contents, err := store.Open(d.Path("state/state.db"), func(banner.Record) {})
			lab.Must(t, err)
			lab.Must(t, opened.Close())
			equal(t, "duties that are left", len(contents.Duties), 0)
		})
	}
}

// No command shows these, and the logs that they point into are gone.
func TestThePlacesAndPeaksOfFormat2AreRead(t *testing.T) {
	path := t.TempDir() + "/state.db"
	lab.Write(t, path, lab.Read(t, format2.folder+"alone/state/state.db"))
	opened, contents, err := store.Open(path, func(banner.Record) {})
	lab.Must(t, err)
	lab.Must(t, opened.Close())
	offsets := map[string]int64{}
	for _, position := range contents.Positions.Files {
		offsets[filepath.Base(position.Path)] = position.Offset
	}
	equal(t, "the places in the files", offsets, map[string]int64{"access.log": 13436, "app.log": 20, "error.log": 0})
	contains(t, contents.Journal["journal:SYSLOG_IDENTIFIER=service"].Entry, ";i=3;b=fd104627")
	equal(t, "the usual of the hour", contents.Crowd.Peaks[format2.time.Unix()/3600], 7)
}

func TestWhatFormat2LeftInRedisOpensWhole(t *testing.T) {
	network, redis := newRedis(t)
	for _, command := range lab.Decode[[]string](t, lab.Read(t, format2.folder+"cluster/redis.json")) {
		redis.CLI(command...)
	}
	d := format2.install(t, network.Host(edge4), lab.LoginApp)
	d.Configure(redis.Settings())
	startWithAppLog(t, d)
	holdsFormat2(t, network, d.AwaitConnected(), "cluster")
	equal(t, "what was refused", d.Metric("edgeban_cluster_refused_total"), 0)
}
