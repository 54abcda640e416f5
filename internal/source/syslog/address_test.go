package syslog_test

import (
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/source/syslog"
)

func TestAnAddressAsNginxOrAnOperatorWritesIt(t *testing.T) {
	for text, want := range map[string]string{
		"syslog:LocalHost:5140": "syslog:127.0.0.1:5140", "syslog::5140": "syslog:[::]:5140", "syslog:tag=shop,server=[::1]:514,nohostname": "syslog:[::1]:514",
		"syslog:server=unix:/run//a.sock": "syslog:unix:/run/a.sock",
	} {
		if got, err := syslog.ParsePattern(text); got != want {
			t.Errorf("%s gives %q and %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"syslog:unix:/dev/log": "the system's own socket", "syslog:unix:a.sock": "absolute path", "syslog:127.0.0.1": "no address to listen on", "syslog:logs.example.com:514": "no address to listen on",
	} {
		if _, err := syslog.ParsePattern(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", text, err)
		}
	}
}
