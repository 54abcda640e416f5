package challenge

import (
	"crypto/hmac"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/key"
)

const passCookie = "edgeban_pass"

// answerCookies are several, since a browser keeps no cookie over 4,096 bytes.
var answerCookies = []string{"edgeban_answer", "edgeban_answer_2", "edgeban_answer_3"}

func takeAnswerCookies(r *guard.Request) (answer string) {
	for _, name := range answerCookies {
		given := key.CookieValues(r.HTTP, name)
		if len(given) == 0 || given[0] == "" {
			break
		}
		answer += given[0]
		http.SetCookie(r.Writer, &http.Cookie{Name: name, Path: "/", MaxAge: -1})
	}
	return answer
}

// grantPass sets the cookie only on an answer of the application's.
func grantPass(r *guard.Request, secret string, now time.Time) {
	r.OnAnswer(func() {
		if r.Refused == nil {
			value := pass(secret, now.Add(passLife).Unix())
			http.SetCookie(r.Writer, &http.Cookie{Name: passCookie, Value: value, Path: "/", MaxAge: int(passLife.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode})
		}
	})
}

func pass(secret string, expires int64) string {
	stamp := strconv.FormatInt(expires, 10)
	return stamp + "." + counter.Hash(secret, stamp).Hex()
}

func hasPass(r *http.Request, secret string, now time.Time) bool {
	return slices.ContainsFunc(key.CookieValues(r, passCookie), func(given string) bool {
		stamp, _, _ := strings.Cut(given, ".")
		expires, _ := strconv.ParseInt(stamp, 10, 64)
		return now.Unix() < expires && hmac.Equal([]byte(given), []byte(pass(secret, expires)))
	})
}
