package test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

func inCountry(code mmdbtype.String) mmdbtype.Map {
	return mmdbtype.Map{"country": mmdbtype.Map{"iso_code": code}}
}

func writeDatabase(t *testing.T, path string, records map[string]mmdbtype.Map) {
	tree, err := mmdbwriter.New(mmdbwriter.Options{IncludeReservedNetworks: true})
	lab.Must(t, err)
	for prefix, record := range records {
		_, network, _ := net.ParseCIDR(prefix)
		lab.Must(t, tree.Insert(network, record))
	}
	file, err := os.Create(path)
	lab.Must(t, err)
	defer file.Close()
	_, err = tree.WriteTo(file)
	lab.Must(t, err)
}

func TestAListIsDroppedInTheKernel(t *testing.T) {
	network, edge := newEdge(t)
	abuser, partner, trial := network.Client(abuserAddr), network.Client(bystanderAddr), network.Client("198.18.0.1")
	six, private := network.Client("2001:db8:1::9"), network.Client("10.0.0.9")
	d := edge.Install(lab.Files{
		"bad.txt": "; a header\r\n203.0.113.0 - 203.0.113.99 ; SBL1\r\n2001:db8:1::/48\t7\r\n10.0.0.0/8\r\n" + edge4 + "\r\n",
		"rules.conf": "[list bad]\nsource = bad.txt\n[rule partner]\naddress = " + bystanderAddr + "\naction = allow\n[rule bad]\nlist = bad\naction = drop\n" +
			"[rule trial]\naddress = 198.18.0.0/24\naction = drop\ndry_run = true\n[rule attack]\naddress = 198.18.0.1\nwhen = attack\naction = drop",
	}).Start()
	equal(t, "dropped", []bool{abuser.Dropped(web4), six.Dropped(web6)}, []bool{true, true})
	equal(t, "spared", []bool{abuser.Dropped(ssh4), partner.Dropped(web4), private.Dropped(web4), trial.Dropped(web4)}, []bool{false, false, false, false})
	d.AwaitMetric(`edgeban_rule_packets_total{rule="trial"}`, 1)
	list := d.Status().Lists[0]
	equal(t, "entries, the protected ones, and bans", []int{list.Entries, list.Protected, len(d.Bans())}, []int{4, 2, 0})
	contains(t, d.Run("explain", abuserAddr), "but the rule bad drops it", "since it is in bad")
	contains(t, d.Try("unban", abuserAddr).Stderr, "the rule bad still turns")
	contains(t, edge.Run("nft", "list", "ruleset"), "timeout 10m")
	edge.Run("sh", "-ec", "nft list ruleset > "+d.Path("saved.nft")+"; nft flush ruleset; nft -f "+d.Path("saved.nft")+"; nft flush ruleset")
	abuser.AwaitDrop(web4)

	d.Run("allow", abuserAddr, "--for", "1h")
	equal(t, "an exempt client is dropped", abuser.Dropped(web4), false)
	d.Run("mode", "observe")
	equal(t, "dropped while nothing is enforced", six.Dropped(web6), false)
	d.Run("mode", "attack")
	equal(t, "dropped in an attack", trial.Dropped(web4), true)
	d.Run("mode", "normal")

	d.Configure(lab.Files{"bad.txt": "198.18.0.1\n198.18.0\n"})
	trial.AwaitDrop(web4)
	six.AwaitPass(web6)
	contains(t, d.AwaitProblem(health.List), `line 2, "198.18.0"`)
	d.Configure(lab.Files{"rules.local": "[list bad]\nsource = mistyped.txt"})
	contains(t, d.Try("reload").Stderr, "stays as it was")
	d.Stop()
	equal(t, "dropped without the daemon", trial.Dropped(web4), true)
	edge.Run("sh", "-c", `nft flush set inet edgeban $(nft list sets | grep -o 'lease_\w*')`)
	equal(t, "dropped once the lease has ended", trial.Dropped(web4), false)
	contains(t, d.Start().Problem(health.List), "stays as it was", "no such file")
	equal(t, "dropped by the last good copy", trial.Dropped(web4), true)
	contains(t, d.Try("check").Stdout, "mistyped.txt", "no such file")
}

