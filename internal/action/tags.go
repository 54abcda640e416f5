package action

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/safetext"
)

// ownTags are those whose values edgeban writes itself, from a number or a parsed address. Only they become shell text.
var ownTags = map[string]func(Ban) string{
	"ip": Ban.address, "fid": Ban.address, "ip-host": Ban.address, "ip-rev": Ban.reversed, "family": Ban.family,
	"failures": Ban.failures, "ipfailures": Ban.failures, "ipjailfailures": Ban.failures,
	"time":     func(b Ban) string { return strconv.FormatInt(b.At.Unix(), 10) },
	"bantime":  Ban.seconds,
	"bancount": func(b Ban) string { return strconv.Itoa(max(b.Offences, 1)) },
	"restored": Ban.restored,
}

const (
	matchesVariable = "EDGEBAN_MATCHES"
	capturePrefix   = "EDGEBAN_F_"
)

// variableOf names the environment variable of a tag that stands for text from a log, or returns nothing.
func variableOf(tag string) string {
	if name, isCapture := strings.CutPrefix(tag, "F-"); isCapture {
		return capturePrefix + strings.ReplaceAll(name, "-", "_")
	}
	if tag == "matches" || tag == "ipmatches" || tag == "ipjailmatches" {
		return matchesVariable
	}
	return ""
}

// IsTag reports whether a name in angle brackets stands for something of a ban, and so is no variable.
func IsTag(name string) bool { return ownTags[name] != nil || variableOf(name) != "" }

// environment holds text as logs show it, with control characters spelled out.
func (b Ban) environment() []string {
	variables := []string{"EDGEBAN_CLIENT=" + client.Name(b.Client), "EDGEBAN_JAIL=" + b.Jail, matchesVariable + "=" + strings.Join(b.Lines, "\n")}
	for _, c := range b.Captures {
		variables = append(variables, capturePrefix+strings.ToUpper(c.Name)+"="+safetext.Escape(c.Text))
	}
	return variables
}

// address is one address if there is one, since fail2ban's actions expect no prefix.
func (b Ban) address() string {
	if b.Addr.IsValid() {
		return b.Addr.WithZone("").String()
	}
	return client.Name(b.Client)
}

func (b Ban) family() string {
	if b.Client.Addr().Is6() {
		return "inet6"
	}
	return "inet4"
}

// reversed is the address as reverse DNS has it, with a final dot and no zone.
func (b Ban) reversed() string {
	addr := b.Addr
	if !addr.IsValid() {
		addr = b.Client.Addr()
	}
	var labels strings.Builder
	for _, octet := range slices.Backward(addr.AsSlice()) {
		if addr.Is4() {
			fmt.Fprintf(&labels, "%d.", octet)
		} else {
			fmt.Fprintf(&labels, "%x.%x.", octet%16, octet/16)
		}
	}
	return labels.String()
}

func (b Ban) failures() string { return strconv.Itoa(b.Strikes) }

func (b Ban) isPermanent() bool { return b.Until.Sub(b.At) >= detector.Forever }

func (b Ban) seconds() string {
	if b.isPermanent() {
		return "-1"
	}
	return strconv.Itoa(int(b.Until.Sub(b.At).Seconds()))
}

func (b Ban) restored() string {
	if b.Imported {
		return "1"
	}
	return "0"
}
