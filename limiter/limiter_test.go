package limiter

import (
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/redistest"
)

// fill gives every field a value that is not zero.
func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.String:
		v.SetString("x")
	case reflect.Int, reflect.Int64:
		v.SetInt(1)
	case reflect.Uint8:
		v.SetUint(1)
	case reflect.Float64:
		v.SetFloat(1)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case reflect.Struct:
		for _, field := range v.Fields() {
			if field.CanSet() {
				fill(field)
			}
		}
	}
}

// lost lists the fields of from that are set, and are zero or missing in to.
func lost(path string, from, to reflect.Value) (paths []string) {
	switch {
	case from.IsZero():
	case !to.IsValid() || to.IsZero():
		return []string{path}
	case from.Kind() == reflect.Pointer:
		return lost(path, from.Elem(), to.Elem())
	case from.Kind() == reflect.Slice:
		return lost(path, from.Index(0), to.Index(0))
	case from.Kind() == reflect.Struct:
		for field, value := range from.Fields() {
			paths = append(paths, lost(path+"."+field.Name, value, to.FieldByName(field.Name))...)
		}
	}
	return paths
}

func TestEverySettingReachesTheGuards(t *testing.T) {
	settings := Route{Handler: echo}
	var tier Tier
	fill(reflect.ValueOf(&settings).Elem())
	fill(reflect.ValueOf(&tier).Elem())
	event := route.Event{Request: &http.Request{}, Client: guard.Client{Exempt: true}, Route: "x", Status: 1, Code: "x", Zone: "x", DryRuns: []string{"x"}, Earned: true, FailedLogin: true}
	got := slices.Concat(
		lost("Route", reflect.ValueOf(settings), reflect.ValueOf(settings.internal())),
		lost("Tier", reflect.ValueOf(&tier), reflect.ValueOf(tier.internal())),
		lost("Event", reflect.ValueOf(event), reflect.ValueOf(exportEvent(event))),
	)
	equal(t, "lost", fmt.Sprint(got), "[]")
}

func TestAClockDrivesCountsOnlyIfAskedTo(t *testing.T) {
	for want, drives := range map[string]bool{"200 429 200": true, "200 429 429": false} {
		r := newRig(t, nil)
		r.Limiter = New(Options{Clock: r.now, ClockDrivesCounts: drives})
		before := r.zones(Zone{Name: "z", Key: "ip", Rate: hourly}).statuses(2)
		r.pass(time.Hour)
		equal(t, "statuses", before+" "+r.statuses(1), want)
	}
}

func TestAClosedLimiterLeavesRedisAlone(t *testing.T) {
	r := newRig(t, redistest.Start(t))
	r.routes(Route{Name: "all", OnError: Closed, Zones: []Zone{{Name: "z", Key: "ip", Rate: hourly, Burst: 5}}})
	equal(t, "before", r.statuses(1), "200")
	must(t, errors.Join(r.Close(), r.Close()))
	equal(t, "after", r.statuses(1), "503")
	must(t, r.client.Ping(t.Context()).Err())
}

func TestAQuotaOutlastsARestart(t *testing.T) {
	r := newRig(t, nil)
	restart := func(usage []Usage) {
		consumer := func(string) (Consumer, bool) {
			return Consumer{Name: "shop", Tier: &Tier{Quota: 3, Monthly: true}}, true
		}
		r.Limiter = New(Options{Clock: r.now, ClockDrivesCounts: true, Consumer: consumer, Usage: usage})
		r.routes(Route{Name: "all", APIKey: "header:X-Key"})
	}
	restart(nil)
	equal(t, "before", r.statuses(2, "X-Key: k"), "200 200")
	equal(t, "used", fmt.Sprint(r.Usage("shop")), "{shop 2030-02-01 00:00:00 +0000 UTC 2}")
	restart(r.TakeUsage())
	equal(t, "after", r.statuses(2, "X-Key: k"), "200 429")
	r.pass(48 * time.Hour)
	equal(t, "next month", r.statuses(1, "X-Key: k"), "200")
}
