// Package fail2ban speaks to fail2ban and for it: it fetches the bans that it has made, and words answers as its client does.
package fail2ban

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/ini"
)

// Database is where fail2ban keeps its bans, unless its dbfile says otherwise.
const Database = "/var/lib/fail2ban/fail2ban.sqlite3"

// ClientName is that of fail2ban's command, and of a link that makes edgeban stand in for it.
const ClientName = "fail2ban-client"

// Bans asks a running fail2ban, or else reads the database that a stopped one has left.
func Bans(ctx context.Context) ([]control.ImportedBan, error) {
	client := findClient()
	status, err := output(ctx, client, "status")
	if err != nil {
		return ReadDatabase(ctx, Database)
	}
	_, list, _ := strings.Cut(status, "Jail list:")
	var bans []control.ImportedBan
	for _, jail := range ini.List(list) {
		text, err := output(ctx, client, "get", jail, "banip", "--with-time")
		if err != nil {
			return nil, err
		}
		ofJail, err := parseBans(jail, text)
		if err != nil {
			return nil, err
		}
		bans = append(bans, ofJail...)
	}
	return bans, nil
}

// findClient passes over a link to edgeban itself.
func findClient() string {
	own, _ := os.Stat("/proc/self/exe")
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		path := filepath.Join(folder, ClientName)
		if info, err := os.Stat(path); err == nil && filepath.IsAbs(path) && !os.SameFile(info, own) {
			return path
		}
	}
	return ""
}

func output(ctx context.Context, program string, args ...string) (string, error) {
	var complaints bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Stderr = &complaints
	text, err := command.Output()
	if err != nil {
		lines := ini.SplitLines(strings.TrimSpace(complaints.String()))
		return "", fmt.Errorf("%s: %s", filepath.Base(program), cmp.Or(lines[len(lines)-1], err.Error()))
	}
	return string(text), nil
}

// timedBan is "203.0.113.9 	2026-01-02 15:04:05 + 600 = 2026-01-02 15:14:05", in the host's time.
var timedBan = regexp.MustCompile(`^(.*?)\s+(\S+ \S+) \+ (-?\d+)[.\d]* = `)

func parseBans(jail, text string) (bans []control.ImportedBan, _ error) {
	for line := range strings.Lines(strings.TrimSpace(text)) {
		m := timedBan.FindStringSubmatch(line)
		if m == nil {
			return nil, fmt.Errorf("%s lists a ban as %q, which is not understood: name its database with --database", ClientName, line)
		}
		at, err := time.ParseInLocation(time.DateTime, m[2], time.Local)
		if err != nil {
			return nil, err
		}
		seconds, _ := strconv.ParseFloat(m[3], 64) // they are digits
		bans = append(bans, banOf(m[1], jail, at, seconds))
	}
	return bans, nil
}

func banOf(client, jail string, at time.Time, seconds float64) control.ImportedBan {
	length := detector.Forever
	if seconds >= 0 && seconds < length.Seconds() {
		length = time.Duration(seconds) * time.Second
	}
	return control.ImportedBan{Client: client, Jail: jail, At: at, Until: at.Add(length)}
}

const (
	// query takes the latest ban of each address and jail, which is what fail2ban itself restores. The length -1 means for ever.
	query = `select json_object('client', ip, 'jail', jail, 'at', timeofban, 'seconds', bantime) from bips ` +
		`where bantime = -1 or bantime >= 0 and timeofban + bantime > cast(strftime('%s', 'now') as integer)`
	inPython = "import sqlite3, sys\nfor row in sqlite3.connect(sys.argv[1], uri=True).execute(sys.argv[2]): print(row[0])"
)

// ReadDatabase leaves SQLite to Python, which every host with fail2ban has.
func ReadDatabase(ctx context.Context, path string) ([]control.ImportedBan, error) {
	absolute, err := filepath.Abs(path)
	if _, statErr := os.Stat(path); errors.Join(err, statErr) != nil {
		return nil, fmt.Errorf("fail2ban does not answer, and its database cannot be read (%w): run this as root, or name its dbfile with --database", errors.Join(err, statErr))
	}
	address := url.URL{Scheme: "file", Path: absolute, RawQuery: "mode=ro"}
	rows, err := output(ctx, "python3", "-I", "-c", inPython, address.String(), query)
	if err != nil {
		return nil, fmt.Errorf("reading %s as a database of fail2ban 0.11 or later: %w", path, err)
	}
	bans, err := parseRows(rows)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return bans, nil
}

func parseRows(rows string) (bans []control.ImportedBan, _ error) {
	for line := range strings.Lines(rows) {
		var row struct {
			Client, Jail string
			At, Seconds  float64
		}
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			return nil, err
		}
		bans = append(bans, banOf(row.Client, row.Jail, time.Unix(int64(row.At), 0), row.Seconds))
	}
	return bans, nil
}
