package inspect

import (
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/rules/lists"
	"github.com/edgeban/edgeban/internal/survey"
)

// Lists reads the files and databases that rules use. It fetches nothing.
func Lists(cfg *config.Config) (advice survey.AdviceList) {
	for _, list := range cfg.Rules.Lists {
		if problem := lists.Inspect(list); problem != "" {
			advice.Add(survey.Advice{Position: ini.Position{File: list.Source}, Problem: problem})
		}
	}
	return advice
}
