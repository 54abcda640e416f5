package guard

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
)

// MaxBody is the most of a body in which guards look for a field.
const MaxBody = 64 << 10

// MaxAnswerBody is the most of an answer that guards wait for.
const MaxAnswerBody = 256 << 10

// ReadAnswer has AnswerBody filled before OnAnswer, and asks the application not to compress it.
func (r *Request) ReadAnswer() {
	r.ReadsAnswer = true
	r.HTTP.Header.Set("Accept-Encoding", "identity")
}

type body struct {
	text    []byte
	read    bool
	refused *Refusal
}

// Body reads the body once for all guards that look for a field, and leaves it whole for the application.
func (r *Request) Body() ([]byte, *Refusal) {
	b := &r.body
	if !b.read {
		b.read = true
		b.text, b.refused = r.BodyUpTo(MaxBody)
	}
	return b.text, b.refused
}

// BodyUpTo refuses a body past the limit. Either way it leaves the body whole for the application.
func (r *Request) BodyUpTo(limit int64) ([]byte, *Refusal) {
	request := r.HTTP
	if !r.HasBody() {
		return nil, nil
	}
	if request.ContentLength > limit {
		return nil, tooLarge("The body", limit)
	}
	text, err := io.ReadAll(io.LimitReader(request.Body, limit+1))
	request.Body = ReadCloser{io.MultiReader(bytes.NewReader(text), request.Body), request.Body}
	switch {
	case int64(len(text)) > limit:
		return text, tooLarge("The body", limit)
	case err != nil:
		return text, r.unreadable()
	}
	return text, nil
}

// HasBody is also true of a chunked body that will turn out to be empty.
func (r *Request) HasBody() bool { return r.HTTP.Body != nil && r.HTTP.Body != http.NoBody }

func (r *Request) unreadable() *Refusal {
	if r.HTTP.Context().Err() != nil {
		return TimedOut()
	}
	return BadRequest(MalformedRequest, "The body cannot be read.")
}

func tooLarge(what string, limit int64) *Refusal {
	return &Refusal{Status: http.StatusRequestEntityTooLarge, Code: BodyTooLarge, Message: fmt.Sprintf("%s is larger than %d KiB.", what, limit>>10)}
}

// A ReadCloser is a body whose start has been read, and put back.
type ReadCloser struct {
	io.Reader
	io.Closer
}