func TestAFetchThatFailsKeepsTheLastGoodList(t *testing.T) {
	network, edge := newEdge(t)
	const source = "198.51.100.80"
	good := strings.Join(lab.Addrs("203.0.113.1", 200), "\n")
	var answer atomic.Value
	answer.Store(good)
	certificate, key := lab.Certificate(t, source)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch text := answer.Load().(string); text {
		case "fail":
			w.WriteHeader(http.StatusServiceUnavailable)
		case "redirect":
			http.Redirect(w, r, "http://"+source+"/", http.StatusFound)
		case "break off":
			w.Header().Set("Content-Length", "9999")
			fmt.Fprint(w, good[:1000])
		default:
			fmt.Fprint(w, text)
		}
	})}
	listener := network.Host(source).Listen(":443")
	go func() { _ = server.ServeTLS(listener, certificate, key) }() // ends with the listener
	d := edge.Install(lab.Files{"rules.conf": "[list bad]\nsource = https://" + source + "/bad?key=hunter2\nrefresh = 2s\n[rule bad]\nlist = bad\naction = drop"})
	contains(t, d.Start().AwaitProblem(health.List), "certificate")
	d.Stop()
	d.Prefix = []string{"env", "SSL_CERT_FILE=" + certificate}
	d.Start()
	abuser := network.Client(abuserAddr)
	abuser.AwaitDrop(web4)

	for text, want := range map[string]string{
		"fail": "status 503", "redirect": "without https", "break off": "unexpected EOF", "": "it is empty",
		"<html>Log in</html>": "most of its lines", "0.0.0.0/0": "large part", "192.0.2.99": "shrunk from 200 entries to 1",
	} {
		answer.Store(text)
		d.Run("reload")
		lab.Eventually(t, "status says "+want, func() bool { return strings.Contains(d.Problem(health.List), want) })
	}
	d.Stop()
	edge.Run("nft", "flush", "ruleset")
	equal(t, "dropped after a restart", d.Start().Status().Lists[0].Entries == 200 && abuser.Dropped(web4), true)
	d.AwaitProblem(health.List)
	equal(t, "the key is shown", strings.Contains(d.Output()+d.Run("status", "--json")+d.Try("check").Stdout, "hunter2"), false)
	answer.Store(strings.Join(lab.Addrs("198.18.0.1", 150), "\n"))
	abuser.AwaitPass(web4)
	equal(t, "the problem", d.Problem(health.List), "")
}

func TestRulesOnCountriesAndASNs(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Install(lab.Files{
		"edgeban.conf": gateListener + "[geo]\ncountry_file = DIR/countries.mmdb\nasn_file = DIR/asns.mmdb\n[clients]\ntrusted_proxies = " + balancerAddr,
		"rules.conf":   "[rule hoster]\nasn = AS64496, 64497\naction = drop\n[rule abroad]\nnot_country = de, AT\npath = /index.html\naction = deny",
	})
	writeDatabase(t, d.Path("countries.mmdb"), map[string]mmdbtype.Map{"203.0.113.0/24": inCountry("DE"), "2001:db8:1::/48": {"country_code": mmdbtype.String("AT")}, "198.18.0.0/24": inCountry("FR")})
	writeDatabase(t, d.Path("asns.mmdb"), map[string]mmdbtype.Map{"203.0.113.8/31": {"autonomous_system_number": mmdbtype.Uint32(64496)}})
	shippedSite(t, d.Start(), "")
	balancer := network.Client(balancerAddr)
	status := func(addr string) int { return balancer.Get(site4+"/index.html", "X-Forwarded-For: "+addr).Status }
	for addr, want := range map[string]int{bystanderAddr: 200, "2001:db8:1::1": 200, "10.0.0.1": 200, abuserAddr: 403, "198.18.0.1": 403, "198.19.0.1": 403} {
		equal(t, addr, status(addr), want)
	}
	equal(t, "the hoster is dropped", network.Client(abuserAddr).Dropped(web4), true)
	contains(t, d.Run("explain", abuserAddr), "since it is in asn 64496 64497")

	edge.Run("cp", d.Path("asns.mmdb"), d.Path("countries.mmdb"))
	contains(t, d.AwaitProblem(health.List), "it names no countries")
	equal(t, "with the last good database", status(bystanderAddr), 200)
	writeDatabase(t, d.Path("countries.mmdb"), map[string]mmdbtype.Map{"198.18.0.0/24": inCountry("DE")})
	lab.Eventually(t, "the new database holds", func() bool { return status("198.18.0.1") == 200 })
}
