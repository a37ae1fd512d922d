package rules

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/period"
	"github.com/sallyport-mcp/sallyport/pkg/quorum"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/pkg/toolschema"
	"github.com/sallyport-mcp/sallyport/services/internal/plans"
	"github.com/sallyport-mcp/sallyport/services/internal/recount"
)

// Differing returns the rules that are not the same on either side of a change, or nil if there is none.
func Differing(before, after []*policyv1.SavedRule) *policyv1.Reruling {
	reruling := &policyv1.Reruling{Before: notAmong(before, after), After: notAmong(after, before)}
	if len(reruling.Before)+len(reruling.After) == 0 {
		return nil
	}
	return reruling
}

func notAmong(rules, others []*policyv1.SavedRule) []*policyv1.SavedRule {
	versions := map[string]int32{}
	for _, other := range others {
		versions[other.Rule.Name] = other.Version
	}
	return slices.DeleteFunc(slices.Clone(rules), func(rule *policyv1.SavedRule) bool { return versions[rule.Rule.Name] == rule.Version })
}

// Edit is all of a tenant's rules on either side of a change.
type Edit struct {
	// Groups are those of the people behind the held calls.
	Groups recount.Groups

	before, after *Set
	// changed holds the names of the rules that are added, edited or removed.
	changed map[string]bool
	now     time.Time
}

// NewEdit takes the saved rules, whether or not the change has been made to them yet.
func NewEdit(saved []*policyv1.SavedRule, reruling *policyv1.Reruling, now time.Time) Edit {
	changed := map[string]bool{}
	for _, rule := range slices.Concat(reruling.Before, reruling.After) {
		changed[rule.Rule.Name] = true
	}
	same := slices.DeleteFunc(slices.Clone(saved), func(rule *policyv1.SavedRule) bool { return changed[rule.Rule.Name] })
	with := func(others []*policyv1.SavedRule) *Set {
		byName := func(a, b *policyv1.SavedRule) int { return strings.Compare(a.Rule.Name, b.Rule.Name) }
		return NewSet(slices.SortedFunc(slices.Values(slices.Concat(same, others)), byName))
	}
	return Edit{before: with(reruling.Before), after: with(reruling.After), changed: changed, now: now}
}

// BarsRuns reports whether a run could call a tool before the change and cannot after it, whatever the arguments.
func (e Edit) BarsRuns(ctx context.Context, tool *registryv1.Tool) bool {
	input := Input{Tool: tool, Run: "any", Now: e.now}
	return e.before.Callable(ctx, input) && !e.after.Callable(ctx, input)
}

// Affects says what the change does to the approval of a held call, and why. The reason is empty if it does nothing.
func (e Edit) Affects(ctx context.Context, held *workflowv1.HeldCall, tool *registryv1.Tool) (_ plans.Effect, reason string) {
	approval := held.Approval
	input := Input{Tool: tool, Run: approval.Run, Task: approval.Task, Now: e.now, Paths: held.Paths}
	input.Person, input.Groups = approval.Owner, e.Groups[approval.Owner]
	input.Conversation = &Conversation{Facts: &policyv1.ConversationFacts{Marks: held.Marks}}
	if approval.Run == "" {
		input.Agent = strings.TrimPrefix(approval.Caller, terms.Agent+":")
	}
	if len(held.Arguments) > 0 {
		input.Arguments, _ = rawjson.Read(held.Arguments)                       // they were read when the call was held
		input.Schema, _ = toolschema.Compile(tool.Definition, toolschema.Input) // the rules can do without one
	}
	before, after := e.before.obstacle(ctx, approval, input), e.after.obstacle(ctx, approval, input)
	switch {
	case before == "" && after != "":
		return plans.Stalls, after
	case before != "" && after == "" && approval.State == terms.Approved:
		return plans.Revives, "the rules no longer stand in its way"
	case after == "" && approval.Kind == terms.Remembered && input.Arguments != nil:
		return retimed(e.before.serves(ctx, approval, input), e.after.serves(ctx, approval, input))
	}
	return "", ""
}

// serves returns how long the rules let a remembered approval stand for a call, or zero if they do not hold the call.
func (s *Set) serves(ctx context.Context, approval *workflowv1.Approval, input Input) time.Duration {
	ruling := s.Judge(ctx, input)
	if ruling.Effect != terms.NeedsApproval {
		return 0
	}
	return min(approval.Remember.AsDuration(), ruling.Remember(input.Tool).AsDuration())
}

func retimed(before, after time.Duration) (_ plans.Effect, reason string) {
	if before == after || before == 0 || after == 0 {
		return "", ""
	}
	reason = fmt.Sprintf("it serves for %s from its first vote, in place of %s", period.Format(after), period.Format(before))
	if after < before {
		return plans.Shortens, reason
	}
	return plans.Extends, reason
}

// obstacle says why the rules would not let a call run on an approval, beyond the votes that a pending one waits for anyway.
func (s *Set) obstacle(ctx context.Context, approval *workflowv1.Approval, input Input) string {
	if input.Arguments == nil {
		if s.Callable(ctx, input) {
			return ""
		}
		return "the rules refuse its tool, whatever the arguments"
	}
	ruling := s.Judge(ctx, input)
	switch {
	case ruling.Effect == terms.Deny:
		return "its call is refused: " + ruling.Reason
	case ruling.Effect == terms.Allow || approval.State == terms.Pending:
		return ""
	case !quorum.Met(ruling.Quorums(), approval.Owner, approval.Votes):
		return "its votes do not make up " + quorum.Describe(ruling.Quorums())
	case approval.Kind != terms.Remembered:
		return ""
	}
	groups := recount.Groups{}
	for _, vote := range approval.Votes {
		groups[vote.User] = vote.Groups
	}
	if _, err := recount.Remembered(approval, ruling.Quorums(), ruling.Remember(input.Tool).AsDuration(), groups, input.Now); err != nil {
		return err.Error()
	}
	return ""
}
