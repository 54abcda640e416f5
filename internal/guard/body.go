package guard

import (
	"bytes"
	"io"
	"net/http"
)

// MaxBody is the most of a body that guards read.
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

// Body reads the body once for all guards, and leaves it whole for the application.
func (r *Request) Body() ([]byte, *Refusal) {
	b, request := &r.body, r.HTTP
	if b.read || request.Body == nil || request.Body == http.NoBody {
		return b.text, b.refused
	}
	b.read = true
	var err error
	if request.ContentLength <= MaxBody {
		b.text, err = io.ReadAll(io.LimitReader(request.Body, MaxBody+1))
		request.Body = ReadCloser{io.MultiReader(bytes.NewReader(b.text), request.Body), request.Body}
	}
	switch {
	case request.ContentLength > MaxBody || len(b.text) > MaxBody:
		b.refused = &Refusal{Status: http.StatusRequestEntityTooLarge, Code: BodyTooLarge, Message: "The body is larger than 64 KiB."}
	case err != nil && request.Context().Err() != nil:
		b.refused = TimedOut()
	case err != nil:
		b.refused = BadRequest(MalformedRequest, "The body cannot be read.")
	}
	return b.text, b.refused
}

// A ReadCloser is a body whose start has been read, and put back.
type ReadCloser struct {
	io.Reader
	io.Closer
}
