package key

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/percent"
)

var (
	errMalformed = errors.New("is malformed")
	errNotText   = errors.New("gives it as a list or an object")
	errMediaType = errors.New("is no form, multipart form or JSON in UTF-8")
)

// FieldValues finds a field wherever an application might: most merge the query with the body.
func FieldValues(r *guard.Request, name string) ([]string, *guard.Refusal) {
	values, refused := QueryValues(r, name)
	body, bodyRefusal := r.Body()
	refused = cmp.Or(refused, bodyRefusal)
	if refused != nil || len(body) == 0 {
		return values, refused
	}
	more, err := bodyValues(r.HTTP.Header, body, name)
	if err != nil {
		refused = guard.BadRequest(guard.MalformedRequest, "The field "+name+" cannot be read: the body "+err.Error()+".")
		if errors.Is(err, errMediaType) {
			refused.Status = http.StatusUnsupportedMediaType
			refused.Code = guard.UnsupportedBody
		}
	}
	return append(values, more...), refused
}

// QueryValues finds a parameter of the query.
func QueryValues(r *guard.Request, name string) ([]string, *guard.Refusal) {
	values, err := formValues(r.HTTP.URL.RawQuery, name)
	if err != nil {
		return nil, guard.BadRequest(guard.MalformedRequest, "The parameter "+name+" cannot be read: the query "+err.Error()+".")
	}
	return values, nil
}

func bodyValues(header http.Header, body []byte, name string) ([]string, error) {
	if len(header["Content-Type"]) > 1 {
		return nil, errMalformed
	}
	media, params, err := mime.ParseMediaType(header.Get("Content-Type"))
	encoded := slices.ContainsFunc(header["Content-Encoding"], func(e string) bool { return !strings.EqualFold(e, "identity") })
	if err != nil || encoded || !plainCharset(params["charset"]) {
		return nil, errMediaType
	}
	var values []string
	switch {
	case media == "application/x-www-form-urlencoded":
		values, err = formValues(string(body), name)
	case media == "multipart/form-data":
		values, err = multipartValues(body, params["boundary"], name)
	case media == "application/json" || strings.HasSuffix(media, "+json"):
		return jsonValues(body, name)
	default:
		return nil, errMediaType
	}
	// Many applications decode JSON whatever the Content-Type says.
	if bytes.HasPrefix(bytes.TrimLeft(body, "\uFEFF \t\r\n"), []byte("{")) && err == nil {
		more, err := jsonValues(body, name)
		return append(values, more...), err
	}
	return values, err
}

func plainCharset(charset string) bool {
	return slices.Contains([]string{"", "utf-8", "utf8", "us-ascii", "iso-8859-1"}, strings.ToLower(charset))
}

var nameSpellings = strings.NewReplacer(".", "_", " ", "_", "[", "_", "]", "")

// namesField compares as the most lenient frameworks do: user.email is also User[email] and user_email.
// It refuses name[], which some take for a list and some for the value.
func namesField(given, name string) (bool, error) {
	given, _, _ = strings.Cut(strings.TrimLeft(given, " []"), "\x00")
	name = nameSpellings.Replace(name)
	if len(given) < len(name) {
		return false, nil
	}
	for i := range min(len(given), 4*len(name)) {
		if given[i] == '[' && strings.EqualFold(nameSpellings.Replace(given[:i]), name) {
			return false, errNotText
		}
	}
	return strings.EqualFold(nameSpellings.Replace(given), name), nil
}

// formValues forgives in other fields what url.ParseQuery would not, such as a bare % in a password.
func formValues(form, name string) (values []string, err error) {
	for pair := range strings.SplitSeq(form, "&") {
		for piece := range strings.SplitSeq(pair, ";") {
			given, value, _ := strings.Cut(piece, "=")
			named, err := namesField(unescapeLeniently(given), name)
			if err != nil {
				return nil, err
			} else if !named {
				continue
			}
			// Frameworks disagree on whether a semicolon parts fields.
			value, err = url.QueryUnescape(value)
			if err != nil || piece != pair {
				return nil, errMalformed
			}
			values = append(values, value)
		}
	}
	return values, nil
}

func unescapeLeniently(text string) string { return string(percent.DecodeQuery([]byte(text))) }

func multipartValues(body []byte, boundary, name string) (values []string, err error) {
	for parts := multipart.NewReader(bytes.NewReader(body), boundary); ; {
		p, err := parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped one means that the body breaks off
			return values, nil
		}
		// A name* may stand beside a name, and frameworks disagree on which of them holds.
		if err != nil || p.FormName() == "" || len(p.Header["Content-Disposition"]) > 1 || extendedName.MatchString(p.Header.Get("Content-Disposition")) {
			return nil, errMalformed
		}
		if named, err := namesField(p.FormName(), name); err != nil {
			return nil, err
		} else if !named {
			continue
		}
		_, params, _ := mime.ParseMediaType(p.Header.Get("Content-Type")) // most parts have none
		encoding := strings.ToLower(p.Header.Get("Content-Transfer-Encoding"))
		if !plainCharset(params["charset"]) || !slices.Contains([]string{"", "7bit", "8bit", "binary"}, encoding) {
			return nil, errMediaType
		}
		value, err := io.ReadAll(p)
		if err != nil {
			return nil, errMalformed
		}
		values = append(values, string(value))
	}
}

var extendedName = regexp.MustCompile(`(?i);\s*name\*`)

func jsonValues(body []byte, name string) ([]string, error) {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	if !json.Valid(body) {
		return nil, errMalformed
	}
	return jsonWalk(body, strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune(".[]", r) }))
}

// jsonWalk visits repeated members too, of which Unmarshal would show only the last. The text must be valid.
func jsonWalk(text []byte, path []string) (values []string, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	first, _ := decoder.Token()
	word, isString := first.(string)
	number, isNumber := first.(json.Number)
	switch {
	case first == json.Delim('{') && len(path) > 0:
	case first == json.Delim('{'), first == json.Delim('['):
		return nil, errNotText
	case len(path) > 0 || first == nil:
		return nil, nil
	case isString || isNumber && !strings.ContainsAny(string(number), ".eE"):
		return []string{word + string(number)}, nil
	default:
		return nil, errMalformed
	}
	for decoder.More() {
		var member json.RawMessage
		token, _ := decoder.Token()
		if err := decoder.Decode(&member); err != nil {
			return nil, errMalformed
		}
		if given, _ := token.(string); strings.EqualFold(given, path[0]) {
			more, err := jsonWalk(member, path[1:])
			if err != nil {
				return nil, err
			}
			values = append(values, more...)
		}
	}
	return values, nil
}
