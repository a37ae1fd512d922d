// Package cli is the command line. But for up, serve and doctor, its commands are clients of the public API.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"syscall"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"github.com/spf13/cobra"

	"github.com/sallyport-mcp/sallyport/pkg/buildinfo"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/suggest"
)

const (
	defaultListen = "127.0.0.1:7420"
	urlVariable   = "SALLYPORT_URL"
	tokenVariable = "SALLYPORT_TOKEN"
)

// New returns the root command.
func New() *cobra.Command {
	root := &cobra.Command{
		Use:   "sallyport",
		Short: "A gateway that judges, holds, sandboxes and records the tool calls of AI agents",
		Long: "Sallyport stands between AI agents and MCP tool servers. It judges every tool call against policy,\n" +
			"holds risky ones for a person, runs the rest in a sandbox, and records who allowed what.\n\n" +
			"Start with: sallyport init, or sallyport up\n" +
			"The other commands read " + urlVariable + " and " + tokenVariable + ", else what sallyport login saved.",
		Version:       buildinfo.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().Bool("json", false, "print one JSON object a line")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see: %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(
		upCommand(), serveCommand(), provisionCommand(), doctorCommand(), applyCommand(),
		tenantCommand(), userCommand(), tokenCommand(), secretCommand(), serverCommand(), ruleCommand(), approvalCommand(), auditCommand(),
		notifyCommand(), backupCommand(), restoreCommand(),
		workflowCommand(), runCommand(), certificateCommand(), questionCommand(),
	)
	root.AddCommand(agentCommand(), initCommand(), downCommand(), clientCommand(), loginCommand(), logoutCommand(), whoamiCommand())
	root.AddCommand(enrollCommand(), connectCommand(), disconnectCommand(), brokerCommand(), wrapCommand(), hookCommand())
	root.AddCommand(conversationCommand(), labelCommand(), statusCommand(), startCommand(), logsCommand(), versionCommand())
	root.AddCommand(pauseCommands()...)
	guardRepeats(root)
	return root
}

func versionCommand() *cobra.Command {
	return localCommand("version", "Print this program's version", func(_ context.Context, out *output, _ []string) error {
		out.say(map[string]string{"version": buildinfo.Version()}, "sallyport version %s", buildinfo.Version())
		return nil
	})
}

// group returns a command that only holds others. An unknown one among them is an error.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		var known []string
		for _, sub := range commands {
			known = append(known, sub.Name())
		}
		return fmt.Errorf("%s has no command %q; %s", name, args[0], suggest.Instead(args[0], known))
	}}
	cmd.AddCommand(commands...)
	return cmd
}

// remote is one run of a command that calls the API.
type remote struct {
	api  *connect.Client
	out  *output
	args []string
}

// command returns a command that calls the API. It takes an argument for each word of use after the first.
func command(use, short string, run func(context.Context, remote) error) *cobra.Command {
	return localCommand(use, short, func(ctx context.Context, out *output, args []string) error {
		api, err := dial()
		if err != nil {
			return err
		}
		return run(ctx, remote{api, out, args})
	})
}

// localCommand is command for what needs no token.
func localCommand(use, short string, run func(ctx context.Context, out *output, args []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != len(strings.Fields(use))-1 {
				return fmt.Errorf("usage: %s\n%s", cmd.UseLine(), short)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			out := newOutput(cmd)
			return errors.Join(run(cmd.Context(), out, args), out.flush())
		},
	}
}

func dial() (*connect.Client, error) {
	current, err := currentLogin()
	if err != nil {
		return nil, err
	}
	return current.dial()
}

func (l login) dial() (*connect.Client, error) {
	if base, err := url.Parse(l.URL); err != nil || base.Scheme != "http" && base.Scheme != "https" {
		return nil, fmt.Errorf("the address (%s, or login's) must be a URL such as http://%s", urlVariable, defaultListen)
	}
	bearer := func(next connect.ClientFunc) connect.ClientFunc {
		return func(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
			info, _ := connect.CallInfoForClientContext(ctx)
			info.RequestHeader().Set("Authorization", "Bearer "+l.Token)
			return next(ctx, spec)
		}
	}
	return connect.NewClient(connecthttp.NewTransport(gatewayAt(l.URL), l.URL, connecthttp.WithReadMaxBytes(rpc.MaxMessage)), bearer), nil
}

// gatewayAt is an HTTP client whose errors name the gateway's address, and the remedy.
type gatewayAt string

func (address gatewayAt) Do(req *http.Request) (*http.Response, error) {
	res, err := http.DefaultClient.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		const advice = "check the address, or start it with `sallyport up`, or with `sallyport start` if init set it up"
		err = fmt.Errorf("cannot reach %s (%w); %s", address, failed.Err, advice)
	}
	return res, err
}

// Explain words a command's failure.
func Explain(err error) string {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return fmt.Sprintf("cannot reach %s (it closed the connection); start it with `sallyport up`, or set %s", address(), urlVariable)
	}
	if connect.CodeOf(err) == connect.CodeUnimplemented {
		return fmt.Sprintf("%s does not serve this command (%s); %s must be the address of a Sallyport of this version, without /mcp", address(), rpc.Message(err), urlVariable)
	}
	return rpc.Message(err)
}

// everyPage calls fetch with each page's token in turn.
func everyPage(fetch func(token string) (next string, err error)) error {
	for token := ""; ; {
		next, err := fetch(token)
		if err != nil || next == "" {
			return err
		}
		token = next
	}
}
