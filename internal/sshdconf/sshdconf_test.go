package sshdconf_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/sshdconf"
)

func TestPorts(t *testing.T) {
	for _, c := range []struct{ main, dropIn, want string }{
		{"#Port 2222\nListenAddress ::1\n", "", "22"},
		{"Include sshd_config.d/*.conf\r\nport=2222\r\n", "  Port \"22\"\n", "22,2222"},
		{"Port 2222 # moved\n", "Port 23\n", "2222"},
		{"Include none sshd_config.d/a.conf\n", "Port 2345\nInclude sshd_config\n", "2345"},
		{"ListenAddress 0.0.0.0\nListenAddress 127.0.0.1:2200\n", "", "22,2200"},
		{"Port 23\nListenAddress 0.0.0.0:2200\n", "", "2200"},
		{"ListenAddress 192.0.2.1:2200\nListenAddress [2001:db8::1]:2300\nGatewayPorts 1\n", "", "2200,2300"},
	} {
		folder := t.TempDir()
		if err := os.CopyFS(folder, fstest.MapFS{"sshd_config": {Data: []byte(c.main)}, "sshd_config.d/a.conf": {Data: []byte(c.dropIn)}}); err != nil {
			t.Fatal(err)
		}
		if got, found := sshdconf.Ports(folder); string(got) != c.want || !found {
			t.Errorf("%q and %q give %s", c.main, c.dropIn, got)
		}
	}
	if _, found := sshdconf.Ports(t.TempDir()); found {
		t.Error("an empty folder has a configuration")
	}
}

func portsOf(t *testing.T, text string) banner.Ports {
	t.Helper()
	folder := t.TempDir()
	if err := os.WriteFile(folder+"/sshd_config", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	ports, _ := sshdconf.Ports(folder)
	return ports
}

func FuzzACommentChangesNoPortAndAPortIsAlwaysFound(f *testing.F) {
	f.Add("Port 2222\nListenAddress [::1]:23", "Port 24")
	f.Add(`Port ""`, "")
	f.Fuzz(func(t *testing.T, text, comment string) {
		// An Include would have the fuzzer read this machine's files.
		if strings.Contains(strings.ToLower(text), "include") || strings.Contains(comment, "\n") {
			return
		}
		plain := portsOf(t, text+"\n")
		if again, err := banner.ParsePorts(string(plain)); err != nil || again != plain {
			t.Errorf("it gives %q, which reads as %q and %v", plain, again, err)
		}
		if commented := portsOf(t, strings.ReplaceAll(text+"\n", "\n", "#"+comment+"\n")); commented != plain {
			t.Errorf("it gives %q, and with comments %q", plain, commented)
		}
	})
}

func TestAThousandIncludedFilesAreNotAllRead(t *testing.T) {
	files := fstest.MapFS{"sshd_config": {Data: []byte("Port 23\nInclude d/*")}}
	for i := range 1000 {
		files[fmt.Sprintf("d/%03d", i)] = &fstest.MapFile{Data: fmt.Appendf(nil, "Port %d", 2000+i)}
	}
	folder := t.TempDir()
	if err := os.CopyFS(folder, files); err != nil {
		t.Fatal(err)
	}
	if got, _ := sshdconf.Ports(folder); got != "23,2000-2098" {
		t.Error("got", got)
	}
}
