// Package key reads from a request the values by which it is counted, however a client spells them.
package key

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/counter"
)

// A Spec says whose requests count together: "ip", "global", "header:NAME", "cookie:NAME", "query:NAME",
// "field:NAME" or "jwt:CLAIM", or several joined by "+". A further ":digits" reduces a phone number to its digits.
// All requests that lack a value count together.
type Spec string

// Validate reports why the key cannot be used.
func (s Spec) Validate() error {
	_, err := s.Parse()
	return err
}

// NeedsToken reports whether the key counts by a claim.
func (s Spec) NeedsToken() bool {
	parsed, _ := s.Parse()
	return parsed.NeedsToken()
}

// ValidatePlace is for where a credential stands.
func (s Spec) ValidatePlace() error {
	parsed, err := s.Parse()
	if err != nil || len(parsed) > 1 || parsed[0].digits || !slices.Contains([]source{fromHeader, fromCookie, fromQuery}, parsed[0].source) {
		return fmt.Errorf("%q is no place for a credential: write header:NAME, cookie:NAME or query:NAME", s)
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

// A Part is one of the values that a key joins.
type Part struct {
	source source
	name   string
	digits bool
}

// A Key is a Spec that was parsed.
type Key []Part

var partPattern = regexp.MustCompile(`^(?i)(?:(ip|global)|(header|cookie|query|field)\s*:\s*([^\s,:]+)(:digits)?|(jwt)\s*:\s*([^\s,]+))$`)

// Parse reads the parts.
func (s Spec) Parse() (parsed Key, err error) {
	for text := range strings.SplitSeq(string(s), "+") {
		m := partPattern.FindStringSubmatch(strings.TrimSpace(text))
		if m == nil {
			return nil, fmt.Errorf("%q is no key: write ip, global, header:NAME, cookie:NAME, query:NAME, field:NAME or jwt:CLAIM, or join several with +", text)
		}
		p := Part{source(strings.ToLower(m[1] + m[2] + m[5])), m[3] + m[6], m[4] != ""}
		if p.source == fromHeader {
			p.name = http.CanonicalHeaderKey(p.name)
		}
		parsed = append(parsed, p)
	}
	return parsed, nil
}

// MustParse is for a Spec that was validated.
func (s Spec) MustParse() Key {
	parsed, err := s.Parse()
	if err != nil {
		panic(err)
	}
	return parsed
}

func (k Key) has(s source) bool {
	return slices.ContainsFunc(k, func(p Part) bool { return p.source == s })
}

// IsAddress reports whether the key is the client's address alone.
func (k Key) IsAddress() bool { return len(k) == 1 && k[0].source == fromIP }

// HasAddress reports whether the address is one of its parts.
func (k Key) HasAddress() bool { return k.has(fromIP) }

// NeedsToken reports whether the key counts by a claim.
func (k Key) NeedsToken() bool { return k.has(fromToken) }

// NeedsBody reports whether the key counts by a field.
func (k Key) NeedsBody() bool { return k.has(fromField) }

// ReadsHeaders reports whether the key counts by a header or a cookie.
func (k Key) ReadsHeaders() bool { return k.has(fromHeader) || k.has(fromCookie) }

// String is the key as it stands in Redis.
func (k Key) String() string {
	parts := make([]string, len(k))
	for i, p := range k {
		parts[i] = string(p.source) + "=" + p.name
	}
	return strings.Join(parts, ":")
}

// String is the part as messages name it.
func (p Part) String() string { return string(p.source) + " " + p.name }

// Of also reports whether the request names an account: the key has parts that a client gives, and all are given.
func (k Key) Of(r *guard.Request) (_ counter.ID, account bool, _ *guard.Refusal) {
	values, missing := make([]string, 0, 4), false
	for _, p := range k {
		value, refused := p.Of(r)
		if refused != nil {
			return counter.ID{}, false, refused
		}
		values = append(values, value)
		if p.name != "" {
			account = true
			missing = missing || value == ""
		}
	}
	return counter.Hash(values...), account && !missing, nil
}

// With is the ID of the values that an operator typed, if the key has a part for each.
func (k Key) With(typed []string) (_ counter.ID, fits bool) {
	if len(typed) != len(k) {
		return counter.ID{}, false
	}
	values := make([]string, len(k))
	for i, p := range k {
		if p.source != fromGlobal {
			values[i] = p.normalise(typed[i])
		}
		if values[i] == "" && typed[i] != "" && typed[i] != string(p.source) {
			return counter.ID{}, false
		}
	}
	return counter.Hash(values...), true
}

// Of is empty if the request lacks the value.
func (p Part) Of(r *guard.Request) (value string, refused *guard.Refusal) {
	var given []string
	switch p.source {
	case fromIP:
		return r.Client.Prefix.String(), nil
	case fromToken:
		if r.TokenClaim == nil {
			return "", nil
		}
		return r.TokenClaim(p.name), nil
	case fromHeader:
		given = headerValues(r.HTTP, p.name)
	case fromCookie:
		given = CookieValues(r.HTTP, p.name)
	case fromQuery:
		given, refused = QueryValues(r, p.name)
	case fromField:
		given, refused = FieldValues(r, p.name)
	}
	for i, text := range given {
		// What follows an x or a # is an extension to most parsers, and would make one number many keys.
		if p.digits && !isPhoneNumber(text) {
			return "", guard.BadRequest(guard.MalformedRequest, "The "+p.String()+" is no phone number.")
		}
		text = p.normalise(text)
		if i > 0 && text != value {
			return "", guard.BadRequest(guard.AmbiguousRequest, "The "+p.String()+" is given twice, with different values.")
		}
		value = text
	}
	return value, refused
}
