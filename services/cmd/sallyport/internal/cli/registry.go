package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1/registryv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/services/internal/health"
)

func serverCommand() *cobra.Command {
	return group("server", "Show, review, try and remove tool servers",
		removeCommand("server", "Remove a server, with its files and its brokers' tokens"),
		serverDiffCommand(), serverPinCommand(), serverTestCommand(), serverLoginCommand(), serverLogoutCommand(), serverLoginsCommand(),
		command("show NAME", "Print a server's definition and its health", func(ctx context.Context, r remote) error {
			res, err := registryv1connect.NewServerServiceClient(r.api).GetServer(ctx, &registryv1.GetServerRequest{Name: r.args[0]})
			if err != nil {
				return err
			}
			if r.out.json {
				r.out.object(res)
				return nil
			}
			tools := english.Plural(int(res.Summary.Tools), "tool", "")
			r.out.text(fmt.Sprintf("%s is %s, with %s.\n%s", res.Summary.Name, res.Summary.State, tools, indented(string(postgres.JSON(res.Definition)))))
			if res.Summary.Health != "" {
				r.out.text("\nHealth: " + res.Summary.Health + ". " + health.Explain(res.Summary))
			}
			if res.StartFailure != "" {
				r.out.text(fmt.Sprintf("\nIt failed to start %s: %s", relative(res.StartFailedAt), res.StartFailure))
			}
			return nil
		}),
		command("list", "List the servers that you may see", func(ctx context.Context, r remote) error {
			res, err := registryv1connect.NewServerServiceClient(r.api).ListServers(ctx, &registryv1.ListServersRequest{})
			r.out.columns("No servers. Add some with: sallyport apply -f FILE", "NAME", "KIND", "STATE", "TOOLS", "PROTOCOL", "TAGS", "HEALTH")
			for _, s := range res.GetServers() {
				tools := strconv.Itoa(int(s.Tools))
				if s.WaitingTools > 0 {
					tools += fmt.Sprintf(" (%d waiting)", s.WaitingTools)
				}
				r.out.row(s, s.Name, s.Kind, s.State, tools, s.ProtocolVersion, joined(s.Tags), s.Health)
			}
			r.warnOfPauses(ctx)
			return r.out.done(err)
		}),
		command("tools NAME", "Print a server's pinned tools, as a tools_file holds them", func(ctx context.Context, r remote) error {
			res, err := registryv1connect.NewServerServiceClient(r.api).GetPinnedTools(ctx, &registryv1.GetPinnedToolsRequest{Name: r.args[0]})
			if err != nil {
				return err
			}
			if list := `{"tools":[` + strings.Join(res.Tools, ",") + "]}"; r.out.json {
				r.out.text(list)
			} else {
				r.out.text(indented(list))
			}
			return nil
		}))
}
