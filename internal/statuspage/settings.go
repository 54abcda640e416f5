package statuspage

// Settings is the status page's settings. Both may be empty.
type Settings struct {
	Password string
	// GeoIP is the path of a database in MaxMind's format.
	GeoIP string
}
