package fail2ban

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/control"
)

// Usage lists the commands that a Client takes.
const Usage = `ping
status [JAIL]
banned [ADDR...]
get JAIL banip [SEPARATOR | --with-time]
get JAIL banned [ADDR...]
get JAIL bantime | findtime | maxretry
set JAIL banip | unbanip ADDR...
unban ADDR... | --all
reload [JAIL]`

// A Client answers fail2ban-client's commands by asking edgeban's daemon.
type Client struct {
	Socket string
	// Operator is the address that the operator is logged in from, if known.
	Operator string
	// Notes gathers what the daemon has to say besides.
	Notes []string
}

// An UnknownJail is told on standard output, as fail2ban does.
type UnknownJail string

func (u UnknownJail) Error() string {
	return fmt.Sprintf("Sorry but the jail '%s' does not exist", string(u))
}

var errUnknownCommand = errors.New("edgeban does not take that command of fail2ban's. It takes:\n" + Usage)

// Answer returns what fail2ban-client would print, without the last line break.
func (c *Client) Answer(ctx context.Context, command string, args []string) (string, error) {
	status, err := control.GetStatus.Call(ctx, c.Socket, control.None{})
	if err != nil {
		return "", err
	}
	var jails []string
	for _, j := range status.Jails {
		jails = append(jails, j.Name)
	}
	switch {
	case command == "ping":
		return "Server replied: pong", nil
	case command == "status" && len(args) == 0:
		return statusText(jails), nil
	case command == "banned":
		return c.banned(ctx, jails, args)
	case command == "unban" && len(args) > 0:
		return c.unban(ctx, jails, args)
	case command == "reload":
		return c.reload(ctx, jails, args)
	case len(args) == 0 || !slices.Contains([]string{"status", "get", "set"}, command):
		return "", errUnknownCommand
	}
	i := slices.Index(jails, args[0])
	if i < 0 {
		return "", UnknownJail(args[0])
	}
	if command == "set" {
		return c.set(ctx, args[0], args[1:])
	}
	detail, err := control.GetJail.Call(ctx, c.Socket, args[0])
	switch {
	case err != nil:
		return "", err
	case command == "status":
		return jailStatusText(status.Jails[i], detail), nil
	}
	return get(detail, args[1:])
}

func get(detail control.JailDetail, args []string) (string, error) {
	if len(args) == 0 {
		return "", errUnknownCommand
	}
	switch rest := args[1:]; args[0] {
	case "banip":
		return banListText(detail.Bans, append(rest, " ")[0]), nil
	case "banned":
		return bannedIn(detail, rest), nil
	case "bantime":
		return seconds(detail.BanTime), nil
	case "findtime":
		return seconds(detail.Window), nil
	case "maxretry":
		return strconv.Itoa(detail.Strikes), nil
	}
	return "", errUnknownCommand
}

func bannedIn(detail control.JailDetail, addresses []string) string {
	var answers []string
	for _, address := range addresses {
		answers = append(answers, strconv.Itoa(min(countCovering(detail.Bans, address), 1)))
	}
	switch len(addresses) {
	case 0:
		return quotedList(clientsOf(detail.Bans))
	case 1:
		return answers[0]
	}
	return list(answers)
}

// countCovering also finds the ban of the prefix by which an IPv6 address is counted.
func countCovering(bans []control.Entry, address string) (n int) {
	asked, _ := client.ParsePrefix(address) // what is no address is not banned
	for _, ban := range bans {
		if banned, _ := client.ParsePrefix(ban.Client); banned.Overlaps(asked) && banned.Bits() <= asked.Bits() {
			n++
		}
	}
	return n
}

func (c *Client) details(ctx context.Context, jails []string) (details []control.JailDetail, _ error) {
	for _, name := range jails {
		detail, err := control.GetJail.Call(ctx, c.Socket, name)
		if err != nil {
			return nil, err
		}
		details = append(details, detail)
	}
	return details, nil
}

func (c *Client) banned(ctx context.Context, jails, addresses []string) (string, error) {
	details, err := c.details(ctx, jails)
	if err != nil {
		return "", err
	}
	var items []string
	for _, address := range addresses {
		var banning []string
		for i, detail := range details {
			if countCovering(detail.Bans, address) > 0 {
				banning = append(banning, jails[i])
			}
		}
		items = append(items, quotedList(banning))
	}
	if len(addresses) == 0 {
		for i, detail := range details {
			items = append(items, fmt.Sprintf("{'%s': %s}", jails[i], quotedList(clientsOf(detail.Bans))))
		}
	}
	return list(items), nil
}

func (c *Client) set(ctx context.Context, jail string, args []string) (string, error) {
	endpoint := control.Ban
	switch {
	case len(args) < 2 || args[0] != "banip" && args[0] != "unbanip":
		return "", errUnknownCommand
	case args[0] == "unbanip":
		endpoint = control.Unban
	}
	addresses := slices.DeleteFunc(slices.Clone(args[1:]), func(arg string) bool { return arg == "--" })
	outcome, err := endpoint.Call(ctx, c.Socket, control.BanRequest{Clients: addresses, Jail: jail, Operator: c.Operator, Shown: 1})
	return strconv.Itoa(outcome.Count), c.take(outcome, err)
}

// unban counts as fail2ban does: a ban for each jail.
func (c *Client) unban(ctx context.Context, jails, addresses []string) (string, error) {
	before, err := c.countBans(ctx, jails)
	if err != nil {
		return "", err
	}
	request := control.BanRequest{Clients: addresses, All: addresses[0] == "--all", Shown: 1}
	outcome, err := control.Unban.Call(ctx, c.Socket, request)
	outcome.Notes = nil // fail2ban says nothing of an address that was not banned
	if err := c.take(outcome, err); err != nil {
		return "", err
	}
	after, err := c.countBans(ctx, jails)
	return strconv.Itoa(max(before-after, 0)), err
}

func (c *Client) countBans(ctx context.Context, jails []string) (n int, _ error) {
	details, err := c.details(ctx, jails)
	for _, detail := range details {
		n += len(detail.Bans)
	}
	return n, err
}

// reload takes all of the configuration, whichever jail is named.
func (c *Client) reload(ctx context.Context, jails, args []string) (string, error) {
	if slices.Contains(args, "--unban") {
		return "", errors.New("reload takes no --unban here: run unban --all afterwards")
	}
	outcome, err := control.Reload.Call(ctx, c.Socket, control.None{})
	if err := c.take(outcome, err); err != nil {
		return "", err
	}
	for _, arg := range args {
		if strings.HasPrefix(arg, "--") || slices.Contains(jails, arg) || slices.Contains(args, "--if-exists") {
			continue
		}
		if _, err := control.GetJail.Call(ctx, c.Socket, arg); err != nil {
			return "", UnknownJail(arg)
		}
	}
	return "OK", nil
}

func (c *Client) take(outcome control.Outcome, err error) error {
	c.Notes = append(c.Notes, outcome.Notes...)
	if err == nil && len(outcome.Failures) > 0 {
		return errors.New(strings.Join(outcome.Failures, "\n"))
	}
	return err
}
