// Package waf looks for known attacks in a request, with Coraza and the OWASP Core Rule Set. It leaves answers alone, so that
// they can stream. It reports which rule matched which field, and never a value.
package waf

import (
	"net/http"
	"runtime"
	"strings"

	"github.com/corazawaf/coraza/v3/types"

	"github.com/edgeban/edgeban/internal/guard"
)

// A Mode says what a match leads to.
type Mode string

// The modes.
const (
	Off    Mode = "off"
	Detect Mode = "detect"
	Block  Mode = "block"
)

const (
	// DefaultBodyLimit is also ModSecurity's, and can take over a second of CPU.
	DefaultBodyLimit = 128 << 10
	// MaxBodyLimit is the most that a route may set.
	MaxBodyLimit = 16 << 20
)

// Settings are those of one route.
type Settings struct {
	Mode  Mode
	Rules *Rules
	Body  guard.BodyLimits
}

// Requests that weigh more than largeText take turns. A field costs as much as fieldWeight bytes.
const largeText, fieldWeight = 8 << 10, 32

// Check is the guard.
func (s *Settings) Check(r *guard.Request) *guard.Refusal {
	defer runtime.KeepAlive(s.Rules)
	tx := s.Rules.engine.NewTransaction()
	defer tx.Close()
	unread := s.inspect(tx, r)
	findings := findingsOf(tx)
	refused := unread
	if unread != nil {
		findings = append(findings, guard.BodyFinding(guard.WAF, unread))
	}
	if tx.IsInterrupted() && (unread == nil || unread.Cause == nil) {
		refused = &guard.Refusal{Status: http.StatusForbidden, Code: guard.WAFBlocked, Message: "The request looks like an attack.", IsStrike: true}
	}
	return r.Conclude(findings, refused, s.Mode == Detect)
}

// inspect returns why it could not read the body. It still inspects the rest.
func (s *Settings) inspect(tx types.Transaction, r *guard.Request) *guard.Refusal {
	weight := addHead(tx, r)
	if tx.ProcessRequestHeaders() != nil || tx.IsRuleEngineOff() {
		return nil
	}
	body, unread := s.bodyOf(tx, r)
	if weight+weigh(string(body)) > largeText {
		if !r.AwaitTurn() {
			return guard.TimedOut()
		}
		defer r.EndTurn()
	}
	_, _, err := tx.WriteRequestBody(body)
	if err == nil {
		_, err = tx.ProcessRequestBody()
	}
	if err != nil {
		unread = guard.CannotCheck()
		unread.Cause = err
	}
	return unread
}

// weigh counts the signs that part the fields of forms, JSON, XML and cookies.
func weigh(text string) int {
	weight := len(text)
	for _, sign := range []string{"&", ",", "<", ";"} {
		weight += fieldWeight * strings.Count(text, sign)
	}
	return weight
}

// addHead returns the weight of what it has added.
func addHead(tx types.Transaction, r *guard.Request) (weight int) {
	request := r.HTTP
	tx.ProcessConnection(r.Client.Addr.String(), 0, "", 0)
	tx.ProcessURI(request.RequestURI, request.Method, request.Proto)
	tx.SetServerName(guard.NormalHost(request.Host))
	// net/http has taken these two out.
	tx.AddRequestHeader("Host", request.Host)
	for _, coding := range request.TransferEncoding {
		tx.AddRequestHeader("Transfer-Encoding", coding)
	}
	for name, values := range request.Header {
		if name == "Expect" { // which the rules forbid, and curl sends with each large upload
			continue
		}
		for _, value := range values {
			tx.AddRequestHeader(name, value)
			weight += weigh(value)
		}
	}
	return weight + weigh(request.RequestURI)
}
