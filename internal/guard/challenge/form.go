package challenge

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base32"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/key"
	"github.com/edgeban/edgeban/internal/guard/page"
	"github.com/edgeban/edgeban/limiter/pathmatch"
)

// A form that meets a challenge waits in the challenge's page, encrypted, and comes back with the answer.
// Its key is made of the hosts' secret and a cookie. So the server keeps nothing, a copy of the page is of no
// use without that browser, and no client can hide a form of its own making from a firewall in nginx.

const (
	// formName is that of the field, and of the cookie.
	formName = "edgeban_form"
	// maxSealed allows for the encodings of a body and its headers.
	maxSealed = 4 * guard.MaxBody
	// cookieGrace is how long the cookie outlives the application's answer, for a redirect or a second tab.
	cookieGrace = 15 * time.Second
)

// formHeaders say what a form is and where it came from. The application gets them as they first were,
// or a form from another site would come back looking like the site's own.
var formHeaders = []string{"Content-Type", "Content-Encoding", "Cookie", "Origin", "Referer", "Sec-Fetch-Site", "Sec-Fetch-User"}

// formEncoding has only letters and digits, which no firewall takes for an attack.
var formEncoding = base32.StdEncoding.WithPadding(base32.NoPadding)

type keptForm struct {
	// Header has bytes, since JSON would alter a text that is not UTF-8, as a cookie may be.
	Header  map[string][][]byte
	Body    []byte
	Expires time.Time
}

func formCipher(secret, cookie string) cipher.AEAD {
	formKey := counter.Hash(formName, secret, cookie)
	block, _ := aes.NewCipher(formKey[:])            // which has a valid length
	sealer, _ := cipher.NewGCMWithRandomNonce(block) // which is AES
	return sealer
}

// destination binds a form to where it was sent. The path is in normal form, since a 307 may add or drop a slash.
func destination(r *http.Request) []byte {
	return append([]byte(r.Host+" "), pathmatch.AppendNormal(nil, []byte(r.URL.RequestURI()))...)
}

func setFormCookie(r *guard.Request, value string, life time.Duration) {
	http.SetCookie(r.Writer, &http.Cookie{Name: formName, Value: value, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteStrictMode})
}

// sealForm returns nothing if the form cannot be kept.
func (s *Store) sealForm(r *guard.Request) (sealed string) {
	body, refused := r.Body()
	secret, err := s.sharedSecret()
	if refused != nil || err != nil {
		return ""
	}
	form := keptForm{Header: map[string][][]byte{}, Body: body, Expires: s.env.Clock().Add(challengeLife)}
	for _, name := range formHeaders {
		for _, value := range r.HTTP.Header[name] {
			form.Header[name] = append(form.Header[name], []byte(value))
		}
	}
	text, _ := json.Marshal(form) // it holds only bytes and a time

	// Two tabs share one cookie.
	cookie := cmp.Or(r.FormCookie, cmp.Or(key.CookieValues(r.HTTP, formName)...), rand.Text())
	setFormCookie(r, cookie, challengeLife)
	return formEncoding.EncodeToString(formCipher(secret, cookie).Seal(nil, nil, text, destination(r.HTTP)))
}

// RestoreForm turns a form that comes back from a challenge's page into the request that it was. It leaves any other request alone.
func (s *Store) RestoreForm(r *guard.Request) *guard.Refusal {
	if !isSealedForm(r.HTTP) {
		return nil
	}
	secret, err := s.sharedSecret()
	if err != nil {
		return guard.CannotCheck()
	}
	r.ChallengeAnswer = takeAnswerCookies(r)
	r.FormCookie = cmp.Or(key.CookieValues(r.HTTP, formName)...)
	form, opened := openForm(r.HTTP, formCipher(secret, r.FormCookie))
	fromOwnPage := slices.Contains([]string{"", "same-origin"}, r.HTTP.Header.Get("Sec-Fetch-Site"))
	if !opened || !fromOwnPage || s.env.Clock().After(form.Expires) {
		return guard.BadRequest(guard.FormExpired, "The form that was kept during a challenge has expired. Send it again.")
	}
	form.restore(r.HTTP)
	// Without its cookie, the browser's history cannot log in again.
	r.OnAnswer(func() {
		if r.Refused == nil {
			setFormCookie(r, r.FormCookie, cookieGrace)
		}
	})
	return nil
}

// isSealedForm leaves the body whole.
func isSealedForm(r *http.Request) bool {
	isForm := r.Method == http.MethodPost && r.Header.Get("Content-Type") == "application/x-www-form-urlencoded"
	if !isForm || r.Body == nil || !page.IsWanted(r) {
		return false
	}
	const start = formName + "="
	buffered := bufio.NewReaderSize(r.Body, len(start))
	r.Body = guard.ReadCloser{Reader: buffered, Closer: r.Body}
	head, _ := buffered.Peek(len(start)) // whoever reads on meets the same error
	return string(head) == start
}

func openForm(r *http.Request, opener cipher.AEAD) (form keptForm, opened bool) {
	field, err := io.ReadAll(io.LimitReader(r.Body, maxSealed))
	if err != nil {
		return form, false
	}
	sealed, err := formEncoding.AppendDecode(nil, field[len(formName+"="):])
	if err != nil {
		return form, false
	}
	text, err := opener.Open(nil, nil, sealed, destination(r))
	return form, err == nil && json.Unmarshal(text, &form) == nil
}

func (f keptForm) restore(r *http.Request) {
	for _, name := range formHeaders {
		r.Header.Del(name)
		for _, value := range f.Header[name] {
			r.Header.Add(name, string(value))
		}
	}
	r.Body = io.NopCloser(bytes.NewReader(f.Body))
	r.ContentLength = int64(len(f.Body))
	r.TransferEncoding = nil
	r.Header.Set("Content-Length", strconv.Itoa(len(f.Body)))
}
