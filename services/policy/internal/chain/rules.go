package chain

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/pkg/exposed"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/policy/internal/rules"
)

// houseRules applies the tenant's rules. It is the only policy that can allow a call or hold it.
type houseRules struct{}

func (houseRules) Check(ctx context.Context, call *Call) error {
	input := call.ruleInput()
	ruling := call.Rules.Judge(ctx, input)
	verdict := call.Verdict
	shadow := call.Rules.Shadow(ctx, input)
	verdict.Reason, verdict.Limits = ruling.Reason, slices.Concat(ruling.Limits, shadow.Limits)
	verdict.ShadowRules, verdict.ShadowDecision = shadow.Rules, shadow.Decision
	for _, rule := range ruling.Rules {
		verdict.Rules = append(verdict.Rules, rule.Label())
	}
	switch ruling.Effect {
	case terms.Allow:
		verdict.Decision = terms.Allowed
	case terms.NeedsApproval:
		if uses := preapproved(call, ruling.Quorums()); uses != nil {
			verdict.Decision, verdict.Uses, verdict.Reason = terms.Allowed, uses, "approved with its task; "+ruling.Reason
			break
		}
		if exposed.IsStandIn(call.Tool.Name) && (call.gives("complete") || call.gives("subscribe")) {
			return errors.New(ruling.Reason + ", and a completion or a subscription is never held")
		}
		verdict.Decision, verdict.Policy = terms.Held, terms.PolicyRules
		verdict.Quorums, verdict.ExpiresIn = ruling.Quorums(), durationpb.New(ruling.ExpiresIn())
		verdict.Remember = ruling.Remember(call.Tool)
	default:
		return errors.New(ruling.Reason)
	}
	return nil
}

func (houseRules) CheckAnyArguments(ctx context.Context, call *Call) error {
	input := call.ruleInput()
	if !call.Rules.Callable(ctx, input) {
		return errors.New("the rules refuse this tool, whatever the arguments")
	}
	for _, alternatives := range call.knownBounds() {
		if !call.Rules.CallableWithin(ctx, input, alternatives) {
			return errors.New("the rules refuse every call within the approval's bounds")
		}
	}
	call.Verdict.Decision, call.Verdict.Quorums = terms.Allowed, call.Rules.MayHold(ctx, input).Quorums()
	for _, ruling := range call.Rules.LightestHolds(ctx, input) {
		hold := &policyv1.Hold{Quorums: ruling.Quorums(), Remember: ruling.Remember(call.Tool)}
		call.Verdict.LightestHolds = append(call.Verdict.LightestHolds, hold)
	}
	return nil
}

func (c *Call) ruleInput() rules.Input {
	return rules.Input{
		Tool: c.Tool, Arguments: c.Arguments, Paths: c.Paths, Conversation: c.Conversation, Schema: c.Schema, Now: c.Now,
		Agent: agentName(c.Caller), Run: c.Caller.Run, Task: c.Binding.Task, Person: c.Caller.Person, Groups: c.Caller.PersonGroups,
	}
}

func agentName(caller *commonv1.Caller) string {
	if caller.Kind != terms.Agent {
		return ""
	}
	return caller.Name
}
