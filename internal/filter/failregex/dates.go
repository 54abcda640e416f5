package failregex

import (
	"fmt"
	"regexp"
	"strings"
)

// directives are those of strftime that a datepattern may hold. Ex before one changes nothing that matters here.
var directives = map[string]string{
	"Y": `(?P<Y>\d{4})`, "ExY": `(?P<Y>20\d\d)`, "y": `(?P<y>\d\d)`,
	"m": `(?P<m>1[0-2]|0?[1-9])`, "b": `(?P<b>(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))`,
	"B": `(?P<b>(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))[a-zA-Z]*`,
	"d": `(?P<d>[12]\d|3[01]|[0 ]?[1-9])`, "a": `(?i:mon|tue|wed|thu|fri|sat|sun)`, "A": `(?i:(?:mon|tues|wednes|thurs|fri|satur|sun)day)`,
	"H": `(?P<H>2[0-3]|[01]?\d)`, "k": ` ?(?P<H>2[0-3]|[01]?\d)`, "I": `(?P<H>1[0-2]|0?\d)`, "l": ` ?(?P<H>1[0-2]|\d)`, "p": `(?P<p>(?i:[ap]m))`,
	"M": `(?P<M>[0-5]?\d)`, "S": `(?P<S>[0-5]?\d|6[01])`, "f": `\d{1,9}`,
	"Exm": `(?P<m>1[0-2]|0[1-9])`, "Exd": `(?P<d>[12]\d|3[01]|0[1-9])`, "ExH": `(?P<H>2[0-3]|[01]\d)`, "ExM": `(?P<M>[0-5]\d)`, "ExS": `(?P<S>[0-5]\d|6[01])`,
	"z": `(?P<z>Z|UTC|GMT|[+-][01]\d(?::?\d\d)?)`, "Z": `(?P<z>Z|[A-Z]{3,5})`, "%": "%",
}

const (
	epoch     = `(?P<epoch>\d{10,11})(?:\.\d{3,6})?`
	longEpoch = `(?P<epoch>\d{10})(?:\d{3}|\d{6})?(?:\.\d{1,6})?`
	tai64n    = `@4(?P<tai>[0-9a-f]{15})[0-9a-f]{8}`
	lineStart = "{^LN-BEG}"
	anyDate   = "{DATE}"
)

// usualDates are what {DATE} stands for, and what is sought where no datepattern is given.
var usualDates = []string{
	`%ExY[-/.]%m[-/.]%d(?:T| {1,2})%H:%M:%S(?:[.,]%f)?(?:\s*%z)?`,                          // ISO 8601 and nginx's error log
	`%d[-/]%b[-/]%ExY[ :]?%H:%M:%S(?:\.%f)?(?: %z)?`,                                       // access logs
	`(?:(?:%z|%Z) )??(?:%a )?%b %d (?:%ExY %k:%M:%S(?:\.%f)?|%k:%M:%S(?:\.%f)?(?: %ExY)?)`, // syslog and ctime
	`%d[-/]%m[-/](?:%ExY|%y) %k:%M:%S`,
	`%m[-/]%d[-/]%ExY[ :]%k:%M:%S(?:\.%f)?`,
	`%b %d, %ExY %I:%M:%S %p`,
	`%ExY%Exm%Exd(?:T| {1,2})%ExH%ExM%ExS(?:[.,]%f)?(?:\s*%z)?`,
	`%y%Exm%Exd {1,2}%H:%M:%S`,
	`%b-%d-%y %k:%M:%S`,
	`<%m/%d/%y@%H:%M:%S>`,
	tai64n,
}

// usualAtStart are too plain to be sought within a line.
var usualAtStart = []string{epoch, `%H:%M:%S`}

// A datePattern's first group is what is cut out of a line.
type datePattern struct {
	*regexp.Regexp
	// bounded is false if the date may begin or end within a word.
	bounded bool
}

var (
	directivePattern = regexp.MustCompile(`%(?:Ex)?.?`)
	groupPattern     = regexp.MustCompile(`\(\?P<(\w+)>([^()]*)\)`)
	plainGroup       = regexp.MustCompile(`(?:^|[^\\])\([^?]`)
	epochTags        = strings.NewReplacer("{EPOCH}", epoch, "{LEPOCH}", longEpoch)
)

// compileDates returns the patterns that one line of a datepattern stands for.
func compileDates(source string) (patterns []datePattern, err error) {
	source, unbounded := strings.CutPrefix(strings.TrimSpace(source), "{UNB}")
	lead, rest := "", source
	if after, anchored := strings.CutPrefix(rest, lineStart); anchored {
		lead, rest = `^\W{0,2}`, after
	} else if after, anchored := strings.CutPrefix(rest, "^"); anchored {
		lead, rest = "^", after
	}
	switch strings.ToUpper(rest) {
	case "{NONE}":
		return nil, nil
	case "", "{DEFAULT}":
		rest = anyDate
	case "EPOCH":
		rest = "(" + epoch + ")"
		if lead == "" {
			lead = `(?:^\[?|\baudit\()`
		}
	case "LEPOCH":
		rest = longEpoch
	case "TAI64N":
		rest = tai64n
	}
	unbounded = unbounded || strings.Contains(rest, "**")
	rest = strings.ReplaceAll(rest, "**", "")
	if !plainGroup.MatchString(rest) {
		rest = "(" + rest + ")"
	}
	for _, variant := range variants(lead, rest) {
		compiled, err := compileDate(epochTags.Replace(variant))
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, datePattern{compiled, !unbounded})
	}
	return patterns, nil
}

func variants(lead, rest string) (all []string) {
	if !strings.Contains(rest, anyDate) {
		return []string{lead + rest}
	}
	for _, date := range usualDates {
		all = append(all, lead+strings.ReplaceAll(rest, anyDate, date))
	}
	if lead == "" && rest == "("+anyDate+")" {
		lead = `^\W{0,2}`
	}
	for _, date := range usualAtStart {
		all = append(all, lead+strings.ReplaceAll(rest, anyDate, date))
	}
	return all
}

func compileDate(pattern string) (_ *regexp.Regexp, err error) {
	// A back-reference here only says that two separators are the same, which no real date depends on.
	for _, group := range groupPattern.FindAllStringSubmatch(pattern, -1) {
		pattern = strings.ReplaceAll(pattern, "(?P="+group[1]+")", "(?:"+group[2]+")")
	}
	pattern = directivePattern.ReplaceAllStringFunc(pattern, func(directive string) string {
		for _, name := range []string{directive[1:], strings.TrimPrefix(directive[1:], "Ex")} {
			if text, known := directives[name]; known {
				return text
			}
		}
		err = Unsupported(fmt.Sprintf("%s in a datepattern", directive))
		return ""
	})
	if err != nil {
		return nil, err
	}
	compiled, _, err := compileLinear(pattern)
	return compiled, err
}
