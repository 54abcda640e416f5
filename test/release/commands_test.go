package release

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

var (
	commandLine = regexp.MustCompile(`(?m)^  ([a-z][\w-]*) +[A-Z]`)
	// flagLine has the shorthand, the name, and the word for a value if the flag takes one.
	flagLine = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( \S+)?(?:  |$)`)
)

func TestCommandsAndFlagsRemain(t *testing.T) {
	t.Parallel()
	found := list{}
	addCommand(t, found)
	found.compare(t, "commands.txt")
}

// addCommand adds what the help of a command shows, and does so for the commands under it.
func addCommand(t *testing.T, found list, path ...string) {
	name := strings.Join(append([]string{"edgeban"}, path...), " ")
	help := lab.Execute(t, "", slices.Concat([]string{binary()}, path, []string{"--help"})...).Stdout
	// For a word that is no command, cobra shows the help of the command above.
	if !regexp.MustCompile(`Usage:\n  ` + name + `\s`).MatchString(help) {
		return
	}
	found.add("%s", name)
	for _, match := range flagLine.FindAllStringSubmatch(help, -1) {
		shorthand, long := match[1], match[2]
		if match[3] != "" {
			long += " VALUE"
		}
		found.add("%s %s", name, long)
		if shorthand != "" {
			found.add("%s %s for %s", name, shorthand, long)
		}
	}
	for _, match := range commandLine.FindAllStringSubmatch(help, -1) {
		addCommand(t, found, append(slices.Clip(path), match[1])...)
	}
}
