package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1/identityv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/pauses"
)

func agentCommand() *cobra.Command {
	return group("agent", "Show and remove agents",
		command("list", "List the agents that you may see", listAgents),
		removeCommand(terms.Agent, "Remove an agent, and end its tokens, grants and approvals"))
}

func listAgents(ctx context.Context, r remote) error {
	res, err := identityv1connect.NewDirectoryServiceClient(r.api).ListAgents(ctx, &identityv1.ListAgentsRequest{})
	const none = "No agents to show. A member sees only their own. An admin adds agents with: sallyport apply -f FILE"
	r.out.columns(none, "NAME", "OWNER", "SERVERS", "STATE")
	paused := r.pauses(ctx)
	for _, agent := range res.GetAgents() {
		state := "active"
		if pauses.Over(paused, &commonv1.Caller{Kind: terms.Agent, Name: agent.Name}, "") != nil {
			state = "paused"
		} else if slices.Contains(res.Inactive, agent.Name) {
			state = "cannot call: its owner is inactive"
		}
		r.out.row(agent, agent.Name, cmp.Or(agent.Owner, "each member of "+agent.PerUser), joined(agent.Servers), state)
	}
	return r.out.done(err)
}
