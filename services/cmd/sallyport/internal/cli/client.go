package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1/identityv1connect"
	"github.com/sallyport-mcp/sallyport/services/broker"
	"github.com/sallyport-mcp/sallyport/services/cmd/sallyport/internal/backup"
	"github.com/sallyport-mcp/sallyport/services/cmd/sallyport/internal/clientfile"
	"github.com/sallyport-mcp/sallyport/services/cmd/sallyport/internal/starter"
)

// gatewayEntry names the client's entry for all of the gateway's servers, and starts the names of the broker's relays.
const gatewayEntry = "sallyport"

func backups() backup.Store { return backup.Store(filepath.Join(home(), "backups")) }

func clientCommand() *cobra.Command {
	cmd := group("client", "Point an MCP client at Sallyport",
		clientPrintCommand(), clientInstallCommand(), clientImportCommand(), clientRestoreCommand(), clientHooksCommand())
	cmd.Long = cmd.Short + ". The clients are " + strings.Join(clientfile.Names(), ", ") + "."
	return cmd
}

// wrapRoute names this program in full, since a desktop client does not have the shell's PATH, nor most of its variables.
func wrapRoute(name string) (clientfile.Route, error) {
	program, err := os.Executable()
	route := clientfile.Route{Command: []string{program, "wrap", name}}
	// A package manager's link outlasts an upgrade, and the file behind it does not.
	if found, _ := exec.LookPath("sallyport"); clientfile.SameFile(found, program) && filepath.IsAbs(found) { // not being on PATH is no fault
		route.Command[0] = found
	}
	if os.Getenv(homeVariable)+os.Getenv("XDG_CONFIG_HOME") != "" {
		dir, absErr := filepath.Abs(home())
		route.Env, err = map[string]string{homeVariable: dir}, errors.Join(err, absErr)
	}
	return route, err
}

// entryFlags choose the entries that print and install write.
type entryFlags struct {
	servers []string
	agent   string
	http    bool
}

func (f *entryFlags) define(cmd *cobra.Command) {
	cmd.ValidArgs = clientfile.Names()
	cmd.Long = cmd.Short + ".\nThere is an entry for each server that this machine's broker runs or, if it has none, one for the gateway.\n" +
		"The clients are " + strings.Join(clientfile.Names(), ", ") + "."
	cmd.Flags().StringArrayVar(&f.servers, "server", nil, "only the server `NAME`, under its own tool names; may be repeated")
	cmd.Flags().StringVar(&f.agent, "agent", "", "reach the gateway through the broker, which is given a new token of the agent `NAME`")
	cmd.Flags().BoolVar(&f.http, "http", false, "reach the gateway by URL, with the token in "+clientfile.TokenVariable)
	cmd.MarkFlagsMutuallyExclusive("agent", "http")
}

// addTo adds the entries to a file, none of them with a token in it, and returns their names.
func (f *entryFlags) addTo(ctx context.Context, file *clientfile.File, out *output) (names []string, _ error) {
	if f.http && !file.Client.SpeaksHTTP() {
		return nil, fmt.Errorf("the file of %s takes commands only; use --agent NAME", file.Client.Title)
	}
	connected, err := brokerHome().Names()
	if err != nil {
		return nil, err
	}
	connected = slices.DeleteFunc(connected, func(name string) bool { return strings.HasPrefix(name, gatewayEntry+".") })
	if names = f.servers; names == nil && f.agent == "" && !f.http {
		names = connected
	}
	if len(names) == 0 {
		names = []string{gatewayEntry}
	}
	for _, name := range names {
		route, err := wrapRoute(name)
		if !slices.Contains(connected, name) {
			route, err = f.gatewayRoute(ctx, file.Client, name, out)
		}
		if err != nil {
			return nil, err
		}
		if replaced, err := file.Add(name, route); err != nil {
			return nil, err
		} else if replaced {
			out.note("The file had an entry named %s, which now leads to Sallyport.", name)
		}
	}
	return names, nil
}

