package rules

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/parser"

	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

const (
	failed     = "failed"
	maxClauses = 20
)

// Explain judges a call, and says what each rule that names its tool makes of it.
func (s *Set) Explain(ctx context.Context, input Input) *policyv1.Explanation {
	company, team := s.judgeLayers(ctx, input)
	ruling := s.join(company, team, input)
	explanation := &policyv1.Explanation{Decision: ruling.Decision(), Reason: ruling.Reason, ShadowDecision: s.Shadow(ctx, input).Decision}
	if ruling.Effect != terms.Allow {
		explanation.Policy = terms.PolicyRules
	}
	if ruling.Effect != terms.Deny {
		explanation.Limits = ruling.Limits
	}
	if ruling.Effect == terms.NeedsApproval {
		explanation.Quorums = ruling.Quorums()
	}
	for _, rule := range cmp.Or(s.all, s).naming(input.Tool) {
		result := &policyv1.RuleResult{Result: "skipped", Why: "another rule matches"}
		rivals := company.Rules
		if rule.Team != "" {
			rivals = team.Rules
		}
		if !rule.Rule.Fallback || len(rivals) == 0 || rivals[0].Rule.Fallback {
			result = rule.explain(ctx, input)
		}
		result.Rule, result.Decisive = rule.Rule, slices.Contains(ruling.Rules, rule)
		explanation.Rules = append(explanation.Rules, result)
	}
	return explanation
}

func (r *Rule) explain(ctx context.Context, input Input) *policyv1.RuleResult {
	matches, err := r.holds(ctx, input)
	result := &policyv1.RuleResult{Result: map[bool]string{true: "matched", false: "unmatched"}[matches], Why: fmt.Sprintf("%s is %t", condition(r), matches)}
	switch why := r.suspension(input); {
	case why != "":
		result.Why = "it is suspended since " + why + "; see: sallyport rule suspended"
		return result
	case r.predicate == nil && r.Rule.Fallback:
		result.Why = "no other rule matches"
	case r.predicate == nil:
		result.Why = "it names the tool, and has no condition"
	case err != nil:
		result.Result, result.Why = failed, err.Error()
	}
	// Together, the clauses get the time of one predicate.
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	for _, text := range clauses(r.Rule.GetWhen()) {
		clause := &policyv1.Clause{Text: text, Result: failed}
		if compiled, err := compile(text); err == nil {
			if holds, err := compiled.eval(ctx, input); err == nil {
				clause.Result = strconv.FormatBool(holds)
			}
		}
		result.Clauses = append(result.Clauses, clause)
	}
	return result
}

// clauses returns the parts that a predicate joins with && or ||, if there are several.
func clauses(source string) (texts []string) {
	env, err := environment()
	if err != nil {
		return nil
	}
	parsed, issues := env.Parse(source)
	if issues.Err() != nil {
		return nil
	}
	var split func(ast.Expr)
	split = func(expr ast.Expr) {
		if name := expr.AsCall().FunctionName(); name == operators.LogicalAnd || name == operators.LogicalOr {
			for _, operand := range expr.AsCall().Args() {
				split(operand)
			}
		} else if text, err := parser.Unparse(expr, parsed.NativeRep().SourceInfo()); err == nil {
			texts = append(texts, text)
		}
	}
	if split(parsed.NativeRep().Expr()); len(texts) < 2 {
		return nil
	}
	return texts[:min(len(texts), maxClauses)]
}
