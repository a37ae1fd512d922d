package pipeline

import (
	"context"

	"connectrpc.com/connect/v2"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	proxyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/ids"
	"github.com/sallyport-mcp/sallyport/pkg/mcpreply"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/flight"
	"github.com/sallyport-mcp/sallyport/services/internal/mcpwire"
	"github.com/sallyport-mcp/sallyport/services/internal/resultfilter"
	"github.com/sallyport-mcp/sallyport/services/internal/words"
)

// settlement is the end of a call that has run.
type settlement struct {
	*Pipeline
	committed *committed
	// completing is set once a ticket's outcome is being recorded.
	completing flight.Pending
}

// settle filters the result, notes its values, has the outcome recorded however long that takes, and returns the reply.
func (s *settlement) settle(ctx context.Context, outcome flight.Outcome) *commonv1.Reply {
	defer s.running.Done()
	c := s.committed
	if outcome.Failure == nil {
		call := resultfilter.Call{Server: c.definition(), Tool: c.seen.Tool.Name, Mocked: c.seen.Mocked(), Labelling: c.verdict.Labelling}
		for _, secret := range c.target.GetSecrets() {
			call.Secrets = append(call.Secrets, string(secret))
		}
		outcome.Reply = resultfilter.Apply(call, outcome.Reply)
		s.learnFrom(ctx, c, outcome.Reply)
	}
	row := c.outcomeRow(outcome)
	if !c.seen.Mocked() {
		observeOutcome(ctx, row)
	}
	switch {
	case c.claim != nil:
		s.completing = s.complete(ctx, c.claim, outcome.Reply, row)
		s.completing.Wait()
	case !c.seen.Mocked():
		s.Peers.Journal.AppendEventually(ctx, row)
	}
	if outcome.Failure != nil {
		return words.FailedAt(c.definition(), c.ticketRef(), outcome.Failure)
	}
	return outcome.Reply
}

func (s *settlement) deliver(ctx context.Context) {
	s.noteDelivered(ctx, s.committed.claim.ref, s.completing)
}

func (p *Pipeline) complete(ctx context.Context, held *claim, reply *commonv1.Reply, row *auditv1.Record) flight.Pending {
	return p.recorder.Record(ctx, "completing the ticket "+held.ref, nil, func(ctx context.Context) error {
		req := &workflowv1.CompleteRequest{Ref: held.ref, Claimant: held.claimant, Reply: reply, Record: row}
		_, err := p.Peers.Tickets.Complete(ctx, req)
		if connect.CodeOf(err) == connect.CodeFailedPrecondition {
			return nil // a claim that got no answer was not made
		}
		return err
	})
}

// noteDelivered frees a ticket's call to be made anew. It comes just before the outcome is written to the caller,
// so that their next identical call cannot overtake it. Until it is recorded, that call gets this outcome again.
func (p *Pipeline) noteDelivered(ctx context.Context, ref string, after flight.Pending) {
	p.recorder.Record(ctx, "noting the delivery of the ticket "+ref, after, func(ctx context.Context) error {
		_, err := p.Peers.Tickets.Deliver(ctx, &workflowv1.DeliverRequest{Ref: ref})
		return err
	}).Wait()
}

// settleUnsent follows a commit that gave no answer. If it happened after all, the log must say that the call was never sent.
func (p *Pipeline) settleUnsent(ctx context.Context, j *judged, asked *claim) {
	row := j.outcomeRow(flight.Outcome{Failure: &proxyv1.Failure{Reason: "its commit was not confirmed in time", Unsent: true}})
	if asked != nil {
		p.complete(ctx, asked, nil, row)
		return
	}
	p.Peers.Journal.AppendAfter(ctx, row, j.id)
}

func (j *judged) outcomeRow(outcome flight.Outcome) *auditv1.Record {
	row := &auditv1.Record{
		Id: ids.Paired(j.id), Kind: terms.KindOutcome, Event: terms.Executed, CallId: j.id,
		Server: j.seen.Tool.Server, Tool: j.seen.Tool.Name, Task: j.binding.GetTask(), ApprovalRef: j.seen.Ticket().GetApproval().GetRef(),
	}
	switch {
	case outcome.Failure != nil:
		row.Event, row.Reason = terms.Failed, mcpreply.FailureReason(outcome.Failure)
	case mcpwire.IsError(outcome.Reply):
		row.Reason = "the tool answered with an error"
	}
	return row
}
