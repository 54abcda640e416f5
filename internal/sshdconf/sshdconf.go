// Package sshdconf finds the ports of this host's sshd.
package sshdconf

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/edgeban/edgeban/banner"
)

// Folder is where sshd's configuration usually is.
const Folder = "/etc/ssh"

var portPattern = regexp.MustCompile(`(?im)^[ \t]*(?:Port[ \t=]+"?|ListenAddress[ \t=]+(?:[^\s:]+|\[\S+\]):)(\d+)`)

// Ports reads sshd_config and the files in sshd_config.d. It reports false if there is none that can be read.
func Ports(folder string) (_ banner.Ports, found bool) {
	paths, _ := filepath.Glob(filepath.Join(folder, "sshd_config.d/*.conf")) // the pattern is valid
	var numbers []string
	for _, path := range append(paths, filepath.Join(folder, "sshd_config")) {
		text, err := os.ReadFile(path)
		found = found || err == nil
		for _, line := range portPattern.FindAllSubmatch(text, -1) {
			numbers = append(numbers, string(line[1]))
		}
	}
	ports, err := banner.ParsePorts(strings.Join(numbers, ","))
	if err != nil {
		return "22", found
	}
	return ports, found
}
