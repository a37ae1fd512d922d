package gateway

import (
	"context"
	"fmt"
	"slices"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	proxyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/scopes"
)

// This file holds the parts of Apply by which nothing passes from a removed server, agent or person to the next of that name.

// namesThatAre returns the names of a kind that a report gives an action for.
func namesThatAre(action, kind string, report *commonv1.Report) (names []string) {
	for _, change := range report.GetChanges() {
		if change.Action == action && change.Kind == kind {
			names = append(names, change.Name)
		}
	}
	return names
}

// itemsThatAre is namesThatAre with each as KIND:NAME.
func itemsThatAre(action, kind string, report *commonv1.Report) (items []string) {
	for _, name := range namesThatAre(action, kind, report) {
		items = append(items, scopes.Item(kind, name))
	}
	return items
}

// tellIdentityOfServers names the new servers too, since an earlier removal may have stopped before it reached identity.
func (a *applying) tellIdentityOfServers(servers *commonv1.Report) {
	a.people.Remove = slices.Concat(a.rules.Remove, itemsThatAre(terms.Removed, "server", servers))
	a.people.ChangedHands = slices.Concat(namesThatAre(terms.Removed, "server", servers), namesThatAre(terms.Created, "server", servers))
}

func (a *applying) tellPolicyOfNames(servers, people *commonv1.Report) {
	allThatAre := func(action string) []string {
		return slices.Concat(
			itemsThatAre(action, "server", servers), itemsThatAre(action, terms.Agent, people), itemsThatAre(action, terms.User, people))
	}
	a.rules.Removed, a.rules.Created = allThatAre(terms.Removed), allThatAre(terms.Created)
}

// removeHomes has every proxy delete removed servers' files. A failure is only a warning, since no server can reach those any more.
func (a *applying) removeHomes(ctx context.Context, removed []*registryv1.Server) {
	if a.peers.Proxy == nil {
		return
	}
	for _, server := range removed {
		req := &proxyv1.RemoveHomeRequest{Tenant: rpc.Tenant(ctx), Server: server.Name, Generation: server.Generation}
		if _, err := a.peers.Proxy.RemoveHome(rpc.ToEveryReplica(ctx), req); err != nil {
			message := fmt.Sprintf("any files in the home of %s are still on a proxy's disk, where no server can reach them: %s",
				server.Name, rpc.Message(err))
			a.report.Warnings = append(a.report.Warnings, &commonv1.Problem{Path: "servers", Message: message})
		}
	}
}
