package limiter_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/edgeban/edgeban/limiter"
)

func Example() {
	limits := limiter.New(limiter.Options{})
	err := limits.Configure([]limiter.Route{{
		Name:  "login",
		Match: []limiter.Match{"POST /login"},
		Zones: []limiter.Zone{{Name: "address", Key: "ip", Rate: limiter.Rate{Requests: 10, Per: time.Minute}, Burst: 1}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	site := limits.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "welcome") }))

	for range 3 {
		answer := httptest.NewRecorder()
		site.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/login", nil))
		fmt.Print(answer.Code, " ", answer.Body)
	}
	// Output:
	// 200 welcome
	// 200 welcome
	// 429 {"error":"Too Many Requests","message":"Too many requests. Try again later.","code":"RATE_LIMIT_EXCEEDED","retryAfter":6}
}
