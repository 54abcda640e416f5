package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/registry"
)

type files map[string]string

func load(t *testing.T, all files) (*config.Config, error) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range all {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return config.Load(dir)
}

func mustLoad(t *testing.T, all files) *config.Config {
	t.Helper()
	cfg, err := load(t, all)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func wantAll(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}

func TestLayersAmendInOrder(t *testing.T) {
	j := mustLoad(t, files{
		"jail.d/a.conf":  "[nginx-429]\nmaxretry = 1\nfindtime = 1\nbantime = 1",
		"jail.local":     "[nginx-429]\nmaxretry = 2\nfindtime = 2",
		"jail.d/a.local": "[nginx-429]\nmaxretry = 3\n[DEFAULT]\nmaxretry = 4\nport = ssh",
	}).Jails[0]
	if got := fmt.Sprint(j.Policy.Ladder, j.Policy.Window, " ", j.Ports); got != "[{3 1s}] 2s 22" {
		t.Fatal(got)
	}
	if jails := mustLoad(t, files{"jail.conf": "[own]\nenabled = false"}).Jails; len(jails) != 1 {
		t.Fatalf("a jail.conf on disk leaves %d jails", len(jails))
	}
}

func TestFilesAsPeopleSaveThemReadAlike(t *testing.T) {
	const settings, jails = "[clients]\nallow = 203.0.113.7 2001:db8::/48\nban_private = true\n", "[nginx-429]\nlockout = 5:1m 10:1h\nport = http 8080\n"
	for name, save := range map[string]*strings.Replacer{
		"clean": strings.NewReplacer(), "CRLF and BOM": strings.NewReplacer("\n", "\r\n", "[", "\uFEFF["), "CR": strings.NewReplacer("\n", "\r"),
		"blank lines": strings.NewReplacer("\n", " \n\n# note\n"), "commas": strings.NewReplacer(" = ", "=", " ", ", "),
		"continued": strings.NewReplacer(" = ", ":\n\t", " ", "\n\n\t"), "indented": strings.NewReplacer("\n", "\n  "),
		"capitals": strings.NewReplacer("clients", "Clients", "allow", "ALLOW", "true", "True", "nginx", "NGINX", "1h", "1H", "http", "HTTP", "db8", "DB8"),
	} {
		cfg := mustLoad(t, files{"edgeban.conf": save.Replace(settings), "jail.local": save.Replace(jails)})
		got := fmt.Sprint(cfg.Clients.Allow, cfg.Clients.BanPrivate, cfg.Jails[0].Policy.Ladder, cfg.Jails[0].Ports)
		if got != "[203.0.113.7/32 2001:db8::/48] true [{5 1m0s} {10 1h0m0s}]80,8080" {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestAllMistakesAreReportedWithLineAndFix(t *testing.T) {
	_, err := load(t, files{
		"edgeban.conf":      "[clients]\ntrusted_proxies = 0.0.0.0/0\nallow = example.com\n[lisen]\n",
		"jail.local":        "[nginx-429]\nbantime = an hour\nport = 80\nport = 81\n[a]\nenabled = true\nfilter = nginx-4299\nlockout = 9:1h 5:1m",
		"jail.d/b.conf":     "[b]\nenabled = true\nlogpath = /x",
		"jail.d/wide.conf":  "\xff\xfe[\x00a\x00]\x00",
		"jail.d/large.conf": strings.Repeat("#", 2<<20),
		"filter.d/b.conf":   "[Definition]\nstatus = 4299",
	})
	wantAll(t, fmt.Sprint(err),
		"edgeban.conf:2: trusted_proxies: trusting every", "edgeban.conf:3: allow", `edgeban.conf:4: unknown section [lisen]: did you mean "listen"`,
		"jail.local:2: bantime", `jail.local:4: "port" is set on line 3`, "jail.local:5: [a] reads no log", `did you mean "nginx-429"`,
		"jail.local:8: lockout", "UTF-16", "larger than 1 MiB", `b.conf:2: status: "4299"`)
}

func TestSettingsOfTenTimesTheirLimitsAreRefused(t *testing.T) {
	cfg := mustLoad(t, files{
		"jail.local":      "[a]\nenabled = true\nlogpath = /x",
		"filter.d/a.conf": "[Init]\nmaxlines = 1000\n[Definition]\nfailregex = ^from <ADDR><SKIPLINES>bad$",
	})
	wantAll(t, fmt.Sprint(cfg.Skipped), "more than 100 lines")
	_, err := load(t, files{"edgeban.conf": "[log /x]\ncopies = 100"})
	wantAll(t, fmt.Sprint(err), "edgeban.conf:2: copies")
}

func TestAKeyThatInitsFileReplacesIsWarnedOf(t *testing.T) {
	const fromInit = "[nginx]\nports = 80 443\nshared_zones = all\n[log /x]\ncopies = 2"
	cfg := mustLoad(t, files{"edgeban.conf": "[nginx]\nports = 8443\nshared_zones = all\n[log /x]\ncopies = 3", "edgeban.d/00-nginx.conf": fromInit})
	wantAll(t, fmt.Sprint(len(cfg.Warnings), " warnings: ", cfg.Warnings), "2 warnings", "ports has no effect", "copies has no effect", "edgeban.local")
	for _, mine := range []files{
		{"edgeban.local": "[nginx]\nports = 8443", "edgeban.d/00-nginx.conf": fromInit},
		{"edgeban.conf": "[nginx]\nports = \"80, 443\"", "edgeban.d/00-nginx.conf": fromInit},
		{"edgeban.conf": "[nginx]\nports = 8443", "edgeban.d/mine.conf": fromInit},
	} {
		if warnings := mustLoad(t, mine).Warnings; len(warnings) > 0 {
			t.Errorf("%v: %v", mine, warnings)
		}
	}
}

func TestWhatWillNotWorkAsMeantIsWarnedOf(t *testing.T) {
	cfg := mustLoad(t, files{"jail.d/login": "", "jail.local": "[nginx-limit-req]\nwitness =\n[idle]\n[nginx-429]\nlogformat = $remote_addr $request $status $http_user_agent"})
	wantAll(t, fmt.Sprint(cfg.Warnings), "must end in .conf", "has no witness", "[idle] does not run", "can make $status unreadable", "no $time_local")
}

func TestFail2bansVariablesAndOptions(t *testing.T) {
	cfg := mustLoad(t, files{
		"jail.d/a.conf": "[DEFAULT]\nbantime = 1d\nours = 10.0.0.0/255.0.0.0\nignoreip = %(ours)s\n[off]\nenabled = false\nstrange = %(nowhere)s",
		"jail.local":    "[DEFAULT]\nignoreip = %(known/ignoreip)s 192.0.2.1",
	})
	wantAll(t, fmt.Sprint(cfg.Jails[0].Ignore, cfg.Warnings), "[10.0.0.0/8 192.0.2.1/32]", "beats bantime in [DEFAULT]")
	_, err := load(t, files{
		"jail.local": "[nginx-limit-req]\nfilter = nginx-limit-req[ngx_limit_req_zones=login]\nport = %(a)s\na = %(b)s%(b)s\nb = %(a)s\n" +
			"[own]\nenabled = true\nlogpath = %(nowhere)s",
		"filter.d/own.conf": "[INCLUDES]\nbefore = gone.conf\n[Definition]\nfailregex = ^<HOST> a\n\n  # b\n  ^<HOST> (c",
	})
	wantAll(t, fmt.Sprint(err), "has no option ngx_limit_req_zones", "refer to themselves", "%(nowhere)s is not defined", "gone.conf is included", "own.conf:7: failregex")
}

func FuzzAConfigurationReadsTheSameAsWindowsSavesIt(f *testing.F) {
	shipped, _ := filepath.Glob("../../systemd/limit.d/*.conf")
	for _, path := range shipped {
		text, _ := os.ReadFile(path)
		f.Add(uint8(0), string(text))
	}
	f.Add(uint8(1), "[clients]\nallow = 203.0.113.7, ::1/64 # x\n[alerts]\nwindow = 1m\nrefused_share = 5%\n[redis]\nurl = redis://a:1/2\n[log /a]\nlogformat = main")
	f.Add(uint8(2), "[DEFAULT]\na = 1h\n[nginx-429]\nfilter = nginx-429[mode=\"a,b\"]\nlockout = 5:%(a)s\n  10:2d\nport = http,1:5\nbantime.multipliers = 1 2")
	f.Add(uint8(3), "[Init]\nx = a\n[Definition]\nfailregex = ^<HOST> <x>\n[INCLUDES]\nbefore = common.conf")
	f.Add(uint8(3), "[Definition]\nstatus = 4xx 500-503\npath = /a/*\nuser_agent.regex = a")
	paths := regexp.MustCompile(`/(dev|proc|sys|tmp)|\.\.`) // which would have the fuzzer read this machine's files
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		if strings.ContainsAny(text, "\r\uFEFF") || paths.MatchString(text) {
			return
		}
		outcome := func(text string) string {
			cfg, err := load(t, files{[]string{"limit.conf", "edgeban.conf", "jail.local", "filter.d/nginx-429.conf"}[which%4]: text})
			if err != nil {
				return strings.ReplaceAll(err.Error(), cfg.Dir, "")
			}
			cfg.InMode(registry.Attack).InMode(registry.Observe)
			return fmt.Sprint(len(cfg.Warnings), len(cfg.Routes), len(cfg.Enabled()), cfg.Clients, cfg.Alerts, cfg.Pipeline().Patterns())
		}
		if clean, windows := outcome(text), outcome("\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n")); clean != windows {
			t.Fatalf("%s\nbut with CRLF and a BOM:\n%s", clean, windows)
		}
	})
}

func TestSettingsMayStandInQuotes(t *testing.T) {
	cfg := mustLoad(t, files{"edgeban.conf": "[alerts]\nwebhook_url = \"https://a.example/x\" # why\nwindow = \"1m\"\n[clients]\ntrusted_proxies = \"10.0.0.0/8, 192.0.2.1\""})
	wantAll(t, fmt.Sprint(cfg.Alerts.Receivers, cfg.Alerts.Window, cfg.Clients.TrustedProxies), "[{webhook https://a.example/x}] 1m0s [10.0.0.0/8 192.0.2.1/32]")
}

func TestAJailThatWouldCountTheProxysAnswersIsWarnedOf(t *testing.T) {
	for jail, want := range map[string]bool{
		"[nginx-429]\nlogpath = /var/log/nginx/*.log":          true,
		"[nginx-limit-req]\nwitness = /var/log/nginx/*":        true,
		"[nginx-429]\nlogpath = /var/log/nginx/*access.log":    false,
		"[nginx-limit-req]\nlogpath = /var/log/nginx/e*.log\n": false,
	} {
		cfg := mustLoad(t, files{"edgeban.conf": "[listen]\nproxy = 127.0.0.1:8429", "jail.local": jail})
		if got := strings.Contains(fmt.Sprint(cfg.Warnings), "edgeban.log"); got != want {
			t.Errorf("%q: got %v", jail, cfg.Warnings)
		}
	}
}

func TestAHashBeginsACommentInAllButAPattern(t *testing.T) {
	cfg := mustLoad(t, files{
		"jail.local": "[DEFAULT]\noffice = 192.0.2.1 # it's ours\nlogformat = main # as on RHEL\n[nginx-429]\nbantime = 604800 # one week\nenabled = true\t# yes\n" +
			"ignoreip = %(office)s 192.0.2.2 # monitor\n  192.0.2.3\nlogpath = /a # first\n  /b\n[own]\nenabled = true\nlogpath = /c\nfilter = own[word=\"a #b\"] # why",
		"filter.d/own.conf":        "[Definition]\nfailregex = ^<HOST> <word> #c",
		"filter.d/nginx-429.local": "[Definition]\nstatus = 429 # too many\nnot_user_agent = Robot # ours",
	})
	j, own := cfg.Jails[0], cfg.Jails[len(cfg.Jails)-1]
	wantAll(t, fmt.Sprint(j.Policy.Ladder, j.Ignore, j.Logs, j.Format, cfg.Warnings),
		"[{30 168h0m0s}] [192.0.2.1/32 192.0.2.2/32 192.0.2.3/32] [/a /b] main", "not_user_agent is compared with all of its line")
	for line, want := range map[string]bool{"192.0.2.9 a #b #c": true, "192.0.2.9 a": false} {
		if got := own.Filter.NewMatcher().Match(&parse.Event{Kind: parse.Text, Raw: []byte(line)}, &filter.Match{}); got != want {
			t.Errorf("%q matches: %v", line, got)
		}
	}
}

func TestAJailThatCanNeverCountIsWarnedOf(t *testing.T) {
	const own = "[own]\nenabled = true\n"
	for _, c := range []struct{ jail, filter, want string }{
		{own + "filter = nginx-limit-req\nlogpath = /srv/shop/error.log", "", "set witness to the access log"},
		{own + "filter = nginx-limit-req\nlogpath = /srv/shop/error.log\nwitness = /srv/shop/access.log", "", ""},
		{"[DEFAULT]\nnginx_access_log = /srv/a/x.log\nnginx_error_log = /srv/b/y.log", "", ""},
		{own + "logpath = %(nginx_error_log)s", "failregex = ^.*?delaying request, .*?, client: <HOST>,[^,]*$", "witness_status = 200"},
		{own + "logpath = %(nginx_error_log)s\nwitness_status = 200", "message = delaying request", ""},
		{own + "logpath = %(nginx_error_log)s", "message = access forbidden by rule", "set witness_status"},
		{own + "logpath = %(nginx_error_log)s", "message = SSL_do_handshake() failed", "no access line"},
		{`[DEFAULT]` + "\n" + `logformat = '$remote_addr [$time_local] $status $request_method "$uri"'`, "", "$uri is where try_files"},
		{`[DEFAULT]` + "\n" + `logformat = '$remote_addr [$time_local] $status "$request_method $clean_uri"'`, "", "[nginx-login] does not run: the logformat of /var/log/nginx/access.log has no $request"},
	} {
		got := fmt.Sprint(mustLoad(t, files{"jail.local": c.jail, "filter.d/own.conf": "[Definition]\n" + c.filter}).Warnings)
		if !strings.Contains(got, c.want) || c.want == "" && got != "[]" {
			t.Errorf("%q with %q: %s", c.jail, c.filter, got)
		}
	}
}

func TestWhatAMoveFromFail2banGetsWrongIsNamed(t *testing.T) {
	const filter = "[Definition]\nfailregex = ^no <ADDR>$\njournalmatch = _COMM=app\n"
	for settings, want := range map[string]string{
		"filter = dovecot": "[app] names no port",
		"backend = systemd\nlogpath = /var/log/none/ap.log":             "/var/log/none/ap.log matches no file, so [app] reads the journal",
		"action = nftables ufw-notify":                                  "the action ufw-notify stands for edgeban's own drop",
		"action = nftables cloudflare(cfuser = ann, cftoken = s3cr3t )": "with square brackets",
		`ignorecommand = sh -c "test <F-USER>"`:                         "[app] does not run: ignorecommand: <F-USER> is text from a log",
	} {
		cfg := mustLoad(t, files{"edgeban.conf": "[daemon]\nrun_actions = true", "filter.d/app.conf": filter, "filter.d/dovecot.conf": filter, "jail.local": "[app]\nenabled = true\n" + settings})
		got := fmt.Sprint(cfg.Warnings)
		wantAll(t, got, want)
		if strings.Contains(got, "s3cr3t") {
			t.Errorf("the token is in %s", got)
		}
	}
}

func TestUFWClosesAllPortsUnlessItNamesAnApplication(t *testing.T) {
	for action, want := range map[string]string{"ufw": "all", `ufw[application="Nginx Full"]`: "80,443"} {
		if got := mustLoad(t, files{"jail.local": "[nginx-429]\naction = " + action}).Jails[0].Ports; string(got) != want {
			t.Errorf("%s closes %s", action, got)
		}
	}
}

func TestAPrefixThatHasLostADigitIsWarnedOf(t *testing.T) {
	for setting, want := range map[string]int{
		"allow = 203.0.113.9/2": 1, "trusted_proxies = 2001:db8::1/12": 1, "allow = 10.0.0.0/8 fc00::/7 fe80::/10 2001:db8::/32": 0,
	} {
		if got := fmt.Sprint(mustLoad(t, files{"edgeban.conf": "[clients]\n" + setting}).Warnings); strings.Count(got, "a large part of the internet") != want {
			t.Errorf("%s: %s", setting, got)
		}
	}
}
