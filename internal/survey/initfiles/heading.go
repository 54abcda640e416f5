package initfiles

import (
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/edgeban/edgeban/internal/ini"
)

const signature = "# Written by edgeban init, from nginx's configuration.\n"

func withHeading(body string) string {
	return fmt.Sprintf("%s# edgeban init --update rewrites it, so put your own settings in another file. Checksum %08x.\n%s",
		signature, crc32.ChecksumIEEE([]byte(body)), body)
}

// An Author is who wrote a file that has the name of one of init's.
type Author int

// The authors. A file without a checksum counts as edited.
const (
	Operator Author = iota
	InitThenOperator
	Init
)

// AuthorOf goes by the heading.
func AuthorOf(text string) Author {
	text = strings.Join(ini.SplitLines(text), "\n")
	rest, signed := strings.CutPrefix(text, signature)
	_, body, _ := strings.Cut(rest, "\n")
	switch {
	case text == withHeading(body):
		return Init
	case signed || strings.Contains(text, "\n"+signature):
		return InitThenOperator
	}
	return Operator
}
