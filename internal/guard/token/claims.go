package token

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// A claimSet is the payload of a verified token.
type claimSet map[string]json.RawMessage

// find takes a dot for a step into an object, unless a claim has it in its name.
func (c claimSet) find(name string) json.RawMessage {
	var inner claimSet
	if outer, rest, dotted := strings.Cut(name, "."); c[name] == nil && dotted && json.Unmarshal(c[outer], &inner) == nil {
		return inner.find(rest)
	}
	return c[name]
}

func claimText(value json.RawMessage) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return string(bytes.TrimSpace(value))
	}
	return text
}

func (c claimSet) holds(want Claim) bool {
	value := c.find(want.Name)
	var list []json.RawMessage
	if json.Unmarshal(value, &list) == nil {
		return slices.ContainsFunc(list, func(item json.RawMessage) bool { return claimText(item) == want.Value })
	}
	// Only scopes are words: a user could put "admin" into a name.
	scopes := want.Name == "scope" || want.Name == "scp"
	return claimText(value) == want.Value || scopes && slices.Contains(strings.Fields(claimText(value)), want.Value)
}
