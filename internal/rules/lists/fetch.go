package lists

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/edgeban/edgeban/internal/guard/outside"
)

const (
	fetchTimeout = 2 * time.Minute
	maxRedirects = 5
)

var web = &http.Client{Timeout: fetchTimeout, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
	next.Header.Del("Referer") // the first address may hold a key
	switch {
	case len(earlier) > maxRedirects:
		return errors.New("it redirects too often")
	case next.URL.Scheme != "https" && (earlier[0].URL.Scheme == "https" || !outside.IsConfidential(next.URL.String())):
		return errors.New("it redirects to an address without https")
	}
	return nil
}}

// open returns errors that do not quote a URL, since that may hold a key.
func (s Settings) open(ctx context.Context) (io.ReadCloser, error) {
	if !s.isFetched() {
		return os.Open(s.Source)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.Source, nil)
	if err != nil {
		return nil, errors.New("its address cannot be used")
	}
	request.Header.Set("User-Agent", "edgeban")
	response, err := web.Do(request)
	if failure, is := errors.AsType[*url.Error](err); is {
		return nil, failure.Err
	} else if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("the answer has status %d", response.StatusCode), response.Body.Close())
	}
	return response.Body, nil
}
