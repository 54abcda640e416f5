package config

import (
	"cmp"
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

// secretFile parses the file that a key names: by its path, or as a systemd credential.
// The errors of parse must not quote the content.
func secretFile[T any](l *loader, parse func(content string) (T, error)) func(string) (T, error) {
	return func(name string) (none T, err error) {
		if l.withoutSecrets || name == "" {
			return none, nil
		}
		path := name
		if !filepath.IsAbs(name) {
			l.usesCredentials = true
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

func parsePassword(content string) (string, error) {
	password := strings.Trim(content, "\r\n")
	if password == "" || strings.ContainsAny(password, "\r\n") {
		return "", errors.New("the file must hold the secret alone, on one line")
	}
	return password, nil
}

const minKeyLength = 16

func parseSigningKeys(content string) (keys []string, err error) {
	for line := range strings.Lines(content) {
		if key := strings.TrimSpace(line); len(key) >= minKeyLength {
			keys = append(keys, key)
		} else if key != "" {
			return nil, fmt.Errorf("a key is shorter than %d characters: make one with openssl rand -hex 32", minKeyLength)
		}
	}
	if len(keys) < 1 || len(keys) > 2 {
		return nil, errors.New("the file must hold one key, or two lines with one each: make one with openssl rand -hex 32")
	}
	return keys, nil
}
