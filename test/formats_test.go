package test

import (
	"encoding/json"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/test/lab"
)

// What this folder holds was made by an earlier edgeban, and is never changed.
const format1 = "testdata/format-1/"

var format1Time = time.Date(2026, 12, 26, 8, 7, 57, 0, time.UTC)

func installFormat1(t *testing.T, host *lab.Host) *lab.Daemon {
	d := host.Install(nil)
	lab.Must(t, fs.WalkDir(os.DirFS(format1+"etc"), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			d.Configure(lab.Files{name: lab.Read(t, format1+"etc/"+name)})
		}
		return err
	}))
	d.SetClock(time.Until(format1Time.Add(time.Minute)))
	host.Serve(appAddr, mirror)
	return d
}

// printsAsBefore allows for fields that were added since.
func printsAsBefore(t *testing.T, d *lab.Daemon, file string, command ...string) {
	t.Helper()
	type object = map[string]json.RawMessage
	want := lab.Decode[object](t, lab.Read(t, format1+file))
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
	printsAsBefore(t, d, "bans.json", "list")
	printsAsBefore(t, d, "observed.json", "list", "--observed")
	printsAsBefore(t, d, "exemptions.json", "list", "--exemptions")
	printsAsBefore(t, d, "tiers.json", "tier", "list")
	contains(t, d.Run("mode"), "attack")
	network.Client(abuserAddr).AwaitDrop(web4)
	local := d.Host.From("")
	for key, want := range map[string]int{"a-key-that-is-in-use": 200, "a-key-that-was-revoked": 403} {
		equal(t, key, local.Get("http://127.0.0.1:8429/api/partner/a", "X-API-Key: "+key, "X-Real-IP: 203.0.113.77").Status, want)
	}
}

func TestAConfigurationAndAStateOfFormat1OpenWhole(t *testing.T) {
	network, edge := newEdge(t)
	d := installFormat1(t, edge)
	lab.Write(t, d.Path("state/state.db"), lab.Read(t, format1+"state.db"))
	printsAsBefore(t, d.Start(), "history.json", "history")
	printsAsBefore(t, d, "keys.json", "key", "list")
	contains(t, d.Run("explain", abuserAddr), `"GET / HTTP/1.1" 402`, "1 offence remembered")
	holdsFormat1(t, network, d)
	equal(t, "damage", strings.Contains(d.Output(), "problem=store"), false)
}

func TestWhatFormat1LeftInRedisOpensWhole(t *testing.T) {
	network, redis := newRedis(t)
	for line := range strings.Lines(lab.Read(t, format1+"redis.txt")) {
		key, member, _ := strings.Cut(strings.TrimSpace(line), " ")
		redis.CLI("zadd", key, "+inf", member) // Redis's clock cannot be set back
	}
	d := installFormat1(t, network.Host(edge4))
	d.Configure(redis.Settings())
	holdsFormat1(t, network, d.Start().AwaitConnected())
	equal(t, "what was refused", d.Metric("edgeban_cluster_refused_total"), 0)
}
