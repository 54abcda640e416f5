package main

import (
	"fmt"
	"os"
	"regexp"
)

var (
	sshPeer   = regexp.MustCompile(`(?:^|\x00)SSH_CONNECTION=(\S+)`)
	parentPID = regexp.MustCompile(`\nPPid:\s*(\d+)`)
)

// operatorAddr is the address that the operator is logged in from, if any.
// It asks the parent processes too, because sudo clears the environment.
func operatorAddr() string {
	for pid := []byte("self"); ; {
		environment, _ := os.ReadFile(fmt.Sprintf("/proc/%s/environ", pid)) // another user's is closed
		if m := sshPeer.FindSubmatch(environment); m != nil {
			return string(m[1])
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%s/status", pid)) // the first process's parent is 0
		m := parentPID.FindSubmatch(status)
		if m == nil {
			return ""
		}
		pid = m[1]
	}
}
