package replay

import (
	"bytes"
	"slices"

	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/parse/wrapper"
	"github.com/edgeban/edgeban/internal/pipeline"
)

// wrapperOf finds the wrapper of an input. Since that stands in for every log, it has the one of any of them that fits its first line,
// or else one of the further kinds.
func wrapperOf(settings pipeline.Settings, name string, text []byte, further ...wrapper.Kind) wrapper.Kind {
	candidates := []wrapper.Kind{settings.WrapperOf(name, nil)}
	for _, pattern := range settings.Patterns() {
		candidates = append(candidates, settings.WrapperOf(pattern, []string{pattern}))
	}
	for _, log := range settings.Logs {
		candidates = append(candidates, log.Wrapper)
	}
	candidates = append(candidates, further...)
	first, _ := nginxlog.CutLine(bytes.TrimSpace(text))
	if i := slices.IndexFunc(candidates, func(kind wrapper.Kind) bool { return kind.Fits(first) }); i >= 0 {
		return candidates[i]
	}
	return wrapper.None
}

// unwrapAll returns the lines of the first stream, and counts those of the second.
func unwrapAll(kind wrapper.Kind, text []byte) (output []byte, errorLines int) {
	if kind == wrapper.None {
		return text, 0
	}
	unwrapper := wrapper.Unwrapper{Kind: kind}
	var line wrapper.Line
	for raw := range nginxlog.Lines(text) {
		switch {
		case unwrapper.Unwrap(raw, &line) != nil:
		case line.Stream == wrapper.Errors:
			errorLines++
		default:
			output = append(append(output, line.Text...), '\n')
		}
	}
	return output, errorLines
}
