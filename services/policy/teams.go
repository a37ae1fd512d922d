package policy

import (
	"context"
	"slices"
	"strings"

	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/internal/scopes"
)

// This file confines what a team's token does to rules and labels. For any other caller it does nothing.

// teamFor returns the team of a rule's next version. A team's rule stays one while it is in that scope, whoever edits it.
func teamFor(ctx context.Context, ledger *scopes.Ledger, old *policyv1.SavedRule, name string, edited bool) string {
	if team := rpc.Caller(ctx).GetScope(); team != "" && edited {
		return team
	}
	if ledger.Owner("rule", name) == old.GetTeam() {
		return old.GetTeam()
	}
	return ""
}

// beyondTeam reports whether some patterns can match a server that is not the team's.
func beyondTeam(req *policyv1.ApplyRequest, patterns []string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool {
		return strings.ContainsAny(pattern, "*?") || ofOthers(req, pattern)
	})
}

func ofOthers(req *policyv1.ApplyRequest, server string) bool {
	return slices.Contains(req.Servers, server) && !slices.Contains(req.OwnServers, server)
}

// confineRule is for a rule that is saved. A glob is no fault, since the rule will match only the team's servers.
func confineRule(ctx context.Context, set *changeset.Set, req *policyv1.ApplyRequest, path string, rule *policyv1.Rule) {
	team := rpc.Caller(ctx).GetScope()
	for _, server := range rule.Server {
		if team != "" && ofOthers(req, server) {
			set.Problem(path+".server", "%s", scopes.NotOwn(team, server))
		}
	}
}

// confineLabel is for a label that is saved.
func confineLabel(ctx context.Context, set *changeset.Set, req *policyv1.ApplyRequest, path string, label *policyv1.Label) {
	team := rpc.Caller(ctx).GetScope()
	if team != "" && beyondTeam(req, label.Server) {
		set.Problem(path+".server", "a label that the token of %s writes must name its servers one by one, and only that scope's", team)
	}
	if team != "" && len(label.Vouches) > 0 {
		set.Problem(path+".vouches", "a known value opens calls to every server, so only an admin applies a label that vouches")
	}
}

// protect is for an item of the company's that is about to be edited or removed. An admin may have put one into the team's scope.
func protect(ctx context.Context, set *changeset.Set, req *policyv1.ApplyRequest, kind, name string, patterns []string) {
	if rpc.Caller(ctx).GetScope() != "" && beyondTeam(req, patterns) {
		set.Problem(kind+"s", "the %s %s was applied for the whole company, and bears on other servers too; only an admin changes or removes it",
			kind, name)
	}
}
