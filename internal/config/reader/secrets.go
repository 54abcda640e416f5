package reader

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// unitCredentials is where systemd puts the unit's credentials, for commands that run outside it.
const unitCredentials = "/run/credentials/edgeban.service"

// urlPassword finds credentials in a value that a message quotes.
var urlPassword = regexp.MustCompile(`://\S*@`)

// SecretFile parses the file that a key names: by its path, or as a systemd credential.
// The errors of parse must not quote the content.
func SecretFile[T any](l *Loader, parse func(content string) (T, error)) func(string) (T, error) {
	return func(name string) (none T, err error) {
		if l.WithoutSecrets || name == "" {
			return none, nil
		}
		path := name
		if !filepath.IsAbs(name) {
			l.UsesCredentials = true
			path = filepath.Join(cmp.Or(os.Getenv("CREDENTIALS_DIRECTORY"), unitCredentials), name)
		}
		content, err := readFile(path)
		switch {
		case errors.Is(err, fs.ErrNotExist) && path != name:
			// The name may be the secret itself, typed in the wrong place.
			return none, errors.New("there is no systemd credential of that name: give a file's absolute path, or add LoadCredential= to the unit")
		case errors.Is(err, fs.ErrPermission):
			return none, fmt.Errorf("%w: let edgeban's user read it, or pass it with LoadCredential=", err)
		case err != nil:
			return none, err
		}
		return parse(strings.TrimPrefix(string(content), "\uFEFF"))
	}
}

// Password reads a file that holds one secret.
func Password(content string) (string, error) {
	password := strings.Trim(content, "\r\n")
	if password == "" || strings.ContainsAny(password, "\r\n") {
		return "", errors.New("the file must hold the secret alone, on one line")
	}
	return password, nil
}

// Authorities reads a file of PEM certificates.
func Authorities(content string) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(content)) {
		return nil, errors.New("the file holds no PEM certificate")
	}
	return pool, nil
}
