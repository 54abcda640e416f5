package nginxconf_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/nginxconf"
)

func TestAVariablePastTheCapsIsUnknown(t *testing.T) {
	var many, long, doubling strings.Builder
	for i := range 640 {
		fmt.Fprintf(&many, "h%d v%d; ", i, i)
	}
	for i := range 20_000 {
		fmt.Fprintf(&long, "map $host $v%d { default $v%d; }\n", i, i+1)
	}
	for i := range 100 {
		fmt.Fprintf(&doubling, "map $host $v%d { default $v%d$v%[2]d; }\n", i, i+1)
	}
	for name, maps := range map[string]string{"many values": "map $host $v0 { " + many.String() + "}", "a long chain": long.String(), "a chain that doubles": doubling.String()} {
		c := parse(t, maps+" server { }")
		values := c.Evaluate("$v0", nginxconf.Request{Site: c.HTTP.Setting("server")}).Values
		isUnknown := slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, nginxconf.Unknown) })
		if len(values) > 65 || !isUnknown {
			t.Errorf("%s: %d values, and unknown is %v", name, len(values), isUnknown)
		}
	}
}
