package action

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A Script is shell text in which only the tags that edgeban writes itself are left to fill in. It may hold secrets.
type Script struct {
	text    string
	secrets []string
}

var (
	tagPattern = regexp.MustCompile(`<([a-z-]+|F-[A-Z0-9_-]+)>`)
	// looksSecret matches what may be a token that stands in the script itself.
	looksSecret = regexp.MustCompile(`[\w+=-]{16,}`)
	// loginPattern finds a password in a URL, or behind curl's -u.
	loginPattern = regexp.MustCompile(`(?:://|\s-u\s*|\s--user\s+)['"]?[^\s:/'"]+:([^\s/@'"]+)[\s@'"]`)
)

// Compile takes a command whose variables are filled in. Each tag for text from a log becomes a reference
// to an environment variable, quoted as its place needs. The secrets are kept out of all messages.
func Compile(command string, secrets []string) (Script, error) {
	command = strings.TrimSpace(command)
	// The shell would take a tag for two redirections, so it is shown a word of the same length.
	masked := tagPattern.ReplaceAllStringFunc(command, func(tag string) string {
		if IsTag(strings.Trim(tag, "<>")) {
			return maskOf(tag)
		}
		return tag
	})
	tree, err := syntax.NewParser().Parse(strings.NewReader(masked), "")
	if wrong, is := errors.AsType[syntax.ParseError](err); is { // whose text may quote a secret
		return Script{}, fmt.Errorf("the shell cannot read line %d of the command: look for an open quote, or a <tag> that has no value", wrong.Pos.Line())
	} else if err != nil {
		return Script{}, errors.New("the command is not written for /bin/sh")
	}
	for _, at := range slices.Backward(tagPattern.FindAllStringSubmatchIndex(command, -1)) {
		variable := variableOf(command[at[2]:at[3]])
		if variable == "" {
			continue
		}
		if strings.HasSuffix(command[:at[0]], `\`) { // which would take the quotes off its reference
			return Script{}, fmt.Errorf("%s stands behind a backslash: remove that", command[at[0]:at[1]])
		}
		reference, safe := referenceAt(tree, uint(at[0]), variable)
		if !safe || mayRunText(tree) {
			return Script{}, fmt.Errorf("%s is text from a log, and this command could run it as code: pass it as an argument to a script, or read the variable %s yourself", command[at[0]:at[1]], variable)
		}
		command = command[:at[0]] + reference + command[at[1]:]
	}
	secrets = slices.Concat(secrets, looksSecret.FindAllString(masked, -1))
	for _, login := range loginPattern.FindAllStringSubmatch(masked+" ", -1) {
		secrets = append(secrets, login[1])
	}
	return Script{command, secrets}, nil
}

// logText is what the mask for text from a log is made of.
const logText = "Q"

func maskOf(tag string) string {
	if variableOf(strings.Trim(tag, "<>")) != "" {
		return strings.Repeat(logText, len(tag))
	}
	return strings.Repeat("x", len(tag))
}

// referenceAt goes by the innermost quotes around a place.
func referenceAt(tree *syntax.File, offset uint, variable string) (reference string, safe bool) {
	expansion := "${" + variable + "}"
	reference, safe = `"`+expansion+`"`, true
	for node := range syntax.Preorder(tree) {
		if redirect, is := node.(*syntax.Redirect); is && redirect.Hdoc != nil && contains(redirect.Hdoc, offset) {
			reference = expansion
		}
		if !contains(node, offset) {
			continue
		}
		switch node.(type) {
		case *syntax.CmdSubst:
			reference = `"` + expansion + `"`
		case *syntax.DblQuoted:
			reference = expansion
		case *syntax.SglQuoted:
			reference = `'"` + expansion + `"'`
		case *syntax.ArithmExp, *syntax.ArithmCmd:
			safe = false
		}
	}
	return reference, safe
}

func contains(node syntax.Node, offset uint) bool {
	return node.Pos().Offset() <= offset && offset < node.End().Offset()
}

// Empty reports whether there is nothing to run.
func (s Script) Empty() bool { return s.text == "" }

// UsesCaptures reports whether it has a tag such as <F-USER>.
func (s Script) UsesCaptures() bool { return strings.Contains(s.text, capturePrefix) }

func (s Script) filled(ban Ban) string {
	return tagPattern.ReplaceAllStringFunc(s.text, func(tag string) string {
		if value := ownTags[strings.Trim(tag, "<>")]; value != nil {
			return value(ban)
		}
		return tag
	})
}

func (s Script) withoutSecrets(output string) string {
	for _, secret := range s.secrets {
		output = strings.ReplaceAll(output, secret, "…")
	}
	return output
}
