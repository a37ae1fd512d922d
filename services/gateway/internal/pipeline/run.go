package pipeline

import (
	"context"
	"strings"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	cav1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/ca/v1"
	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	mockv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/mock/v1"
	proxyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/telemetry"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/pkg/upstream"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/runs"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/steps"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/streams"
	"github.com/sallyport-mcp/sallyport/services/internal/flight"
)

// runner is where a committed call happens: at the proxy, in a mock, or under a permit on a broker's machine.
type runner interface {
	run(context.Context, *committed) *commonv1.Reply
}

func (p *Pipeline) runnerFor(ctx context.Context, c *committed) runner {
	if c.seen.Mocked() {
		return mockRunner{p}
	}
	observeDecision(ctx, c.allowedRow)
	if c.definition().Broker {
		return permitRunner{p}
	}
	return proxyRunner{p}
}

type proxyRunner struct{ *Pipeline }

func (r proxyRunner) run(ctx context.Context, c *committed) *commonv1.Reply {
	return r.fly(ctx, c, "dispatch", func(ctx context.Context, caller upstream.Caller) flight.Outcome {
		listens := c.listens()
		outcome := r.Proxy.Do(ctx, streams.Call{
			ID: c.id, Server: c.seen.Server, Target: c.target, Caller: caller, Listens: listens, Credential: c.Credential,
			Sent: &proxyv1.Call{
				Principal: principal(c.seen.Caller, c.binding.Task), Credential: c.credential, Tool: c.seen.Tool,
				Arguments: c.arguments, Salt: c.salt, Trace: carried(ctx), Client: c.Client.Declared,
			},
		})
		if listens && ctx.Err() != nil {
			return flight.Outcome{Reply: &commonv1.Reply{Result: []byte("{}")}} // this is how a subscription ends
		}
		return outcome
	})
}

// carried returns the trace for the proxy to join, if spans go anywhere.
func carried(ctx context.Context) map[string]string {
	if !telemetry.Exporting() {
		return nil
	}
	return telemetry.Carry(ctx)
}

func principal(caller *commonv1.Caller, task string) *cav1.Principal {
	if caller.Kind == terms.Run {
		return &cav1.Principal{Tenant: caller.Tenant, Run: caller.Run, Task: task}
	}
	return &cav1.Principal{Tenant: caller.Tenant, AgentId: caller.Id}
}

// mockRunner answers a call that its run mocks. Whatever happens, the call goes no further.
type mockRunner struct{ *Pipeline }

func (r mockRunner) run(ctx context.Context, c *committed) *commonv1.Reply {
	return r.fly(ctx, c, "mock", func(ctx context.Context, _ upstream.Caller) flight.Outcome {
		res, err := r.Peers.Mock.Answer(ctx, &mockv1.AnswerRequest{Call: c.transcriptLine(c.allowedRow)})
		if err != nil {
			return flight.Outcome{Failure: &proxyv1.Failure{Reason: "the tool is mocked, and " + reasonFor(ctx, err), Unsent: true}}
		}
		return flight.Outcome{Reply: res.Reply}
	})
}

// transcriptLine is a call to a mocked tool as its run's transcript keeps it.
func (l *loaded) transcriptLine(row *auditv1.Record) *mockv1.Call {
	line := runs.Line(row)
	line.Arguments = strings.ToValidUTF8(string(l.arguments), "\uFFFD")
	return line
}

// sender sends a call, once, and waits for its end.
type sender func(context.Context, upstream.Caller) flight.Outcome

// fly starts a call's flight, which is settled whatever becomes of this request, and attends it.
func (p *Pipeline) fly(ctx context.Context, c *committed, step string, send sender) *commonv1.Reply {
	turn := c.turn.handOver()
	settling := &settlement{Pipeline: p, committed: c}
	plan := flight.Plan{Settle: settling.settle, Consult: p.refereeFor(c).consult}
	plan.QuestionTimeout = serverdef.QuestionTimeout(c.definition())
	if c.claim != nil {
		plan.Deliver = settling.deliver
	}
	plan.Run = func(ctx context.Context, caller upstream.Caller) flight.Outcome {
		defer turn.release()
		if c.claim != nil {
			defer flight.KeepLease(ctx, c.claim.ref, c.claim.lease, func(ctx context.Context) error { return p.renew(ctx, c.claim) })()
		}
		outcome, _ := steps.Do(ctx, step, func(ctx context.Context) (flight.Outcome, error) { return send(ctx, caller), nil })
		return outcome
	}
	p.running.Add(1)
	launched := p.tower.Launch(context.WithoutCancel(ctx), c.Client, plan)
	c.Memory.KeepUntil(launched.Life())
	return p.tower.Attend(ctx, launched, c.visitor(ctx), flight.Patience)
}

func (p *Pipeline) renew(ctx context.Context, held *claim) error {
	_, err := p.Peers.Tickets.Renew(ctx, &workflowv1.RenewRequest{Ref: held.ref, Claimant: held.claimant})
	return err
}
