package apikey

import (
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/edgeban/edgeban/internal/guard/zone"
)

// A Tier limits each of its consumers, over all routes that want a key. Its parts may be left out.
// Its JSON form is what is stored and shared.
type Tier struct {
	Rate  zone.Rate `json:"rate"`
	Burst int       `json:"burst"`
	// Quota is the requests of a day, or of a month if Monthly, in UTC.
	Quota   int  `json:"quota"`
	Monthly bool `json:"monthly"`
}

// Validate reports why the tier cannot be used.
func (t Tier) Validate() error {
	if t.Rate == (zone.Rate{}) && t.Burst == 0 {
		return nil
	}
	return t.zone().Validate()
}

func (t Tier) zone() zone.Settings {
	return zone.Settings{Name: "tier", Key: "global", Rate: t.Rate, Burst: t.Burst}
}

func (t Tier) periodEnd(now time.Time) time.Time {
	year, month, day := now.UTC().Date()
	if t.Monthly {
		return time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC)
	}
	return time.Date(year, month, day+1, 0, 0, 0, 0, time.UTC)
}

var quotaPattern = regexp.MustCompile(`^(?i)(?:none|([1-9]\d{0,11})\s*r?\s*/\s*(?:d|day|(mo|month)))$`)

// WithQuota gives a tier a quota such as 10000/d, 1000000/mo or none.
func (t Tier) WithQuota(text string) (Tier, error) {
	m := quotaPattern.FindStringSubmatch(text)
	if m == nil {
		return t, fmt.Errorf("%q is no quota: write 10000/d, 1000000/mo or none", text)
	}
	t.Quota, _ = strconv.Atoi(m[1]) // none is zero
	t.Monthly = m[2] != ""
	return t, nil
}

// QuotaText is the quota as WithQuota reads it.
func (t Tier) QuotaText() string {
	switch {
	case t.Quota <= 0:
		return "none"
	case t.Monthly:
		return strconv.Itoa(t.Quota) + "/mo"
	}
	return strconv.Itoa(t.Quota) + "/d"
}
