package rules

import (
	"fmt"
	"slices"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/plans"
)

var strictness = map[string]int{terms.Allow: 0, terms.NeedsApproval: 1, terms.Deny: 2}

// Opens names the holds and denials whose calls may meet a laxer rule after the change. Predicates are compared only as text,
// so it also names a rule whose new predicate happens to match all that the old one did.
func (e Edit) Opens(tools []*registryv1.Tool) (found []*commonv1.Consequence) {
	for _, guard := range e.before.rules {
		// A rule that stays as it is loses calls only if it is a fallback.
		if guard.Rule.Effect == terms.Allow || !e.changed[guard.Rule.Name] && !guard.Rule.Fallback {
			continue
		}
		var fates []string
		byFate := map[string][]*registryv1.Tool{}
		for _, tool := range guard.among(tools) {
			fate := e.fate(guard, tool)
			if fate != "" && byFate[fate] == nil {
				fates = append(fates, fate)
			}
			byFate[fate] = append(byFate[fate], tool)
		}
		verb := map[string]string{terms.NeedsApproval: "held", terms.Deny: "denied"}[guard.Rule.Effect]
		for _, fate := range fates {
			subject := fmt.Sprintf("calls to %s that the rule %s %s", listTools(byFate[fate]), guard.Rule.Name, verb)
			found = append(found, plans.Opens.On(plans.Rule, guard.Rule.Name, subject, fate))
		}
	}
	return found
}

// fate words what becomes of the calls to a tool that a rule held or denied. It is empty if none can meet a laxer rule.
func (e Edit) fate(guard *Rule, tool *registryv1.Tool) string {
	var allows, holds, rivals []string
	for _, heir := range e.after.naming(tool) {
		if !e.inherits(heir, guard, tool) {
			continue
		}
		switch {
		case strictness[heir.Rule.Effect] >= strictness[guard.Rule.Effect]:
			rivals = append(rivals, heir.Rule.Name)
		case heir.Rule.Effect == terms.Allow:
			allows = append(allows, heir.withCondition())
		default:
			holds = append(holds, heir.withCondition())
		}
	}
	var fate string
	switch {
	case allows != nil && holds != nil:
		fate = "they now run under " + printable.List(allows, 5) + ", or can be approved under " + printable.List(holds, 5)
	case allows != nil:
		fate = "they now run under " + printable.List(allows, 5)
	case holds != nil:
		fate = "they can now be approved under " + printable.List(holds, 5)
	default:
		return ""
	}
	if rivals != nil {
		fate += ", unless they still match " + printable.List(rivals, 5)
	}
	return fate
}

// inherits reports whether a rule may decide, after the change, a call to a tool that the guard decided before it.
func (e Edit) inherits(heir, guard *Rule, tool *registryv1.Tool) bool {
	if heir.Rule.Effect == terms.Allow && heir.suspended(tool) {
		return false
	}
	// A fallback never had the calls that an ordinary rule matched.
	if guard.Rule.Fallback && !heir.Rule.Fallback && slices.ContainsFunc(e.before.naming(tool), func(old *Rule) bool {
		return old.Team == guard.Team && !old.Rule.Fallback && old.covers(heir)
	}) {
		return false
	}
	return !slices.ContainsFunc(e.after.naming(tool), func(other *Rule) bool { return other.beats(heir) && other.covers(guard) })
}

// covers reports whether a rule is sure to match the calls that another does, of a tool that both name.
func (r *Rule) covers(other *Rule) bool {
	return r.Rule.When == nil || r.Rule.GetWhen() == other.Rule.GetWhen()
}

// beats reports whether a rule decides a call that both it and another match.
func (r *Rule) beats(other *Rule) bool {
	if r.Team == other.Team && r.Rule.Fallback != other.Rule.Fallback {
		return other.Rule.Fallback
	}
	return strictness[r.Rule.Effect] > strictness[other.Rule.Effect]
}

func (r *Rule) withCondition() string {
	if r.Rule.When == nil {
		return "the rule " + r.Rule.Name
	}
	return "the rule " + r.Rule.Name + " (only when " + condition(r) + ")"
}
