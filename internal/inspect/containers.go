package inspect

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/edgeban/edgeban/internal/parse/wrapper"
)

// imageLogs are links to standard output and standard error in nginx's official image. A dump does not show that.
var imageLogs = []string{"/var/log/nginx/access.log", "/var/log/nginx/error.log"}

// isImageLog is false of a file on this host, since then nginx may run here, and the container be another program's.
func isImageLog(path string) bool {
	if !slices.Contains(imageLogs, path) {
		return false
	}
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (c *comparison) isContainerLog(pattern string) bool {
	kind := c.cfg.Pipeline().WrapperOf(pattern, []string{pattern})
	return kind == wrapper.Docker || kind == wrapper.CRI
}
