package test

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

const balancerAddr = "198.51.100.1"

func shippedSite(t *testing.T, d *lab.Daemon, locations string) {
	t.Helper()
	d.Host.Nginx(d.Dir, lab.NginxOptions{HTTP: lab.ShippedSite(t, "../systemd/nginx", balancerAddr, locations)})
}

var gateAndProxy = lab.Files{"edgeban.conf": "[listen]\ngate = 127.0.0.1:8430\nproxy = 127.0.0.1:8429\n[clients]\nallow = " + thirdAddr + "\ntrusted_proxies = " + balancerAddr}

func retryAfter(t *testing.T, reply lab.Reply, code string) int {
	t.Helper()
	seconds, err := strconv.Atoi(reply.Header.Get("Retry-After"))
	equal(t, "status of "+reply.Body, reply.Status, http.StatusTooManyRequests)
	lab.Must(t, err)
	contains(t, reply.Body, `"code":"`+code+`"`, fmt.Sprintf(`"retryAfter":%d`, seconds))
	return seconds
}

func TestTheGateMakesBansBiteBehindAProxy(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Install(gateAndProxy)
	d.Configure(lab.Files{"jail.local": "[nginx-429]\nenforce = http"})
	shippedSite(t, d.Start(), `
		location /private { deny all; }
		location /gone { return 403; }
		location /open { satisfy any; deny all; }
		location /shut { satisfy any; deny all; auth_request off; }`)
	balancer := network.Client(balancerAddr)
	abuser := network.Client(abuserAddr)
	as := func(addr, path string) lab.Reply {
		return balancer.Get(site4+path, "X-Forwarded-For: "+addr, "X-Real-IP: "+thirdAddr)
	}
	d.Log(lab.AccessLines(30, abuserAddr, 429))
	d.AwaitBanned(abuserAddr)
	for _, reply := range []lab.Reply{as(abuserAddr, "/"), abuser.Get(site4), abuser.Send(http.MethodPost, site4+"/login", "a=b")} {
		equal(t, "the wait is about an hour", retryAfter(t, reply, "BANNED") > 3500, true)
	}
	equal(t, "a bystander", as(bystanderAddr, "/").Body, "welcome")
	for path, want := range map[string]int{"/private": 403, "/gone": 403, "/shut": 403, "/open": 404, "/.edgeban-gate": 404} {
		equal(t, path, as(bystanderAddr, path).Status, want)
	}
	lab.Eventually(t, "the site logs its own 403s", func() bool { return strings.Count(lab.Read(t, d.Path("access.log")), `" 403 `) == 3 })
	equal(t, "429s in the site's log", strings.Count(lab.Read(t, d.Path("access.log")), `" 429 `), 30)

	d.Pause()
	equal(t, "while edgeban hangs", as(abuserAddr, "/").Body, "welcome")
	d.Kill()
	equal(t, "while it is down", as(abuserAddr, "/").Body, "welcome")
}

// newProxies returns two daemons that share a Redis, each with an application behind it.
func newProxies(t *testing.T, app http.Handler, files ...lab.Files) (*lab.Network, *lab.Redis, fleet) {
	t.Helper()
	network, redis := newRedis(t)
	hosts := newFleet(network, 2, append(files, redis.Settings())...).awaitConnected()
	for _, d := range hosts {
		d.Host.Serve(appAddr, app)
	}
	return network, redis, hosts
}

// url is that of the proxy of the nth host, counting round.
func (f fleet) url(n int, path string) string {
	return "http://" + f[n%len(f)].Host.Addr + ":8429" + path
}

