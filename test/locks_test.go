package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

const (
	lockedLogin = "[route login]\nmatch = POST /login\nlockout = 2:1h 3:2h\nlockout_key = ip+field:username\n"
	account     = "alice@example.com"
)

func logsIn(from *lab.Client, url, user, password string) int {
	return from.Send(http.MethodPost, url, "username="+user+"&password="+password, formType).Status
}

func locksOut(t *testing.T, from *lab.Client, url, user string) {
	t.Helper()
	equal(t, user+" mistypes", []int{logsIn(from, url, user, "a"), logsIn(from, url, user, "b"), logsIn(from, url, user, "right")}, []int{401, 401, 429})
}

func locksOf(t *testing.T, d *lab.Daemon, value ...string) []control.Lock {
	t.Helper()
	return lab.Decode[control.Lock](t, d.Run(append([]string{"locks", "--json"}, value...)...))
}

func TestSupportFindsAndLiftsALockByEitherPartOnAnyHost(t *testing.T) {
	network, redis, hosts := newProxies(t, lab.LoginApp, proxying(lockedLogin))
	home, office := network.Client(bystanderAddr), network.Client(thirdAddr)
	url, support := hosts.url(0, "/login"), hosts[1]
	locksOut(t, home, url, account)
	locksOut(t, office, url, account)
	locksOut(t, office, url, "bob")

	for value, want := range map[string]int{"Alice@Example.com": 2, bystanderAddr: 1, thirdAddr: 2, "bob": 1, "carol": 0, abuserAddr: 0} {
		equal(t, "locks of "+value, len(locksOf(t, support, value)), want)
	}
	all := locksOf(t, support)
	equal(t, "all locks", fmt.Sprint(len(all), " ", all[0].Route, " ", time.Until(all[0].Until).Round(time.Minute)), "3 login 1h0m0s")
	contains(t, support.Run("explain", bystanderAddr), "not banned, but locked out", "on route login by ip+field:username")
	contains(t, support.Run("explain", account), "is locked out", "on route login")
	fails(t, support.Try("explain", "203.0.113"), 2, "203.0.113")
	fails(t, support.Try("unlock", "--any", ""), 1, "empty")
	fails(t, support.Try("unlock", account), 0, "part of 2 locks", "--any")

	contains(t, support.Run("unlock", "--any", account), "unlocked on login")
	lab.Eventually(t, "the other host lets her in", func() bool { return logsIn(home, url, account, "right")+logsIn(office, url, account, "right") == 400 })
	equal(t, "her colleague", logsIn(office, url, "bob", "right"), 429)
	support.Run("unlock", "--any", thirdAddr)
	lab.Eventually(t, "no lock is left", func() bool { return len(locksOf(t, hosts[0])) == 0 })
	equal(t, "her locks in the history", strings.Count(hosts[0].Run("history", account), " lock "), 2)
	contains(t, support.Run("history", bystanderAddr), " unlock ")

	locksOut(t, home, url, account)
	redis.Kill()
	partial := hosts[0].Try("locks")
	fails(t, partial, 1, "only the locks that this host knows of")
	contains(t, partial.Stdout, "login")
}

func TestLocksOutliveARestartWithoutRedisAndShowNoValue(t *testing.T) {
	network, edge := newEdge(t)
	edge.Serve(appAddr, lab.LoginApp)
	d := edge.Edgeban(proxying(lockedLogin))
	home, url := network.Client(bystanderAddr), proxyURL+"/login"
	locksOut(t, home, url, account)
	locksOut(t, home, url, "lifted")
	d.Run("unlock", bystanderAddr, "lifted")
	contains(t, strings.Join(strings.Fields(d.Run("status")), " "), "FAILED LOGINS login 4 2 0 4")
	before := locksOf(t, d)
	written := d.Run("history", "--json") + d.Run("locks") + d.Output()

	d.Kill()
	d.Start()
	equal(t, "logins", []int{logsIn(home, url, account, "right"), logsIn(home, url, "lifted", "right")}, []int{429, 200})
	after := locksOf(t, d, account)
	equal(t, "the lock's end has moved", len(before) != 1 || len(after) != 1 || after[0].Until.Sub(before[0].Until).Abs() > time.Second, false)
	written += lab.Read(t, d.Path("state/state.db"))
	equal(t, "a value shows", strings.Contains(written, "alice") || strings.Contains(written, bystanderAddr), false)

	d.Run("unlock", "--any", account)
	d.Stop()
	d.Start()
	equal(t, "after an unlock", logsIn(home, url, account, "right"), 200)
}

