package failregex

import (
	"bytes"
	"cmp"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// A prefilter rules a text out unless it holds one word of each choice. Words are runs of letters and
// digits, which cutting a date out cannot join or split, so a line can be tested before that is done.
type prefilter []choice

type choice []word

type word struct {
	text    []byte
	anyCase bool
}

const maxChoices = 3

var wordPattern = regexp.MustCompile(`[[:alnum:]]{2,}`)

func newPrefilter(tree *syntax.Regexp) prefilter {
	choices := required(tree)
	return choices[:min(len(choices), maxChoices)]
}

// required lists the choices that every match meets, the most telling first.
func required(tree *syntax.Regexp) (choices []choice) {
	switch tree.Op {
	case syntax.OpLiteral:
		for _, text := range wordPattern.FindAllString(string(tree.Rune), -1) {
			anyCase := tree.Flags&syntax.FoldCase != 0 && strings.ToLower(text) != strings.ToUpper(text)
			if anyCase {
				text = strings.ToLower(text)
			}
			choices = append(choices, choice{{[]byte(text), anyCase}})
		}
	case syntax.OpRepeat, syntax.OpPlus, syntax.OpCapture, syntax.OpConcat:
		for _, sub := range tree.Sub {
			if tree.Op != syntax.OpRepeat || tree.Min > 0 {
				choices = append(choices, required(sub)...)
			}
		}
	case syntax.OpAlternate:
		var either choice
		for _, sub := range tree.Sub {
			branch := required(sub)
			if len(branch) == 0 {
				return nil
			}
			either = append(either, branch[0]...)
		}
		choices = []choice{either}
	}
	slices.SortStableFunc(choices, func(a, b choice) int { return cmp.Compare(b.rarity(), a.rarity()) })
	return choices
}

// commonWords are in most lines of a log.
var commonWords = []string{"HTTP", "GET", "client", "server", "request", "host", "error", "Mozilla"}

// rarity guesses how few lines meet the choice.
func (c choice) rarity() int {
	least := 20
	for _, w := range c {
		least = min(least, len(w.text))
		if slices.Contains(commonWords, string(w.text)) {
			return 0
		}
	}
	return least
}

func (p prefilter) admits(text []byte) bool {
	var lower []byte
	isInText := func(w word) bool {
		if !w.anyCase {
			return bytes.Contains(text, w.text)
		}
		if lower == nil {
			lower = bytes.ToLower(text)
		}
		return bytes.Contains(lower, w.text)
	}
	for _, c := range p {
		if !slices.ContainsFunc(c, isInText) {
			return false
		}
	}
	return true
}

// beginningOf returns the literal that follows a pattern's ^, if any. It rules a text out sooner than a search for words.
func beginningOf(tree *syntax.Regexp) []byte {
	if tree.Op != syntax.OpConcat || tree.Sub[0].Op != syntax.OpBeginText {
		return nil
	}
	next := tree.Sub[1]
	for next.Op == syntax.OpCapture || next.Op == syntax.OpConcat {
		next = next.Sub[0]
	}
	// The replacement character also matches bytes that are no UTF-8.
	if next.Op != syntax.OpLiteral || next.Flags&syntax.FoldCase != 0 || slices.Contains(next.Rune, utf8.RuneError) {
		return nil
	}
	return []byte(string(next.Rune))
}
