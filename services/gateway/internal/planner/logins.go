package planner

import (
	"context"
	"fmt"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	proxyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/internal/plans"
)

// endLogins adds to a report the own logins of those who leave and, unless it is a dry run, clears away what they had.
func (p pass) endLogins(ctx context.Context, outcome *Outcome, report *commonv1.Report) error {
	for _, leaver := range outcome.leavers() {
		res, err := p.peers.Registry.FindLogins(ctx, &registryv1.FindLoginsRequest{Person: leaver.Person})
		if err != nil && p.dryRun {
			return fmt.Errorf("listing a leaver's logins: %w", err)
		}
		for _, server := range res.GetServers() {
			subject := "the login of " + leaver.Person + " to " + server
			report.Consequences = append(report.Consequences, plans.Ends.On(plans.Login, server+"/"+leaver.Person, subject, "they leave"))
		}
	}
	if p.dryRun {
		return nil
	}
	warnings, err := p.clearRetired(ctx)
	if err != nil {
		warnings = append(warnings, "nobody can use a leaver's logins or homes, but the next change must delete them: "+rpc.Message(err))
	}
	for _, warning := range warnings {
		report.Warnings = append(report.Warnings, &commonv1.Problem{Message: warning})
	}
	return nil
}

// clearRetired deletes what is kept under the ids that people have lost. Identity forgets those last, so it can be run again.
func (p pass) clearRetired(ctx context.Context) (warnings []string, _ error) {
	retired, err := p.peers.Identity.ListRetired(ctx, &identityv1.ListRetiredRequest{})
	if len(retired.GetPersonIds()) == 0 {
		return nil, err
	}
	ended, err := p.peers.Registry.EndLogins(ctx, &registryv1.EndLoginsRequest{PersonIds: retired.PersonIds})
	if err != nil {
		return nil, err
	}
	if p.peers.Proxy != nil {
		req := &proxyv1.RemoveHomeRequest{Tenant: rpc.Tenant(ctx), PersonIds: retired.PersonIds}
		_, err = p.peers.Proxy.RemoveHome(rpc.ToEveryReplica(ctx), req)
	}
	if err == nil {
		_, err = p.peers.Identity.ListRetired(ctx, &identityv1.ListRetiredRequest{Done: retired.PersonIds})
	}
	return ended.Warnings, err
}
