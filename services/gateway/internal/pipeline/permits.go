package pipeline

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/known/durationpb"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	proxyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/ids"
	"github.com/sallyport-mcp/sallyport/pkg/mcpreply"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/seal"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/endings"
	"github.com/sallyport-mcp/sallyport/services/internal/flight"
	"github.com/sallyport-mcp/sallyport/services/internal/words"
)

// permitRunner ends the gateway's part in a call to a broker's server: the broker gets a permit, runs the call, and reports back.
// All that the gateway needs then is sealed in the permit, so no replica remembers the call.
type permitRunner struct{ *Pipeline }

func (r permitRunner) run(ctx context.Context, c *committed) *commonv1.Reply {
	permit := &gatewayv1.Permit{
		Tool: c.seen.Tool.Name, Definition: c.seen.Tool.Definition, Arguments: c.arguments, ToolsDigest: c.seen.Server.ToolsDigest,
		Seal: r.permitKey(ctx).Seal(rawjson.Marshal(c.sent())),
	}
	if c.verdict.Labelling != nil {
		permit.Labelling, permit.ValuesKey = c.verdict.Labelling, r.conversationOf(ctx, c.Conversation).Key()
	}
	if c.claim != nil {
		// The rest of a request is left for what goes round the reply.
		permit.ApprovalRef, permit.Lease, permit.MaxReply = c.claim.ref, durationpb.New(c.claim.lease), int32(r.MaxRequest/8*7)
	}
	return permitReply(permit)
}

func permitReply(permit *gatewayv1.Permit) *commonv1.Reply {
	meta := rawjson.Object{terms.PermitKey: rawjson.Compact(postgres.JSON(permit))}
	return &commonv1.Reply{Result: mcpreply.Text(words.ForBroker).Set("isError", true).Set("_meta", meta).Bytes()}
}

// permitKey ties a permit to its agent and server.
func (p *Pipeline) permitKey(ctx context.Context) seal.Key {
	caller := rpc.Caller(ctx)
	return p.Key.Derive("permit", caller.Tenant, caller.Id, caller.Broker)
}

func (p *Pipeline) openPermit(ctx context.Context, sealed []byte) (opened sentCall, _ error) {
	plain, err := p.permitKey(ctx).Open(sealed)
	if err != nil || json.Unmarshal(plain, &opened) != nil {
		return opened, connect.NewError(connect.CodePermissionDenied, "that permit was not given to this broker")
	}
	return opened, nil
}

// RenewPermit extends the lease on a permit's ticket.
func (p *Pipeline) RenewPermit(ctx context.Context, sealed []byte) error {
	permit, err := p.openPermit(ctx, sealed)
	if err != nil {
		return err
	}
	return p.renew(ctx, &claim{ref: permit.Ref, claimant: permit.Claimant})
}

// CompletePermit records what a broker says became of a call, and ends its ticket. It can be repeated.
func (p *Pipeline) CompletePermit(ctx context.Context, req *gatewayv1.CompleteRequest) error {
	permit, err := p.openPermit(ctx, req.Seal)
	if err != nil {
		return err
	}
	row := &auditv1.Record{
		Id: ids.Paired(permit.CallID), Kind: terms.KindOutcome, Event: terms.Executed, CallId: permit.CallID, ApprovalRef: permit.Ref,
		Server: rpc.Caller(ctx).Broker, Tool: permit.Tool, ReportedBy: terms.Broker, Reason: "the broker says that the tool answered",
	}
	switch {
	case req.Failure != "":
		failure := &proxyv1.Failure{Reason: printable.Short(req.Failure, 1000), Unsent: req.Unsent}
		row.Event, row.Reason = terms.Failed, "the broker says: "+mcpreply.FailureReason(failure)
	case req.LetThrough:
		row.Reason = endings.LetThroughReason
	case req.IsError:
		row.Reason += " with an error"
	}
	observeOutcome(ctx, row)
	if permit.Ref == "" {
		return p.Peers.Journal.Append(ctx, row)
	}
	completion := &workflowv1.CompleteRequest{Ref: permit.Ref, Claimant: permit.Claimant, Record: row}
	if req.Failure == "" {
		if _, err := rawjson.ParseObject(slices.Concat(req.Reply.GetResult(), req.Reply.GetError())); err != nil {
			return connect.NewError(connect.CodeInvalidArgument,
				"a ticket is completed with a failure, or with a result or an error that is a JSON object")
		}
		completion.Reply = mcpreply.Disown(req.Reply)
	}
	_, err = p.Peers.Tickets.Complete(ctx, completion)
	if err == nil && req.Delivered {
		_, err = p.Peers.Tickets.Deliver(ctx, &workflowv1.DeliverRequest{Ref: permit.Ref})
	}
	return err
}

// AskUnderPermit completes a round of questions for a broker, which has already asked the client what that can answer.
func (p *Pipeline) AskUnderPermit(
	ctx context.Context, credential string, req *gatewayv1.AskRequest, withPerson func(*flight.Waiting),
) (flight.Replies, error) {
	permit, err := p.openPermit(ctx, req.Seal)
	if err != nil {
		return nil, err
	}
	asked := p.newCall(ctx, Request{Arguments: req.Arguments})
	if asked.digest != permit.Digest {
		return nil, connect.NewError(connect.CodeInvalidArgument, "those are not the permit's arguments")
	}
	r := &referee{Pipeline: p, sentCall: permit, credential: credential, server: rpc.Caller(ctx).Broker, arguments: asked.Arguments}
	j, err := r.recheck(ctx)
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(serverdef.QuestionTimeout(j.definition()))
	round := flight.Round{Questions: req.Questions, Answered: flight.Replies{}, Deadline: deadline, WithPerson: withPerson}
	for key, action := range req.Actions {
		round.Answered[key] = &commonv1.Reply{Result: rawjson.Object{}.Set("action", action).Bytes()}
	}
	return r.consult(ctx, round)
}
