package traffic

import (
	"cmp"
	"errors"
	"net/netip"
	"strconv"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/rules/geo"
	"github.com/edgeban/edgeban/internal/safetext"
)

// A Dimension is what requests are grouped by.
type Dimension string

// The dimensions.
const (
	Client  Dimension = "client"
	Network Dimension = "network"
	ASN     Dimension = "asn"
	Country Dimension = "country"
	Host    Dimension = "host"
	Path    Dimension = "path"
	Agent   Dimension = "agent"
	Status  Dimension = "status"
)

// Dimensions lists them all.
var Dimensions = []Dimension{Client, Network, ASN, Country, Host, Path, Agent, Status}

// Unknown is the key of the requests for which the log or the database has no value.
const Unknown = "-"

// maxKey is long enough for the agents of crawlers, which name themselves last.
const maxKey = 256

// Settings say how an address becomes a key.
type Settings struct {
	Clients client.Policy
	// Countries and ASNs are nil without a database, and the errors say why if one is configured.
	Countries, ASNs       *geo.Database
	CountriesErr, ASNsErr error
}

func (s *Settings) supplies(by Dimension) bool {
	return (by != Country || s.Countries != nil) && (by != ASN || s.ASNs != nil)
}

// Lacks says what to configure before requests can be grouped so.
func (s *Settings) Lacks(by Dimension) error {
	switch {
	case s.supplies(by):
		return nil
	case by == Country:
		return cmp.Or(s.CountriesErr, errors.New("countries need a database: set country_file in [geo]"))
	}
	return cmp.Or(s.ASNsErr, errors.New("autonomous systems need a database: set asn_file in [geo]"))
}

// appendKey leaves an address in binary, since few keys are ever shown.
func (s *Settings) appendKey(key []byte, by Dimension, r *parse.Request) []byte {
	switch by {
	case Client:
		return appendPrefix(key, s.Clients.Prefix(r.Addr))
	case Network:
		return appendPrefix(key, client.NetworkOf(s.Clients.Prefix(r.Addr)))
	case ASN:
		return append(key, s.ASNs.Find(r.Addr)...)
	case Country:
		return append(key, s.Countries.Find(r.Addr)...)
	case Host:
		return appendText(key, r.Line.Host())
	case Path:
		return appendText(key, r.Line.Path())
	case Agent:
		return appendText(key, r.Line.Variable("http_user_agent"))
	}
	if r.Line.Status == 0 {
		return key
	}
	return strconv.AppendInt(key, int64(r.Line.Status), 10)
}

func appendPrefix(key []byte, prefix netip.Prefix) []byte {
	key, _ = prefix.AppendBinary(key) // which never fails
	return key
}

func appendText(key, text []byte) []byte {
	if len(text) > maxKey {
		return append(append(key, text[:maxKey]...), "…"...)
	}
	return append(key, text...)
}

// showKey makes a key safe to print.
func showKey(by Dimension, key string) string {
	if by != Client && by != Network {
		return cmp.Or(safetext.Escape(key), Unknown)
	}
	var prefix netip.Prefix
	if prefix.UnmarshalBinary([]byte(key)) != nil || !prefix.IsValid() {
		return Unknown
	}
	return client.Name(prefix)
}
