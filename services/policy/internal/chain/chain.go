// Package chain is the ordered list of policies that every call passes. Each policy has its own file.
package chain

import (
	"context"
	"crypto/x509"
	"time"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/grantcert"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/pkg/toolschema"
	"github.com/sallyport-mcp/sallyport/services/policy/internal/rules"
)

// Call is what a policy judges: one call, under one binding.
type Call struct {
	Caller *commonv1.Caller
	Server *registryv1.PinnedServer
	Tool   *registryv1.Tool
	// Arguments is an object, as rawjson.Read gives it.
	Arguments any
	// Paths is set if a broker has looked for them on its machine.
	Paths *commonv1.Paths
	// Conversation notes what is asked of it.
	Conversation *rules.Conversation
	// Binding is nil if the caller has none for the tool.
	Binding     *workflowv1.Binding
	Certificate []byte
	// Run is nil unless the caller is a run's session.
	Run   *workflowv1.RunStanding
	Rules *rules.Set
	Now   time.Time
	// Running is set for a call that is judged again on its way. It has been counted against its approvals already.
	Running bool
	// Bounds is for a call that is judged ahead without arguments: bounds that they will be within, as raw JSON, if there are any.
	Bounds string

	// Schema is set by the policy that checks the arguments against it.
	Schema *toolschema.Schema
	// Verdict is filled in by the policies that pass the call, and by the one that vetoes it.
	Verdict *policyv1.DecideResponse
}

// Policy may veto a call. The error's text is read by a model and kept in the audit log:
// it names an input and its bound, never the value.
type Policy interface {
	Check(ctx context.Context, call *Call) error
}

// Chain stops at the first veto.
type Chain []Link

// Link is a policy with the name that its refusals carry.
type Link struct {
	Name   string
	Policy Policy
}

// New returns the chain, cheapest policy first.
func New(root *x509.Certificate) Chain {
	return Chain{
		{terms.PolicyBinding, binding{}},
		{terms.PolicyPause, notPaused{}},
		{terms.PolicyReach, reach{}},
		{terms.PolicyCertificate, certificate{grantcert.NewVerifier(root)}},
		{terms.PolicyApprovedCall, newApprovedCall()},
		{terms.PolicySchema, newSchema()},
		{terms.PolicyRules, houseRules{}},
	}
}

// Decide judges a call, and says what the labels make of its tool.
func (c Chain) Decide(ctx context.Context, caller *commonv1.Caller, req *policyv1.DecideRequest, set *rules.Set) *policyv1.DecideResponse {
	arguments, done, err := readArguments(ctx, caller.GetTenant(), req.Arguments, req.Running)
	if err != nil {
		return &policyv1.DecideResponse{Decision: terms.Denied, Policy: terms.PolicyArguments, Reason: err.Error()}
	}
	defer done()
	call := Call{Caller: caller, Server: req.Server, Tool: req.Tool, Arguments: arguments, Run: req.Run, Rules: set, Now: req.Now.AsTime()}
	call.Running, call.Paths, call.Bounds = req.Running, req.Paths, req.Bounds
	call.Conversation = &rules.Conversation{Facts: req.Conversation}
	verdict := c.choose(ctx, call, req.Candidates)
	verdict.Asked, verdict.Labelled, verdict.Labelling = call.Conversation.Asked, set.Labels != nil, set.Labels.Of(req.Tool)
	return verdict
}

// choose uses the first candidate that passes. If none does, it gives the refusal of the one that came furthest.
func (c Chain) choose(ctx context.Context, call Call, candidates []*policyv1.Candidate) *policyv1.DecideResponse {
	if len(candidates) == 0 {
		verdict, _ := c.run(ctx, call)
		return verdict
	}
	var refusal *policyv1.DecideResponse
	furthest := -1
	for i, candidate := range counting(candidates) {
		call.Binding, call.Certificate = candidate.Binding, candidate.Certificate
		verdict, passed := c.run(ctx, call)
		verdict.Candidate = new(int32(i))
		if passed == len(c) {
			return verdict
		}
		if passed > furthest {
			refusal, furthest = verdict, passed
		}
	}
	return refusal
}

// run also returns how many policies passed the call.
func (c Chain) run(ctx context.Context, call Call) (*policyv1.DecideResponse, int) {
	call.Verdict = &policyv1.DecideResponse{Decision: terms.Denied}
	for i, link := range c {
		if veto := link.Policy.Check(ctx, &call); veto != nil {
			return &policyv1.DecideResponse{
				Decision: terms.Denied, Policy: link.Name, Reason: veto.Error(), Rules: call.Verdict.Rules,
				ShadowRules: call.Verdict.ShadowRules, ShadowDecision: call.Verdict.ShadowDecision,
			}, i
		}
	}
	return call.Verdict, len(c)
}