func TestARouteThatNeverSeesAFailureOrASuccessIsAProblem(t *testing.T) {
	network, edge := newEdge(t)
	edge.Serve(appAddr, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		if r.FormValue("password") == "" {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, "That was ", r.FormValue("password"))
	}))
	shipped := lab.Read(t, "../systemd/limit.d/auth.conf")
	files := proxying("")
	files["limit.d/test.conf"] = shipped
	d := edge.Edgeban(files)
	home := network.Client(bystanderAddr)
	tries := 0
	try := func(n int, password string) {
		for range n {
			tries++
			equal(t, "a login", logsIn(home, proxyURL+"/login", fmt.Sprint("user", tries), password), 200)
			if tries%5 == 0 {
				home = network.Client(fmt.Sprint("203.0.113.", 100+tries/5))
			}
		}
	}
	try(29, "wrong")
	equal(t, "after a few", d.Problem(health.LoginSigns), "")
	try(1, "wrong")
	contains(t, d.AwaitProblem(health.LoginSigns), "[route login]", "never a failure", "failure_body")
	equal(t, "a scanner", logsIn(network.Client(abuserAddr), proxyURL+"/login", "", ""), 403)
	contains(t, d.Problem(health.LoginSigns), "no failure but 403")

	d.Configure(lab.Files{"limit.d/zz.conf": "[route login]\nsuccess_body = was right"})
	d.Run("reload")
	try(30, "wrong")
	contains(t, d.Problem(health.LoginSigns), "never a success")
	try(1, "right")
	equal(t, "once both were seen", d.Problem(health.LoginSigns), "")
	d.Stop()
	d.Start()
	try(30, "right")
	equal(t, "after a restart", d.Problem(health.LoginSigns), "")
}

func TestTheWaitAfterWrongCodesIsTheTrueOne(t *testing.T) {
	files := proxying("")
	files["limit.d/test.conf"] = lab.Read(t, "../systemd/limit.d/auth.conf")
	network, _, hosts := newProxies(t, lab.LoginApp, files)
	home := network.Client(bystanderAddr)
	verify := func(host int, headers ...string) lab.Reply {
		return home.Send(http.MethodPost, hosts.url(host, "/otp/verify"), "phone=15550100100&code=1", append(headers, formType)...)
	}
	for range 5 {
		equal(t, "a wrong code", verify(0).Status, 401)
	}
	var refused lab.Reply
	lab.Eventually(t, "the lock answers", func() bool { refused = verify(1); return strings.Contains(refused.Body, "LOCKED_OUT") })
	equal(t, "the wait is the zone's", retryAfter(t, refused, "LOCKED_OUT") > 560, true)
	contains(t, verify(0, "Accept: text/html").Body, "try again in 10 minutes")
}

func TestUnlockingOnAnotherHostClearsTheFailuresOfALockThatHasEnded(t *testing.T) {
	network, _, hosts := newProxies(t, lab.LoginApp, proxying(strings.Replace(lockedLogin, "2:1h", "2:1s", 1)))
	home, url := network.Client(bystanderAddr), hosts.url(0, "/login")
	equal(t, "typos", logsIn(home, url, account, "a")+logsIn(home, url, account, "b"), 802)
	time.Sleep(2500 * time.Millisecond) // past the lock, and the second by which the index rounds
	contains(t, hosts[1].Run("unlock", "--any", account), "no lock in force")
	equal(t, "another typo, and then the password", []int{logsIn(home, url, account, "c"), logsIn(home, url, account, "right")}, []int{401, 200})
}