func TestTheShippedLoginLimitsLockOutAndThenBanOnEveryHost(t *testing.T) {
	t.Parallel()
	network := lab.NewNetwork(t)
	redis := network.Host(redisAddr).Redis("6379")
	limits := lab.Files{"limit.d/auth.conf": lab.Read(t, "../systemd/limit.d/auth.conf"), "limit.local": "[zone login_ip]\nburst = 100\n[route login]\nlockout_key = ip\nchallenge_after = 100"}
	hosts := newFleet(network, 2, redis.Settings(), gateAndProxy, limits).awaitConnected()
	balancer := network.Client(balancerAddr)
	for _, d := range hosts {
		d.Host.Serve(appAddr, lab.LoginApp)
		shippedSite(t, d, "")
		contains(t, d.Run("check"), "0 warnings")
	}
	sent := 0
	post := func(from, path, body string) lab.Reply {
		sent++
		return balancer.Send(http.MethodPost, "http://"+hosts[sent%2].Host.Addr+path, body, formType, "X-Forwarded-For: "+from, fmt.Sprint("X-Real-IP: 9.9.9.", sent))
	}
	lockOut := func() {
		for _, path := range []string{"/login", "//LOGIN/", "/%6cogin", "/x%2f..%2flogin", "/login.json;a"} {
			equal(t, path, post(abuserAddr, path, fmt.Sprint("username=u", sent)).Status, 401)
		}
		for range 2 {
			seconds := retryAfter(t, post(abuserAddr, "/login", "username=sam&password=right"), "LOCKED_OUT")
			equal(t, "the lock lasts a minute", seconds > 30 && seconds <= 60, true)
		}
	}
	lockOut()
	for _, path := range []string{"/x/..;/login", "/;%0a/login", "/%5clogin", "/a%2fb/../login", "/login//..", "/private;/login", "/login/..;/private"} {
		equal(t, path, post(abuserAddr, path, "username=sam").Status, 400)
	}
	contains(t, hosts[0].Run("unlock", abuserAddr), "unlocked on login")
	time.Sleep(1100 * time.Millisecond) // for which the other host believes the lock
	lockOut()

	for i := range 4 {
		want := []int{200, 200, 200, 429}[i]
		equal(t, "codes to one number", post(fmt.Sprint("198.18.0.", i), "/otp/send", "phone=%2B1+555"+strings.Repeat("-", i)+"0100").Status, want)
	}
	for range 8 {
		equal(t, "an allowlisted client", post(thirdAddr, "/login", "username=sam").Status, 401)
	}
	equal(t, "the form", balancer.Get(site4+"/login", "X-Forwarded-For: "+abuserAddr).Body, "ok")
	equal(t, "client text in Redis", regexp.MustCompile(`5550100|sam|198\.18`).FindString(redis.CLI("keys", "*")), "")

	for range 26 {
		post(abuserAddr, "/login", "username=sam")
	}
	hosts.awaitBanned(abuserAddr)
	retryAfter(t, balancer.Get(site4, "X-Forwarded-For: "+abuserAddr), "BANNED")
	equal(t, "ports", hosts[0].Bans()[0].Ports, "80,443,8429")
	network.Client(abuserAddr).AwaitDrop("192.0.2.2:80")
	equal(t, "strikes", hosts[0].Metric("edgeban_strikes_total")+hosts[1].Metric("edgeban_strikes_total"), 30)
	fails(t, hosts[0].Try("unban", abuserAddr), 0, "any lockout by ip+field:phone:digits stays")
	hosts.awaitBanned()
	lab.Eventually(t, "the unban lifts the lock too", func() bool { return post(abuserAddr, "/login", "username=kim&password=right").Status == 200 })
}

// scriptCalls is how many scripts Redis has run.
func scriptCalls(redis *lab.Redis) int {
	calls, _ := strconv.Atoi(regexp.MustCompile(`cmdstat_evalsha:calls=(\d+)`).FindStringSubmatch(redis.CLI("info", "commandstats"))[1])
	return calls
}

