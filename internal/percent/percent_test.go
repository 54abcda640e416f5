package percent_test

import (
	"testing"

	"github.com/edgeban/edgeban/internal/percent"
)

func TestOnlyValidEscapesAreDecoded(t *testing.T) {
	for text, want := range map[string]string{
		"": "", "plain": "plain", "%41%6a": "Aj", "a+b%2Bc": "a b+c", "%2541": "%41",
		"100%": "100%", "%4": "%4", "%zz%41": "%zzA", "%%41": "%A", "%4%41": "%4A",
	} {
		if got := string(percent.DecodeQuery([]byte(text))); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
