package lists

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"unicode"

	"go4.org/netipx"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/rules/addrset"
	"github.com/edgeban/edgeban/internal/safetext"
)

const (
	// maxEntries and maxSize bound one list.
	maxEntries = 4_000_000
	maxSize    = 256 << 20
	maxLine    = 1 << 20
)

// Contents are what a list holds.
type Contents struct {
	Addresses *addrset.Set
	// Protected counts the entries with addresses that this host never bans.
	Entries, Protected int
	// Unreadable lines are left out. Of ambiguous ones, which have a second address, only the first is taken.
	Unreadable, Ambiguous Lines
}

// Lines counts some, and quotes the first.
type Lines struct {
	Count int
	First string
}

func (l *Lines) note(number int, line string) {
	if l.Count == 0 {
		l.First = fmt.Sprintf(`line %d, "%s"`, number, safetext.Excerpt([]byte(line)))
	}
	l.Count++
}

// Parse reads a list, unless it is empty or absurd.
func Parse(text io.Reader, protected *addrset.Set) (Contents, error) {
	var c Contents
	var addresses addrset.Builder
	var entries []netipx.IPRange
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxLine)
	lines.Split(splitLines)
	for number := 1; lines.Scan(); number++ {
		line := withoutComment(lines.Text())
		var ambiguous bool
		entries, ambiguous = appendEntries(entries[:0], line)
		switch {
		case ambiguous:
			c.Ambiguous.note(number, line)
		case len(entries) > 0 || line == "":
		case c.Entries+c.Unreadable.Count > 0 || strings.ContainsAny(line, "0123456789<"): // and so is no heading
			c.Unreadable.note(number, line)
		}
		for _, entry := range entries {
			if IsAbsurd(entry) {
				return c, fmt.Errorf("line %d, %q, covers a large part of the internet", number, safetext.Excerpt([]byte(line)))
			}
			addresses.Add(entry)
			c.Entries++
			if protected.Overlaps(entry) {
				c.Protected++
			}
		}
		if c.Entries+c.Unreadable.Count > maxEntries {
			return c, fmt.Errorf("it has more than %d entries", maxEntries)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return c, errors.New("it has a line of over 1 MiB: a list is plain text, with an entry on each line")
	} else if lines.Err() != nil {
		return c, lines.Err()
	}
	c.Addresses = addresses.Set()
	return c, c.validate()
}

func (c *Contents) validate() error {
	switch {
	case c.Unreadable.Count > c.Entries:
		return fmt.Errorf("most of its lines begin with no address, such as %s: a list is plain text in UTF-8", c.Unreadable.First)
	case c.Entries == 0:
		return errors.New("it is empty")
	case c.Addresses.CountIPv4() >= 1<<31:
		return errors.New("it covers half of the internet")
	}
	return nil
}

// The addresses that are handed out lie in these. Lists of bogons cover the others in very wide entries.
var (
	unicast4 = netipx.MustParseIPRange("1.0.0.0-223.255.255.255")
	unicast6 = netipx.MustParseIPRange("2001::-2c0f:ffff::")
)

// IsAbsurd is true of an entry that is wider than any holder's addresses, as when a prefix has lost a digit.
func IsAbsurd(entry netipx.IPRange) bool {
	const widestIPv4, widestIPv6 = 6, 7
	bits, unicast := widestIPv6, unicast6
	if entry.From().Is4() {
		bits, unicast = widestIPv4, unicast4
	}
	first, last := entry.From().As16(), entry.To().As16()
	topByte := len(first) - entry.From().BitLen()/8
	return int(last[topByte]-first[topByte]) > 1<<(8-bits) && entry.Overlaps(unicast)
}

// splitLines takes any line ending.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	if end < 0 || data[end] == '\n' || end+1 == len(data) || data[end+1] == '\n' {
		return bufio.ScanLines(data, atEOF)
	}
	return end + 1, data[:end], nil
}

func withoutComment(line string) string {
	if start := strings.IndexAny(line, "#;"); start >= 0 {
		line = line[:start]
	}
	return strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF"))
}

func isSeparator(r rune) bool { return r == ',' || r == '"' || r == '|' || unicode.IsSpace(r) }

var spacedDash = strings.NewReplacer(" - ", "-", " -", "-", "- ", "-")

// appendEntries reads the entry with which a line begins. A second may be another, the end of a range, or who reported the first.
// It is taken only as the end of a prefix before further columns, or on a line of three or more entries and nothing else.
func appendEntries(entries []netipx.IPRange, line string) (_ []netipx.IPRange, ambiguous bool) {
	if strings.Contains(line, "-") {
		line = spacedDash.Replace(line)
	}
	hasColumns := false
	for field := range strings.FieldsFuncSeq(line, isSeparator) {
		entry := parseEntry(field)
		if !entry.IsValid() {
			hasColumns = true
			break
		}
		entries = append(entries, entry)
	}
	if len(entries) < 2 || len(entries) > 2 && !hasColumns {
		return entries, false
	}
	block := netipx.IPRangeFrom(entries[0].From(), entries[1].From())
	if _, isPrefix := block.Prefix(); isPrefix && hasColumns && isSingle(entries[0]) && isSingle(entries[1]) {
		return append(entries[:0], block), false
	}
	return entries[:1], true
}

func isSingle(entry netipx.IPRange) bool { return entry.From() == entry.To() }

// parseEntry returns an invalid range for other text.
func parseEntry(field string) netipx.IPRange {
	if from, rest, hasDash := strings.Cut(field, "-"); hasDash {
		return parseRange(from, rest)
	}
	if prefix, err := client.ParseRange(field); err == nil {
		entry := netipx.RangeOfPrefix(prefix)
		if hasLostADigit(field, prefix) && !IsAbsurd(entry) { // which refuses the whole list
			return netipx.IPRange{}
		}
		return entry
	}
	withPort, _ := netip.ParseAddrPort(field) // as lists of proxies have it
	return netipx.IPRangeFrom(client.Canonical(withPort.Addr()), client.Canonical(withPort.Addr()))
}

// hasLostADigit is true of a wide prefix that is not written by its first address, as when /128 has become /12.
func hasLostADigit(field string, prefix netip.Prefix) bool {
	if !client.IsWide(prefix) {
		return false
	}
	written, _, _ := strings.Cut(field, "/")
	addr, _ := netip.ParseAddr(written) // the prefix was read from it
	return client.Canonical(addr) != client.Canonical(prefix.Addr())
}

// parseRange takes a word behind the dash for a remark.
func parseRange(from, rest string) netipx.IPRange {
	first := parseEntry(from)
	last, err := netip.ParseAddr(rest)
	switch {
	case err == nil && isSingle(first):
		return netipx.IPRangeFrom(first.From(), client.Canonical(last))
	case rest == "" || unicode.IsLetter(rune(rest[0])) && !strings.Contains(rest, ":"):
		return first
	}
	return netipx.IPRange{}
}
