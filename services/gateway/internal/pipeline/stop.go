package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	mockv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/mock/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/mcpreply"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/peers"
	"github.com/sallyport-mcp/sallyport/services/internal/verdict"
	"github.com/sallyport-mcp/sallyport/services/internal/words"
)

// These are the reasons for which a call stops, beside a service's refusal or failure.
var (
	errDenied = errors.New("the verdict is a denial")
	errHeld   = errors.New("the call waits for people")
)

type (
	// headerMismatch is a request whose headers do not repeat its arguments.
	headerMismatch struct{ error }
	// usedUp is a task approval that had no call left by the time of the commit.
	usedUp struct{ reason string }
	// ticketTaken is a ticket that this call cannot run: another is running it, it has ended, or it needs more votes.
	ticketTaken struct{ ticket *workflowv1.Ticket }
	// overRate is a call that is over a limit for each minute, by some number.
	overRate struct {
		limit  string
		excess int
	}
)

func (u usedUp) Error() string      { return u.reason }
func (t ticketTaken) Error() string { return "the ticket is " + t.ticket.Approval.State }
func (o overRate) Error() string    { return o.limit + " is reached; stop retrying, and wait a minute" }

// claimed reports whether the ticket's call has been sent by another request.
func (t ticketTaken) claimed() bool {
	return slices.Contains([]string{terms.Executing, terms.Executed, terms.ExecutionFailed}, t.ticket.Approval.State)
}

// stop records and answers a call that does not run. Nothing is said or recorded on the word of a provisional snapshot.
func (p *Pipeline) stop(ctx context.Context, j *judged, cause error) (*commonv1.Reply, error) {
	// After a commit that may have happened, another attempt could give the call a second row.
	_, unanswered := errors.AsType[commitUnanswered](cause)
	if errors.Is(cause, errAgain) || j.seen.Provisional() && !unanswered {
		return nil, errAgain
	}
	j.turn.handOver().release()
	switch cause := cause.(type) { //nolint:errorlint // the phases return these unwrapped
	case headerMismatch:
		return mcpreply.ProtocolError(mcp.CodeHeaderMismatch, cause.Error()), nil
	case usedUp:
		return p.deny(ctx, j, terms.PolicyApprovedCall, cause.reason), nil
	case ticketTaken:
		return p.tellTaken(ctx, j, cause.ticket), nil
	case overRate:
		return p.refuseOverRate(ctx, j, cause), nil
	}
	switch {
	case errors.Is(cause, errDenied):
		return p.deny(ctx, j, j.verdict.Policy, j.verdict.Reason), nil
	case errors.Is(cause, errHeld):
		return p.hold(ctx, j), nil
	case peers.NeedsOwnLogin(cause):
		return p.askToLogIn(ctx, j)
	}
	return p.failClosed(ctx, j, cause), nil
}

func (p *Pipeline) deny(ctx context.Context, j *judged, policy, reason string) *commonv1.Reply {
	if limited := p.throttle(ctx, j); limited != nil {
		return limited
	}
	row := j.row(denied)
	row.Policy, row.Reason = policy, reason
	p.recordStopped(ctx, j, row)
	callable, err := p.callable(ctx, j.Scope)
	denial := words.Denial{Policy: policy, Reason: reason, Callable: callable, Listed: err == nil, InRun: j.seen.Caller.Kind == terms.Run}
	if server := j.seen.Server; server.GetDrifted() {
		denial.UpgradeURL = p.PublicURL + "/upgrades/" + server.Definition.Name
	}
	return denial.Reply()
}

// failClosed refuses a call that could not be judged or recorded.
func (p *Pipeline) failClosed(ctx context.Context, j *judged, err error) *commonv1.Reply {
	if verdict.Is(err) || ctx.Err() != nil {
		if limited := p.throttle(ctx, j); limited != nil {
			return limited
		}
	} else {
		j.ending = fault
	}
	row := j.row(denied)
	row.Policy, row.Reason = "", reasonFor(ctx, err)
	reply := mcpreply.Refused(row.Reason)
	p.recordStopped(ctx, j, row)
	return reply
}

// refuseWithoutRoom writes no row, since that would take what the operator needs to mend things.
func (p *Pipeline) refuseWithoutRoom(ctx context.Context, l *loaded) *commonv1.Reply {
	if p.Room == nil {
		return nil
	}
	err := p.Room()
	if err == nil {
		return nil
	}
	countEnding(ctx, l.definition().GetName(), fault)
	return mcpreply.Refused(err.Error() + "; tell the user")
}

// Refusal words a service's error as the refusal of a built-in tool.
func Refusal(ctx context.Context, err error) *commonv1.Reply {
	return mcpreply.Refused(reasonFor(ctx, err))
}

// reasonFor passes on a service's verdict, which is written for the caller. Any other error goes to the log.
func reasonFor(ctx context.Context, err error) string {
	if verdict.Is(err) {
		return rpc.Message(err)
	}
	if ctx.Err() != nil {
		return words.CancelledByCaller().Reason
	}
	slog.ErrorContext(ctx, "a call could not be judged", "error", err)
	if down, ok := errors.AsType[rpc.Unreachable](err); ok {
		return "its " + down.Service + " service is unavailable; try again shortly"
	}
	return "a service that it needs is unavailable; try again shortly"
}

// recordStopped does its best: a call is refused whether or not that can be written down.
// A mocked tool's row goes to the run's transcript, not the log.
func (p *Pipeline) recordStopped(ctx context.Context, j *judged, row *auditv1.Record) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	var err error
	if j.seen.Mocked() {
		_, err = p.Peers.Mock.Note(ctx, &mockv1.NoteRequest{Call: j.transcriptLine(row)})
	} else {
		observeDecision(ctx, row)
		countEnding(ctx, j.definition().GetName(), cmp.Or(j.ending, row.Decision))
		err = p.Peers.Journal.Append(ctx, row)
	}
	if err != nil {
		slog.ErrorContext(ctx, "recording a refusal failed", "error", err)
	}
}

// throttle counts a call that is not going to run, so that a looping agent cannot flood the log or the inbox.
// Past the limit it returns the refusal. Without Redis there is no limit.
func (p *Pipeline) throttle(ctx context.Context, j *judged) *commonv1.Reply {
	counting, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	count, _ := p.Counters.AddInMinute(counting, "refusals:"+rpc.Tenant(ctx)+":"+rpc.Label(ctx)+":"+j.seen.Caller.Person, 1)
	if count <= p.RefusalsPerMinute {
		return nil
	}
	limit := fmt.Sprintf("the rate limit of %d refused or held calls a minute", p.RefusalsPerMinute)
	return p.refuseOverRate(ctx, j, overRate{limit, count - p.RefusalsPerMinute})
}

// refuseOverRate records only the first call of a minute that is over a limit.
func (p *Pipeline) refuseOverRate(ctx context.Context, j *judged, over overRate) *commonv1.Reply {
	if over.excess == 1 {
		row := j.row(denied)
		row.Reason = over.Error() + " (more such calls in this minute are not recorded)"
		p.recordStopped(ctx, j, row)
	}
	return mcpreply.Refused(over.Error())
}
