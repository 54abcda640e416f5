package waf

import (
	"bytes"
	"encoding/json"
	"mime"
	"mime/multipart"

	"github.com/corazawaf/coraza/v3/experimental/plugins/plugintypes"
	"github.com/corazawaf/coraza/v3/types"

	"github.com/edgeban/edgeban/internal/guard"
)

// bodyOf returns the part of the body that the rules are to see. It never waits for a stream or a file that is no form.
func (s *Settings) bodyOf(tx types.Transaction, r *guard.Request) ([]byte, *guard.Refusal) {
	if !r.HasBody() || !tx.IsRequestBodyAccessible() {
		return nil, nil
	}
	if r.IsUpload() {
		parts, refused := r.Upload(s.Body)
		if refused != nil || len(parts) == 0 {
			return nil, refused
		}
		return withoutFiles(r, parts)
	}
	parser := tx.(plugintypes.TransactionState).Variables().RequestBodyProcessor()
	isParsed := parser.Get() != "" || r.HTTP.Header.Get("Content-Type") == "" // which some frameworks take for a form
	if !isParsed && (r.HTTP.ContentLength < 0 || r.HTTP.ContentLength > s.Body.Text) {
		return nil, nil
	}
	text, refused := r.BodyUpTo(s.Body.Text)
	if refused != nil {
		return nil, refused
	}
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	if isParsed {
		return text, nil
	}
	// Many applications decode JSON whatever the Content-Type says.
	var value json.RawMessage
	if json.NewDecoder(bytes.NewReader(text)).Decode(&value) != nil || value[0] != '{' && value[0] != '[' {
		return nil, nil
	}
	parser.(interface{ Set(string) }).Set("JSON")
	return value, nil
}

func withoutFiles(r *guard.Request, parts []guard.Part) ([]byte, *guard.Refusal) {
	var text bytes.Buffer
	form := multipart.NewWriter(&text)
	_, params, _ := mime.ParseMediaType(r.HTTP.Header.Get("Content-Type")) // the parts were read by it
	if form.SetBoundary(params["boundary"]) != nil {
		return nil, guard.BadRequest(guard.MalformedRequest, "The form's boundary is malformed.")
	}
	// Writing to memory cannot fail.
	for _, p := range parts {
		part, _ := form.CreatePart(p.Header)
		_, _ = part.Write(p.Text)
		if p.FileName != "" && len(p.Text) > 0 { // to Coraza it was a file
			_ = form.WriteField(p.Name, string(p.Text))
		}
	}
	_ = form.Close()
	return text.Bytes(), nil
}
