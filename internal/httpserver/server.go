// Package httpserver is the HTTP server that faces clients.
package httpserver

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"
)

const (
	headerTimeout  = 10 * time.Second
	maxHeaderBytes = 32 << 10
	idleTimeout    = 2 * time.Minute
	// A client may keep a body waiting for maxBodyPause, and each byte earns timePerByte of it back.
	// So no pause is longer than 10 s, and no body is slower than 1,000 bytes a second.
	maxBodyPause = 10 * time.Second
	timePerByte  = time.Millisecond
	// lingerTime is how long the rest of a body that nobody wants is waited for.
	lingerTime = 500 * time.Millisecond
)

// ErrSlowBody is what reading a body gives once its client was too slow.
var ErrSlowBody = errors.New("the body arrives too slowly")

// New returns an HTTP/1.1 server that cuts off slow and oversized requests, but not long uploads,
// streams or WebSockets.
func New(handler http.Handler) *http.Server {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	return &http.Server{
		// ReadTimeout covers the headers, and a body that nobody asks for.
		ReadTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes, Protocols: protocols,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Body != http.NoBody {
				body := &pacedBody{ReadCloser: r.Body, connection: http.NewResponseController(w), timeLeft: maxBodyPause}
				defer body.letGo()
				if r.Close && r.Header.Get("Expect") == "" {
					defer body.discardRest()
				}
				paced := *r // the server looks at the original's body to see whether it was asked for
				paced.Body, r = body, &paced
			}
			handler.ServeHTTP(w, r)
		}),
	}
}

// A pacedBody counts only the time that is spent waiting for the client.
type pacedBody struct {
	io.ReadCloser
	timeLeft time.Duration

	mu         sync.Mutex
	connection *http.ResponseController // nil once its deadline is no longer this body's to set
}

func (b *pacedBody) Read(buffer []byte) (int, error) {
	began := time.Now()
	b.mu.Lock()
	if b.connection != nil {
		_ = b.connection.SetReadDeadline(began.Add(b.timeLeft)) // the read fails too
	}
	b.mu.Unlock()
	// A chunked body returns only once the buffer or the chunk is full.
	n, err := b.ReadCloser.Read(buffer[:min(len(buffer), int(maxBodyPause/timePerByte))])
	b.timeLeft = min(b.timeLeft-time.Since(began)+time.Duration(n)*timePerByte, maxBodyPause)
	if err != nil {
		b.letGo()
	}
	if os.IsTimeout(err) {
		err = ErrSlowBody
	}
	return n, err
}

// discardRest comes before a connection closes, as nginx's do by default. With bytes unread the kernel
// would reset it, and nginx would turn an early answer into a 502.
func (b *pacedBody) discardRest() {
	connection := b.letGo()
	if connection != nil && connection.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.Copy(io.Discard, b.ReadCloser) // it ends at the deadline, if not before
	}
}

// letGo returns the connection, unless it has let go before.
func (b *pacedBody) letGo() *http.ResponseController {
	b.mu.Lock()
	defer b.mu.Unlock()
	connection := b.connection
	b.connection = nil
	return connection
}
