package admin

import (
	"errors"
	"slices"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/findings"
	"github.com/edgeban/edgeban/internal/proxy"
)

func (a *Admin) listFindings(string, control.None) (findings.Report, error) {
	report := a.Findings.Report()
	inspects := func(r proxy.Route) bool { return r.WAF != nil || r.Schema != nil }
	if len(report.Rows) == 0 && !slices.ContainsFunc(a.Config().Routes, inspects) {
		return report, errors.New("no route is inspected: set waf = detect or openapi_file on one in limit.d, and reload")
	}
	return report, nil
}
