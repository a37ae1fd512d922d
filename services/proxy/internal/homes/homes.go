// Package homes keeps a directory for each launched server. A server that takes the name of a removed one is of a later
// generation, and has another directory, so it gets none of the old files even where they could not be deleted.
package homes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sallyport-mcp/sallyport/services/proxy/internal/rmtree"
)

// ErrBadName is for a tenant's or a server's name that is no single part of a path.
var ErrBadName = errors.New("the request has no valid tenant and server name")

// separator comes before a generation, and before a person's id. No server's name has it.
const separator = "@"

// Homes are those of every server that one tenant has had under one name.
type Homes struct{ dir, server, person string }

// Of returns the homes of a name, under the directory that holds every tenant's.
func Of(root, tenant, server string) (Homes, error) {
	if !valid(tenant) || !valid(server) {
		return Homes{}, ErrBadName
	}
	return Homes{dir: filepath.Join(root, tenant), server: server}, nil
}

func valid(name string) bool {
	return name != "" && !strings.HasPrefix(name, ".") && !strings.ContainsAny(name, `/\`+separator)
}

// For returns one person's homes at a server that is declared per_user. They lie beside the others, and not within any.
func (h Homes) For(personID string) (Homes, error) {
	if !valid(personID) {
		return Homes{}, errors.New("the server is declared per_user, and the request names no person")
	}
	h.person = personID
	return h, nil
}

// Make returns the home of a generation, and whether it had to be made.
func (h Homes) Make(generation int32) (path string, made bool, _ error) {
	path = filepath.Join(h.dir, h.server)
	if generation != 0 || h.person != "" {
		path += separator + strconv.Itoa(int(generation))
	}
	if h.person != "" {
		path += separator + h.person
	}
	_, err := os.Stat(path)
	return path, err != nil, os.MkdirAll(path, 0o700)
}

// RemoveThrough deletes everybody's homes of a generation, and of all before it.
func (h Homes) RemoveThrough(generation int32) error {
	return remove(h.dir, func(found home) bool { return found.server == h.server && found.generation <= generation })
}

// RemovePeople deletes some people's own homes, at every server of a tenant.
func RemovePeople(root, tenant string, personIDs []string) error {
	if !valid(tenant) {
		return ErrBadName
	}
	return remove(filepath.Join(root, tenant), func(found home) bool { return found.person != "" && slices.Contains(personIDs, found.person) })
}

// home is what a directory's name says.
type home struct {
	server, person string
	generation     int32
}

func remove(dir string, goes func(home) bool) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("listing the homes: %w", err)
	}
	var failures []error
	for _, entry := range entries {
		server, rest, _ := strings.Cut(entry.Name(), separator)
		digits, person, _ := strings.Cut(rest, separator)
		generation, _ := strconv.ParseInt(digits, 10, 32) // the first generation has no suffix
		if goes(home{server, person, int32(generation)}) {
			failures = append(failures, rmtree.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(failures...)
}
