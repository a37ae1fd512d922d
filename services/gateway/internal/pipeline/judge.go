package pipeline

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	cav1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/ca/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/grantcert"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/steps"
	"github.com/sallyport-mcp/sallyport/services/internal/conversation"
	"github.com/sallyport-mcp/sallyport/services/internal/resultfilter"
	"github.com/sallyport-mcp/sallyport/services/internal/words"
)

// decision is what the chain makes of a call, and what its row says.
type decision string

const (
	allowed decision = terms.Allowed
	held    decision = terms.Held
	denied  decision = terms.Denied
)

// judged is a call with the chain's verdict, which is nil if it did not get that far.
type judged struct {
	*loaded
	// ending is what metrics count a stopped call as, if that is not its decision.
	ending  string
	verdict *policyv1.DecideResponse
	// binding is the one that the verdict is about, if any. credential is nil if that has no grant.
	binding    *workflowv1.Binding
	credential *cav1.Credential
	// salt keys the proof's digest of the arguments.
	salt []byte
}

func (j *judged) decision() decision { return decision(j.verdict.GetDecision()) }

// judge returns a nil error for a call that is allowed, or that may run once it is approved.
func (p *Pipeline) judge(ctx context.Context, l *loaded) (*judged, error) {
	return p.judgeUnder(ctx, l, l.seen.Standing.GetBindings(), false)
}

// judgeUnder is judge for some of the caller's bindings, and for a call that may be running already.
func (p *Pipeline) judgeUnder(ctx context.Context, l *loaded, bindings []*workflowv1.Binding, running bool) (*judged, error) {
	j := &judged{loaded: l, salt: []byte(rand.Text())}
	if l.Malformed != nil {
		j.verdict = &policyv1.DecideResponse{Decision: terms.Denied, Policy: terms.PolicyArguments, Reason: l.Malformed.Error()}
		return j, errDenied
	}
	credentials, err := steps.Do(ctx, "prove", func(ctx context.Context) ([]*cav1.Credential, error) {
		return p.prove(ctx, j, bindings)
	})
	if err != nil {
		return j, fmt.Errorf("signing the call's proof: %w", err)
	}
	req := &policyv1.DecideRequest{
		Server: l.seen.Server, Tool: l.seen.Tool, Arguments: l.arguments, Run: l.seen.Standing.GetRun(),
		Now: timestamppb.New(l.seen.Now), RuleSetVersion: l.seen.RuleSet, Running: running, Paths: l.Paths,
	}
	for i, binding := range bindings {
		req.Candidates = append(req.Candidates, &policyv1.Candidate{Binding: binding, Certificate: credentials[i].GetCertificate()})
	}
	j.verdict, err = steps.Do(ctx, "judge", func(ctx context.Context) (*policyv1.DecideResponse, error) { return p.decide(ctx, l, req) })
	if err != nil {
		return j, fmt.Errorf("judging the call: %w", err)
	}
	if chosen := j.verdict.Candidate; chosen != nil {
		j.binding, j.credential = bindings[*chosen], credentials[*chosen]
	}
	if j.decision() != allowed && j.decision() != held {
		return j, errDenied
	}
	if l.OldBroker && resultfilter.Masks(j.verdict.Labelling) {
		return j, connect.NewError(connect.CodeFailedPrecondition, words.BrokerCannotMask)
	}
	return j, nil
}

// decide returns policy's verdict, once all that it has assumed of the conversation is settled.
func (p *Pipeline) decide(ctx context.Context, l *loaded, req *policyv1.DecideRequest) (verdict *policyv1.DecideResponse, _ error) {
	req.Conversation = &policyv1.ConversationFacts{Marks: l.marks}
	_, err := p.conversationOf(ctx, l.Conversation).Judge(ctx, req.Conversation, func() (_ []*policyv1.AskedValue, err error) {
		verdict, err = p.Peers.Policy.Decide(ctx, req)
		return verdict.GetAsked(), err
	})
	if err != nil {
		return nil, err
	}
	return verdict, nil
}

// prove returns a credential for each binding, which is nil where that has no grant.
func (p *Pipeline) prove(ctx context.Context, j *judged, bindings []*workflowv1.Binding) ([]*cav1.Credential, error) {
	credentials := make([]*cav1.Credential, len(bindings))
	for i, binding := range bindings {
		if binding.Grant == nil || binding.Grant.EndedAt != nil {
			continue
		}
		claims := &cav1.Claims{
			Tool: j.seen.Granted(), ArgumentsDigest: j.digest, ArgumentsMac: grantcert.ArgumentsMAC(j.salt, j.arguments), Nonce: j.id,
		}
		res, err := p.Peers.CA.Prove(ctx, &cav1.ProveRequest{Grant: binding.Grant, Claims: claims})
		if err != nil {
			return nil, err
		}
		credentials[i] = res.Credential
	}
	return credentials, nil
}

// row returns the call's row in the log.
func (j *judged) row(decided decision) *auditv1.Record {
	row := &auditv1.Record{
		Kind: terms.KindCall, Decision: string(decided),
		Server: cmp.Or(j.seen.Tool.GetServer(), j.Server), Tool: cmp.Or(j.seen.Tool.GetName(), j.Name),
		Reason: j.verdict.GetReason(), Policy: j.verdict.GetPolicy(), Rules: j.verdict.GetRules(), ArgumentsDigest: j.digest,
		ShadowRules: j.verdict.GetShadowRules(), ShadowDecision: j.verdict.GetShadowDecision(),
		Task: j.binding.GetTask(), Grant: j.binding.GetGrant().GetId(), Certificate: j.credential.GetSerial(),
		ApprovalRef: j.seen.Ticket().GetApproval().GetRef(),
	}
	if j.credential != nil {
		row.Authority, row.AuthorizedBy = j.binding.Grant.Authority, j.binding.Grant.Grantors
		row.ApprovalRef = cmp.Or(row.ApprovalRef, strings.Join(j.binding.Grant.Approvals, ","))
	}
	if j.verdict.GetLabelled() {
		row.Conversation = conversation.Ref(j.seen.Caller, j.Conversation)
	}
	if decided == allowed {
		row.Id, row.Proof, row.ProofSignature = j.id, j.credential.GetClaims(), j.credential.GetSignature()
	}
	return row
}
