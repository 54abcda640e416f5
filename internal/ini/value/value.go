// Package value reads the plain values of settings. Each error says what to write instead.
package value

import (
	"fmt"
	"path/filepath"
	"strings"
)

// Path reads an absolute one.
func Path(text string) (string, error) {
	if !filepath.IsAbs(text) || strings.Contains(text, "\n") || strings.Contains(text, " #") {
		return "", fmt.Errorf("%q is no absolute path: begin it with a slash", text)
	}
	return filepath.Clean(text), nil
}