// It runs alone, since a machine that starves Redis for 90 ms rightly makes the hosts count by themselves.
func TestAThousandRequestsOverTwoHostsAdmitExactlyTheBucket(t *testing.T) {
	network := lab.NewNetwork(t)
	redis := network.Host(redisAddr).Redis("6379")
	hosts := newFleet(network, 2, redis.Settings(), proxying("[zone all]\nkey = global\nrate = 1r/h\nburst = 99\n[route default]\nzones = all")).awaitConnected()
	visitor := network.Client(abuserAddr)
	halves := make(chan map[string]int)
	for i, d := range hosts {
		d.Host.Serve(appAddr, lab.LoginApp)
		go func() { halves <- burst(visitor, 500, lab.Timeout, hosts.url(i, "/")) }()
	}
	a, b := <-halves, <-halves
	equal(t, "admitted and refused", fmt.Sprint(a["200"]+b["200"], a["429"]+b["429"]), "100 900")

	hosts[0].Run("reload")
	before, began := scriptCalls(redis), time.Now()
	equal(t, "a further flood", burst(visitor, 500, lab.Timeout, hosts.url(0, "/")), map[string]int{"429": 500})
	if calls, heartbeats := scriptCalls(redis)-before, 2*int(time.Since(began).Seconds()+1); calls > heartbeats {
		t.Fatalf("the flood cost Redis %d calls", calls)
	}
	hosts[0].AwaitMetric("edgeban_strikes_total", 0)
}

func TestAZoneWithSyncSharesItsCountWithoutAskingRedisEachTime(t *testing.T) {
	network, redis, hosts := newProxies(t, lab.LoginApp, proxying("[zone all]\nkey = global\nrate = 1r/h\nburst = 599\nsync = 10s\n[route default]\nzones = all"))
	visitor := network.Client(abuserAddr)
	before := scriptCalls(redis)
	equal(t, "at the first host", burst(visitor, 500, lab.Timeout, hosts.url(0, "/")), map[string]int{"200": 500})
	if calls := scriptCalls(redis) - before; calls > 50 {
		t.Fatalf("they cost Redis %d calls", calls)
	}
	hosts[0].Stop() // which settles

	hosts[1].Configure(lab.Files{"limit.d/test.local": "[zone all]\nsync = 100ms"})
	hosts[1].Run("reload")
	sent := 0
	lab.Eventually(t, "the second host hears of the first", func() bool {
		sent++
		return visitor.Get(hosts.url(1, "/")).Header.Get("X-Ratelimit-Remaining") == fmt.Sprint(max(100-sent, 0))
	})
	equal(t, "passed at the second host", burst(visitor, 200, lab.Timeout, hosts.url(1, "/"))["200"], max(100-sent, 0))
}

func TestOnErrorDecidesWhileRedisHangs(t *testing.T) {
	limits := "zones = z\n[zone z]\nkey = query:k\nrate = 1r/h\n"
	for _, choice := range []string{"closed", "open", "local"} {
		limits += fmt.Sprintf("[route %s]\nmatch = /%[1]s\non_error = %[1]s\n", choice)
	}
	network, redis, hosts := newProxies(t, lab.LoginApp, proxying(limits+"[route health]\nmatch = /health\nzones =\non_error = closed"))
	visitor := network.Client(abuserAddr)
	twice := func(path string) string {
		return fmt.Sprint(visitor.Get(hosts.url(0, path)).Status, visitor.Get(hosts.url(0, path)).Status)
	}
	redis.Pause()
	for path, want := range map[string]string{"/closed?k=1": "503 503", "/open?k=2": "200 200", "/local?k=3": "200 429", "/health": "200 200"} {
		equal(t, path, twice(path), want)
	}
	hosts[0].AwaitProblem(health.Alone)
	redis.Resume()
	lab.Eventually(t, "Redis is asked again", func() bool { return hosts[0].Problem(health.Alone) == "" })
	lab.Eventually(t, "the closed route opens", func() bool { return visitor.Get(hosts.url(0, "/closed?k=4")).Status != 503 })
}

