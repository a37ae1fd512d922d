package bridge

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/pkg/exposed"
	"github.com/sallyport-mcp/sallyport/pkg/mcpreply"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/upstream"
	"github.com/sallyport-mcp/sallyport/services/broker/internal/backend"
	"github.com/sallyport-mcp/sallyport/services/internal/flight"
	"github.com/sallyport-mcp/sallyport/services/internal/mcpwire"
	"github.com/sallyport-mcp/sallyport/services/internal/resultfilter"
	"github.com/sallyport-mcp/sallyport/services/internal/words"
)

// permitted is a call that the gateway has given a permit for.
type permitted struct {
	server   *server
	permit   *gatewayv1.Permit
	recorder *flight.Recorder

	// report and reporting are set once it has ended.
	report    *gatewayv1.CompleteRequest
	reporting flight.Pending
}

// launch sends a permit's call, keeps its ticket's lease meanwhile, and reports the outcome.
func (b *Bridge) launch(s *server, client mcpwire.Client, permit *gatewayv1.Permit, asked time.Time) *flight.Flight {
	call := &permitted{server: s, permit: permit, recorder: b.recorder}
	plan := flight.Plan{QuestionTimeout: serverdef.QuestionTimeout(s.link.Definition)}
	if permit.Seal != nil {
		plan.Consult = call.consult
	}
	if permit.ApprovalRef != "" {
		plan.Deliver = call.deliver
	}
	plan.Run = func(ctx context.Context, caller upstream.Caller) flight.Outcome {
		if permit.ApprovalRef != "" {
			renew := func(ctx context.Context) error { return s.renew(ctx, permit) }
			defer flight.KeepLease(ctx, permit.ApprovalRef, permit.Lease.AsDuration(), renew)()
		}
		return s.send(ctx, permit, asked, client.Declared, caller)
	}
	plan.Settle = func(ctx context.Context, outcome flight.Outcome) *commonv1.Reply {
		defer b.working.Done()
		defer s.users.Done()
		return call.settle(ctx, outcome)
	}
	s.users.Add(1)
	b.working.Add(1)
	return b.tower.Launch(b.life, client, plan)
}

func (p *permitted) settle(ctx context.Context, outcome flight.Outcome) *commonv1.Reply {
	definition := p.server.link.Definition
	if outcome.Failure == nil {
		call := resultfilter.Call{Server: definition, Tool: p.permit.Tool, Labelling: p.permit.Labelling}
		if resultfilter.Masks(call.Labelling) {
			call.Secrets = p.server.dialer.Mask().Credentials()
		}
		outcome.Reply = resultfilter.Apply(call, outcome.Reply)
		noteValues(ctx, p.server.entry, p.permit, outcome.Reply)
	}
	if p.permit.Seal != nil {
		p.report = p.describe(outcome)
		p.reporting = p.complete(ctx, p.report, nil)
	}
	if p.permit.ApprovalRef != "" {
		p.reporting.Wait()
	}
	if outcome.Failure != nil {
		return words.FailedAt(definition, p.permit.ApprovalRef, outcome.Failure)
	}
	return outcome.Reply
}

// describe returns what the gateway is told. Only a ticket needs the reply, for a retry.
func (p *permitted) describe(outcome flight.Outcome) *gatewayv1.CompleteRequest {
	report := &gatewayv1.CompleteRequest{
		Seal: p.permit.Seal, Failure: outcome.Failure.GetReason(), Unsent: outcome.Failure.GetUnsent(), IsError: mcpwire.IsError(outcome.Reply),
	}
	if outcome.Failure != nil {
		report.Failure = p.server.dialer.Mask().Text(report.Failure)
	}
	if p.permit.ApprovalRef == "" || outcome.Failure != nil {
		return report
	}
	mask := p.server.dialer.Mask()
	report.Reply = &commonv1.Reply{Result: mask.JSON(outcome.Reply.Result), Error: mask.JSON(outcome.Reply.Error)}
	if len(report.Reply.Result)+len(report.Reply.Error) > int(p.permit.MaxReply) {
		report.Reply = words.ResultNotKept()
	}
	return report
}

// deliver tells the gateway that the client has the ticket's outcome. The ticket has its reply by then, so none is sent again.
func (p *permitted) deliver(ctx context.Context) {
	again := &gatewayv1.CompleteRequest{Seal: p.permit.Seal, Failure: p.report.Failure, Unsent: p.report.Unsent, Delivered: true}
	if p.report.Reply != nil {
		again.Reply = words.ResultNotKept()
	}
	p.complete(ctx, again, p.reporting).Wait()
}

func (p *permitted) complete(ctx context.Context, report *gatewayv1.CompleteRequest, after flight.Pending) flight.Pending {
	return p.recorder.Record(ctx, "reporting the outcome of a call to "+p.server.entry.Name, after, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 3*backend.Patience)
		defer cancel()
		_, err := p.server.api.Complete(ctx, report)
		return err
	})
}

// consult has the gateway put to a person what the client did not answer.
// No answer reaches the server until the gateway has recorded it, and has found that the call's authority still stands.
func (p *permitted) consult(ctx context.Context, round flight.Round) (flight.Replies, error) {
	replies := flight.Replies{}
	if time.Now().After(round.Deadline) {
		for key := range round.Questions {
			replies[key] = flight.Cancelled
		}
		return replies, nil
	}
	req := &gatewayv1.AskRequest{
		Seal: p.permit.Seal, Arguments: p.permit.Arguments, Questions: flight.Questions{}, Actions: map[string]string{},
	}
	// The keys are the server's own words, so the gateway gets numbers.
	keys := slices.Sorted(maps.Keys(round.Questions))
	for i, key := range keys {
		number, question := strconv.Itoa(i), round.Questions[key]
		req.Questions[number] = &commonv1.Message{Method: question.Method}
		switch {
		case round.Answered[key] != nil:
			req.Actions[number] = mcpreply.Action(round.Answered[key].Result)
		case question.Method == exposed.Elicit:
			req.Questions[number].Params = p.server.dialer.Mask().JSON(question.Params)
		}
	}
	others, err := p.askGateway(ctx, req, round.WithPerson)
	if err != nil {
		return nil, backend.Explain(p.server.entry, err)
	}
	for i, key := range keys {
		replies[key] = cmp.Or(round.Answered[key], others[strconv.Itoa(i)])
	}
	return replies, nil
}

func (p *permitted) askGateway(ctx context.Context, req *gatewayv1.AskRequest, withPerson func(*flight.Waiting)) (flight.Replies, error) {
	stream, err := p.server.api.Ask(ctx, req)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	for {
		res, err := stream.Receive()
		if err != nil || res.Replies != nil {
			return res.GetReplies(), err
		}
		if res.Notice != nil {
			withPerson(&flight.Waiting{Ref: res.Question, Notice: res.Notice, Pending: res.Pending})
		}
	}
}
