package planner

import (
	"context"
	"slices"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/toolref"
	"github.com/sallyport-mcp/sallyport/services/internal/plans"
)

// foresee asks what stays, and no longer works as it did.
func (p pass) foresee(ctx context.Context, outcome *Outcome) ([]*commonv1.Consequence, error) {
	rejudged, err := p.rejudge(ctx, outcome)
	if err != nil {
		return nil, err
	}
	regrouping, tools := outcome.Regrouping, outcome.Retooling
	if regrouping == nil && tools.Before == nil && len(rejudged.BarredTools) == 0 {
		return rejudged.Consequences, nil
	}
	ruled, err := p.peers.Policy.ForeseeRules(ctx, &policyv1.ForeseeRulesRequest{Regrouping: regrouping, Before: tools.Before, After: tools.After})
	if err != nil {
		return nil, err
	}
	worked, err := p.peers.Authority.Foresee(ctx, &workflowv1.ForeseeRequest{
		Regrouping: regrouping, LostTools: tools.lost(), BarredTools: rejudged.BarredTools,
	})
	if err != nil {
		return nil, err
	}
	// A rule or a workflow that the change itself saves has been checked in its new form.
	changed := map[[2]string]bool{}
	for _, change := range outcome.Report.GetChanges() {
		changed[[2]string{change.Kind, change.Name}] = true
	}
	ruled.Consequences = slices.DeleteFunc(ruled.Consequences, func(next *commonv1.Consequence) bool {
		return plans.Effect(next.Effect) == plans.Suspends && slices.Contains(outcome.Confirmed, next.Id)
	})
	foreseen := slices.Concat(ruled.Consequences, worked.Consequences)
	foreseen = slices.DeleteFunc(foreseen, func(next *commonv1.Consequence) bool { return changed[[2]string{next.Kind, next.Id}] })
	return slices.Concat(rejudged.Consequences, foreseen), nil
}

// rejudge has policy judge the pinned tools, and the calls that are held, by the changed rules.
func (p pass) rejudge(ctx context.Context, outcome *Outcome) (*policyv1.RejudgeResponse, error) {
	if outcome.Reruling == nil {
		return &policyv1.RejudgeResponse{}, nil
	}
	lasting, err := p.lastingTools(ctx, outcome)
	if err != nil {
		return nil, err
	}
	needs, err := p.peers.Authority.ListNeeds(ctx, &workflowv1.ListNeedsRequest{})
	if err != nil {
		return nil, err
	}
	needed := slices.Clone(needs.BoundTools)
	var owners []string
	for _, held := range needs.HeldCalls {
		needed, owners = append(needed, toolref.Of(held.Approval)), append(owners, held.Approval.Owner)
	}
	people, err := p.peers.Identity.GetUsers(ctx, &identityv1.GetUsersRequest{Names: owners})
	if err != nil {
		return nil, err
	}
	req := &policyv1.RejudgeRequest{Reruling: outcome.Reruling, Needs: needs, LastingTools: lasting, People: people.Users}
	if len(needed) == 0 {
		return p.peers.Policy.Rejudge(ctx, req)
	}
	tools, err := p.peers.Tools(ctx, &registryv1.ListToolsRequest{Servers: toolref.Servers(needed)})
	if err != nil {
		return nil, err
	}
	slices.Sort(needed)
	req.Tools = slices.DeleteFunc(tools, func(tool *registryv1.Tool) bool {
		_, found := slices.BinarySearch(needed, toolref.Join(tool.Server, tool.Name))
		return !found
	})
	return p.peers.Policy.Rejudge(ctx, req)
}
