package schema

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/getkin/kin-openapi/openapi3"
)

// This file keeps a small body from costing the validator much time or memory.

const (
	// The validator of OpenAPI 3.1 writes each number out, even 1e999999. These bounds leave room for every float64.
	maxNumberLength, maxExponent = 400, 400
	// maxLevels is low, since each level repeats the errors of all that lies within it.
	maxLevels = 64
	// Bodies past largeBody take turns, since that validator keeps an error for each wrong value.
	largeBody = 8 << 10
)

// shortMessage takes the place of the library's, which spells out a schema and a value for each error. No fault quotes it.
func shortMessage(*openapi3.SchemaError) string { return "it does not fit" }

// whyTooCostly takes JSON, which may be malformed. It returns nothing if that can be validated.
// A value weighs as many as the levels that it lies in.
func whyTooCostly(text []byte, maxWeight int64) (reason string) {
	var levels, weight int64
	for i := 0; i < len(text); {
		end := i + 1
		switch c := text[i]; {
		case c == '"':
			end = endOfString(text, i)
		case c == '[' || c == '{':
			levels++
			weight += levels // for its first value
		case c == ']' || c == '}':
			levels--
		case c == ',':
			weight += levels
		case '0' <= c && c <= '9':
			end = len(text) - len(bytes.TrimLeft(text[i:], "0123456789.eE+-"))
			if isHuge(text[i:end]) {
				return "has a number that is too large or too long"
			}
		}
		if levels > maxLevels {
			return fmt.Sprintf("has more than %d levels", maxLevels)
		}
		// Checked at the end, it could be lowered by text after the JSON, which the decoder never reads.
		if weight > maxWeight {
			return "has too many values"
		}
		i = end
	}
	return ""
}

func endOfString(text []byte, start int) int {
	for i := start + 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
}

func isHuge(number []byte) bool {
	exponent := 0
	if mark := bytes.IndexAny(number, "eE"); mark >= 0 {
		exponent, _ = strconv.Atoi(string(number[mark+1:])) // which gives the largest int for one beyond it
	}
	return len(number) > maxNumberLength || exponent > maxExponent || exponent < -maxExponent
}
