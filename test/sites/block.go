package sites

import (
	"fmt"
	"slices"
	"strings"
)

// A block is written with a directive on each line, and its blocks last.
type block struct {
	head       string
	directives []string
	blocks     []*block
}

func (b *block) add(format string, args ...any) {
	b.directives = append(b.directives, fmt.Sprintf(format, args...))
}

func (b *block) addFirst(directive string) { b.directives = slices.Insert(b.directives, 0, directive) }

func (b *block) has(name string) bool {
	return b != nil && slices.ContainsFunc(b.directives, func(d string) bool { return strings.HasPrefix(d, name) })
}

func (b *block) open(head string) *block {
	inner := &block{head: head}
	b.blocks = append(b.blocks, inner)
	return inner
}

func (b *block) body() []string {
	lines := slices.Clone(b.directives)
	for _, inner := range b.blocks {
		lines = append(lines, inner.head+" {")
		for _, line := range inner.body() {
			lines = append(lines, "    "+line)
		}
		lines = append(lines, "}")
	}
	return lines
}
