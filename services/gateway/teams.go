package gateway

import (
	"context"
	"fmt"
	"slices"

	"connectrpc.com/connect/v2"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/runs"
	"github.com/sallyport-mcp/sallyport/services/internal/scopes"
)

// confineToTeam refuses what a team's token may not ask for at all. Each service confines what depends on the items that it holds.
// A scope equals its file, so the team's servers are the ones in the request.
func confineToTeam(ctx context.Context, req *gatewayv1.ApplyRequest, scoping *commonv1.Scoping) error {
	team, config := rpc.Caller(ctx).GetScope(), req.GetConfig()
	switch {
	case team == "":
		return nil
	case len(req.Remove) > 0 || req.ByHand:
		return connect.Errorf(connect.CodePermissionDenied, "the token of the scope %s only applies that scope's file; edit the file", team)
	case len(scoping.Scopes) != 1 || scoping.Scopes[0].Name != team || !scopes.OnlyScoped(config, req.Scopes):
		return connect.Errorf(connect.CodePermissionDenied, "this token is for one scope, so each file that it applies must say scope: %s", team)
	}
	var problems []*commonv1.Problem
	refuse := func(path, message string) {
		problems = append(problems, &commonv1.Problem{Path: path, Message: message})
	}
	if len(config.GetUsers()) > 0 {
		refuse("users", "a team's token changes no user, group or role; ask an admin")
	}
	if len(config.GetNotify()) > 0 {
		refuse("notify", "a channel hears of every team's approvals, so only an admin applies one")
	}
	own := changeset.Names(config.GetServers())
	check := func(path string, servers []string) {
		for _, server := range servers {
			if !slices.Contains(own, server) {
				refuse(path, scopes.NotOwn(team, server))
			}
		}
	}
	for i, agent := range config.GetAgents() {
		check(fmt.Sprintf("agents[%d].servers", i), agent.Servers)
	}
	for i, workflow := range config.GetWorkflows() {
		check(fmt.Sprintf("workflows[%d]", i), runs.Servers(workflow))
	}
	return rpc.Refuse(problems)
}
