package release

import (
	"context"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/test/lab"
)

var (
	typeLine  = regexp.MustCompile(`(?m)^# TYPE (\w+) (\w+)$`)
	labelPair = regexp.MustCompile(`(\w+)="([^"]*)"`)
	// The values of freeLabels come from the configuration or the build. Those of the others are what queries name.
	freeLabels = []string{"jail", "le", "path", "route", "version", "zone"}
	// Go's and the process's metrics change with Go and the library, so one of each stands for all.
	libraryMetrics = []string{"go_goroutines", "process_resident_memory_bytes"}
)

func isKept(metric string) bool {
	fromLibrary := strings.HasPrefix(metric, "go_") || strings.HasPrefix(metric, "process_")
	return !fromLibrary || slices.Contains(libraryMetrics, metric)
}

func metricsOf(d daemon) list {
	found, page := list{}, d.Host.From("").Get("http://"+metricsAddr+"/metrics").Body
	for _, match := range typeLine.FindAllStringSubmatch(page, -1) {
		if isKept(match[1]) {
			found.add("%s %s", match[1], match[2])
		}
	}
	for line := range strings.Lines(page) {
		metric, labels, _ := strings.Cut(line, "{")
		if strings.HasPrefix(line, "#") || !isKept(metric) {
			continue
		}
		for _, pair := range labelPair.FindAllStringSubmatch(labels, -1) {
			if slices.Contains(freeLabels, pair[1]) {
				found.add("%s{%s}", metric, pair[1])
			} else {
				found.add("%s{%s}", metric, pair[0])
			}
		}
	}
	if recording() {
		requireDeclaredMetrics(d, page)
	}
	return found
}

var metricName = regexp.MustCompile(`"((?:edgeban|rate_limit)_\w+)", (?:Help: )?"[A-Z]`)

// requireDeclaredMetrics fails for a metric that the release's source has and its daemon did not show.
func requireDeclaredMetrics(d daemon, page string) {
	for file, code := range releaseCode(d.t) {
		for _, match := range metricName.FindAllStringSubmatch(code, -1) {
			if !strings.Contains(page, "# TYPE "+match[1]+" ") {
				d.t.Errorf("%s of %s did not show: add the configuration or the traffic that it needs", match[1], file)
			}
		}
	}
}

// routesOf asks each listener for the paths that may be routes. A GET changes nothing, and a route
// that takes only POST answers it with 405.
func routesOf(d daemon) list {
	control := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", d.Path("control.sock"))
	}}
	local := d.Host.From("").Client
	found := list{}
	for _, path := range candidatePaths(d) {
		for _, listener := range []struct {
			name, addr string
			client     *http.Client
		}{
			{"metrics", metricsAddr, local},
			{"gate", gateAddr, local},
			{"control", "localhost", &http.Client{Transport: control, Timeout: lab.Timeout}},
		} {
			response, err := listener.client.Get("http://" + listener.addr + path)
			lab.Must(d.t, err)
			lab.Must(d.t, response.Body.Close())
			if response.StatusCode == http.StatusMethodNotAllowed {
				found.add("%s %s %s", listener.name, response.Header.Get("Allow"), path)
			} else if response.StatusCode/100 == 2 {
				found.add("%s GET %s", listener.name, path)
			}
		}
	}
	return found
}

var pathLiteral = regexp.MustCompile(`"(?:[A-Z]+ )?(/[a-z/]*)(?:\{\$\})?"`)

// candidatePaths are the recorded ones, or while recording all that look like one in the release's source.
func candidatePaths(d daemon) (paths []string) {
	if recording() {
		for _, code := range releaseCode(d.t) {
			for _, match := range pathLiteral.FindAllStringSubmatch(code, -1) {
				paths = append(paths, match[1])
			}
		}
		return paths
	}
	for _, line := range recorded(d.t, "routes.txt") {
		paths = append(paths, line[strings.LastIndexByte(line, ' ')+1:])
	}
	return paths
}
