package failregex

import (
	"regexp"
	"regexp/syntax"
	"strings"
)

const (
	dotted = `\d{1,3}(?:\.\d{1,3}){3}`
	ip4    = `(?:::f{4,6}:)?(?P<ip4>` + dotted + `)`
	ip6    = `(?P<ip6>(?:[0-9a-fA-F]{0,4}:){2,7}(?:` + dotted + `|[0-9a-fA-F]{1,4}|:)|[0-9a-fA-F]{1,4}::)`
	addr   = `\[?(?:` + ip4 + `|` + ip6 + `)\]?`
	length = `(?P<cidr>\d+)`
	subnet = `\[?(?:` + ip4 + `|` + ip6 + `)(?:/` + length + `)?\]?`
	// A name is matched so that the line reads as it does for fail2ban, but is never resolved.
	hostName = `(?P<dns>[\w.^-]*\w)`
)

var (
	tagPattern = regexp.MustCompile(`(?:\?P)?<(/?F-[A-Z0-9_-]+/?|[A-Z0-9]+)>`)
	tags       = map[string]string{
		"HOST": `(?:` + addr + `|` + hostName + `)`, "ADDR": `(?:` + addr + `)`, "IP4": `(?:` + ip4 + `)`, "IP6": ip6, "DNS": hostName,
		"SUBNET": `(?:` + subnet + `)`, "CIDR": length, "SKIPLINES": `\n(?P<skiplines>(?:.*\n)*?)`, "ID": `(?P<id>\S+)`, "PORT": `(?P<port>\w+)`,
	}
	// otherName is how a pattern gives one thing a second group, as in <F-ALT_USER1>.
	otherName = regexp.MustCompile(`^alt_(.*?)_?\d*$`)
)

// IsTag reports whether a name in angle brackets is fail2ban's own, and so no variable.
func IsTag(name string) bool { return tags[name] != "" || strings.HasPrefix(name, "F-") }

// A tagged is a pattern with fail2ban's tags, and the groups that they became.
type tagged struct {
	engine
	prefilter prefilter
	// beginning is what every text that matches starts with.
	beginning  []byte
	source     string
	backtracks bool
	// contentEndsLine is true if the engine finds only where the content starts.
	contentEndsLine bool

	addrs, names, lengths, contents, skips []int
	connections, users, otherUsers         []int
	excusing, gaining, forgetting          []int
}

// Most prefregexes end in wholeContent. It is enough to find where that starts, which spares the engine most of the line.
const wholeContent, contentStart = `<F-CONTENT>.+</F-CONTENT>$`, `<F-CONTENT>.</F-CONTENT>`

func compileTagged(source string, severalLines bool) (t *tagged, err error) {
	t = &tagged{source: source}
	pattern := source
	if severalLines {
		pattern = "(?m)" + source
	} else if head, ends := strings.CutSuffix(source, wholeContent); ends && !strings.Contains(head, "CONTENT") {
		pattern = head + contentStart
		t.contentEndsLine = true
	}
	pattern = tagPattern.ReplaceAllStringFunc(pattern, expandTag)
	var tree *syntax.Regexp
	t.engine, tree, err = compile(pattern)
	if err != nil {
		return nil, err
	}
	t.prefilter = newPrefilter(tree)
	t.beginning = beginningOf(tree)
	_, t.backtracks = t.engine.(backtracker)
	var ids []int
	groups := map[string]*[]int{
		"ip4": &t.addrs, "ip6": &t.addrs, "host": &t.addrs, "dns": &t.names, "cidr": &t.lengths, "id": &ids, "fid": &ids,
		"content": &t.contents, "skiplines": &t.skips, "mlfid": &t.connections, "user": &t.users, "alt_user": &t.otherUsers,
		"nofail": &t.excusing, "mlfgained": &t.gaining, "mlfforget": &t.forgetting,
	}
	for i, name := range t.SubexpNames() {
		if list := groups[otherName.ReplaceAllString(name, "alt_$1")]; list != nil {
			*list = append(*list, i)
		}
	}
	switch {
	case len(ids) > 0 && len(t.addrs) > 0:
		return nil, Unsupported("counting by <F-ID> in place of the address")
	case len(t.skips) > 0 && !severalLines:
		return nil, Unsupported("<SKIPLINES> without a maxlines of 2 or more")
	}
	t.addrs = append(t.addrs, ids...)
	return t, nil
}

// find extends the content to the end of the line, if the engine found only its start.
func (t *tagged) find(text []byte) ([]int, error) {
	groups, err := t.engine.find(text)
	if !t.contentEndsLine || groups == nil {
		return groups, err
	}
	for _, content := range t.contents {
		if groups[2*content] >= 0 {
			groups[2*content+1] = len(text)
		}
	}
	return groups, nil
}

func expandTag(tag string) string {
	inner := strings.Trim(tag, "<>")
	name := strings.TrimPrefix(strings.Trim(inner, "/"), "F-")
	switch {
	case tag[0] == '?':
	case inner[0] == '/':
		return ")"
	case strings.HasPrefix(inner, "F-") && !strings.HasSuffix(inner, "/"):
		return "(?P<" + strings.ToLower(strings.ReplaceAll(name, "-", "_")) + ">"
	case tags[name] != "" && (inner != name || name != "ID" && name != "PORT"):
		return tags[name]
	}
	return tag
}

// identifies reports whether the pattern names a client, or the connection by which one is found.
func (t *tagged) identifies() bool { return len(t.addrs)+len(t.names)+len(t.connections) > 0 }
