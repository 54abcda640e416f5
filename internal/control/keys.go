package control

import "time"

// A NewKey is an API key at the only time that its text is known. The daemon makes up a Key that is empty.
type NewKey struct {
	Name string `json:"name"`
	Tier string `json:"tier"`
	Key  string `json:"key,omitempty"`
	// Secret is what its requests are signed with.
	Secret string `json:"secret,omitempty"`
}

// KeysAdded has the texts of only those keys that the daemon made up.
type KeysAdded struct {
	Keys []NewKey `json:"keys"`
	Outcome
}

// A KeyChange moves a key to another tier, or revokes it.
type KeyChange struct {
	Name   string `json:"name"`
	Tier   string `json:"tier"`
	Revoke bool   `json:"revoke"`
	Reason string `json:"reason"`
}

// A KeyStatus is a key as operators see it.
type KeyStatus struct {
	Name    string    `json:"name"`
	Tier    string    `json:"tier"`
	Revoked bool      `json:"revoked"`
	Changed time.Time `json:"changed"`
	// Used is the requests of its quota's period, as this host last saw them.
	Used int64 `json:"quota_used"`
}

// A TierChange overrides the numbers that are not empty, or with Reset none any more.
type TierChange struct {
	Name  string `json:"name"`
	Rate  string `json:"rate"`
	Burst *int   `json:"burst"`
	Quota string `json:"quota"`
	Reset bool   `json:"reset"`
}

// A TierStatus is the numbers that hold now, as the configuration would write them.
type TierStatus struct {
	Name       string `json:"name"`
	Rate       string `json:"rate"`
	Burst      int    `json:"burst"`
	Quota      string `json:"quota"`
	Overridden bool   `json:"overridden"`
}
