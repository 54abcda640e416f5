package test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

// Debian's fail2ban is read where its package puts it. It is under the GPL, so none of it is copied here.
const fail2banDir, fail2banSamples = "/etc/fail2ban", "/usr/lib/python3/dist-packages/fail2ban/tests/files/logs"

// A sample is a line, and what fail2ban's authors expect of it.
type sample struct {
	Time, Host, IP4, IP6, Constraint string
	Match                            bool
	line                             string
}

// readSamples sorts the lines of a sample file by the filter options under which they hold.
func readSamples(t *testing.T, name string) map[string][]sample {
	t.Helper()
	samples, modes := map[string][]sample{}, []string{""}
	var next *sample
	for line := range strings.Lines(lab.Read(t, filepath.Join(fail2banSamples, name))) {
		line = strings.TrimRight(line, "\r\n")
		if text, is := strings.CutPrefix(line, "# filterOptions:"); is {
			var sets []map[string]string
			lab.Must(t, json.Unmarshal([]byte("["+strings.Trim(text, " []")+"]"), &sets))
			modes = nil
			for _, set := range sets {
				var options []string
				for key, value := range set {
					options = append(options, key+`="`+value+`"`)
				}
				slices.Sort(options)
				if set["logtype"] != "journal" && set["logtype"] != "short" {
					modes = append(modes, "["+strings.Join(options, ",")+"]")
				}
			}
		} else if text, is := strings.CutPrefix(line, "# failJSON:"); is {
			next = &sample{}
			lab.Must(t, json.Unmarshal([]byte(text), next))
		} else if next != nil && line != "" && line[0] != '#' {
			for _, mode := range modes {
				next.line = line
				if next.Constraint == "" {
					samples[mode] = append(samples[mode], *next)
				}
			}
			next = nil
		}
	}
	return samples
}

type filterMatch struct {
	Line   int
	Client netip.Addr
	Time   time.Time
}

// trySamples fails on a wrong match, and returns how many right ones were missed.
func trySamples(t *testing.T, filter string, samples []sample) (missed int, unsupported bool) {
	t.Helper()
	var log strings.Builder
	for _, s := range samples {
		log.WriteString(s.line + "\n")
	}
	result := lab.Execute(t, log.String(), "env", "TZ=Europe/Zurich", lab.Binary(), "test-filter", "--json", "-c", t.TempDir(), fail2banDir+"/filter.d/"+filter, "-")
	if result.Status != 0 {
		equal(t, "a refusal that names file and line: "+result.Stderr, regexp.MustCompile(`\.conf:\d+: \w+: .* is not supported`).MatchString(result.Stderr), true)
		return 0, true
	}
	zone, err := time.LoadLocation("Europe/Zurich")
	lab.Must(t, err)
	matches := lab.Decode[filterMatch](t, result.Stdout)
	for i, s := range samples {
		want, _ := netip.ParseAddr(cmp.Or(s.Host, s.IP4, s.IP6))
		found := slices.IndexFunc(matches, func(m filterMatch) bool { return m.Line == i+1 })
		switch {
		case found < 0 && s.Match && want.IsValid():
			t.Logf("%s misses %s", filter, s.line)
			missed++
		case found < 0:
		case !s.Match || matches[found].Client != want.Unmap():
			t.Errorf("%s finds %s in %s", filter, matches[found].Client, s.line)
		case strings.HasPrefix(filter, "nginx"):
			equal(t, "the time of "+s.line, matches[found].Time.In(zone).Format("2006-01-02T15:04:05"), s.Time)
		}
	}
	return missed, false
}

func TestFail2bansFiltersOnItsOwnSamples(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob(fail2banDir + "/filter.d/*.conf")
	lab.Must(t, err)
	var working, refused []string
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".conf")
		if strings.HasSuffix(name, "common") {
			continue
		}
		works := true
		for mode, samples := range readSamples(t, name) {
			missed, unsupported := trySamples(t, name+".conf"+mode, samples)
			works = works && !unsupported
			if missed > 0 {
				t.Errorf("%s%s misses %d samples", name, mode, missed)
			}
		}
		if works {
			working = append(working, name)
		} else {
			refused = append(refused, name)
		}
	}
	contains(t, fmt.Sprint(working), "nginx-bad-request nginx-botsearch nginx-http-auth nginx-limit-req")
	manual := strings.Join(strings.Fields(lab.Read(t, "../docs/fail2ban.md")), " ")
	contains(t, manual, strings.Join(refused, ", "), fmt.Sprintf("%d of the %d filters", len(working), len(working)+len(refused)))
}

