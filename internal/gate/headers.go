package gate

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/guard"
)

// This file has what the gate and edgeban-gate.conf tell each other. Copies of the snippet outlive a version, so only add to it.

const (
	// requestHeader is "METHOD HOST/TARGET". The released snippet does not send it.
	requestHeader = "X-Edgeban-Request"
	// refusalHeader is "STATUS CODE WAIT MESSAGE". nginx hands it back when it fetches the answer for the client.
	refusalHeader = "X-Edgeban-Refusal"
	// passedHeader keeps nginx from asking again, and having the request counted again, after try_files or index.
	passedHeader = "X-Edgeban-Passed"
	// inFullLocation asks again with all of the client's headers, and waits longer.
	inFullLocation = "@edgeban_in_full"
)

var yes = []string{"1"}

// restoreRequest puts the client's request in the place of nginx's question about it, if that tells it.
func restoreRequest(r *guard.Request) (told bool) {
	method, hostAndTarget, told := strings.Cut(r.HTTP.Header.Get(requestHeader), " ")
	if !told {
		return false
	}
	host, target := hostAndTarget, "/"
	if start := strings.IndexAny(hostAndTarget, "/?"); start >= 0 {
		host, target = hostAndTarget[:start], hostAndTarget[start:]
	}
	path, query, _ := strings.Cut(target, "?")
	r.HTTP = &http.Request{Method: method, Host: host, RequestURI: target, URL: &url.URL{Path: path, RawQuery: query}, Header: r.HTTP.Header}
	return true
}

func encodeRefusal(refused *guard.Refusal) string {
	return fmt.Sprintf("%d %s %d %s", refused.Status, refused.Code, refused.Wait.Milliseconds(), refused.Message)
}

// decodeRefusal returns nil for a text that encodeRefusal has not made.
func decodeRefusal(text string) *guard.Refusal {
	var fields [4]string
	copy(fields[:], strings.SplitN(text, " ", len(fields)))
	status, _ := strconv.Atoi(fields[0])
	wait, err := strconv.ParseInt(fields[2], 10, 64)
	if err != nil || status < http.StatusBadRequest || http.StatusText(status) == "" {
		return nil
	}
	return &guard.Refusal{Status: status, Code: guard.Code(fields[1]), Wait: time.Duration(wait) * time.Millisecond, Message: fields[3]}
}
