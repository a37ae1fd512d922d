package console

import (
	"slices"

	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/services/console/internal/editor"
)

const (
	quotingHelp = ` In double quotes, a value keeps the spaces at its ends, and \n is a line break.`
	secretsHelp = quotingHelp + " A value can refer to a secret, as in ${secret:bank/token}."

	exampleScript = `def days_between(start: str, end: str) -> int:
    """Counts the days between two dates, each as YYYY-MM-DD."""
    from datetime import date
    return (date.fromisoformat(end) - date.fromisoformat(start)).days
`
)

var (
	serverName = []editor.Field{{Path: "name", Label: "Name", Help: "Agents see its tools as NAME__tool."}}

	scriptFields = []editor.Field{
		{Path: "script.language", Label: "Language", Control: editor.Select, Options: []string{"python", "javascript"}},
		{Path: "script.source", Label: "Source", Required: true, Control: editor.Code, Help: "Each public function becomes a tool."},
		{Path: "script.packages", Label: "Packages", Control: editor.Lines, Help: "One a line, as pip or npm name them."},
	}

	tagFields = []editor.Field{
		{Path: "tags", Label: "Tags", Advanced: true, Help: "The groups that a member must all hold to see this server, separated by commas."},
		{Path: "expose", Label: "Also pass through", Advanced: true, Control: editor.Checks, Options: []string{"resources", "prompts", "sampling", "roots"}},
	}

	proxiedFields = []editor.Field{
		{Path: "timeout", Label: "Time for one call", Advanced: true, Example: "2m"},
		{Path: "lifetime", Label: "Lifetime", Advanced: true, Control: editor.Select, Options: []string{"", "call", "task"},
			Help: "Each call gets a fresh server, unless this is task. Choose that for one with state."},
		{Path: "spare", Label: "Spare: start the next call's sandbox ahead", Advanced: true, Control: editor.Flag},
		{Path: "per_user", Label: "Each person has their own login, or their own ${secret:own/KEY}", Advanced: true, Control: editor.Flag},
		{Path: "max_concurrent_calls", Label: "Calls at once", Advanced: true, Example: "no limit"},
	}
)

func sandboxFields(advanced bool) []editor.Field {
	return []editor.Field{
		{Path: "env", Label: "Environment", Control: editor.Lines, Advanced: advanced, Help: "One NAME=VALUE a line." + secretsHelp},
		{Path: "mounts", Label: "Mounts", Control: editor.Lines, Advanced: advanced, Example: "/srv/docs writable",
			Help: "One path a line, read-only unless writable follows it. The operator must have allowed it."},
		{Path: "egress", Label: "Hosts that it may reach", Control: editor.Lines, Advanced: advanced, Example: "api.example.com:443",
			Help: "One HOST:PORT a line. With none it has no network."},
	}
}

// serverFields holds the form of each kind of server.
var serverFields = map[string][]editor.Field{
	"remote": slices.Concat(serverName, []editor.Field{
		{Path: "url", Label: "URL", Required: true, Example: "https://bank.example/mcp"},
		{Path: "headers", Label: "Headers", Control: editor.Lines, Example: "Authorization=Bearer ${secret:bank/token}", Help: "One NAME=VALUE a line." + secretsHelp},
	}, tagFields, proxiedFields),
	"launched": slices.Concat(serverName, []editor.Field{
		{Path: "command", Label: "Command", Required: true, Control: editor.Lines, Example: "npx\n-y\n@modelcontextprotocol/server-memory",
			Help: "The program, and then one argument a line. No shell reads it." + quotingHelp},
	}, sandboxFields(false), tagFields, proxiedFields),
	"script": slices.Concat(serverName, scriptFields, sandboxFields(true), tagFields, proxiedFields),
	"broker": slices.Concat(serverName, tagFields),
}

func blankServer(kind string) *registryv1.Server {
	if kind == "script" {
		return &registryv1.Server{Script: &registryv1.Script{Language: "python", Source: exampleScript}}
	}
	return &registryv1.Server{Broker: kind == "broker"}
}
