package nginxlog

import "encoding/binary"

const wordSize = 8

// A literal is text of a format. Most are a few bytes long, and are compared in one step.
type literal struct {
	text string
	// mask is zero for a text that is empty, or longer than a word.
	word, mask uint64
}

func newLiteral(text string) literal {
	if len(text) > wordSize {
		return literal{text: text}
	}
	var padded [wordSize]byte
	copy(padded[:], text)
	return literal{text: text, word: binary.LittleEndian.Uint64(padded[:]), mask: 1<<(8*len(text)) - 1}
}

func (l *literal) isAt(raw []byte, at int) bool {
	if l.mask != 0 && at+wordSize <= len(raw) {
		return binary.LittleEndian.Uint64(raw[at:])&l.mask == l.word
	}
	return hasAt(raw, at, l.text)
}

func hasAt(raw []byte, at int, text string) bool {
	return at+len(text) <= len(raw) && string(raw[at:at+len(text)]) == text
}
