package store

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"math/bits"
	"time"

	"go.etcd.io/bbolt"

	"github.com/edgeban/edgeban/banner"
)

var errChecksum = errors.New("a value fails its checksum")

func withChecksum(value []byte) []byte {
	return append(binary.BigEndian.AppendUint32(make([]byte, 0, crc32.Size+len(value)), crc32.ChecksumIEEE(value)), value...)
}

// verified checks the sum, which bbolt does not: one flipped bit could name another client.
func verified(stored []byte) ([]byte, error) {
	if len(stored) < crc32.Size || binary.BigEndian.Uint32(stored) != crc32.ChecksumIEEE(stored[crc32.Size:]) {
		return nil, errChecksum
	}
	return stored[crc32.Size:], nil
}

// repairBit undoes the flip of one bit, which the sum can locate.
func repairBit(stored []byte) ([]byte, error) {
	if len(stored) < crc32.Size {
		return nil, errChecksum
	}
	value := stored[crc32.Size:]
	difference := binary.BigEndian.Uint32(stored) ^ crc32.ChecksumIEEE(value)
	if bits.OnesCount32(difference) == 1 { // in the sum itself
		return value, nil
	}
	effect := uint32(1)
	for bit := 8*len(value) - 1; bit >= 0; bit-- {
		effect = effect>>1 ^ (effect&1)*crc32.IEEE
		if effect == difference {
			value = bytes.Clone(value)
			value[bit/8] ^= 1 << (bit % 8)
			return value, nil
		}
	}
	return nil, errChecksum
}

func marshal[T any](value T) (stored []byte, err error) {
	text, err := json.Marshal(value)
	return withChecksum(text), err
}

func put[T any](bucket *bbolt.Bucket, key []byte, value T) error {
	stored, err := marshal(value)
	if err != nil {
		return err
	}
	return bucket.Put(key, stored)
}

func decode[T any](stored []byte, value *T) error {
	text, err := verified(stored)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, value)
}

// A packed record is varints and texts behind their lengths, in the order of these lists.
// As JSON, records took most of the time of a start.
func fieldsOf(r *banner.Record) ([3]*time.Time, [7]*string, [2]*int) {
	return [...]*time.Time{&r.At, &r.Until, &r.Keep},
		[...]*string{(*string)(&r.Kind), &r.Node, &r.User, &r.Reason, &r.Jail, (*string)(&r.Ports), (*string)(&r.Enforce)},
		[...]*int{&r.Rung, &r.Offences}
}

func pack(records []banner.Record) []byte {
	packed := make([]byte, 0, 160)
	for i := range records {
		r := &records[i]
		times, texts, numbers := fieldsOf(r)
		client, _ := r.Client.AppendBinary(make([]byte, 0, 17)) // it cannot fail
		packed = append(binary.AppendVarint(packed, int64(len(client))), client...)
		for _, t := range times {
			packed = binary.AppendVarint(binary.AppendVarint(packed, t.Unix()), int64(t.Nanosecond()))
		}
		for _, text := range texts {
			packed = append(binary.AppendVarint(packed, int64(len(*text))), *text...)
		}
		for _, n := range numbers {
			packed = binary.AppendVarint(packed, int64(*n))
		}
		var top int64
		if r.Top {
			top = 1
		}
		packed = binary.AppendVarint(packed, top)
	}
	return packed
}

// An unpacker keeps each text once, since most records repeat those of others.
type unpacker struct {
	rest    []byte
	broken  bool
	texts   map[string]string
	records []banner.Record
}

// unpack returns records that are valid until the next call.
func (u *unpacker) unpack(packed []byte) ([]banner.Record, error) {
	u.rest = packed
	u.records = u.records[:0]
	u.broken = false
	for len(u.rest) > 0 && !u.broken {
		u.records = append(u.records, banner.Record{})
		r := &u.records[len(u.records)-1]
		times, texts, numbers := fieldsOf(r)
		u.broken = r.Client.UnmarshalBinary(u.bytes()) != nil
		for _, t := range times {
			*t = time.Unix(u.number(), u.number()).UTC()
		}
		for _, text := range texts {
			*text = u.text()
		}
		for _, n := range numbers {
			*n = int(u.number())
		}
		r.Top = u.number() != 0
	}
	if u.broken {
		return nil, errors.New("a record breaks off")
	}
	return u.records, nil
}

func (u *unpacker) number() int64 {
	n, size := binary.Varint(u.rest)
	u.rest = u.rest[max(size, 0):]
	u.broken = u.broken || size <= 0
	return n
}

func (u *unpacker) bytes() (taken []byte) {
	length := u.number()
	if length < 0 || length > int64(len(u.rest)) {
		u.broken = true
		return nil
	}
	taken, u.rest = u.rest[:length], u.rest[length:]
	return taken
}

func (u *unpacker) text() string {
	raw := u.bytes()
	text, known := u.texts[string(raw)]
	if !known {
		text = string(raw)
		u.texts[text] = text
	}
	return text
}
