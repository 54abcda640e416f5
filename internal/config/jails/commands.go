package jails

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/action"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
)

// This file reads the files of action.d.

// secretKey matches the names of the settings whose values are kept out of messages.
var secretKey = regexp.MustCompile(`key|token|pass|secret|auth|webhook`)

// A commandReader reads one action as one jail calls for it.
type commandReader struct {
	*reader.Loader
	doc     *ini.Document
	options map[string]string
}

func readCommand(l *reader.Loader, named reader.Invocation, jailName string, wantedAt ini.Position) (_ action.Command, sound bool) {
	name := strings.TrimSuffix(named.Name, ".conf")
	r := commandReader{l, &ini.Document{Comment: ini.SemicolonComment}, map[string]string{"name": jailName, "actname": name}}
	maps.Copy(r.options, named.Options)
	if !l.AddLayers(r.doc, filepath.Join(reader.ActionFolder, name)) {
		l.Mistake(wantedAt, fmt.Sprintf("there is no action %q in %s: copy it from fail2ban's action.d, with the files that it includes", name, filepath.Join(l.Dir, reader.ActionFolder)))
		return action.Command{}, false
	}
	before := len(l.Mistakes)
	command := action.Command{Name: r.options["actname"], Timeout: time.Minute, IPv4: r.scripts("inet4"), IPv6: r.scripts("inet6")}
	if text, at := r.text("timeout", r.options); text != "" {
		var err error
		command.Timeout, err = duration.ParseWindow(text)
		if err != nil {
			l.Mistake(at, "timeout: "+err.Error())
		}
	}
	onlyNew, _ := r.text("norestored", r.options)
	command.OnlyNew, _ = value.Bool(onlyNew) // anything else means no
	if command.IPv4.Ban.Empty() && command.IPv4.Unban.Empty() && len(l.Mistakes) == before {
		l.Warn(wantedAt, fmt.Sprintf("the action %s does nothing, since it has no actionban in [Definition]", name))
	}
	return command, true
}

// scripts takes what [Init?family=inet6] and its like say over all else.
func (r commandReader) scripts(family string) action.Scripts {
	options := maps.Clone(r.options)
	for _, section := range r.doc.Sections {
		if !strings.HasSuffix(strings.ToLower(section.Name), "?family="+family) {
			continue
		}
		for _, v := range section.Values {
			options[v.Key] = r.expand(v, r.options, false)
		}
	}
	return action.Scripts{Start: r.script("actionstart", options), Ban: r.script("actionban", options), Unban: r.script("actionunban", options)}
}

func (r commandReader) script(key string, options map[string]string) action.Script {
	text, at := r.text(key, options)
	script, err := action.Compile(text, r.secrets(options))
	if err != nil {
		r.Mistake(at, key+": "+err.Error())
	}
	return script
}

func (r commandReader) text(key string, options map[string]string) (string, ini.Position) {
	v := (&reader.Scope{Doc: r.doc}).Latest(key, options, ini.Position{File: filepath.Join(r.Dir, reader.ActionFolder, r.options["actname"])})
	if v == nil {
		return "", ini.Position{}
	}
	return r.expand(v, options, true), v.Position
}

func (r commandReader) expand(v *ini.Value, options map[string]string, tags bool) string {
	short, _, _ := strings.Cut(hostName(), ".")
	fallbacks := map[string]string{"br": "\n", "sp": " ", "fq-hostname": hostName(), "sh-hostname": short}
	scope := reader.Scope{Doc: r.doc, Section: "Definition", Options: options, Fallbacks: fallbacks, Tags: tags, Used: map[string]bool{}}
	text, err := scope.Expand(v.Text, v)
	if err != nil {
		r.Mistake(v.Position, v.Key+": "+err.Error())
		return ""
	}
	return text
}

func (r commandReader) secrets(options map[string]string) (secrets []string) {
	add := func(key, text string) {
		if secretKey.MatchString(key) && text != "" {
			secrets = append(secrets, text)
		}
	}
	for key, text := range options {
		add(key, text)
	}
	for _, section := range r.doc.Sections {
		for _, v := range section.Values {
			add(v.Key, v.Text)
		}
	}
	return secrets
}

func hostName() string {
	name, _ := os.Hostname() // uname cannot fail on Linux
	return cmp.Or(name, "localhost")
}
