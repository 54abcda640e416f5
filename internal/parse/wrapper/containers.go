package wrapper

import (
	"bytes"
	"encoding/json"
	"strings"
	"time"
)

var space = []byte(" ")

// cutDocker reads the json-file driver's line. A piece that is not the last has no line break.
func cutDocker(raw []byte, line *Line) (last bool, _ error) {
	var entry struct {
		Log, Stream string
		Time        time.Time
	}
	if json.Unmarshal(raw, &entry) != nil || !line.setStream(entry.Stream) {
		return false, ErrMismatch
	}
	text, last := strings.CutSuffix(entry.Log, "\n")
	if last {
		text = strings.TrimSuffix(text, "\r")
	}
	line.Text = []byte(text)
	line.Time = entry.Time
	line.Zoned = true
	return last, nil
}

// cutCRI reads "TIME stdout F text", in which P in place of F marks a piece that is not the last.
func cutCRI(raw []byte, line *Line) (last bool, _ error) {
	rest, err := cutTimeAndStream(raw, line)
	tags, text, _ := bytes.Cut(rest, space)
	mark, _, _ := bytes.Cut(tags, []byte(":"))
	if err != nil || string(mark) != "F" && string(mark) != "P" {
		return false, ErrMismatch
	}
	line.Text = text
	return string(mark) == "F", nil
}

func cutTimeAndStream(raw []byte, line *Line) (rest []byte, _ error) {
	stamp, rest, _ := bytes.Cut(raw, space)
	stream, rest, _ := bytes.Cut(rest, space)
	if line.Time.UnmarshalText(stamp) != nil || !line.setStream(string(stream)) {
		return nil, ErrMismatch
	}
	line.Zoned = true
	return rest, nil
}

func (l *Line) setStream(name string) (known bool) {
	if name == "stderr" {
		l.Stream = Errors
	}
	return name == "stderr" || name == "stdout"
}
