package cli

import (
	"context"

	"github.com/spf13/cobra"

	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1/identityv1connect"
	"github.com/sallyport-mcp/sallyport/services/internal/states"
)

func tokenCommand() *cobra.Command {
	return group("token", "Manage tokens", tokenCreateCommand(), tokenListCommand(),
		command("revoke ID", "End a token at once", func(ctx context.Context, r remote) error {
			res, err := identityv1connect.NewTokenServiceClient(r.api).RevokeToken(ctx, &identityv1.RevokeTokenRequest{Id: r.args[0]})
			if err == nil {
				r.out.result(res.Token, "revoked %s, a token of %s:%s", res.Token.Id, res.Token.Kind, res.Token.Name)
			}
			return err
		}))
}

func tokenListCommand() *cobra.Command {
	req := &identityv1.ListTokensRequest{}
	cmd := command("list", "List tokens, without their values; a member sees their own", func(ctx context.Context, r remote) error {
		req.WithoutRuns = req.Kind == "" && !r.out.json
		r.out.columns("No tokens.", "ID", "FOR", "PERSON", "ONLY FOR", "ISSUED BY", "CREATED", "EXPIRES", "REVOKED")
		return r.out.done(everyPage(func(page string) (string, error) {
			req.PageToken = page
			res, err := identityv1connect.NewTokenServiceClient(r.api).ListTokens(ctx, req)
			for _, t := range res.GetTokens() {
				r.out.row(t, t.Id, t.Kind+":"+t.Name, t.Person, states.TokenBound(t), t.IssuedBy,
					when(t.CreatedAt), when(t.ExpiresAt), when(t.RevokedAt))
			}
			return res.GetNextPageToken(), err
		}))
	})
	cmd.Flags().StringVar(&req.Person, "user", "", "only those that the person `NAME` is behind")
	cmd.Flags().StringVar(&req.Agent, "agent", "", "only those of the agent `NAME`, with its clients and brokers")
	cmd.Flags().StringVar(&req.Server, "server", "", "only those of brokers for the server `NAME`")
	cmd.Flags().StringVar(&req.Kind, "kind", "", "only one `KIND`: user, agent, service, broker, code, or run, which the table otherwise omits")
	cmd.Flags().BoolVar(&req.ActiveOnly, "active", false, "leave out those that have expired or been revoked")
	return cmd
}

func tokenCreateCommand() *cobra.Command {
	var user, agent, service, owner, scope string
	var collector bool
	var expiresIn durationFlag
	var cmd *cobra.Command
	cmd = command("create", "Mint a token, and print it this once", func(ctx context.Context, r remote) error {
		req := &identityv1.CreateTokenRequest{Subject: &identityv1.CreateTokenRequest_Service{Service: service}, ExpiresIn: expiresIn.value, Owner: owner}
		if cmd.Flags().Changed("scope") {
			req.Scope = &scope
		}
		req.Collector = collector
		if user != "" {
			req.Subject = &identityv1.CreateTokenRequest_User{User: user}
		} else if agent != "" {
			req.Subject = &identityv1.CreateTokenRequest_Agent{Agent: agent}
		}
		res, err := identityv1connect.NewTokenServiceClient(r.api).CreateToken(ctx, req)
		if err == nil {
			r.out.result(res, "%s", res.Token)
		}
		return err
	})
	cmd.Flags().StringVar(&agent, "agent", "", "for the agent `NAME`, to call tools")
	cmd.Flags().StringVar(&owner, "owner", "", "of an agent that is declared per_user, the one of the person `NAME`")
	cmd.Flags().StringVar(&user, "user", "", "for the person `NAME`")
	cmd.Flags().StringVar(&service, "service", "", "for a program called `NAME`, such as CI, to apply configuration")
	cmd.Flags().StringVar(&scope, "scope", "", "confine a service token to the scope `NAME`, for a team")
	cmd.Flags().BoolVar(&collector, "collector", false, "let a service token read the sealed log, and do nothing else")
	cmd.Flags().Var(&expiresIn, "expires-in", "how long it lasts, such as 12h or 90d (default: until revoked)")
	cmd.MarkFlagsOneRequired("agent", "user", "service")
	cmd.MarkFlagsMutuallyExclusive("agent", "user", "service")
	return cmd
}
