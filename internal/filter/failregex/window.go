package failregex

import (
	"bytes"
	"slices"
)

// maxWindow bounds the text that is searched for each line. Older lines make room.
const maxWindow = 128 << 10

// A window is the last lines of a log, for a filter with maxlines. Each ends in a line break.
type window struct{ text []byte }

// add returns all the lines.
func (w *window) add(line []byte, most int) []byte {
	w.text = append(w.text, line...)
	w.text = append(w.text, '\n')
	for lines := bytes.Count(w.text, []byte("\n")); lines > most || lines > 1 && len(w.text) > maxWindow; lines-- {
		w.text = w.text[bytes.IndexByte(w.text, '\n')+1:]
	}
	return w.text
}

// take removes and returns the lines of a match, so that they count once. Those within the groups of <SKIPLINES> stay.
func (w *window) take(groups, skips []int) (taken []byte) {
	var kept []byte
	start := 0
	for line := range bytes.Lines(w.text) {
		end := start + len(line)
		isSkipped := func(g int) bool { return groups[2*g] <= start && end <= groups[2*g+1] }
		// A match that begins at a line break begins with the next line.
		if end-1 <= groups[0] || groups[1] <= start || slices.ContainsFunc(skips, isSkipped) {
			kept = append(kept, line...)
		} else {
			taken = append(taken, line...)
		}
		start = end
	}
	w.text = kept
	return taken
}
