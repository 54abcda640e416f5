package geo

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/oschwald/maxminddb-golang/v2"
)

// A Database names the country or the autonomous system of an address. It is safe for concurrent use.
type Database struct {
	reader *maxminddb.Reader
	nameOf func(maxminddb.Result) string

	mu sync.Mutex
	// names is by record, of which many networks share one.
	names map[uintptr]string
}

// OpenCountries returns nil for an empty path. Its names are codes such as DE.
func OpenCountries(path string) (*Database, error) { return open(path, "country_file", CountryOf) }

// OpenASNs returns nil for an empty path. Its names begin as AS64496, and go on with the owner's.
func OpenASNs(path string) (*Database, error) { return open(path, "asn_file", asnAndOwnerOf) }

func open(path, key string, nameOf func(maxminddb.Result) string) (*Database, error) {
	if path == "" {
		return nil, nil
	}
	reader, err := read(path)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", key, err)
	}
	return &Database{reader: reader, nameOf: nameOf, names: map[uintptr]string{}}, nil
}

func read(path string) (*maxminddb.Reader, error) {
	data, err := os.ReadFile(path) // a mapped file that is overwritten would end the process
	if err != nil {
		return nil, err
	}
	return maxminddb.OpenBytes(data)
}

// Find returns nothing for an address that the database lacks, or if there is no database.
func (d *Database) Find(addr netip.Addr) string {
	if d == nil || !addr.IsValid() {
		return ""
	}
	network := d.reader.Lookup(addr)
	if !network.Found() {
		return ""
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	name, known := d.names[network.Offset()]
	if !known {
		name = d.nameOf(network)
		d.names[network.Offset()] = name
	}
	return name
}

// CountryOf is the code in a record, or empty.
func CountryOf(network maxminddb.Result) string {
	var nested, flat string
	_ = network.DecodePath(&nested, "country", "iso_code") // a database has one of the two
	_ = network.DecodePath(&flat, "country_code")
	return cmp.Or(nested, flat)
}

func asnOf(network maxminddb.Result) string {
	var number uint64
	if network.DecodePath(&number, "autonomous_system_number") != nil || number == 0 {
		return ""
	}
	return strconv.FormatUint(number, 10)
}

func asnAndOwnerOf(network maxminddb.Result) string {
	number := asnOf(network)
	if number == "" {
		return ""
	}
	var owner string
	_ = network.DecodePath(&owner, "autonomous_system_organization") // not all have one
	return strings.TrimSpace("AS" + number + " " + owner)
}
