package parse

import "net/http"

// Refusals counts answers by their status.
type Refusals struct {
	Unauthorized uint64 `json:"status_401"`
	Forbidden    uint64 `json:"status_403"`
	TooMany      uint64 `json:"status_429"`
}

// Count takes one answer.
func (r *Refusals) Count(status int) {
	switch status {
	case http.StatusUnauthorized:
		r.Unauthorized++
	case http.StatusForbidden:
		r.Forbidden++
	case http.StatusTooManyRequests:
		r.TooMany++
	}
}
