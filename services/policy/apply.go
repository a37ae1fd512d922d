package policy

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/internal/plans"
	"github.com/sallyport-mcp/sallyport/services/internal/scopes"
	"github.com/sallyport-mcp/sallyport/services/policy/internal/rules"
	"github.com/sallyport-mcp/sallyport/services/policy/internal/store"
)

// Apply saves rules and labels. Each edit of a rule is a new version.
func (s *Service) Apply(ctx context.Context, req *policyv1.ApplyRequest) (*policyv1.ApplyResponse, error) {
	var reruling *policyv1.Reruling
	reported, err := scopes.Run(ctx, s.pool, "policy", req, func(set *changeset.Set, ledger *scopes.Ledger) error {
		queries, tenant := store.New(set.Tx), rpc.Tenant(ctx)
		saved, err := loadRules(ctx, queries)
		if err != nil {
			return err
		}
		set.Expect(req.Versions)
		stored := map[string]*policyv1.SavedRule{}
		for _, rule := range saved {
			stored[rule.Rule.Name] = rule
		}
		linter := linterFor(ctx, req)
		for path, rule := range changeset.Each(set, "rules", req.Rules) {
			report(set, path, linter.Lint(rule))
			old := stored[rule.Name]
			delete(stored, rule.Name)
			ledger.Claim(path, "rule", rule.Name, old != nil)
			edited := !proto.Equal(old.GetRule(), rule)
			team := teamFor(ctx, req, ledger.Owner("rule", rule.Name), old, edited)
			if !edited && team == old.Team {
				continue
			}
			confineRule(ctx, set, req, path, rule)
			if old != nil && old.Team == "" {
				protect(ctx, set, req, "rule", rule.Name, old.Rule.Server)
			}
			if team != "" && old.GetTeam() == "" && rpc.Caller(ctx).GetScope() == "" {
				set.Warn(path, "the scope %s has a token, so this rule is that team's, and applies to its servers alone", team)
			}
			if err := queries.RetireRule(ctx, store.RetireRuleParams{Tenant: tenant, Name: rule.Name}); err != nil {
				return err
			}
			next, lifted := rules.Edited(old, rule, req.Pin, req.Repinned)
			row := store.AddRuleParams{
				Tenant: tenant, Name: rule.Name, Rule: postgres.JSON(rule), Author: rpc.Label(ctx), ConfirmedPin: next.ConfirmedPin, Team: team,
			}
			if err := queries.AddRule(ctx, row); err != nil {
				return err
			}
			changeset.Replace(set, "rule", rule.Name, old.GetRule(), rule, nil)
			set.Follows(plans.Confirmation(rule.Name, lifted).Consequences...)
		}
		for _, name := range slices.Sorted(maps.Keys(stored)) {
			if ledger.Drops("rule", name) || changeset.Removes(req.Remove, "rule", name) {
				if err := queries.RetireRule(ctx, store.RetireRuleParams{Tenant: tenant, Name: name}); err != nil {
					return err
				}
				if stored[name].Team == "" {
					protect(ctx, set, req, "rule", name, stored[name].Rule.Server)
				}
				set.RemovedWhole("rule", name, stored[name].Rule)
				ledger.Release("rule", name)
			}
		}
		if err := trackNamesakes(ctx, set, req); err != nil {
			return err
		}
		left, err := loadRules(ctx, queries)
		if err != nil {
			return err
		}
		if err := applyLabels(ctx, set, ledger, req, linter, left); err != nil {
			return err
		}
		reruling = rules.Differing(saved, left)
		return queries.RaiseRuleSetVersion(ctx, tenant)
	})
	return &policyv1.ApplyResponse{Report: reported, Reruling: reruling}, err
}

func report(set *changeset.Set, path string, findings []rules.Finding) {
	for _, finding := range findings {
		if finding.Warning {
			set.Warn(path+finding.Field, "%s", finding.Message)
		} else {
			set.Problem(path+finding.Field, "%s", finding.Message)
		}
	}
}
