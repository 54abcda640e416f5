package inspect

import (
	"errors"
	"io/fs"
	"os"

	"github.com/edgeban/edgeban/internal/survey"
)

// ErrorPages finds the refusals that nginx turns into 404. The survey must be of this machine's nginx.
func ErrorPages(s *survey.Survey) (advice survey.AdviceList) {
	for site := range s.Sites {
		if site.Banning == nil || site.Banning.Refusal.PageFile == "" {
			continue
		}
		refusal := site.Banning.Refusal
		if _, err := os.Stat(refusal.PageFile); errors.Is(err, fs.ErrNotExist) {
			advice.Warn(refusal.ErrorPage, "refusals by a limit lead to no ban, since nginx answers 404 while "+refusal.PageFile+" is missing: create it, or remove this error_page")
		}
	}
	return advice
}
