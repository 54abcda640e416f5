package sshdconf_test

import (
	"os"
	"testing"
	"testing/fstest"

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
