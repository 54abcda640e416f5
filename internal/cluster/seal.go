package cluster

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strconv"
	"strings"
)

// version is that of the format. All that goes into Redis is "VERSION SIGNATURE JSON", with "-" for no
// signature. Fields may be added within a version, since readers skip those that they do not know.
const version = 1

const (
	noSignature = "-"
	// maxSealed bounds what is decoded. The largest message that a host sends is about 2 MB.
	maxSealed = 8 << 20
)

// A Refusal is why something in Redis was not believed. It is a metric label.
type Refusal string

// The refusals.
const (
	Unsigned  Refusal = "unsigned"
	Altered   Refusal = "bad_signature"
	Replayed  Refusal = "replayed"
	Newer     Refusal = "newer_version"
	Malformed Refusal = "malformed"
)

// Refusals lists them all.
var Refusals = []Refusal{Unsigned, Altered, Replayed, Newer, Malformed}

// A seal signs for one key or channel, so that nothing can be moved to another, or to another cluster.
type seal struct {
	place string
	keys  []string
}

func (s seal) close(body []byte) string {
	signature := noSignature
	if len(s.keys) > 0 {
		signature = s.sign(s.keys[0], string(body))
	}
	return strconv.Itoa(version) + " " + signature + " " + string(body)
}

// open returns the body, and whether it was signed with the key that is being retired or brought in.
func (s seal) open(sealed string) (body []byte, bySecondKey bool, refusal Refusal) {
	number, rest, _ := strings.Cut(sealed, " ")
	signature, text, complete := strings.Cut(rest, " ")
	switch written, _ := strconv.Atoi(number); {
	case written > version:
		return nil, false, Newer
	case len(s.keys) > 0 && (signature == noSignature || written != version):
		return nil, false, Unsigned
	case written != version || !complete || len(sealed) > maxSealed:
		return nil, false, Malformed
	case len(s.keys) == 0:
		return []byte(text), false, ""
	}
	for i, key := range s.keys {
		if hmac.Equal([]byte(signature), []byte(s.sign(key, text))) {
			return []byte(text), i > 0, ""
		}
	}
	return nil, false, Altered
}

func (s seal) sign(key, body string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(strconv.Itoa(version) + " " + s.place + " " + body))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

func unseal[T any](s seal, sealed string) (value T, sound bool) {
	body, _, refusal := s.open(sealed)
	sound = refusal == "" && json.Unmarshal(body, &value) == nil
	return value, sound
}
