package limiter

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// A Key says whose requests count together: "ip", "global", "header:NAME", "cookie:NAME", "query:NAME",
// "field:NAME" or "jwt:CLAIM", or several joined by "+". A further ":digits" reduces a phone number to its digits.
// All requests that lack a value count together.
type Key string

// Validate reports why the key cannot be used.
func (k Key) Validate() error {
	_, err := k.parse()
	return err
}

// NeedsToken reports whether the key counts by a claim.
func (k Key) NeedsToken() bool {
	parsed, _ := k.parse()
	return parsed.has(fromToken)
}

// validateSingle is for where a credential stands.
func (k Key) validateSingle() error {
	parsed, err := k.parse()
	if err != nil || len(parsed) > 1 || parsed[0].digits || !slices.Contains([]source{fromHeader, fromCookie, fromQuery}, parsed[0].source) {
		return fmt.Errorf("%q is no place for a credential: write header:NAME, cookie:NAME or query:NAME", k)
	}
	return nil
}

type source string

const (
	fromIP     source = "ip"
	fromGlobal source = "global"
	fromHeader source = "header"
	fromCookie source = "cookie"
	fromQuery  source = "query"
	fromField  source = "field"
	fromToken  source = "jwt"
)

type part struct {
	source source
	name   string
	digits bool
}

type key []part

var partPattern = regexp.MustCompile(`^(?i)(?:(ip|global)|(header|cookie|query|field)\s*:\s*([^\s,:]+)(:digits)?|(jwt)\s*:\s*([^\s,]+))$`)

func (k Key) parse() (parsed key, err error) {
	for text := range strings.SplitSeq(string(k), "+") {
		m := partPattern.FindStringSubmatch(strings.TrimSpace(text))
		if m == nil {
			return nil, fmt.Errorf("%q is no key: write ip, global, header:NAME, cookie:NAME, query:NAME, field:NAME or jwt:CLAIM, or join several with +", text)
		}
		p := part{source(strings.ToLower(m[1] + m[2] + m[5])), m[3] + m[6], m[4] != ""}
		if p.source == fromHeader {
			p.name = http.CanonicalHeaderKey(p.name)
		}
		parsed = append(parsed, p)
	}
	return parsed, nil
}

func (k key) has(s source) bool {
	return slices.ContainsFunc(k, func(p part) bool { return p.source == s })
}

func (k key) ipAlone() bool { return len(k) == 1 && k[0].source == fromIP }

// An id is a key's values, hashed: no account or phone number is stored, and none can lengthen a Redis key.
type id [16]byte

func hash(values ...string) id {
	text := make([]byte, 0, 128)
	for _, value := range values {
		text = append(binary.AppendUvarint(text, uint64(len(value))), value...)
	}
	sum := sha256.Sum256(text)
	return id(sum[:len(id{})])
}

// of also reports whether the request names an account: the key has parts that a client gives, and all are given.
func (k key) of(x *exchange) (_ id, account bool, _ *refusal) {
	values, missing := make([]string, 0, 4), false
	for _, p := range k {
		value, refused := p.of(x)
		if refused != nil {
			return id{}, false, refused
		}
		values = append(values, value)
		if p.name != "" {
			account = true
			missing = missing || value == ""
		}
	}
	return hash(values...), account && !missing, nil
}

// with is the id of the values that an operator typed, if the key has a part for each.
func (k key) with(typed []string) (_ id, fits bool) {
	if len(typed) != len(k) {
		return id{}, false
	}
	values := make([]string, len(k))
	for i, p := range k {
		if p.source != fromGlobal {
			values[i] = p.normalise(typed[i])
		}
		if values[i] == "" && typed[i] != "" && typed[i] != string(p.source) {
			return id{}, false
		}
	}
	return hash(values...), true
}

func (p part) of(x *exchange) (value string, refused *refusal) {
	var given []string
	switch p.source {
	case fromIP:
		return x.Client.Prefix.String(), nil
	case fromToken:
		return claimText(x.token.find(p.name)), nil
	case fromHeader:
		given = headerValues(x.Request, p.name)
	case fromCookie:
		given = cookieValues(x.Request, p.name)
	case fromQuery:
		given, refused = x.queryValues(p.name)
	case fromField:
		given, refused = x.fieldValues(p.name)
	}
	for i, text := range given {
		// What follows an x or a # is an extension to most parsers, and would make one number many keys.
		if p.digits && strings.ContainsFunc(norm.NFKC.String(text), notInNumber) {
			return "", badRequest(MalformedRequest, "The "+string(p.source)+" "+p.name+" is no phone number.")
		}
		text = p.normalise(text)
		if i > 0 && text != value {
			return "", badRequest(AmbiguousRequest, "The "+string(p.source)+" "+p.name+" is given twice, with different values.")
		}
		value = text
	}
	return value, refused
}

// headerValues includes those spelled with underscores, which CGI, PHP and WSGI take for the same header.
func headerValues(r *http.Request, name string) []string {
	if name == "Host" {
		return []string{normalHost(r.Host)}
	}
	var values []string
	for other := range r.Header {
		if sameHeader(name, other) {
			values = slices.Concat(values, r.Header[other])
		}
	}
	return values
}

func sameHeader(a, b string) bool {
	return len(a) == len(b) && strings.EqualFold(strings.ReplaceAll(a, "_", "-"), strings.ReplaceAll(b, "_", "-"))
}

// cookieValues keeps the values that net/http drops as invalid, since applications do not.
func cookieValues(r *http.Request, name string) (values []string) {
	for cookie := range strings.SplitSeq(strings.Join(r.Header["Cookie"], ";"), ";") {
		if other, value, _ := strings.Cut(cookie, "="); strings.TrimSpace(other) == name {
			values = append(values, unescapeLeniently(strings.Trim(value, "\" \t")))
		}
	}
	return values
}

// normalise gives one spelling to the values that an application is likely to take for one.
func (p part) normalise(value string) string {
	switch {
	case p.digits:
		return strings.TrimLeft(strings.Map(digit, norm.NFKC.String(value)), "0") // 00 stands for +
	case p.source == fromField:
		value = strings.Map(visible, cases.Fold().String(norm.NFKC.String(value)))
	}
	return strings.TrimSpace(value)
}

func notInNumber(r rune) bool {
	return !unicode.In(r, unicode.Nd, unicode.White_Space, unicode.Pd, unicode.Cf) && !strings.ContainsRune("+().", r)
}

func visible(r rune) rune {
	if unicode.In(r, unicode.Cc, unicode.Cf) {
		return -1
	}
	return r
}

// digit reads a digit of any script. Unicode keeps each script's ten in a row.
func digit(r rune) rune {
	if !unicode.IsDigit(r) {
		return -1
	}
	zero := r
	for unicode.IsDigit(zero - 1) {
		zero--
	}
	return '0' + (r-zero)%10
}
