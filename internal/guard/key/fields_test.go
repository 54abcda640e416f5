package key

import (
	"bytes"
	"encoding/json"
	"errors"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"unicode/utf8"
)

func FuzzOtherFieldsOfABodyCannotChangeAKey(f *testing.F) {
	f.Add("sam", "password", `&user=x;"user":"y"`+"\r\n--b\r\n")
	f.Add("ſam ", "user[]", "{")
	f.Fuzz(func(t *testing.T, user, name, value string) {
		var parts bytes.Buffer
		writer := multipart.NewWriter(&parts)
		if err := errors.Join(writer.WriteField(name, value), writer.WriteField("user", user), writer.Close()); err != nil {
			t.Fatal(err)
		}
		asJSON, _ := json.Marshal(map[string]string{name: value, "user": user})
		for media, body := range map[string]string{
			writer.FormDataContentType(): parts.String(), "application/json": string(asJSON),
			"application/x-www-form-urlencoded": url.Values{name: {value}, "user": {user}}.Encode(),
		} {
			header := http.Header{"Content-Type": {media}}
			// Several values that differ are refused, so it is enough that the application's is among them.
			if values, err := bodyValues(header, []byte(body), "user"); err == nil && utf8.ValidString(user) && !slices.Contains(values, user) {
				t.Fatalf("%q is read as %q", body, values)
			}
			_, _ = bodyValues(header, []byte(value), name) // must not panic
		}
	})
}
