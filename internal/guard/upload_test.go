package guard

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/edgeban/edgeban/internal/guard/counter"
)

const (
	uploadHead = "--b\r\nContent-Disposition: form-data; name=\"a\"; filename=\"a.jpg\"\r\n\r\n"
	uploadEnd  = "\r\n--b--\r\n"
)

type zeros struct{}

func (zeros) Read(text []byte) (int, error) {
	clear(text)
	return len(text), nil
}

// uploadOf does not announce its length. The caller must end it.
func uploadOf(size int64) *Request {
	body := io.MultiReader(strings.NewReader(uploadHead), io.LimitReader(zeros{}, size), strings.NewReader(uploadEnd))
	r := &Request{HTTP: httptest.NewRequest(http.MethodPost, "/", body), Route: &Route{}}
	r.HTTP.Header.Set("Content-Type", "multipart/form-data; boundary=b")
	r.Begin(counter.NewStore(nil, func() int64 { return 0 }))
	return r
}

func TestAnUploadWithoutRoomIsRefusedAndStaysWhole(t *testing.T) {
	const room, size = 1 << 20, 400 << 10
	spooled.Add(maxSpooled - room)
	defer spooled.Add(room - maxSpooled)
	limits := BodyLimits{Text: 1 << 10, Folder: t.TempDir()}
	var open []*Request
	for i := range 25 {
		r := uploadOf(size)
		open = append(open, r)
		_, refused := r.Upload(limits)
		isOverloaded := refused != nil && refused.Code == Overloaded
		if fits := i < room/size; fits && refused != nil || !fits && !isOverloaded {
			t.Errorf("upload %d gets %+v", i, refused)
		}
		if passed, err := io.Copy(io.Discard, r.HTTP.Body); err != nil || passed != int64(len(uploadHead)+size+len(uploadEnd)) {
			t.Errorf("of upload %d, %d bytes can be passed on: %v", i, passed, err)
		}
	}
	if taken := spooled.Load(); taken > maxSpooled {
		t.Errorf("they take %d bytes", taken)
	}
	for _, r := range open {
		r.End()
	}
	if kept := spooled.Load() - (maxSpooled - room); kept != 0 {
		t.Errorf("%d bytes were not given back", kept)
	}
}

func TestAnUploadThatAnnouncesTenTimesTheLimitIsNotRead(t *testing.T) {
	r := uploadOf(10 * MaxUpload)
	defer r.End()
	r.HTTP.ContentLength = 10 * MaxUpload
	if _, refused := r.Upload(BodyLimits{Text: 1 << 10, Folder: t.TempDir()}); refused == nil || refused.Code != BodyTooLarge || spooled.Load() > 0 {
		t.Errorf("got %+v, with %d bytes on disk", refused, spooled.Load())
	}
}

// BenchmarkPastTheCap needs 2 GiB of disk.
func BenchmarkPastTheCap(b *testing.B) {
	limits := BodyLimits{Text: 1 << 10, Folder: b.TempDir()}
	for name, c := range map[string]struct {
		uploads int
		size    int64
		want    Code
	}{
		"one upload":  {1, 10 * MaxUpload, BodyTooLarge},
		"all uploads": {40, maxSpooled / 4, Overloaded},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				var open []*Request
				var reading sync.WaitGroup
				for range c.uploads {
					r := uploadOf(c.size)
					open = append(open, r)
					reading.Go(func() { _, r.Refused = r.Upload(limits) })
				}
				reading.Wait()
				taken, refused := spooled.Load(), 0
				for _, r := range open {
					if r.Refused != nil && r.Refused.Code == c.want {
						refused++
					}
					r.End()
				}
				if taken > maxSpooled || 10*refused < 9*c.uploads {
					b.Errorf("they take %d bytes, and %d are refused", taken, refused)
				}
				b.ReportMetric(float64(taken>>20), "MiB-on-disk")
			}
		})
	}
}
