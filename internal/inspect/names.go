package inspect

import (
	"context"
	"slices"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/hostnames"
	"github.com/edgeban/edgeban/internal/survey"
)

// HostNames warns of the names in ignoreip that do not resolve now.
func HostNames(ctx context.Context, cfg *config.Config) (advice survey.AdviceList) {
	_, problems := hostnames.LookUp(ctx, cfg.HostNames(), nil)
	for _, problem := range problems {
		for _, j := range cfg.Enabled() {
			if slices.Contains(j.IgnoreNames, problem.Subject) {
				advice.Add(survey.Advice{Position: j.IgnoreAt, Problem: problem.Message})
			}
		}
	}
	return advice
}
