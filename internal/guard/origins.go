package guard

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Origins are those of the pages whose scripts may send requests to a route, and read edgeban's own answers.
type Origins []string

// anyOrigin allows every page, but not with the visitor's cookies.
const anyOrigin = "*"

const exposedHeaders = "Retry-After, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, X-Quota-Limit, X-Quota-Remaining, X-Quota-Reset"

// ParseOrigin spells an origin as browsers do.
func ParseOrigin(text string) (string, error) {
	if text == anyOrigin {
		return text, nil
	}
	origin := strings.TrimSuffix(strings.ToLower(text), "/")
	parsed, err := url.Parse(origin)
	if err != nil || parsed.Host == "" || origin != parsed.Scheme+"://"+parsed.Host || strings.Contains(origin, "*") {
		return "", fmt.Errorf("%q is no origin: write each as https://app.example.com, without a path, or * for all", text)
	}
	switch parsed.Scheme {
	case "http":
		return strings.TrimSuffix(origin, ":80"), nil
	case "https":
		return strings.TrimSuffix(origin, ":443"), nil
	}
	return origin, nil
}

// allow sets the headers that let the request's page read the answer, if it may.
func (o Origins) allow(header http.Header, r *http.Request) (allowed bool) {
	if len(o) == 0 {
		return false
	}
	switch origin := r.Header.Get("Origin"); {
	case origin != anyOrigin && slices.Contains(o, origin):
		header.Set("Access-Control-Allow-Origin", origin)
		header.Set("Access-Control-Allow-Credentials", "true")
	case slices.Contains(o, anyOrigin):
		header.Set("Access-Control-Allow-Origin", anyOrigin)
	default:
		return false
	}
	header.Set("Access-Control-Expose-Headers", exposedHeaders)
	header.Add("Vary", "Origin")
	return true
}

// PreflightMethod is the method for which a browser asks leave, or nothing if the request is no preflight.
func PreflightMethod(r *http.Request) string {
	if r.Method != http.MethodOptions {
		return ""
	}
	return r.Header.Get("Access-Control-Request-Method")
}

// AnswerPreflight reports whether it has. The application would not know the header that answers a challenge.
func (o Origins) AnswerPreflight(w http.ResponseWriter, r *http.Request) (answered bool) {
	header := w.Header()
	if !o.allow(header, r) {
		return false
	}
	header.Set("Access-Control-Allow-Methods", PreflightMethod(r))
	header["Access-Control-Allow-Headers"] = r.Header["Access-Control-Request-Headers"]
	header.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
	return true
}
