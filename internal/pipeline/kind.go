package pipeline

import (
	"cmp"
	"slices"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/source"
)

// decideKind goes by what is declared, and otherwise by what no client can write: the first line of an
// application's log, or an error line among access lines.
func (s *Source) decideKind(batch source.Batch) {
	if s.kind != "" {
		return
	}
	head := batch.Head
	if len(head) == 0 {
		head = batch.Data
	}
	if s.lines == 0 {
		mayBeText := slices.ContainsFunc(s.accessJails, func(j *jailState) bool { return j.ReadsOtherText(s.path) })
		s.otherText = mayBeText && nginxlog.BeginsWithOtherText(s.formats, head)
	}
	if !nginxlog.HoldsErrorLine(head) && !nginxlog.HoldsErrorLine(batch.Data) {
		return
	}
	s.kind = nginxlog.Error
	if s.otherText {
		s.kind = nginxlog.Text
	}
}

func (s *Source) declareKind(settings config.Log) {
	if settings.Kind != s.settings.Kind {
		s.kind = ""
	}
	s.kind = cmp.Or(settings.Kind, s.kind)
}
