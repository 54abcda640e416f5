package replay

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"github.com/edgeban/edgeban/internal/source"
)

const bufferSize = 256 << 10

// An Input is a log, plain or compressed with gzip, read in batches of whole lines.
type Input struct {
	Name   string
	reader *bufio.Reader
	// taken is how much of the reader's buffer the last batch still uses.
	taken    int
	skipping bool
}

// NewInput begins to read a log.
func NewInput(name string, r io.Reader) (*Input, error) {
	in := &Input{Name: name, reader: bufio.NewReaderSize(r, bufferSize)}
	if magic, _ := in.reader.Peek(2); string(magic) == "\x1f\x8b" { // Next meets any error again
		plain, err := gzip.NewReader(in.reader)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", name, err)
		}
		in.reader = bufio.NewReaderSize(plain, bufferSize)
	}
	return in, nil
}

// Next returns the next lines, which are valid until it is called again, or io.EOF.
// After any other error it returns what could be read before it, too.
func (in *Input) Next() (source.Batch, error) {
	_, _ = in.reader.Discard(in.taken) // they are in the buffer
	text, err := in.reader.Peek(bufferSize)
	in.taken = len(text)
	if len(text) == 0 && errors.Is(err, io.EOF) {
		return source.Batch{}, io.EOF
	}
	batch := source.Batch{Path: in.Name, Backlog: true, Data: text}
	if in.skipping {
		var ended bool
		_, batch.Data, ended = bytes.Cut(text, []byte("\n"))
		in.skipping = !ended
	}
	if errors.Is(err, io.EOF) {
		return batch, nil
	}
	whole := bytes.LastIndexByte(batch.Data, '\n') + 1
	if unfinished := len(batch.Data) - whole; unfinished > source.MaxLine+len("\r") {
		batch.Dropped, in.skipping = 1, true
	} else {
		in.taken -= unfinished
	}
	batch.Data = batch.Data[:whole]
	if err != nil {
		return batch, fmt.Errorf("reading %s: %w", in.Name, err)
	}
	return batch, nil
}
