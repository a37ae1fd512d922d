package chain

import (
	"cmp"
	"context"
	"strings"
	"time"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/policy/internal/rules"
)

// maxTrialDepth is the gateway's default.
const maxTrialDepth = 128

// Explain takes an imagined call through the policies that need no grant: those of a caller who has the tool.
// The rules have their say even if an earlier policy refuses, since that is what their author wants to see.
func Explain(ctx context.Context, req *policyv1.ExplainRequest, set *rules.Set) *policyv1.ExplainResponse {
	conversation := &rules.Conversation{Facts: req.Conversation}
	explanation := explain(ctx, req, set, conversation)
	explanation.Labelling = set.Labels.Of(req.Tool)
	return &policyv1.ExplainResponse{Explanation: explanation, Asked: conversation.Asked}
}

func explain(ctx context.Context, req *policyv1.ExplainRequest, set *rules.Set, conversation *rules.Conversation) *policyv1.Explanation {
	trial := req.Trial
	raw := []byte(cmp.Or(strings.TrimSpace(trial.Arguments), "{}"))
	err := rawjson.CheckArguments(raw)
	if fault := rawjson.Strict(raw, maxTrialDepth, 0); fault != nil {
		err = fault
	}
	if err != nil {
		return &policyv1.Explanation{Decision: terms.Denied, Policy: terms.PolicyArguments, Reason: err.Error()}
	}
	arguments, done, err := readArguments(ctx, rpc.Tenant(ctx), raw, false)
	if err != nil {
		return &policyv1.Explanation{Decision: terms.Denied, Policy: terms.PolicyArguments, Reason: err.Error()}
	}
	defer done()
	input := rules.Input{Tool: req.Tool, Arguments: arguments, Agent: trial.Agent, Run: trial.Run, Task: trial.Task, Now: time.Now()}
	input.Person, input.Groups = trial.Person, trial.Groups
	if trial.Now != nil {
		input.Now = trial.Now.AsTime()
	}
	caller := &commonv1.Caller{Kind: terms.Agent, Name: trial.Agent}
	call := &Call{Caller: caller, Server: req.Server, Tool: req.Tool, Arguments: arguments, Rules: set}
	policy, veto := terms.PolicySchema, newSchema().Check(ctx, call)
	if paused := (notPaused{}).Check(ctx, call); paused != nil {
		policy, veto = terms.PolicyPause, paused
	}
	input.Schema, input.Conversation = call.Schema, conversation
	explanation := set.Explain(ctx, input)
	if veto != nil {
		for _, result := range explanation.Rules {
			result.Decisive = false
		}
		return &policyv1.Explanation{Decision: terms.Denied, Policy: policy, Reason: veto.Error(), Rules: explanation.Rules}
	}
	return explanation
}
