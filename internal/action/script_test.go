package action

import (
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/edgeban/edgeban/internal/filter/failregex"
	"github.com/edgeban/edgeban/internal/safetext"
)

var (
	noon      = time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)
	sampleBan = Ban{Client: netip.MustParsePrefix("203.0.113.9/32"), Addr: netip.MustParseAddr("203.0.113.9"), Jail: "app", At: noon, Until: noon.Add(time.Hour), Strikes: 3}
)

func outputOf(t *testing.T, command string, ban Ban) string {
	t.Helper()
	path := t.TempDir() + "/output"
	script, err := Compile("exec >"+path+"\n"+command, nil)
	if err == nil {
		err = script.run(t.Context(), ban, time.Minute)
	}
	if err != nil {
		t.Fatalf("%s: %v", command, err)
	}
	output, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSuffix(string(output), "\n")
}

func TestTextFromALogArrivesAsItIsWhereverItsTagStands(t *testing.T) {
	const name = `a  b'; echo 1; ' "; echo 2; " $(echo 3) ` + "`echo 4` * \\ <ip> $HOME"
	ban := sampleBan
	ban.Captures = []failregex.Capture{{Name: "user", Text: name}}
	for _, command := range []string{
		`printf %s <F-USER>`, `printf %s '<F-USER>'`, `printf %s "<F-USER>"`, `printf %s "$(printf %s <F-USER>)"`, "printf %s \"`printf %s '<F-USER>'`\"",
		`user=<F-USER>; printf %s "$user"`, "cat <<END\n<F-USER>\nEND", `sh -c 'printf %s "$1"' - <F-USER>`, `sh -c 'printf %s "$EDGEBAN_F_USER"'`,
	} {
		if got := outputOf(t, command, ban); got != name {
			t.Errorf("%s prints %q", command, got)
		}
	}
}

func TestTextFromALogIsRefusedWhereAShellWouldRunIt(t *testing.T) {
	for _, command := range []string{
		`<F-USER>`, `eval echo <matches>`, `sudo /bin/bash -ec "echo <matches>"`, `ssh central ban "<F-USER>"`, `echo $((<F-PORT> + 1))`, `echo "$(eval <F-USER>)"`,
		`echo "echo <F-USER>" | sh`, `echo <F-USER> | bash -s x`, `echo <F-USER> | at now`, "sh <<END\necho <F-USER>\nEND", "ssh central <<END\necho <F-USER>\nEND",
		`m="echo <F-USER>"; eval "$m"`, `m=<F-USER>; sh -c "echo $m"`, `m=<F-USER>; $m`, `sh -c -- "echo <F-USER>"`, `"/bin/sh" -c 'echo <F-USER>'`, `bash -o pipefail -c "echo <F-USER>"`,
		`su --command "echo <F-USER>"`, `python3 -c "print('<F-USER>')"`, `timeout 5 perl -e "print '<F-USER>'"`, `flock /run/lock -c "echo <F-USER>"`, `awk "/<F-USER>/" file`,
		`sed -i "/<F-USER>/d" file`, `sed -e 1d --expression="/<F-USER>/d" file`, `trap "echo <F-USER>" EXIT`, `script -c "echo <F-USER>"`,
		`. /opt/<F-USER>`,
	} {
		if _, err := Compile(command, nil); err == nil || !strings.Contains(err.Error(), "is text from a log") {
			t.Errorf("%s: %v", command, err)
		}
	}
}

func TestTextFromALogMayBeAnArgument(t *testing.T) {
	for _, command := range []string{
		`python3 /opt/report.py --user <F-USER>`, `echo <matches> | sh /opt/report.sh`, `report ssh at <time> <matches>`, `timeout 5 curl -d <matches> example.com`, `ssh central ban <ip>`,
		`echo <matches> | sed "s/a/b/"`, `sed -i "/<ip>/d" file`,
		`. /etc/report.env; report <F-USER>`,
	} {
		if _, err := Compile(command, nil); err != nil {
			t.Errorf("%s: %v", command, err)
		}
	}
}

