package config_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/rules"
)

const withGate = "[listen]\ngate = 127.0.0.1:8430\n"

func TestMistakesInRulesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"[rule a]\npath = /x":                                    "does nothing: add action",
		"[rule a]\npath =\naction = deny":                        "path: it is empty",
		"[rule a]\npath = /x\naction = drop":                     "cannot test the path",
		"[rule a]\nwhen = crowd\naction = drop":                  "would drop everyone",
		"[rule a]\nwhen = crowds\naction = deny":                 `did you mean "crowd"`,
		"[rule a]\nlist = bda\naction = deny\n[list bad]":        `did you mean "bad"`,
		"[rule a]\ncountry = UK\naction = deny":                  "as GB",
		"[rule a]\ncountry = Germany\naction = deny":             "two letters",
		"[rule a]\nasn = AS64496\naction = deny":                 "add asn_file to [geo]",
		"[rule a]\nuser_agent = *GPTBot*, *CCBot*\naction=deny":  "line of its own",
		"[rule a]\nuser_agent = *GPTBot* *CCBot*\naction = deny": "line of its own",
		"[rule a]\nuser_agent = GPTBot, CCBot\naction = deny":    "line of its own",
		"[rule a]\nhost = https://shop.example\naction = deny":   "without scheme",
		"[rule a]\nuseragent = x*\naction = deny":                `did you mean "user_agent"`,
		"[rule a]\nzones = account":                              "only a route of the proxy can read",
		"[rule a]\nzones = slow":                                 "only a route of the proxy can apply",
		"[rule a]\nuser_agent = *GPTBot*|*CCBot*\naction = deny": "line of its own",
		"[rule a]\nhost = a.example .b.example\naction = deny":   "*.example.com",
		"[rule a]\naddress = 45.1.2.3/2\naction = drop":          "large part of the internet",
		"[rule first]\npath = /shop/*\naction = deny":            "give one of them another name",
		"[crowd]\nfloor = 9":                                     "move it to edgeban.conf",
		"[list a]\nsource = http://lists.example/?key=hunter2":   "no https address",
	} {
		_, err := load(t, files{"edgeban.conf": withGate, "rules.conf": "[rule first]\nmethod = TRACE\naction = deny", "rules.d/a.conf": text,
			"limit.conf": "[zone account]\nkey = field:user\nrate = 1r/s\n[zone slow]\nbandwidth = 1k"})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestRulesThatCannotWorkAsMeantAreWarnedOf(t *testing.T) {
	const dropping = "[rule b]\naddress = 192.0.2.1\naction = drop\n"
	for _, c := range []struct{ listen, rules, jails, want string }{
		{"", "[rule a]\npath = /x\naction = deny", "", "does nothing without the gate"},
		{"", "[rule a]\naddress = 192.0.2.0/24\naction = allow\n" + dropping, "", ""},
		{withGate, "[rule a]\nuser_agent = GPTBot\naction = deny", "", "write *GPTBot*"},
		{withGate, "[rule a]\nuser_agent = Mozilla/5.0 (X11; Linux) (KHTML, like Gecko)*\naction = deny", "", ""},
		{withGate, "[rule a]\naction = deny", "", "refuses every request"},
		{withGate, "[rule a]\naction = challenge\n" + dropping, "", "never reached"},
		{withGate, "[rule a]\npath = /hook\naction = allow\n" + dropping, "", "cannot allow a request"},
		{withGate, "[list a]\nsource = https://lists.example/a", "", "no rule names it"},
		{"", "", "[nginx-429]\ncount_by = network", "enforce = challenge does nothing without the gate"},
		{withGate, "", "[nginx-429]\nenforce = challenge\nport = ssh", "does nothing on its ports"},
		{withGate, "", "[nginx-429]\nmin_addresses = 3", "without count_by"},
		{withGate, "", "[DEFAULT]\nenforce = drop\n[nginx-429]\ncount_by = network", "only challenges them"},
	} {
		cfg := mustLoad(t, files{"edgeban.conf": c.listen, "rules.conf": c.rules, "jail.local": c.jails})
		if got := fmt.Sprint(cfg.Warnings); len(cfg.Warnings) != min(len(c.want), 1) || !strings.Contains(got, c.want) || len(cfg.Rules.Lists) > 0 {
			t.Errorf("%+v: got %s, and the lists %v", c, got, cfg.Rules.Lists)
		}
	}
}

func TestTheShippedExamplesAreValid(t *testing.T) {
	all := files{"edgeban.conf": withGate}
	for _, name := range []string{"rules.d/20-ai-crawlers.conf", "rules.d/50-browsers.conf", "jail.d/trap.conf"} {
		text, err := os.ReadFile("../../systemd/" + name)
		if err != nil {
			t.Fatal(err)
		}
		all[name] = string(text)
	}
	cfg := mustLoad(t, all)
	jails := cfg.Enabled()
	if trap := jails[len(jails)-1]; len(cfg.Warnings) > 0 || len(cfg.Rules.Rules) != 2 || cfg.Crowd.Floor != 500 || trap.Enforce != banner.Challenge {
		t.Errorf("got %v, %+v, %+v and %+v", cfg.Warnings, cfg.Rules.Rules, cfg.Crowd, trap)
	}
	if unconfigured := mustLoad(t, nil); unconfigured.Crowd.Floor != 0 || unconfigured.Listen.Markers != "" {
		t.Errorf("without a word: %+v and %+v", unconfigured.Crowd, unconfigured.Listen)
	}
}

func FuzzARulesFileReadsTheSameAsWindowsSavesIt(f *testing.F) {
	f.Add("[list l]\nsource = https://lists.example/a\nrefresh = 1h\n[rule a]\nlist = l\nnot_address = 192.0.2.0/24, ::1\naction = drop")
	f.Add("[DEFAULT]\nwhen = attack crowd\n[rule a]\nuser_agent = Mozilla* # x\n  -\npath.regex = ^a\nhost = *.example\nmethod = GET\naction = challenge\ndry_run = true")
	f.Fuzz(func(t *testing.T, text string) {
		// A path could have the fuzzer read this machine's files.
		if strings.ContainsAny(text, "\r\uFEFF") || strings.Contains(strings.ToLower(text), "includes") {
			return
		}
		outcome := func(text string) (said string) {
			cfg, err := load(t, files{"edgeban.conf": withGate, "rules.conf": text})
			if err != nil {
				return strings.ReplaceAll(err.Error(), cfg.Dir, "")
			}
			for _, rule := range cfg.Rules.Rules {
				said += fmt.Sprintln(rule.Name, rule.Action, rule.DryRun, len(rule.Addresses), len(rule.Request))
				if rule.Action == rules.Drop && len(rule.Request) > 0 {
					t.Errorf("[rule %s] would drop whatever the request is", rule.Name)
				}
			}
			return said
		}
		if clean, windows := outcome(text), outcome("\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n")); clean != windows {
			t.Fatalf("%s\nbut with CRLF and a BOM:\n%s", clean, windows)
		}
	})
}
