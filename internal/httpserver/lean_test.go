package httpserver_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/httpserver"
)

func TestALeanServerAnswersEveryRequestOfAConnection(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := httpserver.NewLean(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/quiet" {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		w.Header().Set("X-Seen", r.URL.Path)
		fmt.Fprint(w, len(r.UserAgent()))
	}))
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	get := func(path, agent string) string {
		return "GET " + path + " HTTP/1.1\r\nHost: gate\r\nUser-Agent: " + agent + "\r\n\r\n"
	}
	for name, c := range map[string]struct{ last, want string }{
		"a long header":       {get("/c", strings.Repeat("a", 200_000)) + "GET /d HTTP/1.0\r\n\r\n", "200 /c 200000|200 /d 0|"},
		"a control character": {get("/c", "a\x01") + get("/d", "a"), "400  |"},
		"a body":              {"POST /c HTTP/1.1\r\nHost: gate\r\nContent-Length: 0\r\n\r\n", "200 /c 0|"},
	} {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(conn, get("/a", "one")+get("/quiet", "")+get("/b", "three")+c.last)
		got := ""
		for answers := bufio.NewReader(conn); ; {
			response, err := http.ReadResponse(answers, nil)
			if err != nil {
				break
			}
			body, _ := io.ReadAll(response.Body)
			_ = response.Body.Close()
			got += fmt.Sprintf("%d %s %s|", response.StatusCode, response.Header.Get("X-Seen"), body)
		}
		_ = conn.Close()
		if want := "200 /a 3|204  |200 /b 5|" + c.want; got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
