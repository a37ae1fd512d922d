// Package entry keeps what a broker knows of each server, in a file that only its user can read.
package entry

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2/maybe"

	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/suggest"
)

// Entry is one name that can be wrapped.
type Entry struct {
	Name    string `json:"-"`
	Gateway string `json:"gateway"`
	Agent   string `json:"agent,omitempty"`
	Token   string `json:"token"`
	TokenID string `json:"token_id,omitempty"`
	// Local is nil for a way to the gateway's own servers. Scope then names the one to offer, if not all.
	Local *Server `json:"local,omitempty"`
	Scope string  `json:"scope,omitempty"`
	Pin   Pin     `json:"pin,omitzero"`
}

// IsForHooks reports whether the entry stands for a project's clients, and their own tools.
func (e *Entry) IsForHooks() bool { return e.Local != nil && e.Local.Project != "" }

// AnyProject is the Project of a server for whichever directory a client is in, if no other server is for that.
const AnyProject = "*"

// Server has a command, a URL or a project.
type Server struct {
	// Project is the directory whose clients' own tools the server stands for. Nothing is started for it.
	Project string `json:"project,omitempty"`

	Command []string          `json:"command,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	// Dir is where it starts. If it is empty, that is where it is connected.
	Dir string `json:"dir,omitempty"`
	// Inherited is filled in as it is connected, with PATH and the like, so that it starts the same under any broker.
	Inherited map[string]string `json:"inherited,omitempty"`
	Sandbox   *Sandbox          `json:"sandbox,omitempty"`

	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	OAuth   OAuth             `json:"oauth,omitzero"`

	// PerSession gives each client session a process, or a session with the URL, of its own. Otherwise all share one.
	PerSession bool `json:"per_session,omitempty"`
	// InClientDir starts such a process where its client is. Dir is then for a client that does not say.
	InClientDir bool `json:"in_client_dir,omitempty"`
	// MaxSessions bounds how many run at once. Zero stands for DefaultMaxSessions.
	MaxSessions int `json:"max_sessions,omitempty"`
}

// DefaultMaxSessions is for each server.
const DefaultMaxSessions = 32

// OAuth is how to log in to a server with a URL. What is left out is discovered, and a client is registered if none is named.
type OAuth struct {
	ClientID     string   `json:"client_id,omitempty"`
	ClientSecret string   `json:"client_secret,omitempty"`
	Scopes       []string `json:"scopes,omitempty"`
	// Redirect is the address on this machine that is registered with ClientID.
	Redirect string `json:"redirect,omitempty"`
	Issuer   string `json:"issuer,omitempty"`
	// Grant is "client_credentials" if no person logs in. Only that grant reads TokenURL.
	Grant    string `json:"grant,omitempty"`
	TokenURL string `json:"token_url,omitempty"`
}

// Sandbox is all that a sandboxed server reaches beyond the system's directories and a home of its own.
type Sandbox struct {
	Mounts []Mount `json:"mounts,omitempty"`
	// Egress holds HOST:PORT entries.
	Egress []string `json:"egress,omitempty"`
	// Dir is a mount in which it starts. If it is empty, that is its home.
	Dir string `json:"dir,omitempty"`
}

// Mount is a path that appears at the same path inside.
type Mount struct {
	Path     string `json:"path"`
	Writable bool   `json:"writable,omitempty"`
}

// Pin is what a server showed when it was last found to have the pinned tools.
type Pin struct {
	// Apps is set if the server was told that its client shows MCP Apps.
	Apps    bool   `json:"apps,omitempty"`
	Version string `json:"version"`
	// Digest is of the tools as the gateway has them, masked, and LiveDigest as the server shows them.
	Digest     string `json:"digest"`
	LiveDigest string `json:"live_digest"`
	// Originals holds each text that masking changed, by what it became.
	Originals map[string]string `json:"originals,omitempty"`
	// Offers is what the server has beside tools. It is nil in the files of earlier releases.
	Offers *Offers `json:"offers,omitempty"`
	// Drifted is set once the server has shown other tools on this machine.
	Drifted bool `json:"drifted,omitempty"`
}

// AddOriginals keeps the earlier ones too, since the gateway goes on serving the pinned text of a part that varies.
func (p *Pin) AddOriginals(originals map[string]string) {
	if p.Originals == nil {
		p.Originals = map[string]string{}
	}
	maps.Copy(p.Originals, originals)
}

// Offers is the capabilities of a server that a client acts on.
type Offers struct {
	Resources     bool `json:"resources"`
	Subscriptions bool `json:"subscriptions"`
	Prompts       bool `json:"prompts"`
	Completions   bool `json:"completions"`
}

// Endpoint returns the URL that a client's messages go to.
func (e *Entry) Endpoint() string {
	if e.Local != nil {
		return e.Gateway + "/mcp/" + e.Name
	}
	return strings.TrimSuffix(e.Gateway+"/mcp/"+url.PathEscape(e.Scope), "/")
}

// Store is a directory of entries.
type Store string

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

func (s Store) file(name string) (string, error) {
	if !validName.MatchString(name) {
		return "", fmt.Errorf("%+q is not a server's name, which has 1 to 63 ASCII letters, digits, dots, hyphens or underscores", printable.Short(name, 100))
	}
	return filepath.Join(string(s), name+".json"), nil
}

// Load reads an entry. Its errors quote nothing of the file.
func (s Store) Load(name string) (*Entry, error) {
	file, err := s.file(name)
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, s.missing(name, err)
	}
	saved := &Entry{Name: name}
	err = json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), saved)
	isNothing := saved.Local != nil && saved.Local.URL == "" && len(saved.Local.Command) == 0 && !saved.IsForHooks()
	if err != nil || saved.Gateway == "" || isNothing {
		return nil, fmt.Errorf("the file %s is damaged; connect the server again, with a code from: sallyport enroll", file)
	}
	return saved, nil
}

func (s Store) missing(name string, err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	names, _ := s.Names() // they are only a hint
	return fmt.Errorf("no server named %q is connected on this machine; %s. To connect one, start with: sallyport enroll", name, suggest.Instead(name, names))
}

// Save replaces an entry in one step.
func (s Store) Save(saved *Entry) error {
	return s.locked(func() error { return s.write(saved) })
}

// UpdatePin changes an entry's pin and returns the entry, unless a connect has replaced it since it was read.
func (s Store) UpdatePin(read *Entry, change func(*Pin)) (saved *Entry, err error) {
	err = s.locked(func() error {
		saved, err = s.Load(read.Name)
		if err != nil || saved.Token != read.Token || saved.Pin.Digest != read.Pin.Digest {
			return err
		}
		change(&saved.Pin)
		return s.write(saved)
	})
	return saved, err
}

// locked keeps a broker's update from undoing what a command writes at the same time.
func (s Store) locked(write func() error) error {
	lock := flock.New(string(s) + ".lock")
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("locking the broker's servers: %w", err)
	}
	defer lock.Close()
	return write()
}

func (s Store) write(saved *Entry) error {
	file, err := s.file(saved.Name)
	if err != nil {
		return err
	}
	text, _ := json.MarshalIndent(saved, "", "  ") // it holds only text
	return maybe.WriteFile(file, append(text, '\n'), 0o600)
}

// Remove deletes an entry.
func (s Store) Remove(name string) error {
	file, err := s.file(name)
	if err != nil {
		return err
	}
	return s.missing(name, s.locked(func() error { return os.Remove(file) }))
}

// Names lists the entries in order.
func (s Store) Names() (names []string, _ error) {
	files, err := os.ReadDir(string(s))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range files {
		if name, ok := strings.CutSuffix(file.Name(), ".json"); ok && validName.MatchString(name) {
			names = append(names, name)
		}
	}
	return names, err
}
