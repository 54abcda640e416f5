package jails

import (
	"fmt"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/filter/sshd"
	"github.com/edgeban/edgeban/internal/ini/value"
)

const usePatterns = "copy fail2ban's filter.d/sshd.conf and common.conf to use that"

// readBuiltIn reads a filter whose rules are code. It does not run with settings that it would have to pass over.
func (r *filterReader) readBuiltIn() *filter.Filter {
	if name, at := r.setting("builtin"); name != "sshd" {
		r.Mistake(at, fmt.Sprintf("builtin: %q is unknown: write sshd", name))
	}
	text, at := r.setting("mode")
	mode, err := value.OneOf("normal", "ddos", "extra", "aggressive")(text)
	if err != nil {
		r.Mistake(at, "mode: "+err.Error())
	}
	for option := range r.Options {
		if !slices.Contains([]string{"mode", "logtype", "journalmatch"}, option) {
			r.unsupported = append(r.unsupported, reader.Finding{Position: r.wantedAt, Message: "the built-in sshd filter has no option " + option + ": " + usePatterns})
		}
	}
	for _, key := range []string{"failregex", "ignoreregex", "prefregex"} {
		v := r.doc.Section("Definition").Value(key)
		if r.user != nil && r.user.Raw(key) != nil {
			v = r.user.Raw(key)
		}
		if v != nil && strings.TrimSpace(v.Text) != "" {
			r.unsupported = append(r.unsupported, reader.Finding{Position: v.Position, Message: "the built-in sshd filter takes no " + key + ": " + usePatterns})
		}
	}
	return sshd.New(r.Name, mode == "ddos" || mode == "aggressive")
}
