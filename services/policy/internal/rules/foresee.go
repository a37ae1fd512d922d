package rules

import (
	"fmt"
	"slices"
	"strings"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/quorum"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/pkg/toolref"
	"github.com/sallyport-mcp/sallyport/services/internal/plans"
)

// OutOfReach names the rules whose approvers can no longer be found once people are in other groups.
func (s *Set) OutOfReach(regrouping *identityv1.Regrouping) (broken []*commonv1.Consequence) {
	for _, rule := range s.rules {
		if rule.Rule.Effect != terms.NeedsApproval {
			continue
		}
		if reason := plans.OutOfReach(regrouping, "", quorum.New(rule.Rule.Name, rule.Rule.Approvers, rule.Rule.ExcludeOwner)); reason != "" {
			broken = append(broken, rule.consequence(plans.Breaks, reason))
		}
	}
	return broken
}

func (r *Rule) consequence(effect plans.Effect, reason string) *commonv1.Consequence {
	return effect.On(plans.Rule, r.Rule.Name, "the rule "+r.Rule.Name, reason)
}

// Retool names the rules that no longer match as they were written to, or that are suspended, once there are other tools.
func (s *Set) Retool(before, after *policyv1.Toolset) (found []*commonv1.Consequence) {
	r := retooling{
		before: NewLinter(before.Servers, before.Tools), after: NewLinter(after.Servers, after.Tools),
		tools: after.Tools, lost: without(before.Tools, after.Tools), added: without(after.Tools, before.Tools),
	}
	for _, rule := range s.rules {
		if reason := r.breaks(rule); reason != "" {
			found = append(found, rule.consequence(plans.Breaks, reason))
		}
		if suspended := without(rule.suspendedFor(after.Tools), rule.suspendedFor(before.Tools)); len(suspended) > 0 {
			reason := fmt.Sprintf("for %s it %s until it is confirmed", listTools(suspended), rule.effect(true))
			found = append(found, rule.consequence(plans.Suspends, reason))
		}
	}
	return found
}

type retooling struct {
	before, after *Linter
	// tools are all that are left.
	tools, lost, added []*registryv1.Tool
}

// breaks says why a rule no longer does what it did, if that is so.
func (r retooling) breaks(rule *Rule) string {
	lost := rule.among(r.lost)
	// A tool that is renamed is one lost and one added.
	escaped := slices.DeleteFunc(without(r.added, rule.among(r.added)), func(tool *registryv1.Tool) bool {
		return !slices.ContainsFunc(lost, func(gone *registryv1.Tool) bool { return gone.Server == tool.Server })
	})
	if rule.Rule.Effect != terms.Allow && len(escaped) > 0 {
		return fmt.Sprintf("it names %s, which is gone, and not the new %s", listTools(lost), listTools(escaped))
	}
	if len(lost) > 0 && len(rule.among(r.tools)) == 0 {
		return "it matches no tool without " + listTools(lost)
	}
	known := r.before.Lint(rule.Rule)
	for _, finding := range r.after.Lint(rule.Rule) {
		if !slices.ContainsFunc(known, func(old Finding) bool { return old.fault() == finding.fault() }) {
			return finding.fault()
		}
	}
	return ""
}

// fault is a finding's message without its advice, which varies with the names that there are.
func (f Finding) fault() string {
	fault, _, _ := strings.Cut(f.Message, ";")
	return fault
}

// among returns those of some tools that the rule names.
func (r *Rule) among(tools []*registryv1.Tool) (named []*registryv1.Tool) {
	for _, tool := range tools {
		if r.names(tool) {
			named = append(named, tool)
		}
	}
	return named
}

func (r *Rule) suspendedFor(tools []*registryv1.Tool) []*registryv1.Tool {
	return slices.DeleteFunc(r.among(tools), func(tool *registryv1.Tool) bool { return !r.suspended(tool) })
}

// without returns the tools whose names are not among some others.
func without(tools, others []*registryv1.Tool) []*registryv1.Tool {
	taken := make(map[[2]string]bool, len(others))
	for _, tool := range others {
		taken[[2]string{tool.Server, tool.Name}] = true
	}
	return slices.DeleteFunc(slices.Clone(tools), func(tool *registryv1.Tool) bool { return taken[[2]string{tool.Server, tool.Name}] })
}

func listTools(tools []*registryv1.Tool) string {
	names := make([]string, len(tools))
	for i, tool := range tools {
		names[i] = toolref.Join(tool.Server, tool.Name)
	}
	return printable.List(names, 5)
}
