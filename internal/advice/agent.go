package advice

import (
	"regexp"
	"strings"
)

const (
	// Past maxAgents, or longer than maxAgentLength, all agents count as one that says nothing.
	maxAgents      = 200_000
	maxAgentLength = 512
)

// An agent is what a client says it is.
type agent struct {
	text string
	// claim is worked out only when it is asked for, since a flood may never repeat an agent.
	claim claim
}

type claim uint8

const (
	claimsBrowser claim = iota + 1
	claimsCrawler
	// claimsProgram is true of an app, a library, and of no agent at all.
	claimsProgram
)

// crawlerPattern leaves out Cubot, which makes phones.
var crawlerPattern = regexp.MustCompile(`(?i)(^|[^u]|[^c]u)bot\b|spider|crawl|slurp|scrapy|externalagent|\+https?://`)

func (a *agent) claims() claim {
	switch {
	case a.claim != 0:
	case crawlerPattern.MatchString(a.text):
		a.claim = claimsCrawler
	case strings.HasPrefix(a.text, "Mozilla/"):
		a.claim = claimsBrowser
	default:
		a.claim = claimsProgram
	}
	return a.claim
}

func (a *agent) product() string {
	product, _, _ := strings.Cut(a.text, "/")
	return product
}

type agents map[string]*agent

// otherAgent holds a star, and so is never named in a rule.
const otherAgent = "*"

func (all agents) find(text []byte) *agent {
	if found := all[string(text)]; found != nil {
		return found
	}
	name := otherAgent
	if len(all) < maxAgents && len(text) <= maxAgentLength {
		name = string(text)
	}
	if all[name] == nil {
		all[name] = &agent{text: name}
	}
	return all[name]
}
