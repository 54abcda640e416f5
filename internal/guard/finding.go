package guard

import "strings"

// An Inspection is a guard that looks at what a request says.
type Inspection string

// The inspections, by the names of their keys.
const (
	WAF     Inspection = "waf"
	OpenAPI Inspection = "openapi"
)

// An Outcome is what an inspection made of a request.
type Outcome string

// A request that is Detected would have been refused, and one that is Passed would not.
const (
	Passed   Outcome = "passed"
	Detected Outcome = "detected"
	Refused  Outcome = "refused"
)

// A Finding is a rule that matched, or a field that does not fit. It holds no value from the request.
type Finding struct {
	By Inspection `json:"by"`
	// Rule is zero unless one of the WAF's matched.
	Rule    int    `json:"rule,omitempty"`
	Field   string `json:"field"`
	Message string `json:"message"`
	// Exclusion is the line for waf_rules_file that ends such findings, or empty.
	Exclusion string `json:"exclusion,omitempty"`

	Outcome Outcome `json:"-"`
}

// Conclude notes an inspection's findings. It returns the refusal, which may be nil, unless the inspection only detects.
func (r *Request) Conclude(findings []Finding, refused *Refusal, onlyDetects bool) *Refusal {
	if refused != nil && (refused.Cause != nil || refused.Code == RequestTimeout) { // the request is lost, whatever it says
		return refused
	}
	outcome := Refused
	switch {
	case refused == nil:
		outcome = Passed
	case onlyDetects || r.Route.DryRun:
		outcome = Detected
		refused = nil
	}
	for _, f := range findings {
		f.Outcome = outcome
		r.Findings = append(r.Findings, f)
	}
	return refused
}

// BodyFinding explains the refusal of a body that could not be inspected.
func BodyFinding(by Inspection, refused *Refusal) Finding {
	message := refused.Message
	if refused.Code == BodyTooLarge {
		message += " See max_inspected_body."
	}
	return Finding{By: by, Field: "body", Message: message}
}

// IsPlainName is true of what a programmer would call a field. Other names may be a body that was misread, with a password in it.
func IsPlainName(name string) bool {
	const maxLength = 100
	isOdd := func(r rune) bool {
		isLetter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		return !isLetter && (r < '0' || r > '9') && !strings.ContainsRune("_-.[]$", r)
	}
	return name != "" && len(name) <= maxLength && !strings.ContainsFunc(name, isOdd)
}
