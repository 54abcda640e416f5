package bench

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/edgeban/edgeban/test/lab"
)

const (
	lineLength = 200
	liveRate   = 100_000
)

// A workload describes a log, whose stamps end now.
type workload struct {
	lines, clients int
	// refused is the share of lines with the status refusal.
	refused float64
	refusal int
	spell   spelling
	// inTurn takes the clients one after the other, and not at random.
	inTurn bool
}

var usual = workload{lines: 1_000_000, clients: 100_000, refused: 0.05, refusal: 429, spell: combined}

func (w workload) of(lines int) workload {
	w.lines = lines
	return w
}

// A spelling writes a line that ends within its last value, and says what closes that.
type spelling func(addr string, at time.Time, target string, status int) (line, closing string)

const agent = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36 Edg/140.0 and more"

func combined(addr string, at time.Time, target string, status int) (line, closing string) {
	return fmt.Sprintf(`%s - - [%s] "GET %s HTTP/1.1" %d 5120 "https://shop.example/" "%s`, addr, at.Format("02/Jan/2006:15:04:05 -0700"), target, status, agent), `"`
}

const jsonFormat = `escape=json '{"time":"$time_iso8601","ip":"$remote_addr","request":"$request","status":$status,"bytes":$body_bytes_sent,"agent":"$http_user_agent"}'`

func asJSON(addr string, at time.Time, target string, status int) (line, closing string) {
	return fmt.Sprintf(`{"time":"%s","ip":"%s","request":"GET %s HTTP/1.1","status":%d,"bytes":5120,"agent":"%s`, at.Format("2006-01-02T15:04:05-07:00"), addr, target, status, agent), `"}`
}

func asError(addr string, at time.Time, target string, _ int) (line, closing string) {
	return fmt.Sprintf(`%s [error] 7#7: *9 limiting requests, excess: 5.600 by zone "site", client: %s, server: shop, request: "GET %s HTTP/1.1", host: "www.shop.example.example.example.example`,
		at.Format("2006/01/02 15:04:05"), addr, target), `"`
}

// clientAddr goes on past the range for benchmarks, which does no harm in a namespace.
func clientAddr(i int) string { return fmt.Sprintf("198.%d.%d.%d", 18+i>>16, i>>8&0xff, i&0xff) }

func clientAddrs(n int) []string { return lab.Addrs(clientAddr(0), n) }

// text also returns the number of refusals. It is the same for each spelling.
func (w workload) text() (text []byte, refusals int) {
	random := rand.New(rand.NewPCG(1, 1))
	start := time.Now().Add(-time.Duration(w.lines) * time.Second / liveRate)
	text = make([]byte, 0, w.lines*lineLength)
	seen := make([]bool, w.clients)
	for i := range w.lines {
		status, client := 200, random.IntN(w.clients)
		// A limit on the address never refuses a first request, and edgeban would take one that does for shared.
		mayBeRefused := seen[client] || w.refused == 1
		seen[client] = true
		if random.Float64() < w.refused && mayBeRefused {
			status = w.refusal
			refusals++
		}
		if w.inTurn {
			client = i % w.clients
		}
		line, closing := w.spell(clientAddr(client), start.Add(time.Duration(i)*time.Second/liveRate), fmt.Sprintf("/products/%d?page=%d", random.IntN(100_000), random.IntN(20)), status)
		text = append(append(append(text, line[:lineLength-len(closing)-1]...), closing...), '\n')
	}
	return text, refusals
}

func (w workload) write(b *testing.B) (path string, refusals int) {
	b.Helper()
	text, refusals := w.text()
	path = filepath.Join(lab.Dir(b), "access.log")
	lab.Must(b, os.WriteFile(path, text, 0o644))
	return path, refusals
}

// pour appends each text to its file, at liveRate in all and a millisecond's worth at a time.
func pour(texts map[string][]byte) error {
	files, began := map[*os.File]*bytes.Buffer{}, time.Now()
	for path, text := range texts {
		file, err := os.OpenFile(path, os.O_APPEND|os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		files[file] = bytes.NewBuffer(text)
	}
	for tick := 1; len(files) > 0; tick++ {
		for file, rest := range files {
			if _, err := file.Write(rest.Next(max(liveRate/1000/len(texts), 1) * lineLength)); err != nil {
				return err
			} else if rest.Len() == 0 {
				delete(files, file)
			}
		}
		time.Sleep(time.Until(began.Add(time.Duration(tick) * time.Millisecond)))
	}
	return nil
}
