package test

import (
	"encoding/json"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/test/lab"
)

func TestEachAlertIsAPrometheusRuleThatPassesItsCases(t *testing.T) {
	t.Parallel()
	for _, name := range alert.Names {
		contains(t, lab.Read(t, "../systemd/prometheus/alerts.yml"), "alert: "+string(name)+"\n")
		contains(t, lab.Read(t, "../systemd/prometheus/alerts_test.yml"), string(name))
	}
	result := lab.Execute(t, "", "promtool", "test", "rules", "../systemd/prometheus/alerts_test.yml")
	equal(t, result.Stdout+result.Stderr, result.Status, 0)
}

func TestEveryQueryOfTheDashboardAndMetricOfTheRulesHasData(t *testing.T) {
	network, _, hosts := newProxies(t, mirror, proxying("[zone few]\nrate = 1r/h\n[route default]\nzones = few"), lab.Files{"edgeban.d/crowd.conf": "[crowd]"})
	d := hosts[0]
	d.Log(lab.AccessLines(30, abuserAddr, 429) + lab.AccessLines(2, thirdAddr, 401) + lab.AccessLines(1, thirdAddr, 403))
	hosts[:1].statuses(network.Client(bystanderAddr), 4, "/")
	lab.Must(t, os.Remove(d.Path("error.log")))
	for series, want := range map[string]int{
		"edgeban_line_to_drop_seconds_count": 1, `edgeban_responses_total{route="default",status="429"}`: 3,
		`edgeban_log_responses_total{path="` + d.Path("access.log") + `",status="401"}`: 2, "edgeban_log_responses_total": 33,
	} {
		d.AwaitMetric(series, want)
	}
	lab.Write(t, d.Path("prometheus.yml"), "scrape_configs: [{job_name: edge, scrape_interval: 500ms, static_configs: [{targets: ['127.0.0.1:9429']}]}]")
	prometheus := d.Host.Start("prometheus", "--config.file="+d.Path("prometheus.yml"), "--storage.tsdb.path="+d.Path("tsdb"), "--web.listen-address=127.0.0.1:9090")
	lab.Eventually(t, "Prometheus is ready", func() bool { return strings.Contains(prometheus.Output(), "Server is ready") })

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	lab.Must(t, json.Unmarshal([]byte(lab.Read(t, "../systemd/prometheus/dashboard.json")), &dashboard))
	queries := regexp.MustCompile(`\bedgeban_\w+\b(\{[^}]*\})?[\[) ]`).FindAllString(lab.Read(t, "../systemd/prometheus/alerts.yml"), -1)
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$job", "edge", "$__rate_interval", "1m").Replace(target.Expr)+" ")
		}
	}
	equal(t, "there are queries", len(queries) > 30, true)
	local := d.Host.From("")
	for _, query := range queries {
		lab.Eventually(t, query+" has data", func() bool {
			return strings.Contains(local.Get("http://127.0.0.1:9090/api/v1/query?query="+url.QueryEscape(query[:len(query)-1])).Body, `"value":[`)
		})
	}
}
