// Package definition checks a server's definition before it is saved.
package definition

import (
	"fmt"
	"iter"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/http/httpguts"

	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/egress"
	"github.com/sallyport-mcp/sallyport/pkg/netguard"
	"github.com/sallyport-mcp/sallyport/pkg/secretref"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/services/internal/launchcmd"
)

var envName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]*$`)

// Normalize removes differences in spelling, so that writing out a default does not count as an edit.
func Normalize(server *registryv1.Server) {
	server.ToolsFile, server.ToolsJson = "", nil
	if server.Script != nil {
		server.Script.File = ""
	}
	if serverdef.NeedsLogin(server) {
		server.Oauth.Grant = ""
	}
	slices.Sort(server.Expose)
	server.Expose = slices.Compact(server.Expose)
	if server.Lifetime == "call" {
		server.Lifetime = ""
	}
	for _, mount := range server.Mounts {
		mount.Path = path.Clean(mount.Path)
	}
}

// Check yields each fault in a definition with its field, such as ".env.TOKEN". No message quotes a value.
func Check(server *registryv1.Server, secrets []string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		c := &checker{secrets: secrets}
		c.check(server)
		for _, fault := range c.faults {
			if !yield(fault[0], fault[1]) {
				return
			}
		}
	}
}

type checker struct {
	secrets []string
	faults  [][2]string
}

func (c *checker) refuse(when bool, field, format string, args ...any) {
	if when {
		c.faults = append(c.faults, [2]string{field, fmt.Sprintf(format, args...)})
	}
}

func (c *checker) check(server *registryv1.Server) {
	c.refuse(strings.EqualFold(server.Name, "sallyport"), ".name", "the name sallyport belongs to the built-in tools")
	c.refuse(server.Spare && (server.Url != "" || server.Broker || server.Lifetime != ""), ".spare",
		"a spare is for a server that gets a fresh sandbox for each call, so not for a url, a broker or lifetime: task")
	if server.Oauth != nil {
		c.oauth(server)
	}
	if server.PerUser {
		c.perUser(server)
	}
	c.varies(server.Varies)
	switch remote, command, script := server.Url != "", len(server.Command) > 0, server.Script != nil; {
	case server.Broker:
		c.refuse(remote || command || script || len(server.Env)+len(server.Headers)+len(server.Mounts)+len(server.Egress) > 0, ".broker",
			"a broker's server has no url, command, script, env, headers, mounts or egress here; they stay on its machine, and are given to: sallyport connect")
		c.refuse(server.Lifetime != "" || server.IdleTimeout != nil, ".broker", "a broker keeps its server running, so it takes no lifetime or idle_timeout")
	case remote && !command && !script:
		c.remote(server)
	case !remote && command && !script:
		c.command(server.Command)
		c.launched(server)
	case !remote && !command && script:
		c.refuse(strings.TrimSpace(server.Script.Source) == "", ".script", "needs a file or a source")
		c.launched(server)
	default:
		c.refuse(true, "", "a server needs exactly one of url, command and script, or broker: true")
	}
}

func (c *checker) varies(parts []*registryv1.Varying) {
	for i, part := range parts {
		field := fmt.Sprintf(".varies[%d]", i)
		c.refuse(part.At == "" || part.At == "/name" || !jsontext.Pointer(part.At).IsValid(), field+".at",
			"must be a JSON Pointer to a part of a tool's definition other than its name, such as /description")
		_, err := regexp.Compile(part.Pattern)
		c.refuse(err != nil, field+".pattern", "must be a regular expression in RE2's syntax, such as [0-9]+")
	}
}

func (c *checker) remote(server *registryv1.Server) {
	c.refuse(len(server.Env) > 0, ".env", "env is for a server with a command; a remote one takes headers")
	c.refuse(len(server.Mounts) > 0, ".mounts", "mounts are for a server with a command")
	c.refuse(len(server.Egress) > 0, ".egress", "egress is for a server with a command or a script")
	c.references(".url", server.Url)
	address, err := url.Parse(secretref.Expand(server.Url, nil))
	if err != nil || address.Scheme != "https" && address.Scheme != "http" || !netguard.ValidHost(address.Hostname()) {
		c.refuse(true, ".url", "must be an http or https URL with a valid host")
	} else {
		c.refuse(address.User != nil, ".url", "must not hold a user or password; send an Authorization header with a secret reference")
	}
	for _, name := range slices.Sorted(maps.Keys(server.Headers)) {
		field, value := ".headers."+name, server.Headers[name]
		c.refuse(!httpguts.ValidHeaderFieldName(name), field, "%q is not a valid header name", name)
		c.refuse(!httpguts.ValidHeaderFieldValue(value), field, "a header's value cannot hold a line break or a control character")
		c.references(field, value)
	}
}

func (c *checker) command(command []string) {
	c.refuse(command[0] == "", ".command", "the program's name is empty")
	c.refuse(len(command) == 1 && strings.Contains(command[0], " ") && !path.IsAbs(command[0]),
		".command", "no shell reads a command: give the program and each argument as an item of its own")
	// The proxy reports a command that it cannot install for.
	parsed, err := launchcmd.Parse(command)
	for i, word := range command {
		field, isArgument := fmt.Sprintf(".command[%d]", i), i > len(command)-len(parsed.Words)
		if err == nil && isArgument && parsed.TakesSecretArguments() {
			c.references(field, word)
			continue
		}
		c.refuse(len(secretref.Find(word)) > 0 || secretref.Malformed(word), field, secretInCommand)
	}
}

const secretInCommand = "a secret in a command line shows to every user of the host; pass it in env. " +
	"Only an argument of a program that node, npx, python or uvx runs can be kept out of sight. " +
	`To let the host see it, set it in env and write: [sh, -c, 'exec PROGRAM "$VARIABLE"']`

func (c *checker) launched(server *registryv1.Server) {
	c.refuse(len(server.Headers) > 0, ".headers", "headers are for a server with a url; a launched one takes env")
	for _, name := range slices.Sorted(maps.Keys(server.Env)) {
		c.refuse(!envName.MatchString(name), ".env."+name, "%q is not a valid variable name", name)
		c.references(".env."+name, server.Env[name])
	}
	for i, entry := range server.Egress {
		err := egress.Check(entry)
		c.refuse(err != nil, fmt.Sprintf(".egress[%d]", i), "%v", err)
	}
}

func (c *checker) references(field, text string) {
	c.refuse(secretref.Malformed(text), field, "a secret reference is written ${secret:NAME/KEY}")
	for _, name := range secretref.Find(text) {
		known := slices.ContainsFunc(c.secrets, func(source string) bool { return secretref.Within(name, source) })
		c.refuse(!known && strings.HasPrefix(name, serverdef.OwnPrefix), field, "for each person's own key, give the server per_user: true")
		c.refuse(!known && !strings.HasPrefix(name, serverdef.OwnPrefix), field, "there is no secret %s; set it first, on the Secrets page or with: sallyport secret set %s", name, name)
	}
}
