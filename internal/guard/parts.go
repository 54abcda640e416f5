package guard

import (
	"bytes"
	"io"
	"mime"
	"mime/multipart"
	"net/textproto"
	"regexp"
)

// A Part is one of a multipart form. A file has no Text, unless some application could take it for a field.
type Part struct {
	Header         textproto.MIMEHeader
	Name, FileName string
	Text           []byte
}

// partOverhead stands for a part's boundary, so that empty parts fill the limit too.
const partOverhead = 80

func (r *Request) readParts(body io.Reader, limit int64) *Refusal {
	_, params, _ := mime.ParseMediaType(r.HTTP.Header.Get("Content-Type")) // without a boundary the reader fails
	boundaries := &occurrences{of: []byte("\n--" + params["boundary"]), tail: []byte("\n")}
	body = io.TeeReader(body, boundaries)
	reader := multipart.NewReader(body, params["boundary"])
	var read upload
	for {
		p, err := reader.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped one means that the body breaks off
			break
		} else if err != nil {
			return r.unreadable()
		}
		part := Part{Header: p.Header, Name: p.FormName(), FileName: p.FileName()}
		if !part.isSurelyFile() {
			if part.Text, err = io.ReadAll(io.LimitReader(p, limit)); err != nil {
				return r.unreadable()
			}
		}
		read.parts = append(read.parts, part)
		read.partsText += part.size()
		if read.partsText > limit {
			return tooLarge("The form, without its files,", limit)
		}
	}
	// PHP also finds parts after the last boundary, and after a bare line feed within a file.
	if _, err := io.Copy(io.Discard, body); err != nil || boundaries.count != len(read.parts)+1 {
		return r.unreadable()
	}
	r.upload = read
	return nil
}

// plainFile is how browsers and libraries mark a file. Applications disagree on the other ways.
var plainFile = regexp.MustCompile(`^form-data(; ?(name|filename)=("[^"\\]+"|[\w.-]+)){2}(; ?filename\*=[\w.%'-]+)?$`)

func (p Part) isSurelyFile() bool {
	dispositions := p.Header["Content-Disposition"]
	return p.FileName != "" && len(dispositions) == 1 && plainFile.MatchString(dispositions[0])
}

// occurrences counts a text in what is written to it.
type occurrences struct {
	of, tail []byte
	count    int
}

func (o *occurrences) Write(text []byte) (int, error) {
	o.tail = append(o.tail, text...)
	o.count += bytes.Count(o.tail, o.of)
	kept := o.tail[max(len(o.tail)-len(o.of)+1, 0):]
	o.tail = append(o.tail[:0], kept...)
	return len(text), nil
}

func (p Part) size() int64 {
	size := partOverhead + len(p.Text)
	for name, values := range p.Header {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	return int64(size)
}
