package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/survey"
)

const (
	maxDump = 64 << 20
	// nginx -T resolves the names of upstreams, which can take long.
	dumpTimeout = time.Minute
	// shownPlaces is how many further places a piece of advice names.
	shownPlaces = 8
)

// readNginx runs nginx -T unless a dump is named. cfg may be nil.
func readNginx(in invocation, name string, cfg *config.Config) (*survey.Survey, error) {
	var dump []byte
	var err error
	if name == "" {
		dump, err = runNginx(in.Context())
	} else {
		dump, err = readInput(in, name, maxDump)
	}
	if err != nil {
		return nil, err
	}
	if cfg == nil {
		return survey.Read(string(dump))
	}
	return survey.Read(string(dump), cfg.Sources().Patterns...)
}

// A dumpError is a failure of nginx -T, with what nginx said.
type dumpError struct {
	error
	complaints string
}

func (e dumpError) Error() string {
	if e.blamesConfiguration() {
		return fmt.Sprintf("%snginx -T failed (%v): fix nginx's error above, and run this again", e.complaints, e.error)
	}
	return fmt.Sprintf("%snginx -T failed (%v): run this as root, or name a saved dump", e.complaints, e.error)
}

// blamesConfiguration is false if nginx is missing, or lacked rights or files.
func (e dumpError) blamesConfiguration() bool {
	lackedAccess := strings.Contains(e.complaints, " failed (") || strings.Contains(e.complaints, "Permission denied")
	return strings.Contains(e.complaints, "[emerg]") && !lackedAccess
}

func runNginx(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, dumpTimeout)
	defer cancel()
	var complaints bytes.Buffer
	nginx := exec.CommandContext(ctx, "nginx", "-T")
	nginx.Stderr = &complaints
	dump, err := nginx.Output()
	if err != nil {
		return nil, dumpError{err, complaints.String()}
	}
	return dump, nil
}

func printAdvice(printf func(string, ...any), prefix string, advice survey.Advice) {
	printf("%s%s: %s", prefix, advice.Position, advice.Problem)
	for _, line := range advice.Fix {
		printf("    %s", line)
	}
	var places []string
	for _, place := range advice.Also[:min(len(advice.Also), shownPlaces)] {
		places = append(places, place.String())
	}
	if more := len(advice.Also) - len(places); more > 0 {
		places = append(places, fmt.Sprintf("and %d more", more))
	}
	if places != nil {
		printf("  The same holds at %s", strings.Join(places, ", "))
	}
}
