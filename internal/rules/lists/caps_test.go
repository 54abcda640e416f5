package lists

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/rules/addrset"
)

// fetchAfterAGoodCopy wants a second fetch to fail, and the first one to stay in force and on disk.
func fetchAfterAGoodCopy(t testing.TB, second http.HandlerFunc, want string) {
	t.Helper()
	const good = "203.0.113.9\n"
	first := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, good) }))
	defer first.Close()
	server := httptest.NewServer(second)
	defer server.Close()
	folder := t.TempDir()
	l := &list{Settings: Settings{Name: "bad", Source: first.URL}, copyPath: folder + "/bad.txt", protected: addrset.Of()}
	l.state.Store(&state{})
	if err := l.update(t.Context()); err != nil {
		t.Fatal(err)
	}
	l.Source = server.URL
	if l.update(t.Context()) == nil || !strings.Contains(l.problem(), want) || l.state.Load().Entries != 1 {
		t.Errorf("it has %d entries, and the problem %q", l.state.Load().Entries, l.problem())
	}
	files, _ := os.ReadDir(folder)
	if kept, err := os.ReadFile(l.copyPath); string(kept) != good || len(files) != 1 {
		t.Errorf("the copy is %.40q (%v), among %v", kept, err, files)
	}
}

func repeating(text string, times int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for range times {
			if _, err := io.WriteString(w, text); err != nil {
				return
			}
		}
	}
}

func TestAListPastALimitLeavesTheLastGoodCopy(t *testing.T) {
	fetchAfterAGoodCopy(t, repeating(strings.Repeat("1", maxLine), 10), "a line of over 1 MiB")
	fetchAfterAGoodCopy(t, func(w http.ResponseWriter, r *http.Request) {
		if len(r.URL.Path) < 10*maxRedirects {
			http.Redirect(w, r, r.URL.Path+"a", http.StatusFound)
		}
	}, "redirects too often")
}

func BenchmarkPastTheCap(b *testing.B) {
	for b.Loop() {
		fetchAfterAGoodCopy(b, repeating(strings.Repeat("203.0.113.9\n", 1000), 10*maxEntries/1000), "more than 4000000 entries")
		fetchAfterAGoodCopy(b, repeating(strings.Repeat("#", 1023)+"\n", 10*maxSize>>10), "larger than 256 MiB")
	}
}
