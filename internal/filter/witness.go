package filter

import (
	"net/http"

	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

// SetWitnessStatuses says with which statuses an access line confirms the filter's error lines. An empty list changes nothing.
func (f *Filter) SetWitnessStatuses(list string) (err error) {
	if list == "" {
		return nil
	}
	f.witnessedByLimits = false
	f.witnessStatuses, err = parseStatusSet(list)
	return err
}

// Witnesses reports whether an access line can confirm one of the filter's error lines.
func (f *Filter) Witnesses(line *nginxlog.Line) bool {
	if f.witnessStatuses != nil && f.witnessStatuses.has[line.Status] {
		return true
	}
	byLimits := f.witnessStatuses == nil || f.witnessedByLimits
	return byLimits && line.IsRefusal(f.LimitStatuses)
}

// NeverWitnessed says why no access line will confirm the filter's error lines, or returns nothing.
func (f *Filter) NeverWitnessed() string {
	confirmedIfServed := f.witnessStatuses != nil && f.witnessStatuses.has[http.StatusOK]
	switch {
	case f.Mentions("delaying", "dry run") && !confirmedIfServed:
		return "a request that is delayed, or over a limit in a dry run, is served, and only a refusal confirms an error line. " +
			"witness_status = 200 counts them, but lets a client who plants error lines get any visitor banned"
	case f.Mentions("SSL_do_handshake", "SSL handshaking"):
		return "a failed TLS handshake leaves no access line to confirm it. An empty witness counts them, but lets a client who plants error lines get anyone banned"
	case f.witnessStatuses == nil && f.mentions != nil && !f.Mentions("limiting", "excess", "by zone"):
		return "only a rate limit's refusal confirms its error lines: set witness_status to the status that those requests get, such as 403"
	}
	return ""
}
