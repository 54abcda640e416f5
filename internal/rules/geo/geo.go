// Package geo reads databases in MaxMind's format: the addresses of a country or an autonomous system, and the reverse.
package geo

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/oschwald/maxminddb-golang/v2"
	"go4.org/netipx"
	"golang.org/x/text/language"

	"github.com/edgeban/edgeban/internal/rules/addrset"
)

// Settings name the databases.
type Settings struct{ CountryFile, ASNFile string }

// ParseCountry reads a two-letter code.
func ParseCountry(text string) (string, error) {
	code := strings.ToUpper(text)
	region, err := language.ParseRegion(code)
	switch spelled := region.Canonicalize().String(); {
	case err != nil || !region.Canonicalize().IsCountry():
		return "", fmt.Errorf("%q is no country: write its two letters, such as DE or US", text)
	case spelled != code:
		return "", fmt.Errorf("databases know %q as %s: write that", text, spelled)
	}
	return code, nil
}

// ParseASN reads 64496 or AS64496, and returns the number.
func ParseASN(text string) (string, error) {
	number, err := strconv.ParseUint(strings.TrimPrefix(strings.ToUpper(text), "AS"), 10, 32)
	if err != nil || number == 0 {
		return "", fmt.Errorf("%q is no autonomous system: write its number, such as 64496 or AS64496", text)
	}
	return strconv.FormatUint(number, 10), nil
}

// Countries returns the addresses of some countries.
func Countries(path string, codes []string) (*addrset.Set, error) {
	return find(path, codes, "it names no countries: country_file takes a country or city database", CountryOf)
}

// ASNs returns the addresses of some autonomous systems.
func ASNs(path string, numbers []string) (*addrset.Set, error) {
	return find(path, numbers, "it names no autonomous systems: asn_file takes an ASN database", asnOf)
}

func find(path string, wanted []string, wrongKind string, valueOf func(maxminddb.Result) string) (*addrset.Set, error) {
	database, err := read(path)
	if err != nil {
		return nil, err
	}
	var found addrset.Builder
	isWanted := map[uintptr]bool{} // by record, of which many networks share one
	anyValue := false
	for network := range database.Networks() {
		if err := network.Err(); err != nil {
			return nil, err
		}
		if _, known := isWanted[network.Offset()]; !known {
			value := valueOf(network)
			anyValue = anyValue || value != ""
			isWanted[network.Offset()] = slices.Contains(wanted, value)
		}
		if isWanted[network.Offset()] {
			found.Add(netipx.RangeOfPrefix(network.Prefix()))
		}
	}
	if !anyValue {
		return nil, errors.New(wrongKind)
	}
	return found.Set(), nil
}
