package rules

import (
	"context"
	"fmt"
	"slices"

	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

// layer is rules that are judged together, and whose fallbacks give way only to each other: the company's, or one team's.
type layer []*Rule

// names reports whether a rule is about a tool. A team's is about its own servers alone, whatever its patterns.
func (r *Rule) names(tool *registryv1.Tool) bool {
	return (r.Team == "" || r.Team == tool.Scope) && r.servers.match(tool.Server) && r.tools.match(tool.Name)
}

// layers returns the rules that name a tool: the company's, and then those of the team that owns it.
func (s *Set) layers(tool *registryv1.Tool) [2]layer {
	key := [3]string{tool.Server, tool.Name, tool.Scope}
	found, ok := s.byTool.Get(key)
	if ok {
		return found
	}
	for _, rule := range s.rules {
		switch {
		case !rule.names(tool):
		case rule.Team == "":
			found[0] = append(found[0], rule)
		default:
			found[1] = append(found[1], rule)
		}
	}
	s.byTool.Add(key, found)
	return found
}

// naming returns the rules of both layers.
func (s *Set) naming(tool *registryv1.Tool) []*Rule {
	layers := s.layers(tool)
	return slices.Concat(layers[0], layers[1])
}

// judge gives a ruling with no effect if no rule matches.
func (l layer) judge(ctx context.Context, input Input) Ruling {
	var limits []*policyv1.RuleLimit
	for _, fallback := range []bool{false, true} {
		matched := map[string][]*Rule{}
		for _, rule := range l {
			if rule.Rule.Fallback != fallback {
				continue
			}
			matches, err := rule.holds(ctx, input)
			if err != nil {
				return Ruling{terms.Deny, fmt.Sprintf("rule %s could not be evaluated: %s", rule.Rule.Name, err), []*Rule{rule}, nil}
			}
			// A suspended allow no longer matches, but its limit stays: pinning again must not lift one.
			if rule.Rule.Limit != nil && (matches || rule.suspension(input) != "") {
				limits = append(limits, &policyv1.RuleLimit{Rule: rule.Rule.Name, Limit: rule.Rule.Limit, Shadow: rule.shadow()})
			}
			if matches {
				matched[rule.Rule.Effect] = append(matched[rule.Rule.Effect], rule)
			}
		}
		for _, effect := range []string{terms.Deny, terms.NeedsApproval, terms.Allow} {
			if found := matched[effect]; len(found) > 0 {
				return Ruling{effect, wordings[effect] + " " + describe(found, input), found, limits}
			}
		}
	}
	return Ruling{Limits: limits}
}

var wordings = map[string]string{terms.Deny: "denied by", terms.NeedsApproval: "approval is required by", terms.Allow: "allowed by"}

// stricter joins the rulings of the company and of a team. If both hold a call, it needs the approvers of both.
func stricter(company, team Ruling, input Input) Ruling {
	joined := company
	switch {
	case team.Effect == "":
	case company.Effect == "" || strictness[team.Effect] > strictness[company.Effect]:
		joined = team
	case team.Effect == company.Effect && team.Effect != terms.Deny:
		joined.Rules = slices.Concat(company.Rules, team.Rules)
		joined.Reason = wordings[joined.Effect] + " " + describe(joined.Rules, input)
	}
	joined.Limits = slices.Concat(company.Limits, team.Limits)
	return joined
}

// judgeLayers keeps a team's approvers from making a value known, which would open calls to other teams' servers.
func (s *Set) judgeLayers(ctx context.Context, input Input) (company, team Ruling) {
	layers := s.layers(input.Tool)
	company = layers[0].judge(ctx, input)
	if len(layers[1]) == 0 {
		return company, Ruling{}
	}
	byCompany := len(input.Conversation.asked())
	team = layers[1].judge(ctx, input)
	for i, asked := range input.Conversation.asked() {
		if !input.Conversation.inShadow {
			asked.Team = asked.Team || i >= byCompany || company.Effect != terms.NeedsApproval
		}
	}
	return company, team
}
