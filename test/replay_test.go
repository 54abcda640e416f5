package test

import (
	"bytes"
	"compress/gzip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

type replayed struct {
	Client, Jail, At string
	Seconds          int
}

const jsonFormat = `escape=json '{"ts":"$time_iso8601","ip":"$remote_addr","peer":"$realip_remote_addr","req":"$request",'
	'"code":$status,"limit":"$limit_req_status","ua":"$http_user_agent"}'`

// guilty is who must be banned for the traffic in testdata; its README says what each client did.
var guilty = []string{"198.51.100.20", "2001:db8:1:2::/64", "203.0.113.10", "203.0.113.16"}

func sampleConfig(t *testing.T, format string) string {
	t.Helper()
	dir := t.TempDir()
	lab.Write(t, filepath.Join(dir, "edgeban.conf"), "[clients]\ntrusted_proxies = 198.51.100.1")
	lab.Write(t, filepath.Join(dir, "jail.local"), "[DEFAULT]\nlogformat = "+format)
	return dir
}

func bannedBy(t *testing.T, result lab.Result, jail string) (clients []string) {
	t.Helper()
	equal(t, "exit status after "+result.Stderr, result.Status, 0)
	for _, ban := range lab.Decode[replayed](t, result.Stdout) {
		equal(t, "seconds", ban.Seconds, 3600)
		if jail == "" || ban.Jail == jail {
			clients = append(clients, ban.Client)
		}
	}
	slices.Sort(clients)
	return slices.Compact(clients)
}

func TestReplayBansExactlyTheGuilty(t *testing.T) {
	t.Parallel()
	for name, format := range map[string]string{"combined": "", "vhost": "", "main": "main", "norealip": "main", "json": jsonFormat} {
		access := "testdata/access-" + name + ".log"
		errors := "testdata/error.log"
		for _, files := range [][]string{{access}, {access, errors}, {errors, access}} {
			command := append([]string{"env", "TZ=Asia/Tokyo", lab.Binary(), "replay", "--json", "-c", sampleConfig(t, format)}, files...)
			result := lab.Execute(t, "", command...)
			equal(t, strings.Join(files, " "), bannedBy(t, result, ""), guilty)
			if len(files) == 2 && name != "norealip" {
				equal(t, "by the error log", bannedBy(t, result, "nginx-limit-req"), guilty)
			}
		}
	}
}

func TestReplayReadsGzipAndStandardInput(t *testing.T) {
	t.Parallel()
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write([]byte(strings.TrimSpace(lab.Read(t, "testdata/access-combined.log"))))
	lab.Must(t, err)
	lab.Must(t, packer.Close())
	command := []string{lab.Binary(), "replay", "--json", "-c", sampleConfig(t, ""), "-"}

	result := lab.Execute(t, packed.String(), command...)
	equal(t, "bans", bannedBy(t, result, ""), guilty)
	contains(t, result.Stderr, "423 lines read, 0 not understood", "nginx-429: 4 bans")
	fails(t, lab.Execute(t, packed.String()[:packed.Len()-20], command...), 1, "unexpected EOF")
}

func TestReplaySaysWhenItTakesAnErrorLogAtItsWord(t *testing.T) {
	t.Parallel()
	result := lab.Execute(t, "", lab.Binary(), "replay", "--json", "-c", sampleConfig(t, ""), "testdata/error.log")
	contains(t, result.Stderr, "at its word")
	contains(t, result.Stdout, "198.51.100.77")
	equal(t, "bans by planted access lines", bannedBy(t, result, "nginx-429"), nil)
}

func TestTestFilterNumbersLinesAndSaysWhyNot(t *testing.T) {
	t.Parallel()
	log := lab.AccessLines(1, abuserAddr, 200) + "\n" + strings.Repeat("x", 1<<20) + "\n" + lab.AccessLines(1, "2001:db8::5", 429)
	command := []string{lab.Binary(), "test-filter", "-c", t.TempDir(), "nginx-429", "-"}
	contains(t, lab.Execute(t, log, command...).Stdout, "1: no: status is 200, not 429", "3: no: the line is longer", "4: MATCH 2001:db8::5")
	type match struct {
		Line   int
		Client string
	}
	equal(t, "matches", lab.Decode[match](t, lab.Execute(t, log, append(command, "--json")...).Stdout), []match{{4, "2001:db8::5"}})
}
