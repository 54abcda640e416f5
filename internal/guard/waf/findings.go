package waf

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/corazawaf/coraza/v3/types"
	"github.com/corazawaf/coraza/v3/types/variables"

	"github.com/edgeban/edgeban/internal/guard"
)

// maxFindings keeps one request from filling the table of all.
const maxFindings = 32

// safeguards are the rules for malformed bodies and too many fields. Without them those would pass unseen, so they get no exclusion.
var safeguards = []int{200002, 200003, 200100}

func findingsOf(tx types.Transaction) (findings []guard.Finding) {
	for _, match := range tx.MatchedRules() {
		id := match.Rule().ID()
		isScore := id/1000 == 949 // which only adds up the others
		hasDenied := tx.IsInterrupted() && tx.Interruption().RuleID == id
		if isScore || !hasDenied && !match.(interface{ Log() bool }).Log() {
			continue
		}
		message := messageOf(match.Rule())
		for _, data := range match.MatchedDatas() {
			if data.ChainLevel() > 0 || len(findings) == maxFindings {
				continue
			}
			if f := newFinding(id, message, data); !slices.Contains(findings, f) {
				findings = append(findings, f)
			}
		}
	}
	return findings
}

// messageOf is as the rule spells it, since Coraza's has values filled in.
func messageOf(rule types.RuleMetadata) string {
	_, rest, _ := strings.Cut(rule.Raw(), "msg:'")
	message, _, _ := strings.Cut(rest, "'")
	return macro.ReplaceAllString(message, "…")
}

var macro = regexp.MustCompile(`%\{[^}]*\}`)

// namedParts are the variables of which a rule can spare one by its name.
var namedParts = []variables.RuleVariable{
	variables.Args, variables.ArgsGet, variables.ArgsPost, variables.ArgsNames, variables.ArgsGetNames, variables.ArgsPostNames,
	variables.RequestCookies, variables.RequestCookiesNames, variables.RequestHeaders, variables.RequestHeadersNames,
}

func newFinding(id int, message string, data types.MatchData) guard.Finding {
	variable, name := data.Variable().Name(), strings.ToLower(data.Key())
	f := guard.Finding{By: guard.WAF, Rule: id, Field: variable, Message: message}
	switch {
	case slices.Contains(safeguards, id):
	case slices.Contains(namedParts, data.Variable()) && guard.IsPlainName(name):
		shown, selector := generalise(name)
		f.Field += ":" + shown
		f.Exclusion = fmt.Sprintf(`SecRuleUpdateTargetById %d "!%s:%s"`, id, variable, selector)
	default:
		f.Exclusion = fmt.Sprint("SecRuleRemoveById ", id)
	}
	return f
}

// generalise makes one field of json.items.0.note and json.items.1.note, or of rows[0] and rows[1].
func generalise(name string) (shown, selector string) {
	var pattern strings.Builder
	for rest := name; rest != ""; {
		end := len(rest)
		if i := strings.IndexAny(rest, ".[]"); i >= 0 {
			end = max(i, 1)
		}
		if word := rest[:end]; shown != "" && strings.Trim(word, "0123456789") == "" {
			shown += "*"
			pattern.WriteString(`[0-9]+`)
		} else {
			shown += word
			pattern.WriteString(regexp.QuoteMeta(word))
		}
		rest = rest[end:]
	}
	if shown == name {
		return name, name
	}
	return shown, "/^" + pattern.String() + "$/"
}
