package alert

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/mail"
)

// Alertmanager forgets an alert that is not repeated.
const reminderInterval, reminderLife = time.Minute, 4 * time.Minute

// A receiver can be named in stored alerts and in messages without giving its address away.
type receiver struct {
	Receiver
	id, name string
	mail     mail.Settings
}

func receiversOf(settings Settings) (receivers []receiver) {
	for _, r := range settings.Receivers {
		u, _ := url.Parse(r.URL) // the configuration has
		receivers = append(receivers, receiver{r, fmt.Sprintf("%.6x", sha256.Sum256([]byte(string(r.Kind)+r.URL))), fmt.Sprintf("the %s at %s", r.Kind, u.Host), settings.Mail})
	}
	return receivers
}

type webhookMessage struct {
	Status string `json:"status"`
	ID
	Summary string    `json:"summary"`
	Began   time.Time `json:"began"`
	Ended   time.Time `json:"ended,omitzero"`
	Node    string    `json:"node"`
	Text    string    `json:"text"`
}

type slackMessage struct {
	Text string `json:"text"`
}

type alertmanagerMessage struct {
	Labels struct {
		Name   Name   `json:"alertname"`
		Source string `json:"source"`
		Route  string `json:"route,omitempty"`
		Node   string `json:"node,omitempty"`
	} `json:"labels"`
	Annotations struct {
		Summary string `json:"summary"`
	} `json:"annotations"`
	StartsAt time.Time `json:"startsAt"`
	EndsAt   time.Time `json:"endsAt"`
}

var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func (r receiver) send(ctx context.Context, a Alert, node string, now time.Time) error {
	status := "firing"
	text := fmt.Sprintf("%s: %s", a.Name, a.Summary)
	if !a.firing() {
		status = "resolved"
		text = fmt.Sprintf("Resolved after %s: %s", duration.Format(a.Ended.Sub(a.Began)), text)
	}
	switch r.Kind {
	case Mail:
		subject := fmt.Sprintf("[edgeban] %s on %s: %s", status, node, a.Name)
		return r.mail.Server.Send(ctx, mail.Message{From: cmp.Or(r.mail.From, "edgeban@"+node), To: r.mail.To, Subject: subject, Body: text + "\n"})
	case Slack:
		return post(ctx, r.URL, slackMessage{slackEscaper.Replace(text)})
	case Alertmanager:
		m := alertmanagerMessage{StartsAt: a.Began, EndsAt: cmp.Or(a.Ended, now.Add(reminderLife))}
		m.Labels.Name = a.Name
		m.Labels.Source = "edgeban"
		m.Labels.Route = a.Route
		m.Annotations.Summary = a.Summary
		if a.own { // or it would merge with another host's, and end with that
			m.Labels.Node = node
		}
		const api = "/api/v2/alerts"
		u, _ := url.Parse(r.URL) // the configuration has
		u.Path = strings.TrimSuffix(strings.TrimSuffix(u.Path, "/"), api) + api
		return post(ctx, u.String(), []alertmanagerMessage{m})
	}
	return post(ctx, r.URL, webhookMessage{status, a.ID, a.Summary, a.Began, a.Ended, node, text})
}

// A redirect would turn the POST into a GET, which succeeds and tells nobody.
var poster = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

func post[T any](ctx context.Context, address string, message T) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return errors.Unwrap(err) // the outer error quotes the address
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := poster.Do(request)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answers with status %d", response.StatusCode)
	}
	return nil
}
