package policy

import (
	"context"
	"time"

	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/toolref"
	"github.com/sallyport-mcp/sallyport/services/internal/plans"
	"github.com/sallyport-mcp/sallyport/services/internal/recount"
	"github.com/sallyport-mcp/sallyport/services/policy/internal/rules"
)

// ForeseeRules names the rules in force that a change of people or tools breaks or suspends.
func (s *Service) ForeseeRules(ctx context.Context, req *policyv1.ForeseeRulesRequest) (*policyv1.ForeseeRulesResponse, error) {
	set, err := s.rulesInForce(ctx)
	if err != nil {
		return nil, err
	}
	res := &policyv1.ForeseeRulesResponse{Consequences: set.OutOfReach(req.Regrouping)}
	if req.Before != nil && req.After != nil {
		res.Consequences = append(res.Consequences, set.Retool(req.Before, req.After)...)
	}
	return res, nil
}

// Rejudge says which calls a change of the rules opens, and judges what workflows, runs and held calls need on either side of it.
func (s *Service) Rejudge(ctx context.Context, req *policyv1.RejudgeRequest) (*policyv1.RejudgeResponse, error) {
	saved, err := loadRules(ctx, s.store)
	if err != nil {
		return nil, err
	}
	edit := rules.NewEdit(saved, req.Reruling, time.Now())
	edit.Groups = recount.GroupsOf(req.People)
	res := &policyv1.RejudgeResponse{Consequences: edit.Opens(req.LastingTools)}
	tools := map[string]*registryv1.Tool{}
	for _, tool := range req.Tools {
		tools[toolref.Join(tool.Server, tool.Name)] = tool
	}
	for _, ref := range req.Needs.GetBoundTools() {
		if tools[ref] != nil && edit.BarsRuns(ctx, tools[ref]) {
			res.BarredTools = append(res.BarredTools, ref)
		}
	}
	for _, held := range req.Needs.GetHeldCalls() {
		tool := tools[toolref.Of(held.Approval)]
		if tool == nil {
			continue
		}
		if effect, reason := edit.Affects(ctx, held, tool); reason != "" {
			res.Consequences = append(res.Consequences, effect.On(plans.Approval, held.Approval.Ref, held.Subject, reason))
		}
	}
	return res, nil
}

// JudgeAhead runs the chain, with the rules in force, over a call that has not been sent.
func (s *Service) JudgeAhead(ctx context.Context, req *policyv1.JudgeAheadRequest) (*policyv1.JudgeAheadResponse, error) {
	set, err := s.rulesInForce(ctx)
	if err != nil {
		return nil, err
	}
	return &policyv1.JudgeAheadResponse{Verdict: s.chain.Foresee(ctx, rpc.Caller(ctx), req.Call, set)}, nil
}
