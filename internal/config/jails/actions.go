package jails

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/action"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/mail"
)

// This file sorts a jail's actions: into edgeban's own drop, mail, and commands.

var (
	firewallAction = regexp.MustCompile(`^(?i)(nftables|iptables|firewallcmd|ufw)`)
	// stockFirewallAction matches those of them that come with fail2ban.
	stockFirewallAction = regexp.MustCompile(`^(?i)(ufw|(nftables|iptables|firewallcmd)(-(allports|multiport|ipset|new|rich|xt_recent).*)?)$`)
	actionName          = regexp.MustCompile(`^[\w./+-]+$`)
	// mailAction matches only fail2ban's own, since one of the operator's, such as mailgun, is a command.
	mailAction = regexp.MustCompile(`^(?i)(smtp\.py|(send)?mail(-buffered|-lines|-geoip-lines|-whois(-lines|-\w*matches)?)?)$`)
)

// readActions returns what keeps a jail from running.
func readActions(s *reader.Section, j *jail.Settings, host *Host) (unsupported []reader.Finding) {
	key := "action"
	s.Raw("banaction")
	if s.Raw(key) == nil {
		key = "banaction"
	}
	var actions []reader.Invocation
	reader.Key(s, key, &actions, reader.ParseInvocations)
	if s.Raw(key) == nil {
		return nil
	}
	var ports []string
	acts := mayAct(s, key, j)
	for _, a := range actions {
		isFirewall := firewallAction.MatchString(a.Name)
		// From here on a name may be a piece of a secret, so none is quoted.
		if acts && !isFirewall && !actionName.MatchString(a.Name) {
			s.Warn(s.At(key), "an action is not understood, so neither it nor those behind it run: write NAME[option=value], with square brackets")
			acts = false
		}
		if acts && host.RunActions && isFirewall && !stockFirewallAction.MatchString(a.Name) {
			s.Warn(s.At(key), fmt.Sprintf("the action %s stands for edgeban's own drop, because of how its name begins: if its commands are to run, rename it", a.Name))
		}
		switch {
		case !isFirewall && !acts:
		case mailAction.MatchString(a.Name):
			addMail(s, key, a, j, host)
		case !isFirewall:
			addCommand(s, key, a, j, host)
		case letsIn(a):
			unsupported = append(unsupported, reader.Finding{Position: s.At(key), Message: "an action that lets clients in is not supported"})
		case closesAllPorts(a):
			ports = append(ports, string(banner.AllPorts))
		default:
			ports = append(ports, cmp.Or(a.Options["port"], string(j.Ports)))
		}
	}
	setPorts(s, key, j, ports)
	return unsupported
}

// mayAct is false of a jail that is being tried out, and of one that challenges, since a command may shut out whom that lets back in.
// One that has no firewall action also observes, but is there for its actions.
func mayAct(s *reader.Section, key string, j *jail.Settings) bool {
	if j.Enabled && j.Enforce == banner.Challenge && s.Own.Value(key) != nil {
		s.Warn(s.At(key), fmt.Sprintf("[%s] only challenges, so it runs no action", j.Name))
	}
	return j.Enabled && j.Enforce != banner.Observe && j.Enforce != banner.Challenge && !s.WithoutSecrets
}

func letsIn(a reader.Invocation) bool {
	return strings.EqualFold(a.Options["blocktype"], "RETURN") || strings.EqualFold(a.Options["blocktype"], "ACCEPT")
}

func closesAllPorts(a reader.Invocation) bool {
	if strings.EqualFold(a.Name, "ufw") {
		return a.Options["application"] == ""
	}
	return strings.Contains(strings.ToLower(a.Name), "allports") || strings.EqualFold(a.Options["type"], "allports")
}

func setPorts(s *reader.Section, key string, j *jail.Settings, ports []string) {
	if len(ports) == 0 && s.Raw("enforce") == nil && j.Enforce != banner.Challenge {
		j.Enforce = banner.Observe
		outcome := "it only observes"
		if len(j.Actions.Commands) > 0 {
			outcome = "it runs its commands and otherwise only observes"
		}
		s.Warn(s.At(key), fmt.Sprintf("[%s] has no firewall action, so %s: add enforce = drop, or enforce = http behind a CDN", j.Name, outcome))
	} else if parsed, err := banner.ParsePorts(strings.Join(ports, ",")); err == nil {
		j.Ports = parsed
	} else if len(ports) > 0 {
		s.Mistake(s.At(key), key+": "+err.Error())
	}
}

func addMail(s *reader.Section, key string, a reader.Invocation, j *jail.Settings, host *Host) {
	if host.Mail.Server == nil {
		s.Warn(s.At(key), fmt.Sprintf("the action %s sends no mail: set smtp_url in [alerts], such as smtp://localhost", a.Name))
		return
	}
	fill := strings.NewReplacer("<fq-hostname>", hostName(), "<sh-hostname>", hostName())
	to, err := mail.ParseAddresses(fill.Replace(a.Options["dest"]))
	from, fromErr := mail.ParseAddresses(fill.Replace(a.Options["sender"]))
	if err = cmp.Or(err, fromErr); err != nil {
		s.Warn(s.At(key), fmt.Sprintf("the action %s sends no mail, since %v", a.Name, err))
		return
	}
	// root is whom fail2ban writes to if nobody has said otherwise.
	root, _ := mail.ParseAddresses("root")
	if len(to) == 0 || slices.Equal(to, root) {
		to = root
		if len(host.Mail.To) > 0 {
			to = host.Mail.To
		}
	}
	withLines := strings.HasSuffix(a.Name, "lines") || strings.HasSuffix(a.Name, "matches") || a.Options["matches"] != ""
	j.Actions.Mails = append(j.Actions.Mails, action.Mail{From: cmp.Or(from...), To: to, WithLines: withLines})
}

func addCommand(s *reader.Section, key string, a reader.Invocation, j *jail.Settings, host *Host) {
	if !host.RunActions {
		s.Warn(s.At(key), fmt.Sprintf("the action %s is not run: set run_actions = true in [daemon]", a.Name))
		return
	}
	if strings.HasSuffix(a.Name, ".py") {
		s.Warn(s.At(key), fmt.Sprintf("the action %s is not run, since it is Python for fail2ban's server: write it as a command", a.Name))
		return
	}
	command, found := readCommand(s.Loader, a, j.Name, s.At(key))
	if !found {
		return
	}
	for n := 2; slices.ContainsFunc(j.Actions.Commands, func(c action.Command) bool { return c.Name == command.Name }); n++ {
		command.Name = fmt.Sprint(a.Name, "#", n)
	}
	j.Actions.Commands = append(j.Actions.Commands, command)
}

// usesCaptures reports whether any of a jail's commands asks for what its filter takes from a line.
func usesCaptures(actions action.Jail) bool {
	scripts := []action.Script{actions.Ignore}
	for _, c := range actions.Commands {
		scripts = append(scripts, c.IPv4.Ban, c.IPv4.Unban, c.IPv6.Ban, c.IPv6.Unban)
	}
	return slices.ContainsFunc(scripts, action.Script.UsesCaptures)
}