func TestOwnTags(t *testing.T) {
	const tags = "echo <ip> <family> <ip-rev> <failures> <time> <bantime> <bancount> <restored> $EDGEBAN_CLIENT"
	if got := outputOf(t, tags, sampleBan); got != "203.0.113.9 inet4 9.113.0.203. 3 1772625600 3600 1 0 203.0.113.9" {
		t.Error(got)
	}
	ban := Ban{Client: netip.MustParsePrefix("fe80::/64"), Addr: netip.MustParseAddr("fe80::1%;id")}
	if got := outputOf(t, "echo <ip> <family> $EDGEBAN_CLIENT", ban); got != "fe80::1 inet6 fe80::/64" {
		t.Error(got)
	}
}

func TestNoSecretIsInAnError(t *testing.T) {
	const token = "0123456789abcdefgh"
	script, err := Compile("echo pw "+token+" smtp://bob:hunter2@mx -u bob:hunter3 denied >&2; exit 3", []string{"pw"})
	if err != nil {
		t.Fatal(err)
	}
	if err := script.run(t.Context(), sampleBan, time.Minute); err == nil || err.Error() != "exit status 3: … … smtp://bob:…@mx -u bob:… denied" {
		t.Error(err)
	}
	if _, err := Compile("cat <<"+token, nil); err == nil || strings.Contains(err.Error(), token) {
		t.Error(err)
	}
}

// unquotedReferences counts those that the shell would split into words, and take for names of files.
func unquotedReferences(node syntax.Node, quoted bool) (n int) {
	syntax.Walk(node, func(inner syntax.Node) bool {
		switch inner := inner.(type) {
		case *syntax.ParamExp:
			if !quoted && inner.Param != nil && strings.HasPrefix(inner.Param.Value, capturePrefix) {
				n++
			}
		case *syntax.DblQuoted:
			for _, part := range inner.Parts {
				n += unquotedReferences(part, true)
			}
			return false
		case *syntax.CmdSubst:
			for _, statement := range inner.Stmts {
				n += unquotedReferences(statement, false)
			}
			return false
		case *syntax.Redirect:
			return inner.Hdoc == nil
		}
		return true
	})
	return n
}

// This one runs nothing, since the fuzzer writes the commands.
func FuzzATagForTextBecomesAQuotedReference(f *testing.F) {
	for _, command := range []string{
		`a <F-X> '<F-X>' "<F-X>" "$(b <F-X>)"`, "cat <<E\n<F-X> $(b '<F-X>')\nE", "a `b \"<F-X>\"` <ip>", `a \<F-X> \<F-X>`, `a "\<F-X>" $<F-X> ${b:-<F-X>} $'<F-X>'`,
	} {
		f.Add(command)
	}
	f.Fuzz(func(t *testing.T, command string) {
		script, err := Compile(command, nil)
		if err != nil || !script.UsesCaptures() || strings.Contains(command, capturePrefix) {
			return
		}
		filled := script.filled(sampleBan)
		tree, err := syntax.NewParser().Parse(strings.NewReader(filled), "")
		if err == nil && unquotedReferences(tree, false) > 0 {
			t.Errorf("%s becomes %s", command, filled)
		}
	})
}

func FuzzTextFromALogArrivesAsText(f *testing.F) {
	f.Add("a'\"$(echo 1)`echo 2`\\\n\x00<ip> *")
	f.Fuzz(func(t *testing.T, name string) {
		ban := sampleBan
		ban.Captures = []failregex.Capture{{Name: "user", Text: name}}
		shown := safetext.Escape(name)
		if got := outputOf(t, `printf '%s|' <F-USER> '<F-USER>' "<F-USER>"`, ban); got != strings.Repeat(shown+"|", 3) {
			t.Errorf("it arrives as %q", got)
		}
	})
}
