package policy

import (
	"context"
	"fmt"
	"slices"

	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/internal/plans"
	"github.com/sallyport-mcp/sallyport/services/policy/internal/rules"
	"github.com/sallyport-mcp/sallyport/services/policy/internal/store"
)

// trackNamesakes is the last step of Apply. It notes the rules that outlive a server, an agent or a user whom they favour by name,
// and suspends them for the next to take that name.
func trackNamesakes(ctx context.Context, set *changeset.Set, req *policyv1.ApplyRequest) error {
	queries := store.New(set.Tx)
	noted, err := queries.ListOutlived(ctx, rpc.Tenant(ctx))
	if err != nil || len(noted)+len(req.Removed) == 0 {
		return err
	}
	saved, err := loadRules(ctx, queries)
	if err != nil {
		return err
	}
	inForce := map[string]*policyv1.Rule{}
	for _, rule := range saved {
		inForce[rule.Rule.Name] = rule.Rule
	}
	for _, note := range noted {
		if err := reviseNote(ctx, set, req, note, inForce[note.Rule]); err != nil {
			return fmt.Errorf("revising what the rule %s has outlived: %w", note.Rule, err)
		}
	}
	for _, item := range req.Removed {
		for _, rule := range saved {
			if !rules.Favours(rule.Rule, item) {
				continue
			}
			if err := queries.SaveOutlived(ctx, store.SaveOutlivedParams{Tenant: rpc.Tenant(ctx), Rule: rule.Rule.Name, Item: item}); err != nil {
				return fmt.Errorf("noting what the rule %s has outlived: %w", rule.Rule.Name, err)
			}
		}
	}
	return nil
}

// reviseNote takes the rule as it is now, or nil if it has been removed.
func reviseNote(ctx context.Context, set *changeset.Set, req *policyv1.ApplyRequest, note store.PolicyOutlived, rule *policyv1.Rule) error {
	queries, subject, what := store.New(set.Tx), "the rule "+note.Rule, rules.InWords(note.Item)
	switch {
	case rule == nil || !rules.Favours(rule, note.Item):
	case !slices.Contains(req.Created, note.Item):
		return nil
	case slices.Contains(changeset.Names(req.Rules), note.Rule):
		reason := fmt.Sprintf("it was written for an earlier %s, and is applied together with the new one", what)
		set.Follows(plans.Confirms.On(plans.Rule, note.Rule, subject, reason))
	default:
		reason := fmt.Sprintf("it was written for an earlier %s, and gives the new one nothing until it is confirmed", what)
		set.Follows(plans.Suspends.On(plans.Rule, note.Rule, subject, reason))
		return queries.SaveOutlived(ctx, store.SaveOutlivedParams{Tenant: note.Tenant, Rule: note.Rule, Item: note.Item, Retaken: true})
	}
	return queries.DeleteOutlived(ctx, store.DeleteOutlivedParams{Tenant: note.Tenant, Rule: note.Rule, Items: []string{note.Item}})
}
