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
	// maxSigned bounds what is decoded. The largest message that a host sends is about 2 MB.
	maxSigned = 8 << 20
)

// A Rejection is why something in Redis was not believed. It is a metric label.
type Rejection string

// The refusals.
const (
	Unsigned  Rejection = "unsigned"
	Altered   Rejection = "bad_signature"
	Replayed  Rejection = "replayed"
	Newer     Rejection = "newer_version"
	Malformed Rejection = "malformed"
)

// Rejections lists them all.
var Rejections = []Rejection{Unsigned, Altered, Replayed, Newer, Malformed}

// A signer signs for one key or channel, so that nothing can be moved to another, or to another cluster.
type signer struct {
	place string
	keys  []string
}

func (s signer) sign(body []byte) string {
	signature := noSignature
	if len(s.keys) > 0 {
		signature = s.signature(s.keys[0], string(body))
	}
	return strconv.Itoa(version) + " " + signature + " " + string(body)
}

// open returns the body, and whether it was signed with the key that is being retired or brought in.
func (s signer) open(signed string) (body []byte, bySecondKey bool, rejection Rejection) {
	number, rest, _ := strings.Cut(signed, " ")
	signature, text, complete := strings.Cut(rest, " ")
	switch written, _ := strconv.Atoi(number); {
	case written > version:
		return nil, false, Newer
	case len(s.keys) > 0 && (signature == noSignature || written != version):
		return nil, false, Unsigned
	case written != version || !complete || len(signed) > maxSigned:
		return nil, false, Malformed
	case len(s.keys) == 0:
		return []byte(text), false, ""
	}
	for i, key := range s.keys {
		if hmac.Equal([]byte(signature), []byte(s.signature(key, text))) {
			return []byte(text), i > 0, ""
		}
	}
	return nil, false, Altered
}

func (s signer) signature(key, body string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(strconv.Itoa(version) + " " + s.place + " " + body))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

func openJSON[T any](s signer, signed string) (value T, valid bool) {
	body, _, rejection := s.open(signed)
	valid = rejection == "" && json.Unmarshal(body, &value) == nil
	return value, valid
}
