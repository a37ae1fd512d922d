package policy

import (
	"context"
	"fmt"
	"math"
	"slices"

	"connectrpc.com/connect/v2"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/services/policy/internal/chain"
	"github.com/sallyport-mcp/sallyport/services/policy/internal/rules"
)

// CheckPredicate compiles a predicate as Apply would.
func (*Service) CheckPredicate(_ context.Context, req *policyv1.CheckPredicateRequest) (*policyv1.CheckPredicateResponse, error) {
	return &policyv1.CheckPredicateResponse{Fault: rules.Check(req.When)}, nil
}

// Explain tries a call on the saved rules, with any drafts in their place.
func (s *Service) Explain(ctx context.Context, req *policyv1.ExplainRequest) (*policyv1.ExplainResponse, error) {
	saved, err := loadRules(ctx, s.store)
	if err != nil {
		return nil, err
	}
	for _, draft := range req.Drafts {
		for _, finding := range rules.NewLinter(nil, nil).Lint(draft) {
			if !finding.Warning {
				return nil, connect.Errorf(connect.CodeInvalidArgument, "rule %s: %s", draft.Name, finding.Message)
			}
		}
		tried := &policyv1.SavedRule{Rule: draft, ConfirmedPin: math.MaxInt64}
		if at := slices.IndexFunc(saved, func(old *policyv1.SavedRule) bool { return old.Rule.Name == draft.Name }); at >= 0 {
			tried.Team = saved[at].Team
			saved = slices.Delete(saved, at, at+1)
		}
		saved = append(saved, tried)
	}
	set, err := s.setOf(ctx, saved)
	if err != nil {
		return nil, err
	}
	return chain.Explain(ctx, req, set), nil
}

// Offline is a configuration's rules, to be tried with no database.
type Offline struct{ set *rules.Set }

// NewOffline checks rules as Apply does, against every server's name and the tools that are known.
func NewOffline(given []*policyv1.Rule, servers []string, tools []*registryv1.Tool) (Offline, *commonv1.Report) {
	return NewOfflineWithLabels(given, nil, servers, tools)
}

// NewOfflineWithLabels is NewOffline for a configuration that has labels.
func NewOfflineWithLabels(
	given []*policyv1.Rule, labels []*policyv1.Label, servers []string, tools []*registryv1.Tool,
) (Offline, *commonv1.Report) {
	var saved []*policyv1.SavedRule
	report := &commonv1.Report{}
	linter, seen := rules.NewLinter(servers, tools), map[string]bool{}
	for i, rule := range given {
		findings := slices.Concat(linter.Lint(rule), rules.LintMarks(rule, labels))
		if seen[rule.Name] {
			findings = append(findings, rules.Finding{Field: ".name", Message: "another rule has this name"})
		}
		addFindings(report, fmt.Sprintf("rules[%d]", i), findings)
		saved, seen[rule.Name] = append(saved, &policyv1.SavedRule{Rule: rule}), true
	}
	for i, label := range labels {
		addFindings(report, fmt.Sprintf("labels[%d]", i), linter.LintLabel(label))
	}
	set := rules.NewSet(saved)
	set.Labels = rules.NewLabels(labels)
	return Offline{set}, report
}

func addFindings(report *commonv1.Report, path string, findings []rules.Finding) {
	for _, finding := range findings {
		problem := &commonv1.Problem{Path: path + finding.Field, Message: finding.Message}
		if finding.Warning {
			report.Warnings = append(report.Warnings, problem)
		} else {
			report.Problems = append(report.Problems, problem)
		}
	}
}

// Explain tries a call to a tool.
func (o Offline) Explain(ctx context.Context, trial *policyv1.Trial, tool *registryv1.Tool) *policyv1.Explanation {
	return o.ExplainIn(ctx, nil, trial, tool).Explanation
}

// ExplainIn is Explain for a call in a conversation.
func (o Offline) ExplainIn(
	ctx context.Context, conversation *policyv1.ConversationFacts, trial *policyv1.Trial, tool *registryv1.Tool,
) *policyv1.ExplainResponse {
	req := &policyv1.ExplainRequest{Trial: trial, Server: &registryv1.PinnedServer{}, Tool: tool, Conversation: conversation}
	return chain.Explain(ctx, req, o.set)
}
