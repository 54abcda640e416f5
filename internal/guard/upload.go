package guard

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// MaxUpload is the largest multipart form that is inspected, with its files.
	MaxUpload = 1 << 30
	// maxSpooled bounds the disk that all uploads take together, since the state is on the same one.
	maxSpooled = 2 * MaxUpload
)

// spooled counts the bytes that have arrived, and not those that are announced, which would cost a client nothing.
var spooled atomic.Int64

// BodyLimits say how an inspection reads a body.
type BodyLimits struct {
	// Text is the most that it looks at. The files of an upload do not count.
	Text int64
	// Folder holds a larger upload meanwhile, since a field may come after any file.
	Folder string
}

type upload struct {
	parts []Part
	// partsText is the size of their headers and texts.
	partsText int64
}

// IsUpload reports whether the request says that it is a multipart form. It is as lenient as applications are.
func (r *Request) IsUpload() bool {
	return strings.HasPrefix(strings.ToLower(r.HTTP.Header.Get("Content-Type")), "multipart/form-data")
}

// Upload reads a multipart form, and leaves it whole for the application unless the refusal has a Cause.
func (r *Request) Upload(limits BodyLimits) ([]Part, *Refusal) {
	if r.parts != nil && r.partsText <= limits.Text {
		return r.parts, nil
	}
	text, refused := r.BodyUpTo(limits.Text)
	switch {
	case refused == nil && len(text) == 0:
		return nil, nil
	case refused == nil:
		refused = r.readParts(bytes.NewReader(text), limits.Text)
	case refused.Code != BodyTooLarge:
	case r.HTTP.ContentLength > MaxUpload:
		refused = tooLarge("The upload", MaxUpload)
	default:
		refused = r.spool(limits)
	}
	return r.parts, refused
}

// spool reads the parts by way of a file that has no name.
func (r *Request) spool(limits BodyLimits) *Refusal {
	file, err := os.CreateTemp(limits.Folder, "upload-")
	if err != nil {
		return cannotSpool(err)
	}
	rest := r.HTTP.Body
	kept := &spooler{body: io.LimitReader(rest, MaxUpload+1), file: file}
	r.OnEnd(kept.close)
	if err := os.Remove(file.Name()); err != nil {
		return cannotSpool(err)
	}
	refused := r.readParts(kept, limits.Text)
	r.HTTP.Body = ReadCloser{io.MultiReader(io.NewSectionReader(file, 0, kept.size), rest), rest}
	switch {
	case kept.diskErr != nil:
		return cannotSpool(kept.diskErr)
	case kept.size > MaxUpload:
		return tooLarge("The upload", MaxUpload)
	case kept.lackedRoom:
		return tooManyUploads()
	}
	return refused
}

// A spooler copies to a file what is read from a body. It keeps the disk's faults apart from the client's.
type spooler struct {
	body       io.Reader
	file       *os.File
	size       int64
	diskErr    error
	lackedRoom bool
}

// Read takes its room first. Without room it reads nothing, so a route that only detects can still pass the body on.
func (s *spooler) Read(text []byte) (int, error) {
	room := int64(len(text))
	total := spooled.Add(room)
	if total > maxSpooled {
		spooled.Add(-room)
		s.lackedRoom = true
		return 0, errors.New("uploads take all their room")
	}
	n, err := s.body.Read(text)
	spooled.Add(int64(n) - room)
	s.size += int64(n)
	if _, diskErr := s.file.Write(text[:n]); diskErr != nil {
		s.diskErr = diskErr
		return n, diskErr
	}
	return n, err
}

func (s *spooler) close() {
	_ = s.file.Close() // nothing in it is wanted now
	spooled.Add(-s.size)
}

func tooManyUploads() *Refusal {
	return &Refusal{Status: http.StatusServiceUnavailable, Code: Overloaded, Message: "Too many large uploads are under way. Try again later.", Wait: 10 * time.Second}
}

func cannotSpool(err error) *Refusal {
	refused := CannotCheck()
	refused.Cause = err
	return refused
}
