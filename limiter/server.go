package limiter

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
	// A client may keep a body waiting for bodyPatience, and each byte earns bytePatience of it back.
	// So no pause is longer than 10 s, and no body is slower than 1,000 bytes a second.
	bodyPatience = 10 * time.Second
	bytePatience = time.Millisecond
)

var errSlowBody = errors.New("the body arrives too slowly")

// NewServer returns an HTTP/1.1 server that cuts off slow and oversized requests, but not long uploads,
// streams or WebSockets.
func NewServer(handler http.Handler) *http.Server {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	return &http.Server{
		// ReadTimeout covers the headers, and a body that nobody asks for.
		ReadTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes, Protocols: protocols,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Body != http.NoBody {
				body := &pacedBody{ReadCloser: r.Body, connection: http.NewResponseController(w), patience: bodyPatience}
				defer body.letGo()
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
	patience time.Duration

	mu         sync.Mutex
	connection *http.ResponseController // nil once its deadline is no longer this body's to set
}

func (b *pacedBody) Read(buffer []byte) (int, error) {
	began := time.Now()
	b.mu.Lock()
	if b.connection != nil {
		_ = b.connection.SetReadDeadline(began.Add(b.patience)) // the read fails too
	}
	b.mu.Unlock()
	// A chunked body returns only once the buffer or the chunk is full.
	n, err := b.ReadCloser.Read(buffer[:min(len(buffer), int(bodyPatience/bytePatience))])
	b.patience = min(b.patience-time.Since(began)+time.Duration(n)*bytePatience, bodyPatience)
	if err != nil {
		b.letGo()
	}
	if os.IsTimeout(err) {
		err = errSlowBody
	}
	return n, err
}

func (b *pacedBody) letGo() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.connection = nil
}