// gatewayRoute leads to a server that the gateway runs, or to all of them.
func (f *entryFlags) gatewayRoute(ctx context.Context, client *clientfile.Client, name string, out *output) (clientfile.Route, error) {
	relay := broker.Relay{Gateway: address(), Agent: f.agent, Token: strings.TrimSpace(os.Getenv(clientfile.TokenVariable))}
	if name != gatewayEntry {
		relay.Server = name
		out.note("No server named %q is connected on this machine, so its entry leads to the gateway's own server of that name.", name)
	}
	if f.agent == "" && client.SpeaksHTTP() {
		out.note("Start %s with an agent's token in %s; an admin makes one with: sallyport token create --agent NAME", client.Title, clientfile.TokenVariable)
		return clientfile.Route{URL: strings.TrimSuffix(relay.Gateway+"/mcp/"+url.PathEscape(relay.Server), "/")}, nil
	}
	relay.Name = strings.TrimSuffix(gatewayEntry+"."+cmp.Or(f.agent, client.Name)+"."+relay.Server, ".")
	if f.agent != "" {
		api, err := dial()
		if err != nil {
			return clientfile.Route{}, err
		}
		minted, err := identityv1connect.NewTokenServiceClient(api).CreateToken(ctx, &identityv1.CreateTokenRequest{Subject: &identityv1.CreateTokenRequest_Agent{Agent: f.agent}})
		if err != nil {
			return clientfile.Route{}, err
		}
		relay.Token = minted.Token
	}
	if relay.Token == "" {
		out.note("warning: the broker has been given no token for this entry; run this again with --agent NAME, or with an agent's token in %s", clientfile.TokenVariable)
	} else if err := brokerHome().AddRelay(ctx, relay); err != nil {
		return clientfile.Route{}, err
	} else {
		out.note("The broker holds the agent's token. Keep it running: sallyport broker install")
	}
	return wrapRoute(relay.Name)
}

func clientPrintCommand() *cobra.Command {
	var entries entryFlags
	cmd := localCommand("print CLIENT", "Print the entries that lead a client to Sallyport", func(ctx context.Context, out *output, args []string) error {
		client, err := clientfile.Named(args[0])
		if err != nil {
			return err
		}
		file := clientfile.Blank(client)
		if _, err := entries.addTo(ctx, file, out); err != nil {
			return err
		}
		out.document(map[string]string{"file": client.Path(false), "text": file.Text()}, file.Text())
		out.note("This belongs in %s. To put it there: sallyport client install %s", client.Path(false), client.Name)
		return nil
	})
	entries.define(cmd)
	return cmd
}

func clientInstallCommand() *cobra.Command {
	var entries entryFlags
	var path string
	var user bool
	cmd := localCommand("install CLIENT", "Add those entries to the client's file in this directory, after a backup", func(ctx context.Context, out *output, args []string) error {
		client, err := clientfile.Named(args[0])
		if err != nil {
			return err
		}
		file, err := clientfile.OpenOrBlank(cmp.Or(path, client.Path(user)), client)
		if err != nil {
			return err
		}
		names, err := entries.addTo(ctx, file, out)
		if err != nil {
			return err
		}
		changed, err := file.Save(backups())
		if err != nil {
			return err
		}
		text := fmt.Sprintf("Wrote %s to %s. Restart %s. To undo this: sallyport client restore %s", strings.Join(names, ", "), file.Path, client.Title, shellWord(file.Path))
		if !changed {
			text = file.Path + " has these entries already."
		}
		out.say(map[string]any{"file": file.Path, "entries": names, "changed": changed}, "%s", text)
		return nil
	})
	entries.define(cmd)
	cmd.Flags().StringVarP(&path, "file", "f", "", "edit this `FILE`")
	cmd.Flags().BoolVar(&user, "user", false, "edit the file that serves all of your projects")
	cmd.MarkFlagsMutuallyExclusive("file", "user")
	return cmd
}

const clientFlagUsage = "read the file as this `CLIENT` does (default: told from the file's place and keys)"

// openClientFile takes a client's name, if a flag gave one.
func openClientFile(path, name string) (file *clientfile.File, servers []clientfile.Server, err error) {
	var client *clientfile.Client
	if name != "" {
		if client, err = clientfile.Named(name); err != nil {
			return nil, nil, err
		}
	}
	if file, err = clientfile.Open(path, client); err != nil {
		return nil, nil, err
	}
	servers, err = file.Servers()
	return file, servers, err
}

func clientImportCommand() *cobra.Command {
	var client string
	cmd := localCommand("import FILE", "Print a client's servers as a sallyport.yaml, for the gateway to run", func(_ context.Context, out *output, args []string) error {
		file, servers, err := openClientFile(args[0], client)
		if err != nil {
			return err
		}
		imported := starter.Import(file.Client.Name, servers)
		for _, note := range imported.Notes {
			out.note("note: %s", note)
		}
		if imported.YAML == "" {
			return fmt.Errorf("none of the servers in %s can be imported", args[0])
		}
		out.document(imported, imported.YAML)
		return nil
	})
	cmd.Flags().StringVar(&client, "client", "", clientFlagUsage)
	return cmd
}

// document prints a value as JSON, or the text of a file.
func (o *output) document(value any, text string) {
	if o.json {
		o.say(value, "")
	} else {
		o.text(strings.TrimSuffix(text, "\n"))
	}
}

var plainWord = regexp.MustCompile(`^[\w./:@+=,-]+$`)

// shellWord quotes text for a command that a person will paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
