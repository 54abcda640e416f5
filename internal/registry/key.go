package registry

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
)

// An APIKey is all that is kept of an API key.
type APIKey struct {
	Name string `json:"name"`
	Tier string `json:"tier"`
	Hash string `json:"hash"`
	// Salt makes the signing secret together with the key itself, so neither a copy of
	// this record nor an overheard request gives it away.
	Salt    string `json:"salt"`
	Revoked bool   `json:"revoked,omitempty"`
}

// NewAPIKey describes a key's text.
func NewAPIKey(name, tier, text string) *APIKey {
	return &APIKey{Name: name, Tier: tier, Hash: hashOf(text), Salt: rand.Text()}
}

func hashOf(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// Secret is what the holder of the key's text signs requests with.
func (k *APIKey) Secret(text string) string {
	mac := hmac.New(sha256.New, []byte(k.Salt))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

// Key finds a key by its text, even a revoked one. It is nil if there is none.
func (r *Registry) Key(text string) *APIKey { return r.find(keyID(hashOf(text))).Key }
