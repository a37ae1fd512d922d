package cli

import (
	"context"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
)

func userDisableCommand() *cobra.Command {
	req := &gatewayv1.DisableUserRequest{}
	cmd := command("disable NAME", "End a person's tokens, agents, runs and grants at once", func(ctx context.Context, r remote) error {
		req.Name = r.args[0]
		res, err := gatewayv1connect.NewUserServiceClient(r.api).DisableUser(ctx, req)
		if err != nil {
			return err
		}
		if req.DryRun && !r.out.json {
			r.out.plan(res.Plan, true)
			return nil
		}
		tokens, runs := english.Plural(int(res.Tokens), "token", ""), english.Plural(int(res.Runs), "run", "")
		r.out.result(res, "disabled %s: %s revoked, %s cancelled", req.Name, tokens, runs)
		r.out.consequences(res.Plan, false)
		for _, warning := range res.Plan.GetWarnings() {
			r.out.note("warning: %s", warning.Message)
		}
		return nil
	})
	cmd.Flags().BoolVar(&req.DryRun, "dry-run", false, "show what would end, and change nothing")
	return cmd
}

func userEnableCommand() *cobra.Command {
	return command("enable NAME", "Let a disabled person in again; their old tokens stay revoked", func(ctx context.Context, r remote) error {
		res, err := gatewayv1connect.NewUserServiceClient(r.api).EnableUser(ctx, &gatewayv1.EnableUserRequest{Name: r.args[0]})
		if err == nil {
			r.out.result(res, "enabled %s", r.args[0])
		}
		return err
	})
}
