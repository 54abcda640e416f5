package key

import (
	"net/http"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/edgeban/edgeban/internal/guard"
)

// headerValues includes those spelled with underscores, which CGI, PHP and WSGI take for the same header.
func headerValues(r *http.Request, name string) []string {
	if name == "Host" {
		return []string{guard.NormalHost(r.Host)}
	}
	var values []string
	for other := range r.Header {
		if guard.SameHeader(name, other) {
			values = slices.Concat(values, r.Header[other])
		}
	}
	return values
}

// CookieValues keeps the values that net/http drops as invalid, since applications do not.
func CookieValues(r *http.Request, name string) (values []string) {
	for cookie := range strings.SplitSeq(strings.Join(r.Header["Cookie"], ";"), ";") {
		if other, value, _ := strings.Cut(cookie, "="); strings.TrimSpace(other) == name {
			values = append(values, unescapeLeniently(strings.Trim(value, "\" \t")))
		}
	}
	return values
}

// normalise gives one spelling to the values that an application is likely to take for one.
func (p Part) normalise(value string) string {
	switch {
	case p.digits:
		return strings.TrimLeft(strings.Map(digit, norm.NFKC.String(value)), "0") // 00 stands for +
	case p.source == fromField:
		value = strings.Map(visible, cases.Fold().String(norm.NFKC.String(value)))
	}
	return strings.TrimSpace(value)
}

func isPhoneNumber(text string) bool {
	return !strings.ContainsFunc(norm.NFKC.String(text), notInNumber)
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
