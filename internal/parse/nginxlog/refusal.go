package nginxlog

import "slices"

// UsualRefusals are the statuses of a rate limit that need no declaring.
var UsualRefusals = []int{429, 444, 503}

// IsRefusal reports whether an access line may be a rate limit's refusal.
func (l *Line) IsRefusal(declared []int) bool {
	if l.Status < 400 { // which limit_req_status cannot be
		return false
	}
	if slices.Contains(UsualRefusals, l.Status) || slices.Contains(declared, l.Status) {
		return true
	}
	return string(l.Variable("limit_req_status")) == "REJECTED" || string(l.Variable("limit_conn_status")) == "REJECTED"
}