func TestConnectionsAreCappedOverAllHosts(t *testing.T) {
	network, _, hosts := newProxies(t, duplex, proxying("[zone z]\nconnections = 2\n[route default]\nzones = z\non_error = closed"))
	visitor := network.Host(abuserAddr)
	open := func(host int, want string) func() error {
		conn, answer := dialAndSend(t, visitor, hosts[host].Host.Addr+":8429", "GET / HTTP/1.1\nHost: a\n\n")
		status, _ := answer.ReadString('\n')
		if !strings.Contains(status, want) {
			return nil
		}
		return conn.Close
	}
	first := open(0, "200")
	equal(t, "two pass, and a third does not", first != nil && open(1, "200") != nil && open(1, "429") != nil, true)
	lab.Must(t, first())
	lab.Eventually(t, "its place is free", func() bool { return open(1, "200") != nil })
}

func TestZonesAndLockoutsOnARedisCluster(t *testing.T) {
	network, settings := newRedisCluster(t)
	hosts := newFleet(network, 2, settings, proxying("[zone a]\nrate = 9r/h\nalgorithm = sliding-log\n[zone b]\nkey = global\nrate = 1r/h\nburst = 9\n"+
		"[route default]\nzones = a b\nlockout = 2:1h\nlockout_key = ip field:user\non_error = closed")).awaitConnected()
	var statuses []int
	visitor := network.Client(abuserAddr)
	for _, d := range hosts {
		d.Host.Serve(appAddr, lab.LoginApp)
	}
	for i := range 4 {
		statuses = append(statuses, visitor.Send(http.MethodPost, hosts.url(i, "/"), "user=a", formType).Status)
	}
	equal(t, "statuses", statuses, []int{401, 401, 429, 429})
}

func TestABannedBrowserGetsTheOperatorsPageWhateverTheServerAsks(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Install(gateAndProxy)
	d.Configure(lab.Files{
		"jail.local": "[nginx-429]\nenforce = http", "edgeban.d/page.conf": "[page]\ntemplate_file = seite.html",
		"seite.html": "\uFEFF{{.Host}} {{.Language}}: {{.Address}} ist gesperrt{{with .Wait}}, noch {{.Count}} {{.Unit}}{{end}}{{if eq .Language `fr`}}{{.Typo}}{{end}}\r\n",
	})
	shippedSite(t, d.Start(), `
		proxy_intercept_errors on;
		error_page 429 /index.html;
		auth_basic site;
		auth_basic_user_file DIR/nobody;
		location / { auth_basic off; }
		location /private { auth_basic off; deny all; }`)
	d.Log(lab.AccessLines(30, abuserAddr, 429))
	d.AwaitBanned(abuserAddr)
	abuser := network.Client(abuserAddr)
	const browser = "Accept: text/html,application/xhtml+xml,*/*;q=0.8"

	for _, method := range []string{http.MethodGet, http.MethodPost} {
		reply := abuser.Send(method, site4+"/?a=b", "c=d", browser, "Host: Shop.example", "Accept-Language: de-CH,en;q=0.5")
		equal(t, method, fmt.Sprint(reply.Status, " ", reply.Body), "429 shop.example de: "+abuserAddr+" ist gesperrt, noch 1 hour\r\n")
		equal(t, "it has Retry-After", reply.Header.Get("Retry-After") != "", true)
	}
	retryAfter(t, abuser.Get(site4, "Accept: application/json, text/html;q=0.1"), "BANNED")
	contains(t, abuser.Get(site4, browser, "Accept-Language: fr").Body, "Your address is blocked")
	contains(t, d.AwaitProblem(health.Template), "seite.html", "Typo")
	equal(t, "429s in the site's log", strings.Count(lab.Read(t, d.Path("access.log")), `" 429 `), 30)
	bystander := network.Client(bystanderAddr)
	for path, want := range map[string]int{"/private": 403, "/.edgeban-page": 404} {
		equal(t, "a bystander at "+path, bystander.Get(site4+path, browser).Status, want)
	}
}