func TestDebiansWholeFolderRunsAndNamesWhatItCannot(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Install(nil)
	lab.Must(t, os.Remove(d.Path("etc/jail.d/00-lab.conf")))
	lab.Must(t, os.CopyFS(d.Path("etc"), os.DirFS(fail2banDir)))
	d.Configure(lab.Files{
		"filter.d/nginx-429.conf": "[Definition]\nfailregex = ^<HOST>.* 429 \n",
		"jail.local": "[DEFAULT]\nnginx_access_log = DIR/access.log\nnginx_error_log = DIR/error.log\naction = %(action_mwl)s\n" +
			"[nginx-429]\nenabled = true\nport = http,https\nfilter = nginx-429\nlogpath = DIR/access.log\nmaxretry = 30\nfindtime = 60\nbantime = 3600\n" +
			"[nginx-limit-req]\nenabled = true\nmaxretry = 40\nbanaction = %(banaction_allports)s\n[recidive]\nenabled = true\n[apache-fakegooglebot]\nenabled = true",
	})
	contains(t, d.Run("check"), "sshd.conf:", "[sshd] does not run", "jail.local:4: the action sendmail-whois-lines is not supported", "ignorecommand is not supported",
		"[recidive] is no jail here", "nginx-429.conf:2: failregex: a size or text from a client could supply the status", "2 jails enabled")
	edge.Nginx(d.Dir, lab.NginxOptions{HTTP: "access_log DIR/access.log;" + limitedSite})
	d.Start().AwaitProblem(health.JailSkipped)

	network.Client(abuserAddr).Flood(40, site4+"/limited.html")
	network.Client(thirdAddr).Flood(50, site4+"/default-status")
	lab.Append(t, d.Path("error.log"), lab.AccessLines(50, bystanderAddr, 429)+strings.Repeat(
		`2026/01/01 00:00:00 [error] 1#1: *1 limiting requests, excess: 1.0 by zone "strict", client: `+bystanderAddr+", server: \n", 50))
	d.Log(lab.AccessLines(50, "127.0.0.1", 429) + lab.AccessLines(50, bystanderAddr+".example", 429) + lab.AccessLines(30, "2001:db8:5::1", 429))
	d.AwaitBanned(abuserAddr, thirdAddr, "2001:db8:5::/64")
	var terms []string
	for _, ban := range d.Bans() {
		terms = append(terms, fmt.Sprint(ban.Jail, " ", ban.Ports, " ", ban.Until.Sub(ban.At)))
	}
	equal(t, "terms", terms, []string{"nginx-429 80,443 1h0m0s", "nginx-limit-req all 10m0s", "nginx-429 80,443 1h0m0s"})
}

func TestAPatternFollowsTheRulesOfIdentityAndReadsOtherLogs(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Edgeban(lab.Files{
		"edgeban.conf": "[clients]\ntrusted_proxies = file:proxies.txt", "proxies.txt": "\uFEFF# ours\r\n" + balancerAddr + " ; the balancer\r\n",
		"jail.local": "[header]\nenabled = true\nlogpath = DIR/access.log\nmaxretry = 2\nfailregex = \" 403 .* \"<ADDR>\"$\n" +
			"[app]\nenabled = true\nlogpath = DIR/app.log tail\nmaxretry = 2\nfilter = app[word=denied]\nignoreregex = user=monitor",
		"filter.d/app.conf": "[Init]\nword = failed\n[Definition]\nprefregex = ^ app: <F-CONTENT>.+</F-CONTENT>$\nfailregex = ^login <word> from <HOST>",
	})
	contains(t, d.Run("check"), "jail.local:5: failregex: text from a client could supply the address")
	forwarded := func(peer, named string) string {
		return strings.ReplaceAll(lab.AccessLines(2, peer, 403), "\n", ` "`+named+"\"\n")
	}
	d.Log(forwarded("203.0.113.66", bystanderAddr) + forwarded(balancerAddr, abuserAddr))
	stamp := time.Now().Add(-7 * time.Hour).Format(time.Stamp) // in another zone
	lab.Append(t, d.Path("app.log"), strings.Repeat(stamp+" app: login denied from "+thirdAddr+"\n"+stamp+" app: login denied from "+bystanderAddr+" user=monitor\n", 2))
	d.AwaitBanned(abuserAddr, thirdAddr)
	contains(t, d.AwaitProblem(health.NoClient), "[header] found an address that is not the peer's")
	equal(t, "other text is no problem", d.Problem(health.LogUnparsed), "")
}
