package test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

func TestDebiansWholeFolderRunsAndNamesWhatItCannot(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Install(nil)
	lab.Must(t, os.Remove(d.Path("etc/jail.d/00-lab.conf")))
	lab.Must(t, os.CopyFS(d.Path("etc"), os.DirFS(fail2banDir)))
	d.Configure(lab.Files{
		"filter.d/nginx-429.conf": "[Definition]\nfailregex = ^<HOST>.* 429 \n",
		"jail.local": "[DEFAULT]\nnginx_access_log = DIR/access.log\nnginx_error_log = DIR/error.log\naction = %(action_mwl)s\n" +
			"[nginx-429]\nenabled = true\nport = http,https\nfilter = nginx-429\nlogpath = DIR/access.log\nmaxretry = 30\nfindtime = 60\nbantime = 3600\n" +
			"[nginx-limit-req]\nenabled = true\nmaxretry = 40\nbanaction = %(banaction_allports)s\n[recidive]\nenabled = true\n[apache-fakegooglebot]\nenabled = true\n" +
			"[by-user]\nenabled = true\nfilter =\nlogpath = DIR/access.log\nfailregex = ^<ADDR> - <F-ID>\\S+</F-ID>",
	})
	contains(t, d.Run("check"), "jail.local:4: the action sendmail-whois-lines sends no mail: set smtp_url",
		"[by-user] does not run", "nginx-429.conf:2: failregex: a size or text from a client could supply the status", "5 jails enabled")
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

func TestTheBuiltInJailComesBackBesideFail2bansJailConf(t *testing.T) {
	h := newNginxHost(t)
	h.serve("access_log DIR/access.log;" + limitedSite)
	h.init()
	lab.Must(t, os.CopyFS(h.Path("etc"), os.DirFS(fail2banDir)))
	h.Configure(lab.Files{"jail.local": "[sshd]\nenabled = false\n"})
	contains(t, strings.Join(h.check(), "\n"), "a jail.conf on disk has replaced the built-in jails")
	_, example, _ := strings.Cut(lab.Read(t, "../docs/fail2ban.md"), "```ini\n")
	example, _, _ = strings.Cut(example, "```")
	h.Configure(lab.Files{"jail.d/nginx-429.conf": example})
	h.Start()
	h.network.Client(abuserAddr).Flood(40, site4+"/limited.html")
	h.AwaitBanned(abuserAddr)
}
