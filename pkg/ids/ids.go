// Package ids makes identifiers that cannot be guessed.
package ids

import (
	"crypto/rand"
	"strings"

	"github.com/google/uuid"
)

// New returns a prefix and 80 random bits, in a form that is easy to select and type.
func New(prefix string) string {
	return prefix + "_" + strings.ToLower(rand.Text()[:16])
}

// Ordered returns a UUID that sorts by time, for rows that are written at a high rate.
func Ordered() string {
	return uuid.Must(uuid.NewV7()).String()
}

// Paired returns the id of a call's outcome for the call's, and the other way round. For what is no UUID it returns "".
// However often an outcome is reported, it thus has one row.
func Paired(id string) string {
	parsed, err := uuid.Parse(id)
	if err != nil {
		return ""
	}
	parsed[len(parsed)-1] ^= 0xff
	return parsed.String()
}
