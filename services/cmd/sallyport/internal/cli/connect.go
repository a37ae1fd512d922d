package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/services/broker"
)

func enrollCommand() *cobra.Command {
	req := &gatewayv1.EnrollRequest{}
	var expiresIn durationFlag
	cmd := command("enroll", "Make the one-time command that connects a server on somebody's own machine", func(ctx context.Context, r remote) error {
		req.ExpiresIn = expiresIn.value
		res, err := gatewayv1connect.NewBrokerServiceClient(r.api).Enroll(ctx, req)
		if err != nil {
			return err
		}
		if r.out.json {
			r.out.object(res)
			return nil
		}
		r.out.text(fmt.Sprintf("On the machine where %s runs, put its own command at the end of this one:\n\n  %s -- COMMAND [ARG]...\n\n"+
			"If it stands for the coding clients' own tools, end it with --hooks instead. The code works once, until %s.",
			req.Server, res.Command, when(res.ExpiresAt)))
		return nil
	})
	cmd.Flags().StringVar(&req.Agent, "agent", "", "the agent `NAME` as which the broker calls")
	cmd.Flags().StringVar(&req.Server, "server", "", "the server `NAME`, which is defined with broker: true")
	cmd.Flags().StringVar(&req.Owner, "owner", "", "of an agent that is declared per_user, the one of the person `NAME` (default: your own)")
	cmd.Flags().Var(&expiresIn, "expires-in", "how long the code lasts (default 1h)")
	_, _ = cmd.MarkFlagRequired("agent"), cmd.MarkFlagRequired("server") // they are defined just above
	return cmd
}

// serverFlags are what connect is told of a server.
type serverFlags struct {
	url, dir                     string
	env, headers, mounts, egress []string
	sandbox, perSession          bool
	oauth                        broker.OAuth
	// secretVariable holds the OAuth client's secret.
	secretVariable string
}

// server's errors quote no value, which may be a credential.
func (f serverFlags) server(command []string) (*broker.Server, error) {
	server := &broker.Server{Command: command, URL: f.url, Dir: f.dir, Env: map[string]string{}, Headers: map[string]string{}}
	server.PerSession, server.InClientDir = f.perSession, f.perSession && f.dir == ""
	server.OAuth = f.oauth
	server.OAuth.ClientSecret = os.Getenv(f.secretVariable)
	if f.secretVariable != "" && server.OAuth.ClientSecret == "" {
		return nil, errors.New("--oauth-secret-env takes the name of a variable that is set here")
	}
	for i, variable := range f.env {
		name, value, given := strings.Cut(variable, "=")
		if !given {
			value, given = os.LookupEnv(name)
		}
		if !given || name == "" {
			return nil, fmt.Errorf("--env number %d is neither KEY=VALUE nor the name of a variable that is set here", i+1)
		}
		if earlier, twice := server.Env[name]; twice && earlier != value {
			return nil, fmt.Errorf("--env number %d gives another value to a variable that an earlier one sets", i+1)
		}
		server.Env[name] = value
	}
	named := map[string]bool{}
	for i, header := range f.headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return nil, errors.New("write a header as NAME: VALUE")
		}
		if named[strings.ToLower(name)] {
			return nil, fmt.Errorf("--header number %d names the same header as an earlier one; join their values with a comma", i+1)
		}
		named[strings.ToLower(name)] = true
		server.Headers[name] = strings.TrimSpace(value)
	}
	if !f.sandbox {
		if len(f.mounts)+len(f.egress) > 0 {
			return nil, errors.New("--mount and --egress are for a server with --sandbox")
		}
		return server, nil
	}
	server.Sandbox = &broker.Sandbox{Egress: f.egress}
	for _, mount := range f.mounts {
		path, writable := strings.CutSuffix(strings.TrimSuffix(mount, ":ro"), ":rw")
		server.Sandbox.Mounts = append(server.Sandbox.Mounts, broker.Mount{Path: path, Writable: writable})
	}
	return server, nil
}

