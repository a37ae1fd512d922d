package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1/identityv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

func userCommand() *cobra.Command {
	var expiresIn durationFlag
	link := command("link NAME", "Print a link that signs a person in to the console, once", func(ctx context.Context, r remote) error {
		res, err := identityv1connect.NewSignInServiceClient(r.api).CreateSignInLink(ctx, &identityv1.CreateSignInLinkRequest{User: r.args[0], ExpiresIn: expiresIn.value})
		if err == nil {
			r.out.result(res, "%s", address()+res.Path)
		}
		return err
	})
	link.Flags().Var(&expiresIn, "expires-in", "how long it can be used, at most 7d (default 1h)")
	return group("user", "Manage people", link, userDisableCommand(), userEnableCommand(),
		removeCommand(terms.User, "Remove a person, and end their tokens, runs and logins"),
		command("list", "List people", func(ctx context.Context, r remote) error {
			res, err := identityv1connect.NewDirectoryServiceClient(r.api).ListUsers(ctx, &identityv1.ListUsersRequest{})
			r.out.columns("No users.", "NAME", "ROLE", "GROUPS", "STATE")
			for _, user := range res.GetUsers() {
				state := "active"
				if slices.Contains(res.Inactive, user.Name) {
					state = "inactive"
				}
				r.out.row(user, user.Name, user.Role, joined(user.Groups), state)
			}
			return r.out.done(err)
		}))
}
