package nginxlog

import (
	"slices"
	"strings"
)

// Lacking names the variables for the first need that is not met, or returns nothing.
func Lacking(needs [][]string, has func(variable string) bool) string {
	for _, variables := range needs {
		if !slices.ContainsFunc(variables, has) {
			return "$" + strings.Join(variables, " or $")
		}
	}
	return ""
}
