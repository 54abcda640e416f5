package test

import (
	"os"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

var memoryCap = func() string {
	if lab.Racing() { // the race detector maps far more
		return ""
	}
	return "prlimit --data=600000000"
}()

// Endless input shows that a refusal is quick: a command that read on would never end, or meet the cap.
func TestInputPastALimitIsRefusedUnderAMemoryCap(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Edgeban(proxying(keyedAPI))
	endless := lab.Dir(t)
	lab.Must(t, os.Symlink("/dev/zero", endless+"/jail.local"))
	bomb := lab.Dir(t)
	lab.Write(t, bomb+"/jail.local", "[nginx-429]\na = "+strings.Repeat("x", 1000)+"\nb = "+strings.Repeat("%(a)s", 1000)+"\nc = "+strings.Repeat("%(b)s", 1000)+"\nignoreip = %(c)s")
	document := lab.Dir(t)
	lab.Write(t, document+"/limit.conf", "[route default]\nupstream = http://"+appAddr+"\nopenapi_file = /dev/zero")
	for command, want := range map[string]string{
		"eb check -c " + endless:                       "larger than 1 MiB",
		"eb check -c " + bomb:                          "256 KiB",
		"eb check -c " + document:                      "larger than 16 MiB",
		"eb ban - </dev/zero":                          "16 MiB",
		"yes 203.0.113.9 | eb ban -":                   "more than 2000000 addresses",
		"eb ban 203.0.113.9 --reason $(seq -s, 1000)":  "longer than 500 bytes",
		"eb ban 203.0.113.9 --port $(seq -s, 1 2 999)": "64",
		"eb key import /dev/zero --tier free":          "64 MiB",
		"eb init /dev/zero":                            "64 MiB",
		"(echo '# configuration file /a:'; yes 'a {' | head -n 100000) | eb init - --print": "100",
		"head -c 1G /dev/zero | eb replay - 2>&1; exit 1":                                   "1 line",
	} {
		result := edge.Execute("", "sh", "-c", `eb() { c=$1; shift; $CAP "$0" $c -c `+d.Path("etc")+` "$@"; }; CAP='`+memoryCap+`'; `+command, lab.Binary())
		if output := result.Stdout + result.Stderr; result.Status == 0 || !strings.Contains(output, want) || len(output) > 3000 {
			t.Errorf("%s: status %d, and want %q in:\n%.1000s", command, result.Status, want, output)
		}
	}
	d.AwaitBanned()
}
