package action

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/mail"
)

const (
	// The first ban after a quiet time is told after gatherTime. The pause before the next mail then
	// doubles from firstPause to longestPause, for as long as bans keep coming.
	gatherTime               = 2 * time.Second
	firstPause, longestPause = time.Minute, time.Hour
	// maxListed is how many bans a mail names. The others are counted.
	maxListed   = 100
	sendTimeout = 30 * time.Second
)

// A mailer gathers the bans for each set of recipients, over all jails.
type mailer struct {
	runner *Runner

	mu      sync.Mutex
	digests map[digestKey]*digest
	sending sync.WaitGroup
}

type digestKey struct{ from, to string }

// A digest exists from a ban until a pause has passed without one.
type digest struct {
	message mail.Message
	listed  []Ban
	count   int
	pause   time.Duration
	// timer is nil once the daemon stops.
	timer *time.Timer
}

func (m *mailer) add(ban Ban, action Mail, settings *Settings) {
	message := mail.Message{From: cmp.Or(settings.Mail.From, action.From, "edgeban@"+settings.Node), To: action.To}
	if len(message.To) == 0 {
		message.To = settings.Mail.To
	}
	if !action.WithLines {
		ban.Lines = nil
	}
	key := digestKey{message.From, strings.Join(message.To, ",")}
	m.mu.Lock()
	defer m.mu.Unlock()
	d := m.digests[key]
	if d == nil {
		d = &digest{message: message, pause: firstPause}
		m.digests[key] = d
		m.sending.Add(1)
		d.timer = time.AfterFunc(gatherTime, func() { m.send(key, d) })
	}
	d.count++
	if len(d.listed) < maxListed {
		d.listed = append(d.listed, ban)
	}
}

// send keeps what it could not deliver for the next mail.
func (m *mailer) send(key digestKey, d *digest) {
	defer m.sending.Done()
	settings := m.runner.settings.Load()
	m.mu.Lock()
	listed, count := d.listed, d.count
	if count == 0 || settings.Mail.Server == nil {
		delete(m.digests, key)
		m.mu.Unlock()
		return
	}
	m.mu.Unlock()
	ctx, cancel := context.WithTimeout(m.runner.ctx, sendTimeout)
	defer cancel()
	err := settings.Mail.Server.Send(ctx, compose(d.message, listed, count, settings.Node))
	m.mu.Lock()
	defer m.mu.Unlock()
	pause := firstPause
	if err != nil {
		m.runner.Notices.Note(health.Problem{Kind: health.Mail, Subject: key.to, Message: fmt.Sprintf(
			"mail about bans does not reach %s, which is tried again each minute: %v", settings.Mail.Server.Host, err)})
	} else {
		d.listed = d.listed[len(listed):]
		d.count -= count
		pause = d.pause
		d.pause = min(2*d.pause, longestPause)
	}
	if d.timer != nil {
		m.sending.Add(1)
		d.timer.Reset(pause)
	}
}

// flush sends what waits, and returns once no mail is under way.
func (m *mailer) flush() {
	m.mu.Lock()
	for key, d := range m.digests {
		if d.timer.Stop() {
			go m.send(key, d)
		}
		d.timer = nil
	}
	m.mu.Unlock()
	m.sending.Wait()
}

func compose(message mail.Message, listed []Ban, count int, node string) mail.Message {
	var body strings.Builder
	jails := map[string]bool{}
	for _, ban := range listed {
		jails[ban.Jail] = true
		length := "for " + duration.Format(ban.Until.Sub(ban.At))
		if ban.isPermanent() {
			length = "forever"
		}
		fmt.Fprintf(&body, "%s was banned by [%s] at %s, %s: %s\n", client.Name(ban.Client), ban.Jail, ban.At.Local().Format(time.DateTime+" MST"), length, ban.Reason)
		for _, line := range ban.Lines {
			fmt.Fprintf(&body, "  | %s\n", line)
		}
	}
	if more := count - len(listed); more > 0 {
		fmt.Fprintf(&body, "... and %d more\n", more)
	}
	fmt.Fprintf(&body, "\nOn %s, edgeban list shows the bans in force, and edgeban unban ADDRESS lifts one.\n", node)
	who := fmt.Sprintf("%d clients", count)
	if count == 1 && len(listed) == 1 {
		who = client.Name(listed[0].Client)
	}
	message.Subject = fmt.Sprintf("[edgeban] %s: banned %s on %s", strings.Join(slices.Sorted(maps.Keys(jails)), ", "), who, node)
	message.Body = body.String()
	return message
}
