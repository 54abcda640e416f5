package challenge

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/altcha-org/altcha-lib-go"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/counter"
)

var noon = time.Date(2030, 1, 30, 12, 0, 0, 0, time.UTC)

func newStore() *Store {
	return NewStore(&guard.Env{Clock: func() time.Time { return noon }, Counts: counter.NewStore(nil, noon.UnixMicro)})
}

// formFrom is what a browser at an address sends.
func formFrom(addr, body string) *guard.Request {
	r := httptest.NewRequest(http.MethodPost, "/login", strings.NewReader(body))
	r.RemoteAddr = addr + ":1"
	r.Header.Set("Accept", "text/html")
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return &guard.Request{HTTP: r, Writer: httptest.NewRecorder(), Client: guard.Peer(r), Route: &guard.Route{}}
}

// edit replaces a part of a text, so that the fuzzer begins with one that is valid.
func edit(text string, at, cut uint16, insert string) string {
	from := int(at) % (len(text) + 1)
	to := min(from+int(cut), len(text))
	return text[:from] + insert + text[to:]
}

func FuzzNoPassIsForgedOrHoldsElsewhere(f *testing.F) {
	f.Add(uint16(0), uint16(0), "")
	f.Add(uint16(0), uint16(1), "9")
	f.Add(uint16(10), uint16(2), "1.")
	passes := newStore().NewPasses(PassSettings{Requests: 10}, "secret")
	issued := passText(passes.secretFor(formFrom("203.0.113.9", "").Client), strconv.FormatInt(noon.Unix()+60, 10), "1234")
	f.Fuzz(func(t *testing.T, at, cut uint16, insert string) {
		given := edit(issued, at, cut, insert)
		holdsAt := func(addr string) bool {
			r := formFrom(addr, "")
			r.HTTP.Header.Set("Cookie", "edgeban_pass4="+given)
			return passes.Has(r)
		}
		// A cookie's value may be spelled with escapes.
		isIssued := strings.Contains(given, issued) || strings.Contains(given, "%")
		if holds := holdsAt("203.0.113.9"); holds && !isIssued || !holds && given == issued || holdsAt("203.0.113.10") {
			t.Errorf("%q is judged wrongly", given)
		}
	})
}

func FuzzNoAnswerHoldsLongerOrForAnotherPuzzle(f *testing.F) {
	f.Add(uint8(0), uint16(0), uint16(0), "")
	f.Add(uint8(2), uint16(0), uint16(0), "")
	f.Add(uint8(0), uint16(14), uint16(7), "SHA-1")
	const number = "123456"
	set, err := altcha.CreateChallenge(altcha.ChallengeOptions{HMACKey: "secret", Salt: "salt", Number: new(int64(123456)), Expires: new(noon.Add(challengeLife))})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, moved uint8, at, cut uint16, insert string) {
		// The hash is of salt and number together, so digits that move to the salt could lengthen the time at its end.
		split := int(moved) % len(number)
		rest, _ := strconv.ParseInt(number[split:], 10, 64)
		text, _ := json.Marshal(altcha.Payload{Algorithm: set.Algorithm, Challenge: set.Challenge, Salt: set.Salt + number[:split], Number: rest, Signature: set.Signature})
		given := edit(string(text), at, cut, insert)
		answer := base64.StdEncoding.EncodeToString([]byte(given))
		solved, right := verifyWork(answer, "secret", noon)
		_, rightLater := verifyWork(answer, "secret", noon.Add(challengeLife))
		_, rightElsewhere := verifyWork(answer, "another secret", noon)
		isHonest := split == 0 && given == string(text)
		if right && solved != set.Challenge || isHonest && !right || rightLater || rightElsewhere {
			t.Errorf("%s is judged wrongly", given)
		}
	})
}

func FuzzAKeptFormComesBackAsItWasOrNotAtAll(f *testing.F) {
	f.Add("user=ann&password=\xff\x00", "name=a", uint16(0), uint16(0), "")
	f.Add("user=ann", "name=Zo\xeb", uint16(0), uint16(0), "")
	f.Add("user=ann", "", uint16(30), uint16(1), "A")
	store := newStore()
	f.Fuzz(func(t *testing.T, body, cookie string, at, cut uint16, insert string) {
		first := formFrom("203.0.113.9", body)
		first.HTTP.Header.Set("Cookie", cookie)
		first.FormCookie = "key"
		sealed := store.sealForm(first)
		given := edit(sealed, at, cut, insert)
		second := formFrom("203.0.113.9", formName+"="+given)
		second.HTTP.Header.Set("Cookie", formName+"=key")
		if refused := store.RestoreForm(second); refused != nil {
			if given == sealed && len(body)+len(cookie) < guard.MaxBody {
				t.Errorf("it is refused: %+v", refused)
			}
			return
		}
		restored, _ := io.ReadAll(second.HTTP.Body) // which is in memory
		if cookies := second.HTTP.Header["Cookie"]; string(restored) != body || !slices.Equal(cookies, []string{cookie}) {
			t.Errorf("it comes back as %q, with the cookies %q", restored, cookies)
		}
	})
}

func TestAFormOfTenTimesTheLimitIsNeitherKeptNorRead(t *testing.T) {
	store := newStore()
	if sealed := store.sealForm(formFrom("203.0.113.9", strings.Repeat("a", 10*guard.MaxBody))); sealed != "" {
		t.Errorf("it is kept in %d bytes", len(sealed))
	}
	r := formFrom("203.0.113.9", formName+"="+strings.Repeat("A", 10*maxSealed))
	refused := store.RestoreForm(r)
	if unread, _ := io.Copy(io.Discard, r.HTTP.Body); refused == nil || refused.Code != guard.FormExpired || unread < 9*maxSealed {
		t.Errorf("got %+v, with %d bytes unread", refused, unread)
	}
}

func TestAnswersPastTheCapAreNotVerified(t *testing.T) {
	var slots callSlots
	taken := map[netip.Prefix]int{}
	for i := range 10 * maxVerifying {
		client := netip.PrefixFrom(netip.AddrFrom4([4]byte{203, 0, 113, byte(i / (10 * maxVerifyingForClient))}), 32)
		if slots.take(client) == nil {
			taken[client]++
		}
	}
	newcomer := netip.MustParsePrefix("198.51.100.1/32")
	if first := taken[netip.MustParsePrefix("203.0.113.0/32")]; first != maxVerifyingForClient || slots.take(newcomer) == nil || len(slots.taken) != maxVerifying {
		t.Errorf("the clients have %v", taken)
	}
}

func BenchmarkPastTheCap(b *testing.B) {
	for b.Loop() {
		store := newStore()
		passes := store.NewPasses(PassSettings{}, "secret")
		for i := range 10 * counter.MaxKeys {
			if passes.count(passes.uses, counter.Hash(strconv.Itoa(i)), 10, time.Hour) != 1 {
				b.Fatalf("pass %d is refused", i)
			}
		}
		if full := store.env.Counts.Full(); !slices.Equal(full, []string{"(passes)"}) {
			b.Errorf("%q is reported as full", full)
		}
	}
}
