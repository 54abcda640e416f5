package bench

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

// crowdsecFiles is far quicker than the hub's collection for nginx: one parser that takes only refusals, one scenario,
// and a bouncer that asks ten times a second. It has no online_client.
var crowdsecFiles = lab.Files{
	"config.yaml": `
common: {log_media: stdout, log_level: info}
config_paths: {config_dir: DIR, data_dir: DIR, hub_dir: DIR/hub, index_path: DIR/hub/.index.json, simulation_path: DIR/simulation.yaml}
crowdsec_service: {acquisition_path: DIR/acquis.yaml, parser_routines: 1}
db_config: {type: sqlite, db_path: DIR/crowdsec.db, use_wal: true}
prometheus: {enabled: false}
api:
  client: {credentials_path: DIR/credentials.yaml}
  server: {listen_uri: "127.0.0.1:8080", profiles_path: DIR/profiles.yaml, log_level: error}`,
	"hub/.index.json": `{"parsers": {}, "scenarios": {}, "postoverflows": {}, "collections": {}}`, "simulation.yaml": "simulation: false", "credentials.yaml": "url: http://127.0.0.1:8080\nlogin: a\npassword: b", "patterns/none": "",
	"acquis.yaml":   "filename: DIR/access.log\nlabels: {type: nginx}",
	"profiles.yaml": "name: ban\nfilters: ['true']\ndecisions: [{type: ban, duration: 1h}]",
	"parsers/s00-raw/refusals.yaml": `
name: bench/refusals
filter: evt.Line.Raw contains '" 429 '
onsuccess: next_stage
pattern_syntax: {FIELD: '\S+', STAMP: '[^\]]*'}
grok: {pattern: '^%{FIELD:addr} \S+ \S+ \[%{STAMP:stamp}\] "[^"]*" 429 ', apply_on: Line.Raw}
statics:
  - {meta: source_ip, expression: evt.Parsed.addr}
  - {target: evt.StrTime, expression: evt.Parsed.stamp}`,
	"parsers/s01-date/date.yaml": `
name: bench/date
filter: 'true'
statics: [{method: ParseDate, expression: evt.StrTime}, {target: MarshaledTime, expression: evt.Enriched.MarshaledTime}]`,
	"scenarios/refused.yaml": "type: leaky\nname: bench/refused\ndescription: refusals\nfilter: 'true'\ngroupby: evt.Meta.source_ip\ncapacity: 29\nleakspeed: 2s\nblackhole: 1m\nlabels: {remediation: true}",
	"bouncer.yaml": `
mode: nftables
update_frequency: 100ms
log_mode: stdout
log_level: warning
api_url: http://127.0.0.1:8080/
api_key: benchmark
prometheus: {enabled: false}
nftables: {ipv4: {enabled: true, table: crowdsec, chain: crowdsec}, ipv6: {enabled: false}}`,
}

// crowdsecProgram is one that make bench has unpacked.
func crowdsecProgram(b *testing.B, name string) string {
	path, err := filepath.Abs("../../bin/crowdsec/usr/bin/" + name)
	lab.Must(b, err)
	return path
}

// crowdsecPerLine is the CPU microseconds that CrowdSec takes for a line, less its start.
func crowdsecPerLine(b *testing.B, w workload) func() float64 {
	b.Helper()
	w.lines = 50_000
	p := newCrowdsec(b)
	log, _ := w.write(b)
	for _, path := range []string{log, p.log} {
		lab.Append(b, path, lab.AccessLines(40, visitorAddr, 429))
	}
	return func() float64 {
		run := func(log string) float64 {
			return cpuOf(b, visitorAddr+" performed", "env", "-C", p.dir, crowdsecProgram(b, "crowdsec"), "-c", "config.yaml", "-dsn", "file://"+log, "-type", "nginx")
		}
		return (run(log) - run(p.log)) * 1e6 / float64(w.lines)
	}
}

func newCrowdsec(b *testing.B) peer {
	b.Helper()
	p := newPeer(b, crowdsecFiles)
	p.host.Run(crowdsecProgram(b, "cscli"), "-c", p.dir+"/config.yaml", "machines", "add", "--auto", "--force")
	p.host.Run(crowdsecProgram(b, "cscli"), "-c", p.dir+"/config.yaml", "bouncers", "add", "bench", "--key", "benchmark")
	return p
}

func startCrowdsec(b *testing.B) peer {
	b.Helper()
	p := newCrowdsec(b)
	engine := p.host.Start(crowdsecProgram(b, "crowdsec"), "-c", p.dir+"/config.yaml")
	lab.Eventually(b, "CrowdSec reads", func() bool { return strings.Contains(engine.Output(), "Starting processing data") })
	p.processes = append(p.processes, engine, p.host.Start(crowdsecProgram(b, "crowdsec-firewall-bouncer"), "-c", p.dir+"/bouncer.yaml"))
	return p.awaitBan(b, "203.0.113.1")
}
