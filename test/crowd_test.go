package test

import (
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/test/lab"
)

func visitLines(at time.Time, first string, n int) string {
	var lines strings.Builder
	for _, addr := range lab.Addrs(first, n) {
		lines.WriteString(lab.AccessLinesAt(at, 1, addr, 200))
	}
	return lines.String()
}

func TestWhatALogAlreadyHoldsIsUsual(t *testing.T) {
	network, edge := newEdge(t)
	in := newInbox(t, network)
	d := edge.Install(alerting(""))
	d.Configure(lab.Files{"rules.conf": "[rule r]\nwhen = crowd\naddress = " + abuserAddr + "\naction = drop"})
	for age := 20; age > 1; age-- {
		d.Log(visitLines(time.Now().Add(-time.Duration(age)*time.Minute), "198.18.0.0", 600))
	}
	d.Start().Log(visitLines(time.Now(), "198.18.0.0", 2900) + visitLines(time.Now(), "10.0.0.0", 2000))
	d.AwaitMetric("edgeban_log_lines_total", 4900)
	d.Run("reload")
	crowd := d.Status().Crowd
	equal(t, "the addresses, and the usual hundreds", []int{crowd.Addresses, (*crowd.Usual + 50) / 100}, []int{2900, 6})
	equal(t, "the end of a crowd", crowd.Until, time.Time{})

	d.Log(visitLines(time.Now(), "198.19.0.0", 200))
	contains(t, in.await("firing Crowd")[0].Summary, "addresses in a minute, where ")
	abuser := network.Client(abuserAddr)
	abuser.AwaitDrop(web4)
	d.Stop()
	lab.Write(t, d.Path("access.log"), "")
	d.Start().AwaitMetric("edgeban_crowd ", 1)
	d.Configure(lab.Files{"edgeban.conf": "[crowd]\nfor = 1s"})
	d.Run("reload")
	in.await("resolved Crowd")
	abuser.AwaitPass(web4)
}
