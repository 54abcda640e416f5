package fail2ban

import (
	"regexp"
	"testing"
	"time"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/control"
)

func FuzzNoImportedBanEndsBeforeItBeginsOrAfterForever(f *testing.F) {
	f.Add("203.0.113.9 \t2026-01-02 15:04:05 + 600 = 2026-01-02 15:14:05\n::1 \t2026-01-02 15:04:05 + -1 = 9999-12-31 23:59:59")
	f.Add(`{"client":"203.0.113.9","jail":"sshd","at":1767366245,"seconds":1e30}` + "\n" + `{"client":"::1","at":1e300,"seconds":0.5}`)
	f.Fuzz(func(t *testing.T, text string) {
		listed, _ := parseBans("sshd", text)
		stored, _ := parseRows(text)
		for _, ban := range append(listed, stored...) {
			if length := ban.Until.Sub(ban.At); length < 0 || length > detector.Forever {
				t.Errorf("it gives %+v", ban)
			}
		}
	})
}

func FuzzAListOfBansReadsBackAsItWasPrinted(f *testing.F) {
	f.Add(uint32(1767366245), uint32(600))
	f.Fuzz(func(t *testing.T, second, seconds uint32) {
		at := time.Unix(int64(second), 0)
		length := min(time.Duration(seconds)*time.Second, detector.Forever)
		text := banListText([]control.Entry{{Client: "2001:db8::/64", At: at, Until: new(at.Add(length))}}, "--with-time")
		bans, err := parseBans("sshd", text)
		// The text has no zone, so an hour that the clock repeats may be taken for its twin.
		if err != nil || len(bans) != 1 || bans[0].Client != "2001:db8::/64" || bans[0].At.Sub(at).Abs() > time.Hour || bans[0].Until.Sub(bans[0].At) != length {
			t.Errorf("%q reads as %+v and %v", text, bans, err)
		}
	})
}

func FuzzNoArgumentGetsIntoAnAnswer(f *testing.F) {
	f.Add("banned", "203.0.113.9", "']; x")
	f.Add("bantime", "", "")
	f.Add("banip", "--with-time", "")
	detail := control.JailDetail{Bans: []control.Entry{{Client: "203.0.113.9"}}}
	plain := regexp.MustCompile(`^[\d\s\[\],.:+=-]*$`)
	f.Fuzz(func(t *testing.T, what, first, second string) {
		if answer, _ := get(detail, []string{what, first, second}); !plain.MatchString(answer) {
			t.Errorf("the answer is %q", answer)
		}
	})
}
