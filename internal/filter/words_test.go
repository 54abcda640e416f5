package filter

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestStarsMatchAsARegexWould(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	draw := func(letters []rune) (text string) {
		for range random.IntN(7) {
			text += string(letters[random.IntN(len(letters))])
		}
		return text
	}
	for range 5000 {
		pattern := draw([]rune("aAbÄ**"))
		text := draw([]rune("aAbä"))
		twin := regexp.MustCompile("(?is)^" + strings.ReplaceAll(pattern, "*", ".*") + "$")
		if got := acceptWords([]string{pattern})([]byte(text)); got != twin.MatchString(text) {
			t.Fatalf("%q on %q: got %v", pattern, text, got)
		}
	}
}
