package action

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// This file finds the commands that run text as code. Text can reach them through pipes and variables,
// so one of them anywhere in a script rules out all tags for text from a log.

var (
	// launchers take another command for their arguments.
	launchers = strings.Fields("sudo env exec command timeout nohup nice setsid xargs flock busybox docker")
	// evaluators run their arguments or their input, however those are quoted.
	evaluators  = strings.Fields("eval ssh at batch su runuser trap watch script")
	interpreter = regexp.MustCompile(`^(\.|source|(ba|da|z|k)?sh|python|perl|ruby|php|node|lua|[gm]?awk|sed)[\d.]*$`)
	// codeFlag comes before code, alone or with other flags.
	codeFlag = regexp.MustCompile(`^(-\w*[cerE]|--command|--eval|--expression)$`)
)

// A word is one of a call. Its text is known only if it is fixed: without a variable, a command's output or text from a log.
type word struct {
	text  string
	fixed bool
}

func wordOf(tree *syntax.Word) word {
	w := word{fixed: true}
	for node := range syntax.Preorder(tree) {
		switch node := node.(type) {
		case *syntax.Lit:
			w.text += node.Value
		case *syntax.SglQuoted:
			w.text += node.Value
		case *syntax.ParamExp, *syntax.CmdSubst:
			w.fixed = false
		}
	}
	w.fixed = w.fixed && !strings.Contains(w.text, strings.Repeat(logText, len("<F-X>")))
	return w
}

func mayRunText(tree *syntax.File) bool {
	for node := range syntax.Preorder(tree) {
		call, is := node.(*syntax.CallExpr)
		if !is || len(call.Args) == 0 {
			continue
		}
		var words []word
		for _, arg := range call.Args {
			words = append(words, wordOf(arg))
		}
		if !words[0].fixed || runsText(words) {
			return true
		}
	}
	return false
}

func runsText(call []word) bool {
	program := filepath.Base(call[0].text)
	switch {
	case slices.Contains(evaluators, program):
		return true
	case interpreter.MatchString(program):
		return !hasFixedCode(call[1:])
	case slices.Contains(launchers, program):
		for i := 1; i < len(call); i++ {
			if runsText(call[i:]) {
				return true
			}
		}
		return program == "flock" && !hasFixedCode(call[1:])
	}
	return false
}

// hasFixedCode takes an interpreter's arguments. Without a script's path or code among them, it runs its input.
func hasFixedCode(args []word) bool {
	hasCode, codeIsNext := false, true
	for _, arg := range args {
		isFlag := arg.fixed && strings.HasPrefix(arg.text, "-")
		switch {
		case !hasCode && (arg.text == "-" || arg.text == "-s"), codeIsNext && !arg.fixed, isCodeAfterEquals(arg):
			return false
		case isFlag:
			codeIsNext = codeIsNext || codeFlag.MatchString(arg.text)
		default:
			hasCode, codeIsNext = true, false
		}
	}
	return hasCode
}

func isCodeAfterEquals(arg word) bool {
	flag, _, hasValue := strings.Cut(arg.text, "=")
	return hasValue && !arg.fixed && codeFlag.MatchString(flag)
}
