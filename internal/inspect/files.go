package inspect

import (
	"fmt"
	"io"
	"slices"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/parse/wrapper"
	"github.com/edgeban/edgeban/internal/safetext"
	"github.com/edgeban/edgeban/internal/source"
	"github.com/edgeban/edgeban/internal/source/catalog"
	"github.com/edgeban/edgeban/internal/source/file"
	"github.com/edgeban/edgeban/internal/survey"
)

// LogFiles looks at the logs as they are now, and warns of those that would not be read.
func LogFiles(cfg *config.Config) survey.AdviceList {
	c := &fileCheck{cfg: cfg}
	for _, j := range cfg.Enabled() {
		if j.Filter != nil {
			c.checkPatterns(j.LogsAt, j.Logs, j)
			c.checkPatterns(j.WitnessesAt, j.Witnesses, nil)
			c.checkHosts(j)
		}
	}
	return c.advice
}

type fileCheck struct {
	cfg    *config.Config
	advice survey.AdviceList
}

func (c *fileCheck) warn(at ini.Position, problem string) {
	c.advice.Add(survey.Advice{Position: at, Problem: problem})
}

// checkPatterns takes the jail that counts the logs' lines, or nil if they are witnesses.
func (c *fileCheck) checkPatterns(at ini.Position, patterns []string, counter *jail.Settings) {
	for _, pattern := range catalog.Files(patterns) {
		paths, err := file.Expand(pattern)
		if err != nil {
			c.warn(at, err.Error())
		}
		for _, path := range paths {
			if problem := c.problemOf(path, pattern, counter); problem != "" {
				c.warn(at, problem)
			}
		}
	}
}

// checkHosts looks at the lines, since the default format may or may not have a host in front.
func (c *fileCheck) checkHosts(j *jail.Settings) {
	if !slices.ContainsFunc(j.Needs(), func(variables []string) bool { return slices.Contains(variables, "host") }) {
		return
	}
	for _, pattern := range catalog.Files(j.Logs) {
		paths, _ := file.Expand(pattern) // reported above
		for _, path := range paths {
			formats := jail.FormatsFor(c.cfg.Enabled(), path, []string{pattern})
			if formats[0] == nginxlog.Default && !showsHosts(path) {
				c.warn(j.LogsAt, fmt.Sprintf("[%s] tests the host, but no line of %s shows one, so it matches nothing there: "+
					"put $host in front of nginx's log_format, or give that site a log of its own and drop host from the filter", j.Name, path))
			}
		}
	}
}

func showsHosts(path string) bool {
	_, text, _ := readEnds(path) // reported above
	var line nginxlog.Line
	for raw := range nginxlog.Lines(text) {
		if nginxlog.Default.Parse(raw, &line) == nil && line.Logs("host") {
			return true
		}
	}
	return false
}

func (c *fileCheck) problemOf(path, pattern string, counter *jail.Settings) string {
	wants := func(kind parse.Kind) bool { return kind == parse.Access }
	anyText := false
	if counter != nil {
		wants = counter.Reads
		anyText = counter.Filter.ReadsText()
	}
	head, text, err := readEnds(path)
	if err != nil {
		return err.Error()
	}
	if kind := c.cfg.Pipeline().WrapperOf(path, []string{pattern}); kind != wrapper.None {
		return problemOfWrapped(path, kind, text)
	}
	formats := jail.FormatsFor(c.cfg.Enabled(), path, []string{pattern})
	var parser parse.Parser
	parser.Configure(c.cfg.Logs.For(path, []string{pattern}).Kind, formats, anyText && counter.ReadsOtherText(path))
	parser.DecideKind(head, text)
	if parser.Kind() == parse.Text && !anyText {
		return path + " has kind = text, which only a jail with a failregex reads"
	}
	if parser.Kind() == parse.Error {
		if !wants(parse.Error) {
			return path + " is an error log, and is not read as an access log: leave it out of the pattern, or give a jail with a failregex a witness"
		}
		return ""
	}
	var line nginxlog.Line
	var sample []byte
	balance := 0
	for raw := range nginxlog.Lines(text) {
		if nginxlog.ParseAccess(formats, raw, &line) == nil {
			balance++
		} else {
			balance--
			sample = raw
		}
	}
	switch {
	case !wants(parse.Access) && balance > 0:
		return path + " is an access log, but the jail's filter reads the error log"
	case wants(parse.Access) && !anyText && balance < 0:
		return fmt.Sprintf("most lines of %s are not understood: %s. One of them: %s", path, parse.Suggest(sample), safetext.Excerpt(sample))
	}
	return ""
}

// problemOfWrapped leaves what is within the lines to the daemon, since other programs' may be among them.
func problemOfWrapped(path string, kind wrapper.Kind, text []byte) string {
	var sample []byte
	for raw := range nginxlog.Lines(text) {
		if kind.Fits(raw) {
			return ""
		}
		sample = raw
	}
	if sample == nil {
		return ""
	}
	return fmt.Sprintf("the lines of %s are not wrapped as those of %s are: correct logwrapper. One of them: %s", path, kind, safetext.Excerpt(sample))
}

// readEnds returns the beginning of a log, and its last whole lines.
func readEnds(path string) (head, end []byte, err error) {
	opened, info, err := file.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer opened.Close()
	head, err = io.ReadAll(io.LimitReader(opened, source.MaxLine))
	start := info.Size() - source.MaxLine
	if err != nil || start <= 0 {
		return head, head, err
	}
	end, err = io.ReadAll(io.NewSectionReader(opened, start, source.MaxLine))
	return head, end[slices.Index(end, '\n')+1:], err
}
