package fail2ban

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/source"
	"github.com/edgeban/edgeban/internal/source/journal"
)

// Scripts read these texts, so each has the spaces, tabs and quotes of fail2ban 1.0.

func statusText(jails []string) string {
	return fmt.Sprintf("Status\n|- Number of jail:\t%d\n`- Jail list:\t%s", len(jails), strings.Join(slices.Sorted(slices.Values(jails)), ", "))
}

func jailStatusText(status control.JailStatus, detail control.JailDetail) string {
	logs := "File list:\t" + strings.Join(detail.Logs, " ")
	if len(detail.Logs) == 1 && strings.HasPrefix(detail.Logs[0], source.JournalPrefix) {
		query, _ := journal.ParseQuery(detail.Logs[0]) // the daemon has
		logs = "Journal matches:\t" + query.Match()
	}
	return strings.Join([]string{
		"Status for the jail: " + status.Name,
		"|- Filter",
		fmt.Sprint("|  |- Currently failed:\t", detail.Failing),
		fmt.Sprint("|  |- Total failed:\t", status.Strikes),
		"|  `- " + logs,
		"`- Actions",
		fmt.Sprint("   |- Currently banned:\t", len(detail.Bans)),
		fmt.Sprint("   |- Total banned:\t", max(detail.TotalBans, len(detail.Bans))),
		"   `- Banned IP list:\t" + strings.Join(clientsOf(detail.Bans), " "),
	}, "\n")
}

func clientsOf(bans []control.Entry) (clients []string) {
	for _, ban := range bans {
		clients = append(clients, ban.Client)
	}
	return clients
}

// never is the end that fail2ban shows for a ban without one.
var never = time.Date(9999, 12, 31, 23, 59, 59, 0, time.Local)

func endOf(ban control.Entry) time.Time {
	if ban.Until == nil {
		return never
	}
	return ban.Until.Local()
}

func banListText(bans []control.Entry, option string) string {
	if option != "--with-time" {
		return strings.Join(clientsOf(bans), option)
	}
	var lines []string
	for _, ban := range bans {
		length := seconds(endOf(ban).Sub(ban.At))
		lines = append(lines, fmt.Sprintf("%s \t%s + %s = %s", ban.Client, ban.At.Local().Format(time.DateTime), length, endOf(ban).Format(time.DateTime)))
	}
	return strings.Join(lines, "\n")
}

func seconds(length time.Duration) string {
	if length >= detector.Forever {
		return "-1"
	}
	return fmt.Sprint(int64(length.Seconds()))
}

// list is a list as Python prints one.
func list(items []string) string { return "[" + strings.Join(items, ", ") + "]" }

// quotedList takes names and addresses, in which no quote can stand.
func quotedList(texts []string) string {
	var items []string
	for _, text := range texts {
		items = append(items, "'"+text+"'")
	}
	return list(items)
}
