package httpserver

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

// maxLeanHeader is more than nginx lets a client send. A question that fails for its size would let that client through.
const maxLeanHeader = 1 << 20

// NewLean returns a server for nginx's questions: GETs with short answers, on connections that last. It takes such a connection over
// from net/http, which starts a goroutine for each request to watch for a client who hangs up.
func NewLean(handler http.Handler) *http.Server {
	server := New(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isQuestion(r) {
			handler.ServeHTTP(w, r)
			return
		}
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			handler.ServeHTTP(w, r)
			return
		}
		defer conn.Close()
		early, _ := buffered.Peek(buffered.Reader.Buffered()) // it has so many
		answerAll(handler, r, conn, io.MultiReader(bytes.NewReader(early), conn))
	}))
	server.MaxHeaderBytes = maxLeanHeader
	return server
}

func isQuestion(r *http.Request) bool {
	return r.Method == http.MethodGet && r.Body == http.NoBody && r.ProtoAtLeast(1, 1) && !r.Close
}

func answerAll(handler http.Handler, r *http.Request, conn net.Conn, input io.Reader) {
	limited := &io.LimitedReader{R: input}
	requests := bufio.NewReader(limited)
	answer := &leanAnswer{header: http.Header{}}
	for {
		handler.ServeHTTP(answer, r)
		isLast := !isQuestion(r)
		if answer.send(conn, isLast) != nil || isLast || conn.SetDeadline(time.Now().Add(idleTimeout)) != nil {
			return
		}
		limited.N = maxLeanHeader
		if _, err := requests.Peek(1); err != nil {
			return
		}
		var err error
		if r, err = http.ReadRequest(requests); err != nil {
			// To nginx, a connection that ends without an answer means that edgeban is down.
			answer.WriteHeader(http.StatusBadRequest)
			_ = errors.Join(answer.send(conn, true), conn.SetDeadline(time.Now().Add(lingerTime))) // it is given up either way
			_, _ = io.Copy(io.Discard, conn)
			return
		}
	}
}

// A leanAnswer is sent whole, and then used for the next.
type leanAnswer struct {
	header     http.Header
	status     int
	body, wire bytes.Buffer
}

func (a *leanAnswer) Header() http.Header            { return a.header }
func (a *leanAnswer) Write(text []byte) (int, error) { return a.body.Write(text) }
func (a *leanAnswer) WriteHeader(status int)         { a.status = status }

func (a *leanAnswer) send(conn net.Conn, isLast bool) error {
	response := http.Response{
		ProtoMajor: 1, ProtoMinor: 1, StatusCode: max(a.status, http.StatusOK), Header: a.header,
		ContentLength: int64(a.body.Len()), Close: isLast,
	}
	if a.body.Len() > 0 {
		response.Body = io.NopCloser(&a.body)
	}
	err := response.Write(&a.wire)
	if err == nil {
		_, err = a.wire.WriteTo(conn)
	}
	a.status = 0
	clear(a.header)
	return err
}
