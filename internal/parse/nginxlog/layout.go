package nginxlog

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// A layout is a compiled format: a literal, then groups of variables read from left to right.
type layout struct {
	text    string
	lead    string
	groups  []group
	json    bool
	openEnd bool // further fields may follow

	slots     map[string]int
	ambiguous []*ambiguousRun // by slot; nil where the layout itself finds the variable

	// The slots that every line needs, or -1.
	addr, status, time, protocol, request int
	hasURI                                bool
	timeVariable                          string
}

// A group is a run of variables whose end can be found from the left: after a fixed width,
// at a byte that nothing in it can hold, or at the end of the line.
type group struct {
	// first is what remains once the variables of backward are cut off the end, last one first.
	// If ambiguous is set, that remainder holds several variables.
	first     variable
	backward  []variable
	ambiguous *ambiguousRun

	suffix literal // the literal before the stop byte
	stop   byte    // 0 at the end of the line
	after  literal // the literal from the stop byte on

	ending ending
	// whole is true if all of the group is one variable, which finding its end has checked enough.
	whole bool
}

// An ending is the quickest way to find where a group ends.
type ending uint8

const (
	afterWidth ending = iota
	afterRun
	atStop
	elsewhere
)

func (g *group) chooseEnding(json bool) {
	single := g.backward == nil && g.ambiguous == nil && g.suffix.text == ""
	g.whole = single && g.first.chars.wide
	switch {
	case g.first.width > 0:
		g.ending = afterWidth
	case g.stop == 0 || json && g.stop == '"' && (!single || g.first.chars.wide):
		g.ending = elsewhere
	case single && !g.first.chars.wide:
		g.ending, g.whole = afterRun, true
	default:
		g.ending = atStop
	}
}

var variablePattern = regexp.MustCompile(`\$(?:\{(\w+)\}|(\w+))`)

func compileLayout(text string, json bool) (*layout, error) {
	if strings.ContainsAny(text, "\r\n\x00") {
		return nil, errors.New("the format spans several lines: put each piece in single quotes, as in nginx.conf")
	}
	literals := variablePattern.Split(text, -1)
	l := &layout{text: text, lead: literals[0], json: json, slots: map[string]int{}}
	var variables []variable
	for slot, m := range variablePattern.FindAllStringSubmatch(text, -1) {
		name := strings.ToLower(m[1] + m[2])
		if _, repeated := l.slots[name]; !repeated {
			l.slots[name] = slot
		}
		v := variable{slot: slot, after: newLiteral(literals[slot+1])}
		v.chars, v.width = describe(name)
		variables = append(variables, v)
	}
	l.ambiguous = make([]*ambiguousRun, len(variables))
	for len(variables) > 0 {
		var g group
		g, variables = l.nextGroup(variables)
		g.chooseEnding(json)
		l.groups = append(l.groups, g)
	}

	l.status, _ = l.firstOf("status")
	l.request, _ = l.firstOf("request")
	_, l.hasURI = l.slots["request_uri"]
	l.protocol, _ = l.firstOf("request", "server_protocol")
	l.time, l.timeVariable = l.firstOf("time_iso8601", "time_local", "msec")
	l.addr, _ = l.firstOf("remote_addr", "proxy_protocol_addr", "realip_remote_addr")
	if l.addr < 0 {
		return nil, errors.New("the format has no $remote_addr, and a header is only the client's word: add $remote_addr to the log_format")
	}
	return l, nil
}

func (l *layout) firstOf(names ...string) (slot int, name string) {
	for _, name := range names {
		if slot, has := l.slots[name]; has {
			return slot, name
		}
	}
	return -1, ""
}

func (l *layout) nextGroup(variables []variable) (g group, rest []variable) {
	if v := variables[0]; v.width > 0 {
		return group{first: v, after: v.after}, variables[1:]
	}
	var possible [256]bool // the bytes that can occur in the group so far
	n := 0
	for g.stop == 0 && n < len(variables) {
		v := variables[n]
		n++
		for b, holds := range v.chars.holds {
			possible[b] = possible[b] || holds
		}
		g.suffix = v.after
		for i, b := range []byte(v.after.text) {
			if !possible[b] {
				g.suffix = newLiteral(v.after.text[:i])
				g.stop = b
				g.after = newLiteral(v.after.text[i:])
				break
			}
		}
	}
	members := variables[:n]
	for len(members) > 1 {
		last := members[len(members)-1]
		before := members[len(members)-2].after
		if last.width == 0 && (before.text == "" || last.chars.holds[before.text[len(before.text)-1]]) {
			break
		}
		last.after = before // read backward, the literal in front of it comes next
		g.backward = append(g.backward, last)
		members = members[:len(members)-1]
	}
	g.first = members[0]
	if len(members) > 1 {
		g.ambiguous = newAmbiguousRun(slices.Clone(members), l.json)
		for _, v := range members {
			l.ambiguous[v.slot] = g.ambiguous
		}
	}
	return g, variables[n:]
}