func connectCommand() *cobra.Command {
	var code string
	var given serverFlags
	var maxSessions, port uint16
	var hooks bool
	cmd := &cobra.Command{
		Use:   "connect --code CODE [--env KEY=VALUE]... -- COMMAND [ARG]...",
		Short: "Pin a server on this machine, and hand it to the broker",
		Long: "Connect starts a server, has the gateway pin its tools, and saves how it is started. The command, the environment\n" +
			"and the headers stay on this machine. With only --code, it connects a server again as it was.",
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			connection := broker.Connection{Code: code, Gateway: strings.TrimSpace(os.Getenv(urlVariable))}
			out := newOutput(cmd)
			connection.MaxSessions, connection.Browser = int(maxSessions), loginBrowser{out, port}
			connection.KeepPerSession = !cmd.Flags().Changed("per-session")
			describing := []string{
				"env", "dir", "url", "header", "sandbox", "mount", "egress", "per-session",
				"oauth-client-id", "oauth-secret-env", "oauth-scope", "oauth-redirect",
			}
			described := len(args) > 0 || slices.ContainsFunc(describing, cmd.Flags().Changed)
			if hooks && described {
				return errors.New("--hooks stands for the coding clients' own tools, and takes no command, URL or setting of a server")
			}
			if hooks {
				return errors.Join(connectHooks(cmd.Context(), out, connection), out.flush())
			}
			if described {
				if connection.Server, err = given.server(args); err != nil {
					return err
				}
			}
			connected, err := brokerHome().Connect(cmd.Context(), connection)
			if errors.Is(err, broker.ErrUnread) {
				return fmt.Errorf("the server is not connected, and the code is still good: %w", err)
			} else if err != nil {
				return err
			}
			showConnected(out, connected)
			return out.flush()
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.SetInterspersed(false)
	flags.StringVar(&code, "code", "", "the one-time `CODE` from sallyport enroll")
	flags.BoolVar(&hooks, "hooks", false, "in place of a command, let the server stand for the coding clients' own tools, in any directory")
	flags.StringArrayVar(&given.env, "env", nil, "set `KEY=VALUE` for the server, or just KEY to take its value from here; may be repeated")
	flags.StringVar(&given.dir, "dir", "", "start the server in `DIR` (default: here)")
	flags.BoolVar(&given.perSession, "per-session", false,
		"start the server for each client session, in the client's directory unless --dir is given; it stays until --per-session=false")
	flags.Uint16Var(&maxSessions, "max-sessions", 0,
		fmt.Sprintf("with --per-session, run at most `N` at once (default %d)", broker.DefaultMaxSessions))
	flags.StringVar(&given.url, "url", "", "in place of a command, reach the server at this `URL`")
	flags.StringArrayVar(&given.headers, "header", nil, "with --url, send `'NAME: VALUE'`; may be repeated")
	flags.StringVar(&given.oauth.ClientID, "oauth-client-id", "", "if the server wants a login, use the client `ID` (default: register one)")
	flags.StringVar(&given.secretVariable, "oauth-secret-env", "", "take that client's secret from the variable `NAME`")
	flags.StringVar(&given.oauth.Redirect, "oauth-redirect", "", "the `URL` on this machine that is registered for that client")
	flags.StringArrayVar(&given.oauth.Scopes, "oauth-scope", nil, "ask for `SCOPE` (default: those that the server names); may be repeated")
	flags.Uint16Var(&port, "port", 0, loginPortUsage)
	flags.BoolVar(&given.sandbox, "sandbox", false, "run the command in a sandbox (Linux)")
	flags.StringArrayVar(&given.mounts, "mount", nil, "let the sandbox see `PATH[:rw]`; may be repeated")
	flags.StringArrayVar(&given.egress, "egress", nil, "let the sandbox reach `HOST:PORT`; may be repeated")
	_ = cmd.MarkFlagRequired("code") // it is defined just above
	return cmd
}

func connectHooks(ctx context.Context, out *output, connection broker.Connection) error {
	if err := brokerHome().ConnectProject(ctx, connection, broker.AnyProject); err != nil {
		return err
	}
	out.say(map[string]bool{"hooks": true}, "The hooks are connected. Keep the broker running with: sallyport broker install")
	out.note("Unless your company's managed settings have the hook already, add what this prints: sallyport client hooks CLIENT")
	return nil
}

func showConnected(out *output, connected *broker.Connected) {
	if address, _ := url.Parse(connected.Gateway); address.Scheme == "http" && address.Hostname() != "localhost" && !net.ParseIP(address.Hostname()).IsLoopback() {
		out.note("warning: %s is plain HTTP, so the broker's token and every call's arguments cross the network unencrypted", connected.Gateway)
	}
	if out.json {
		out.text(string(rawjson.Marshal(map[string]any{
			"server": connected.Name, "agent": connected.Agent, "tools": len(connected.Tools), "difference": json.RawMessage(postgres.JSON(connected.Difference)),
		})))
		return
	}
	next := fmt.Sprintf("%s is connected for the agent %s, with %s.", connected.Name, connected.Agent, english.Plural(len(connected.Tools), "tool", ""))
	if slices.ContainsFunc(connected.Difference.Reaches, (*policyv1.Reach).GetSuspended) {
		next += " An admin can put a suspended rule back in force with: sallyport rule confirm NAME"
	}
	showDifference(out, connected.Difference, true, next+"\n\nKeep the broker running:  sallyport broker install\nIn the MCP client, make the server's command:  sallyport wrap "+connected.Name)
}

func disconnectCommand() *cobra.Command {
	return localCommand("disconnect SERVER", "Make this machine's broker forget a server, with its token and credentials", func(ctx context.Context, out *output, args []string) error {
		tokenID, err := brokerHome().Disconnect(ctx, args[0])
		if err != nil {
			return err
		}
		out.say(map[string]string{"server": args[0], "token_id": tokenID},
			"%s is disconnected. An admin can also end its token at the gateway: sallyport token revoke %s", args[0], cmp.Or(tokenID, "ID"))
		return nil
	})
}
