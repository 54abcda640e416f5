package lists_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/rules/addrset"
	"github.com/edgeban/edgeban/internal/rules/lists"
)

var private = addrset.Of(netip.MustParsePrefix("10.0.0.0/8"))

func shown(set *addrset.Set) string {
	return fmt.Sprint(slices.Collect(set.PrefixesWithin(addrset.Of().Complement())))
}

func TestEveryFormOfAListGivesTheSameAddresses(t *testing.T) {
	const want = "[192.0.2.0/24 203.0.113.9/32 2001:db8::/32]"
	for name, text := range map[string]string{
		"plain":           "192.0.2.0/24\n203.0.113.9\n2001:db8::/32",
		"from Windows":    "\uFEFF192.0.2.0/24\r\n\r\n  203.0.113.9 \r\n2001:DB8::/32\r\n",
		"old line ends":   "192.0.2.0/24\r203.0.113.9\r2001:db8::/32\r",
		"comments":        "; 198.51.100.1\n# 198.51.100.2\n192.0.2.0/24 ; SBL1\n203.0.113.9#198.51.100.3\n2001:db8::/32;x",
		"ranges":          "192.0.2.0-192.0.2.127\n192.0.2.128 - 192.0.2.255\n203.0.113.9-203.0.113.9\n2001:db8::-2001:db8:ffff:ffff:ffff:ffff:ffff:ffff",
		"further columns": "192.0.2.0/24\t7\n203.0.113.9 - seen with 198.51.100.1\n2001:db8::/32|AS64496|2026-01-02",
		"CSV":             "\"address\",\"score\"\n\"192.0.2.0/24\",\"100\"\n203.0.113.9,-5\n2001:db8::/32,2026-01-02",
		"blocks":          "192.0.2.0\t192.0.2.255\t24\t811\n203.0.113.9:8080\n2001:db8::/32",
		"one line":        "192.0.2.0/255.255.255.0, ::ffff:203.0.113.9 2001:db8::1/32",
	} {
		c, err := lists.Parse(strings.NewReader(text), private)
		if err != nil || shown(c.Addresses) != want || c.Unreadable.Count+c.Ambiguous.Count > 0 {
			t.Errorf("%s: got %+v, %v", name, c, err)
		}
	}
}

func TestAnUnreadableLineIsLeftOutAndNamed(t *testing.T) {
	for _, line := range []string{"192.0.2.9-192.0.2.1", "192.0.2.1-20", "192.0.2", "192.000.002.001", "192.0.2.0/33", "2001:db8::1/12", "198.51.100.7/8", "192.0.2.0/255.0.255.0", "evil.example\x1b[2J"} {
		c, err := lists.Parse(strings.NewReader("203.0.113.9\n"+line+"\n10.1.2.3"), private)
		if err != nil || shown(c.Addresses) != "[10.1.2.3/32 203.0.113.9/32]" || c.Entries != 2 || c.Protected != 1 {
			t.Errorf("%q: got %+v, %v", line, c, err)
		}
		if c.Unreadable.Count != 1 || !strings.HasPrefix(c.Unreadable.First, "line 2, ") || strings.Contains(c.Unreadable.First, "\x1b") {
			t.Errorf("%q is named as %q", line, c.Unreadable.First)
		}
	}
}

func TestASecondAddressIsNotTakenOnAGuess(t *testing.T) {
	for _, line := range []string{"192.0.2.0,198.51.100.1", "192.0.2.0\t192.0.2.255", "192.0.2.0,198.51.100.1,22"} {
		c, err := lists.Parse(strings.NewReader(line), private)
		if err != nil || shown(c.Addresses) != "[192.0.2.0/32]" || c.Ambiguous.Count != 1 {
			t.Errorf("%q: got %+v, %v", line, c, err)
		}
	}
}

func TestAnAbsurdListIsRefused(t *testing.T) {
	var half strings.Builder
	for i := range 128 {
		fmt.Fprintf(&half, "%d.0.0.0/8\n", i)
	}
	for text, want := range map[string]string{
		"":                                    "empty",
		"# nothing today\n":                   "empty",
		"<html>\n<p>Moved</p>\n192.0.2.1":     "most of its lines",
		"\xff\xfe1\x009\x002\x00.\x000\x00":   "UTF-8",
		"192.0.2.1\n0.0.0.0/0":                "line 2",
		"192.0.2.1\n203.0.113.0/2":            "large part",
		"::/0":                                "large part",
		"2001:db8::/3":                        "large part",
		"1.0.0.0-100.0.0.0":                   "large part",
		half.String():                         "half of the internet",
		strings.Repeat("192.0.2.1,", 200_000): "over 1 MiB",
	} {
		if _, err := lists.Parse(strings.NewReader(text), private); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
	const bogons = "0.0.0.0/8\n224.0.0.0/3\n28.0.0.0/7\n::/8\n3000::/4\n8000::/1"
	if _, err := lists.Parse(strings.NewReader(bogons), private); err != nil {
		t.Errorf("a list of bogons: %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("192.0.2.0 - 192.0.2.9 ; x\r\n[2001:db8::1]:80,a\n::ffff:1.2.3.4-::1")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := lists.Parse(strings.NewReader(text), private)
		if err != nil {
			return
		}
		for prefix := range c.Addresses.PrefixesWithin(c.Addresses) {
			if !prefix.IsValid() || !c.Addresses.Contains(prefix.Addr()) {
				t.Errorf("%q gives %v", text, prefix)
			}
		}
	})
}
