package findings

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/route"
)

func TestMadeUpFieldsPushOutNoRowThatManyClientsHave(t *testing.T) {
	var table Table
	request := httptest.NewRequest(http.MethodGet, "/", nil)
	add := func(client int, field string) {
		prefix := netip.PrefixFrom(netip.AddrFrom4([4]byte{203, 0, 113, byte(client)}), 32)
		table.Add(route.Event{Request: request, Client: guard.Client{Prefix: prefix}, Findings: []guard.Finding{{Field: field}}}, time.Time{})
	}
	for client := range 10 * MaxClients {
		add(client, "password")
	}
	for i := range 10 * maxRows {
		add(0, fmt.Sprint("field", i))
	}
	report := table.Report()
	if first := report.Rows[0]; len(report.Rows) > maxRows || len(report.Rows)+report.Forgotten != 10*maxRows+1 || first.Field != "password" || first.Clients != MaxClients {
		t.Errorf("%d rows and %d forgotten; the first is %+v", len(report.Rows), report.Forgotten, first)
	}
}
