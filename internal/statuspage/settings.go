package statuspage

// Settings is the status page's settings. All may be empty.
type Settings struct {
	Password string
	// GeoIP is the path of a database in MaxMind's format.
	GeoIP string
	// ConfigDir is what commands need as -c.
	ConfigDir string
}
