package guard

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
)

// MaxUpload is the largest multipart form that is inspected, with its files.
const MaxUpload = 1 << 30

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
	r.OnEnd(func() { _ = file.Close() }) // nothing in it is wanted then
	if err := os.Remove(file.Name()); err != nil {
		return cannotSpool(err)
	}
	rest := r.HTTP.Body
	kept := &spoolWriter{file: file}
	refused := r.readParts(io.TeeReader(io.LimitReader(rest, MaxUpload+1), kept), limits.Text)
	r.HTTP.Body = ReadCloser{io.MultiReader(io.NewSectionReader(file, 0, kept.size), rest), rest}
	switch {
	case kept.err != nil:
		return cannotSpool(kept.err)
	case kept.size > MaxUpload:
		return tooLarge("The upload", MaxUpload)
	}
	return refused
}

// A spoolWriter keeps the disk's error apart from the client's.
type spoolWriter struct {
	file *os.File
	size int64
	err  error
}

func (w *spoolWriter) Write(text []byte) (int, error) {
	n, err := w.file.Write(text)
	w.size += int64(n)
	w.err = errors.Join(w.err, err)
	return n, err
}

func cannotSpool(err error) *Refusal {
	refused := CannotCheck()
	refused.Cause = err
	return refused
}
