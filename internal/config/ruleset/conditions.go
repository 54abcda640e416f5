package ruleset

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"go4.org/netipx"

	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
	"github.com/edgeban/edgeban/internal/rules"
	"github.com/edgeban/edgeban/internal/rules/addrset"
	"github.com/edgeban/edgeban/internal/rules/geo"
	"github.com/edgeban/edgeban/internal/rules/lists"
)

func (r *rulesReader) readConditions(s *reader.Section, rule *rules.Rule) {
	occasions := value.ListOf(value.OneOf(rules.Attack, rules.Crowd))
	reader.Key(s, "when", &rule.When, notEmpty(occasions))
	reader.Key(s, "not_when", &rule.NotWhen, notEmpty(occasions))
	for _, not := range []string{"", "not_"} {
		first := len(rule.Addresses)
		add(s, not+"address", &rule.Addresses, func(text string) (rules.AddressCondition, error) {
			prefixes, err := s.Ranges(text)
			if err == nil && not == "" && rule.Action.Refuses() {
				err = refuseAbsurd(prefixes)
			}
			return rules.AddressCondition{Fixed: addrset.Of(prefixes...)}, err
		})
		add(s, not+"list", &rule.Addresses, func(text string) (rules.AddressCondition, error) {
			names, err := value.ListOf(r.list)(text)
			return rules.AddressCondition{Lists: names, SparesProtected: not == ""}, err
		})
		add(s, not+"country", &rule.Addresses, r.inDatabase("country", r.Geo.CountryFile, geo.ParseCountry, geo.Countries))
		add(s, not+"asn", &rule.Addresses, r.inDatabase("asn", r.Geo.ASNFile, geo.ParseASN, geo.ASNs))
		for i := first; i < len(rule.Addresses); i++ {
			rule.Addresses[i].Excludes = not != ""
		}
	}
	for _, field := range rules.Fields {
		for _, key := range []string{string(field), "not_" + string(field), string(field) + ".regex", "not_" + string(field) + ".regex"} {
			add(s, key, &rule.Request, func(text string) (rules.RequestCondition, error) { return parseRequestCondition(s, field, key, text) })
		}
	}
}

func refuseAbsurd(prefixes []netip.Prefix) error {
	for _, prefix := range prefixes {
		if lists.IsAbsurd(netipx.RangeOfPrefix(prefix)) {
			return fmt.Errorf("%s is a large part of the internet: check its length. To refuse all but some, use not_address", prefix)
		}
	}
	return nil
}

// add appends the condition of a key, if the section has that.
func add[T any](s *reader.Section, key string, conditions *[]T, parse func(string) (T, error)) {
	reader.Key(s, key, conditions, notEmpty(func(text string) ([]T, error) {
		condition, err := parse(text)
		return append(*conditions, condition), err
	}))
}

// notEmpty keeps a rule from taking everyone because a value was forgotten.
func notEmpty[T any](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (none T, _ error) {
		if len(ini.List(text)) == 0 {
			return none, errors.New("it is empty: give it a value, or remove the line")
		}
		return parse(text)
	}
}

func (r *rulesReader) list(name string) (string, error) {
	i := slices.IndexFunc(r.defined, named(name))
	if i < 0 {
		var names []string
		for _, list := range r.defined {
			names = append(names, list.Name)
		}
		return "", fmt.Errorf("there is no [list %s]: %s", name, value.Suggest(name, names))
	}
	r.use(r.defined[i])
	return r.defined[i].Name, nil
}

func (r *rulesReader) use(list lists.Settings) {
	if !slices.ContainsFunc(r.used, named(list.Name)) {
		r.used = append(r.used, list)
	}
}

// inDatabase makes a list of the addresses that a database has for some values.
func (r *rulesReader) inDatabase(
	key, file string, parse func(string) (string, error), find func(path string, values []string) (*addrset.Set, error),
) func(string) (rules.AddressCondition, error) {
	return func(text string) (condition rules.AddressCondition, _ error) {
		values, err := value.ListOf(parse)(text)
		if err != nil {
			return condition, err
		}
		if file == "" {
			return condition, fmt.Errorf("this needs a database: add %s_file to [geo] in edgeban.conf", key)
		}
		name := key + " " + strings.Join(values, " ")
		r.use(lists.Settings{Name: name, Source: file, Refresh: defaultRefresh, Select: func(path string) (*addrset.Set, error) { return find(path, values) }})
		return rules.AddressCondition{Lists: []string{name}, SparesProtected: true}, nil
	}
}

// severalAgents finds patterns that were put on one line, where they would be taken for one.
var severalAgents = regexp.MustCompile(`\||\*(,|, | )\*|\*, ?\w|^[\w-]+\*?, ?[\w*]|^[\w-]+\* [\w-]+\*$`)

func parseRequestCondition(s *reader.Section, field rules.Field, key, text string) (rules.RequestCondition, error) {
	asRegex := strings.HasSuffix(key, ".regex")
	for line := range strings.SplitSeq(text, "\n") {
		switch {
		case asRegex:
		case field == rules.Host && strings.ContainsAny(line, ":/") && !strings.Contains(line, "["):
			return rules.RequestCondition{}, fmt.Errorf("%q can never match: write hosts without scheme, port or path", line)
		case field == rules.Host && slices.ContainsFunc(ini.List(line), func(host string) bool { return host[0] == '.' }):
			return rules.RequestCondition{}, fmt.Errorf("%q can never match: for a domain and all under it, write example.com *.example.com", line)
		case field != rules.UserAgent:
		case severalAgents.MatchString(line) || strings.HasSuffix(line, ","):
			return rules.RequestCondition{}, fmt.Errorf("%q would be taken for one user agent: put each on an indented line of its own, with nothing between them", line)
		case line != "-" && !strings.ContainsAny(line, "*/"):
			s.Warn(s.At(key), fmt.Sprintf("%s: %q matches only a user agent that says nothing else: write *%s*", key, line, line))
		}
	}
	return rules.ParseRequestCondition(field, text, strings.HasPrefix(key, "not_"), asRegex)
}
