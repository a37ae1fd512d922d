// Package planner is the one way that a change of configuration is carried out, or only planned: apply, a removal,
// a pin, a confirmation, or disabling a person. It sequences. What ends is said by the service that ends it.
package planner

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/peers"
	"github.com/sallyport-mcp/sallyport/services/internal/plans"
)

// Change has the services that own some items save them or, in a dry run, try to.
type Change func(ctx context.Context, dryRun bool) (*Outcome, error)

// Outcome is what those services have answered. A part that the change does not bear on is left out.
type Outcome struct {
	Report *commonv1.Report
	// Standing holds the enrolments and the servers' definitions that are left.
	Standing *workflowv1.ReconcileRequest
	// Disabled is a person who is shut out.
	Disabled   string
	Regrouping *identityv1.Regrouping
	Retooling  Retooling
	Reruling   *policyv1.Reruling
	// Confirmed names the rules that the retooling would suspend, had the change not confirmed them.
	Confirmed []string
}

// Request is how a change was asked for.
type Request interface {
	GetDryRun() bool
	GetSeen() *commonv1.Seen
}

// Asked is a Request, for a change whose own message is not one.
type Asked struct {
	DryRun bool
	Seen   *commonv1.Seen
}

// GetDryRun implements Request.
func (a Asked) GetDryRun() bool { return a.DryRun }

// GetSeen implements Request.
func (a Asked) GetSeen() *commonv1.Seen { return a.Seen }

// Carry makes a change, ends what rested on the old configuration, and returns the plan of all that. A dry run only returns the plan.
// If the request says what a person has seen, a change that would do more is refused.
func Carry(ctx context.Context, p *peers.Peers, req Request, change Change) (*commonv1.Plan, error) {
	if req.GetDryRun() || req.GetSeen() != nil {
		plan, err := pass{peers: p, dryRun: true}.run(ctx, change)
		if err != nil || req.GetDryRun() {
			return plan, err
		}
		if err := plans.Check(plan, req.GetSeen()); err != nil {
			return nil, err
		}
	}
	return pass{peers: p}.run(ctx, change)
}

// pass goes through a change once.
type pass struct {
	peers  *peers.Peers
	dryRun bool
}

func (p pass) run(ctx context.Context, change Change) (*commonv1.Plan, error) {
	outcome, err := change(ctx, p.dryRun)
	if err != nil {
		return nil, err
	}
	if !p.dryRun {
		// The change is made, whether or not its author waits for the rest.
		ctx = context.WithoutCancel(ctx)
	}
	report := &commonv1.Report{}
	proto.Merge(report, outcome.Report)
	ended, err := p.end(ctx, outcome)
	if err != nil {
		return nil, err
	}
	if err := p.endLogins(ctx, outcome, report); err != nil {
		return nil, err
	}
	foreseen, err := p.foresee(ctx, outcome)
	if err != nil && p.dryRun {
		return nil, err
	} else if err != nil {
		message := "the change is made, but what it breaks could not be worked out: " + rpc.Message(err)
		report.Warnings = append(report.Warnings, &commonv1.Problem{Message: message})
	}
	report.Consequences = slices.Concat(ended, report.Consequences, foreseen)
	return plans.New(report), nil
}

// end has workflow end the runs, grants and approvals that no longer stand.
func (p pass) end(ctx context.Context, outcome *Outcome) (ended []*commonv1.Consequence, err error) {
	var failures []error
	for _, leaver := range outcome.leavers() {
		leaver.DryRun = p.dryRun
		res, err := p.peers.Authority.EndAuthority(ctx, leaver)
		ended, failures = append(ended, res.GetEnded()...), append(failures, err)
	}
	if outcome.Standing != nil {
		outcome.Standing.DryRun = p.dryRun
		res, err := p.peers.Authority.Reconcile(ctx, outcome.Standing)
		ended, failures = append(ended, res.GetEnded()...), append(failures, err)
	}
	return ended, errors.Join(failures...)
}

func (o *Outcome) leavers() (leavers []*workflowv1.EndAuthorityRequest) {
	if o.Disabled != "" {
		leavers = append(leavers, &workflowv1.EndAuthorityRequest{Person: o.Disabled})
	}
	for _, change := range o.Report.GetChanges() {
		if change.Kind == terms.User && change.Action == terms.Removed {
			leavers = append(leavers, &workflowv1.EndAuthorityRequest{Person: change.Name, Removed: true})
		}
	}
	return leavers
}
