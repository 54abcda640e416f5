package route

import (
	"net/http"
	"strings"

	"github.com/edgeban/edgeban/internal/guard"
)

// An answer whose body a guard reads is held back until that has come, so that the client learns nothing before it is counted.

// startsHolding reports whether the answer that begins now is held.
func (x *exchange) startsHolding(status int) bool {
	r := &x.request
	if !r.ReadsAnswer || r.Status != 0 || r.Refused != nil || status < http.StatusOK {
		return false
	}
	if strings.HasPrefix(x.Header().Get("Content-Type"), "text/event-stream") { // which need never end
		return false
	}
	x.heldStatus = status
	return true
}

func (x *exchange) isHolding() bool { return x.heldStatus != 0 || x.startsHolding(http.StatusOK) }

func (x *exchange) hold(text []byte) (int, error) {
	r := &x.request
	r.AnswerBody = append(r.AnswerBody, text...)
	if len(r.AnswerBody) < guard.MaxAnswerBody {
		return len(text), nil
	}
	return len(text), x.release()
}

// release sends what was held, if anything.
func (x *exchange) release() error {
	status := x.heldStatus
	if status == 0 {
		return nil
	}
	x.heldStatus = 0
	x.beginAnswer(status)
	x.ResponseWriter.WriteHeader(status)
	if len(x.request.AnswerBody) == 0 {
		return nil
	}
	_, err := x.Write(x.request.AnswerBody)
	x.request.AnswerBody = nil
	return err
}

// serve has the answer counted even if the handler breaks off in the middle of it.
func (x *exchange) serve(handler http.Handler) {
	defer func() { _ = x.release() }() // which fails only if the client has gone
	handler.ServeHTTP(x, x.request.HTTP)
}
