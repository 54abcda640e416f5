package drill

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/edgeban/edgeban/test/lab"
)

// An actor sends requests at a steady rate, whatever becomes of the earlier ones.
type actor struct {
	name      string
	start     time.Duration
	requests  int
	perSecond float64
	request   func(i int) request
	// sign is how an operator learns of an attack. An honest actor has none.
	sign string
	// mostServed is how many of an attack's requests may reach the application.
	mostServed int

	mu                             sync.Mutex
	sent, served, challenged, errs int
	// stops has the first refusal by each layer.
	stops []stop
}

type request struct {
	via       *lab.Host
	from, url string
	form      string
	headers   []string
}

type stop struct {
	layer    string
	requests int
	after    time.Duration
}

func (a *actor) honest() bool { return a.sign == "" }

func (a *actor) harmed() int { return a.sent - a.served }

func (a *actor) play() {
	time.Sleep(a.start)
	var underWay sync.WaitGroup
	clients, began := map[string]*lab.Client{}, time.Now()
	for i := range a.requests {
		time.Sleep(time.Until(began.Add(time.Duration(float64(i) / a.perSecond * float64(time.Second)))))
		r, sent := a.request(i), time.Since(began)
		if clients[r.from] == nil {
			clients[r.from] = r.via.From(r.from)
		}
		client := clients[r.from]
		underWay.Go(func() { a.note(a.send(client, r), i, sent) })
	}
	underWay.Wait()
}

var codePattern = regexp.MustCompile(`"code":"(\w+)"`)

var layers = map[string]string{"RATE_LIMIT_EXCEEDED": "zone", "LOCKED_OUT": "lockout", "CHALLENGE_REQUIRED": "challenge", "BANNED": "ban"}

const failure = "an error"

// send returns the layer that refused the request, if any. Honest clients solve a challenge, as a browser does.
func (a *actor) send(client *lab.Client, r request) (layer string) {
	patience, method := lab.Timeout, http.MethodGet
	if !a.honest() {
		patience = 5 * time.Second
	}
	if r.form != "" {
		method = http.MethodPost
		r.headers = append(r.headers, "Content-Type: application/x-www-form-urlencoded")
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	reply, err := client.Try(ctx, method, r.url, r.form, r.headers...)
	if a.honest() && strings.Contains(reply.Body, "CHALLENGE_REQUIRED") {
		a.mu.Lock()
		a.challenged++
		a.mu.Unlock()
		answer, _ := lab.Solve(reply) // a wrong one shows as a refusal
		reply, err = client.Try(ctx, method, r.url, r.form, append(r.headers, answer)...)
	}
	switch code := codePattern.FindStringSubmatch(reply.Body); {
	case ctx.Err() != nil && !strings.HasPrefix(r.url, siteURL):
		return "kernel drop"
	case err != nil || reply.Status >= http.StatusInternalServerError:
		return failure
	case code != nil:
		return cmp.Or(layers[code[1]], code[1])
	case reply.Status == http.StatusTooManyRequests:
		return "nginx's limit_req"
	}
	return ""
}

func (a *actor) note(layer string, i int, sent time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sent++
	switch known := slices.IndexFunc(a.stops, func(s stop) bool { return s.layer == layer }); {
	case layer == "":
		a.served++
	case layer == failure:
		a.errs++
	case known < 0:
		a.stops = append(a.stops, stop{layer, i, sent})
	case i < a.stops[known].requests:
		a.stops[known] = stop{layer, i, sent}
	}
}
