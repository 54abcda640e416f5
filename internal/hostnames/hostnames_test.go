package hostnames_test

import (
	"testing"

	"github.com/edgeban/edgeban/internal/hostnames"
)

func TestAMistypedAddressIsNoName(t *testing.T) {
	for text, want := range map[string]bool{
		"office": true, "Office.Example.com.": true, "4.example.com": true, "1.2.3.4.nip.example": true,
		"192.0.2.l": false, "10.0.0.300": false, "10.0.x": false, "192.0.2.1/33": false, "*.example.com": false, "https://example.com": false,
	} {
		if hostnames.IsName(text) != want {
			t.Errorf("%s: IsName should be %v", text, want)
		}
	}
}
