package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/mcpreply"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/flight"
	"github.com/sallyport-mcp/sallyport/services/internal/mcpwire"
	"github.com/sallyport-mcp/sallyport/services/internal/words"
)

const (
	// approvalPrefix starts an approval's reference.
	approvalPrefix = "apr_"
	// linkKey names the prompt for an approval's link among a result's input requests.
	linkKey = mcpwire.LinkKey
)

// IsHandle reports whether a request's state, or the reference that it resumes, could be that of a parked flight.
func IsHandle(ref string) bool {
	return ref != "" && !strings.HasPrefix(ref, approvalPrefix) && !strings.HasPrefix(ref, loginPrefix)
}

func (p *Pipeline) approvalURL(ref string) string { return p.PublicURL + "/approvals/" + ref }

// ApprovalReply tells a model where its approval stands, and what to do next.
func (p *Pipeline) ApprovalReply(approval *workflowv1.Approval) *commonv1.Reply {
	return words.Approval(approval, p.approvalURL(approval.Ref))
}

// hold gives a call its ticket.
func (p *Pipeline) hold(ctx context.Context, j *judged) *commonv1.Reply {
	if limited := p.throttle(ctx, j); limited != nil {
		return limited
	}
	row := j.row(held)
	if j.decision() == allowed {
		row.Reason = "the call has an open ticket"
	}
	res, err := p.Peers.Tickets.Hold(ctx, &workflowv1.HoldRequest{
		Tool: j.seen.Granted(), Arguments: j.arguments, Paths: j.Paths, Record: row, Mocked: j.seen.Mocked(),
		Quorums: j.verdict.Quorums, ExpiresIn: j.verdict.ExpiresIn, Remember: j.verdict.Remember, Conversation: j.Conversation,
	})
	if err != nil {
		return p.failClosed(ctx, j, fmt.Errorf("opening the call's ticket: %w", err))
	}
	approval := res.Ticket.Approval
	if j.seen.Mocked() {
		row.ApprovalRef = approval.Ref
		p.recordStopped(ctx, j, row)
	} else {
		decisions.WithLabelValues(string(held)).Inc()
	}
	prompt := linkPrompt(approval.Ref, p.approvalURL(approval.Ref), words.LinkPrompt(approval))
	switch {
	case j.linkShown || approval.State != terms.Pending || !mcpreply.Takes(j.Client.Declared, prompt):
		return p.tell(ctx, j.Origin, res.Ticket)
	case j.Client.Ask == nil:
		return mcpreply.InputRequired(flight.Questions{linkKey: prompt}, approval.Ref)
	}
	showLink(ctx, j.Client, approval.Ref, prompt, func(ctx context.Context) bool {
		ticket, err := p.await(ctx, approval.Ref, flight.Patience)
		return err == nil && ticket.Approval.State != terms.Pending
	})
	return p.Resume(ctx, j.Origin, approval.Ref, 0)
}

// tellTaken answers a call whose ticket it cannot run.
func (p *Pipeline) tellTaken(ctx context.Context, j *judged, ticket *workflowv1.Ticket) *commonv1.Reply {
	if ticket.Approval.State == terms.Executing {
		// If the wait fails, the ticket was running when it was last seen.
		later, _ := p.await(ctx, ticket.Approval.Ref, flight.Patience)
		ticket = cmp.Or(later, ticket)
	}
	var row *auditv1.Record
	switch ticket.Approval.State {
	case terms.Executing, terms.Executed:
		// The call has its row already.
		return p.tell(ctx, j.Origin, ticket)
	case terms.Pending:
		row = j.row(held)
		row.Reason = "its votes no longer meet what the rules ask for"
	default:
		row = j.row(denied)
		row.Reason = words.EndReason(ticket.Approval)
	}
	if limited := p.throttle(ctx, j); limited != nil {
		return limited
	}
	p.recordStopped(ctx, j, row)
	return p.tell(ctx, j.Origin, ticket)
}

// tell answers with a ticket as it stands.
func (p *Pipeline) tell(ctx context.Context, origin Origin, ticket *workflowv1.Ticket) *commonv1.Reply {
	if refusal := p.makeRoom(ctx, ticket); refusal != nil {
		return refusal
	}
	if ticket.Reply != nil {
		if err := p.collect(ctx, origin, ticket); err != nil {
			return words.WaitCutShort(ticket.Approval.Ref, p.approvalURL(ticket.Approval.Ref), reasonFor(ctx, err))
		}
	}
	if ticket.Approval.EndedAt != nil && ctx.Err() == nil && origin.Client.Connected() {
		p.noteDelivered(ctx, ticket.Approval.Ref, nil)
	}
	if ticket.Reply != nil {
		return ticket.Reply
	}
	return p.ApprovalReply(ticket.Approval)
}
