package httpserver

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

// A recordingConn keeps what is written to it, and has nothing to read.
type recordingConn struct {
	net.Conn
	written bytes.Buffer
}

func (c *recordingConn) Write(text []byte) (int, error) { return c.written.Write(text) }
func (c *recordingConn) Read([]byte) (int, error)       { return 0, io.EOF }
func (c *recordingConn) SetDeadline(time.Time) error    { return nil }

func describe(r *http.Request) string { return fmt.Sprintf("200 %q %q", r.RequestURI, r.UserAgent()) }

// answersTo lists those to the requests that follow a first one.
func answersTo(t *testing.T, input io.Reader) (answers []string) {
	t.Helper()
	first := &http.Request{Method: http.MethodGet, ProtoMajor: 1, ProtoMinor: 1, Body: http.NoBody}
	conn := &recordingConn{}
	answerAll(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, describe(r)) }), first, conn, input)
	wire := bufio.NewReader(&conn.written)
	for wire.Buffered()+conn.written.Len() > 0 {
		response, err := http.ReadResponse(wire, nil)
		if err != nil {
			t.Fatalf("after %q: %v", answers, err)
		}
		body, _ := io.ReadAll(response.Body) // a short one differs from what is wanted
		_ = response.Body.Close()
		answers = append(answers, cmp.Or(string(body), response.Status))
	}
	return answers[1:]
}

// An answer out of turn would be the verdict on another client.
func FuzzEachQuestionGetsItsOwnAnswerAndNoBodyIsAQuestion(f *testing.F) {
	const question = "GET /a HTTP/1.1\r\nHost: gate\r\nUser-Agent: x\r\n\r\n"
	f.Add(question + question + "GET")
	f.Add(fmt.Sprintf("GET /b HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s", len(question), question))
	f.Add("GET /b HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" + question)
	f.Add("HEAD /b HTTP/1.0\r\nConnection: keep-alive\r\n\r\n" + question)
	f.Fuzz(func(t *testing.T, input string) {
		var want []string
		requests := bufio.NewReader(strings.NewReader(input))
		for _, atEnd := requests.Peek(1); atEnd == nil; _, atEnd = requests.Peek(1) {
			r, err := http.ReadRequest(requests)
			if err != nil {
				want = append(want, "400 Bad Request")
				break
			}
			want = append(want, describe(r))
			if r.ContentLength != 0 || r.Method != http.MethodGet || r.Close || !r.ProtoAtLeast(1, 1) {
				break
			}
		}
		if got := answersTo(t, iotest.HalfReader(strings.NewReader(input))); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestAQuestionOfTenTimesTheLimitIsRefusedUnread(t *testing.T) {
	input := strings.NewReader("GET / HTTP/1.1\r\nUser-Agent: " + strings.Repeat("a", 10*maxLeanHeader) + "\r\n\r\n")
	if got := answersTo(t, input); !slices.Equal(got, []string{"400 Bad Request"}) || input.Len() < 9*maxLeanHeader {
		t.Errorf("got %.40q, with %d bytes unread", got, input.Len())
	}
}
