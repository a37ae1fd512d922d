package outlook

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/pkg/toolref"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/conversations"
	"github.com/sallyport-mcp/sallyport/services/internal/tuning"
)

// prospect is a call that has not been sent.
type prospect struct {
	// caller is the name of an agent, or of a session of run.
	caller, person string
	run            *runFacts
	// tool is SERVER/TOOL. digest is the definition of the server that people agreed to, if the call needs that one.
	tool, digest string
	// Without arguments, the question is whether any could pass.
	arguments []byte
	paths     *commonv1.Paths
	// bounds, if there are any, narrow that question to the arguments within them.
	bounds string
	// conversation is the name of the one that it would be in. findings, if set, is told what was found there.
	conversation string
	findings     *workflowv1.Outlook
	// bindings are a session's. An agent's follows from its enrolment.
	bindings []*workflowv1.Binding
	now      *timestamppb.Timestamp
}

func refused(format string, args ...any) *policyv1.DecideResponse {
	return &policyv1.DecideResponse{Decision: terms.Denied, Reason: fmt.Sprintf(format, args...)}
}

// foresee takes a call through Load and Judge, with what its token would stand for in place of a token.
func (l *look) foresee(ctx context.Context, call prospect) (*policyv1.DecideResponse, error) {
	people, err := l.active(ctx, call.person)
	if err != nil {
		return nil, err
	}
	found, err := l.tool(ctx, call.tool)
	server, tool := toolref.Split(call.tool)
	switch {
	case err != nil:
		return nil, err
	case len(people) == 0:
		return refused("%s, for whom it is made, is disabled or was removed", call.person), nil
	case found.Tool == nil:
		return refused("%s is no longer a pinned tool", call.tool), nil
	case call.digest != "" && call.digest != tuning.GrantedDigest(found.Server):
		return refused("the server %s has been edited since", server), nil
	}

	caller := &commonv1.Caller{Tenant: rpc.Tenant(ctx), Kind: terms.Agent, Name: call.caller, Person: call.person, PersonGroups: people[0].Groups}
	req := &policyv1.DecideRequest{Server: found.Server, Tool: found.Tool, Now: call.now}
	req.Arguments, req.Paths, req.Bounds = call.arguments, call.paths, call.bounds
	if call.run != nil {
		run := call.run.Run
		caller.Kind, caller.Id, caller.Run = terms.Run, call.caller, run.Id
		mocked := slices.Contains(run.Mocked, call.tool)
		barred := len(run.Mocked) > 0 && !mocked && !slices.Contains(run.Live, call.tool)
		req.Run, req.Now = &workflowv1.RunStanding{State: run.State, Mocked: mocked, Barred: barred}, call.run.Now
	} else {
		enrolment, err := l.enrolment(ctx, call.caller, call.person)
		switch {
		case err != nil:
			return nil, err
		case enrolment == nil:
			return refused("the agent %s no longer acts for %s", call.caller, call.person), nil
		case slices.Contains(enrolment.Agent.Servers, server):
			granted := &workflowv1.GrantedTool{Server: server, DefinitionDigest: tuning.GrantedDigest(found.Server), Tool: tool}
			call.bindings = []*workflowv1.Binding{{Grant: &workflowv1.Grant{Tools: []*workflowv1.GrantedTool{granted}}}}
		}
		caller.Id = enrolment.AgentId
		if found.Server.Definition.Broker {
			caller.Broker = server
		}
	}
	for _, binding := range call.bindings {
		req.Candidates = append(req.Candidates, &policyv1.Candidate{Binding: binding})
	}
	res, err := l.judgeAhead(rpc.WithCaller(ctx, caller), call, req)
	if err != nil {
		return nil, fmt.Errorf("judging a call ahead: %w", err)
	}
	if req.Run.GetMocked() || res.Verdict.Decision == terms.Denied {
		return res.Verdict, nil
	}
	full, err := l.peers.Counters.PeekLimits(ctx, caller.Tenant, cmp.Or(caller.Run, caller.Id), enforced(res.Verdict.Limits))
	if err != nil {
		return nil, fmt.Errorf("reading the rules' limits: %w", err)
	}
	if full != "" {
		res.Verdict.Decision, res.Verdict.Policy, res.Verdict.Reason = terms.Denied, "", full
	}
	return res.Verdict, nil
}

// maxUnknown bounds the values that an outlook names.
const maxUnknown = 10

// judgeAhead judges a call in its conversation. With no arguments the question is whether any could pass, in any conversation.
func (l *look) judgeAhead(ctx context.Context, call prospect, req *policyv1.DecideRequest) (res *policyv1.JudgeAheadResponse, err error) {
	within := conversations.Conversation{Peers: l.peers, Caller: rpc.Caller(ctx), Name: call.conversation}
	req.Conversation = &policyv1.ConversationFacts{}
	if len(call.arguments) > 0 {
		req.Conversation.Marks, err = within.Marks(ctx)
		if err != nil {
			return nil, err
		}
	}
	unknown, err := within.Judge(ctx, req.Conversation, func() (_ []*policyv1.AskedValue, err error) {
		res, err = l.foresight.JudgeAhead(ctx, &policyv1.JudgeAheadRequest{Call: req})
		return res.GetVerdict().GetAsked(), err
	})
	if call.findings != nil && len(req.Conversation.Marks) > 0 {
		call.findings.Conversation, call.findings.Marks = within.Ref(), req.Conversation.Marks
	}
	if call.findings != nil {
		// Those with an origin say most.
		slices.SortStableFunc(unknown, func(a, b *commonv1.UnknownValue) int {
			return cmp.Compare(min(len(b.Origin), 1), min(len(a.Origin), 1))
		})
		call.findings.Unknown = unknown[:min(len(unknown), maxUnknown)]
	}
	return res, err
}

func enforced(limits []*policyv1.RuleLimit) []*policyv1.RuleLimit {
	return slices.DeleteFunc(limits, func(limit *policyv1.RuleLimit) bool { return limit.Shadow })
}
