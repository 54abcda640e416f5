// Package sshdconf finds the ports of this host's sshd.
package sshdconf

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/banner"
)

// Folder is where sshd's configuration usually is.
const Folder = "/etc/ssh"

// maxFiles ends a circle of includes.
const maxFiles = 100

var keyPattern = regexp.MustCompile(`(?im)^[ \t]*(Port|ListenAddress|Include)[ \t=]+([^#\n]+)`)

// Ports reads sshd_config and what that includes. It reports false if there is none that can be read.
func Ports(folder string) (_ banner.Ports, found bool) {
	var ports, listening []string
	paths := []string{filepath.Join(folder, "sshd_config")}
	for i := 0; i < len(paths) && i < maxFiles; i++ {
		text, err := os.ReadFile(paths[i])
		found = found || err == nil
		for _, line := range keyPattern.FindAllStringSubmatch(string(text), -1) {
			values := strings.Fields(strings.ReplaceAll(line[2], `"`, ""))
			switch key := strings.ToLower(line[1]); {
			case key == "include":
				paths = append(paths, expand(folder, values)...)
			case key == "port":
				ports = append(ports, values...)
			case len(values) > 0:
				_, port, _ := net.SplitHostPort(values[0]) // which fails without one
				listening = append(listening, port)
			}
		}
	}
	if len(ports) == 0 {
		ports = []string{"22"}
	}
	// The ports of Port hold for each ListenAddress that has none of its own, or if there is no such line.
	if slices.Contains(listening, "") || len(listening) == 0 {
		listening = append(listening, ports...)
	}
	parsed, err := banner.ParsePorts(strings.Join(listening, " "))
	if err != nil {
		return "22", found
	}
	return parsed, found
}

func expand(folder string, patterns []string) (paths []string) {
	for _, pattern := range patterns {
		if !filepath.IsAbs(pattern) {
			pattern = filepath.Join(folder, pattern)
		}
		matches, _ := filepath.Glob(pattern) // a broken one includes nothing
		paths = append(paths, matches...)
	}
	return paths
}
