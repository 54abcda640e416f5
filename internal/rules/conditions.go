package rules

import (
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/crawler"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/rules/addrset"
)

// An AddressCondition holds for the addresses of a set or of some lists, or with Excludes for all others.
type AddressCondition struct {
	Fixed    *addrset.Set
	Lists    []string
	Excludes bool
	// SparesProtected is true if strangers say whom it holds for. It then turns away no address that is never banned.
	SparesProtected bool
}

// An addressTest is a condition with its lists as they are now.
type addressTest struct {
	sets     []*addrset.Set
	excludes bool
}

// resolve takes a list that was never read in the client's favour: whoever can be on it is allowed, and not refused.
func (c AddressCondition) resolve(action Action, addressesOf func(list string) *addrset.Set) addressTest {
	test := addressTest{excludes: c.Excludes}
	if c.Fixed != nil {
		test.sets = append(test.sets, c.Fixed)
	}
	favoursMembers := (action == Allow) != c.Excludes
	for _, name := range c.Lists {
		if set := addressesOf(name); set != nil {
			test.sets = append(test.sets, set)
		} else if favoursMembers {
			test.sets = append(test.sets, everyone)
		}
	}
	return test
}

var everyone = addrset.Of().Complement()

func (t addressTest) holds(addr netip.Addr) bool {
	return slices.ContainsFunc(t.sets, func(set *addrset.Set) bool { return set.Contains(addr) }) != t.excludes
}

func (t addressTest) addresses() *addrset.Set {
	if t.excludes {
		return addrset.Union(t.sets...).Complement()
	}
	return addrset.Union(t.sets...)
}

// A Field is a part of a request. Its name is its key in a rule.
type Field string

// The fields.
const (
	Host      Field = "host"
	Method    Field = "method"
	Path      Field = "path"
	UserAgent Field = "user_agent"
)

// Fields lists them, the quickest to test first.
var Fields = []Field{Method, Host, Path, UserAgent}

// A RequestCondition tests one field.
type RequestCondition struct {
	Field    Field
	excludes bool
	accepts  func([]byte) bool
	// names is nil unless some of its values speak of what is otherwise not challenged. It accepts what those do.
	names func([]byte) bool
}

var openPathPattern = regexp.MustCompile(`(?i)robots|well.{0,2}known`)

func namesTheSpared(field Field, value string) bool {
	switch field {
	case Path:
		return openPathPattern.MatchString(value)
	case UserAgent:
		return crawler.NamesEngine(value)
	}
	return field == Method && strings.Contains(strings.ToUpper(value), http.MethodOptions)
}

// ParseRequestCondition reads a value as a filter does.
func ParseRequestCondition(field Field, text string, excludes, asRegex bool) (c RequestCondition, err error) {
	c = RequestCondition{Field: field, excludes: excludes}
	c.accepts, err = filter.Accepts(string(field), text, asRegex)
	if err != nil || excludes {
		return c, err
	}
	items := strings.Split(text, "\n")
	if field == Path && !asRegex {
		items = ini.List(text)
	}
	naming := slices.DeleteFunc(items, func(item string) bool { return !namesTheSpared(field, item) })
	if len(naming) > 0 {
		c.names, err = filter.Accepts(string(field), strings.Join(naming, "\n"), asRegex)
	}
	return c, err
}

// fields are those of one request. Its path is in normal form.
type fields struct{ host, method, path, userAgent []byte }

func (f *fields) get(field Field) []byte {
	switch field {
	case Host:
		return f.host
	case Method:
		return f.method
	case Path:
		return f.path
	}
	return f.userAgent
}

func (c *RequestCondition) holds(request *fields) bool {
	return c.accepts(request.get(c.Field)) != c.excludes
}
