package policy

import (
	"context"
	"slices"
	"strings"

	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/internal/scopes"
	"github.com/sallyport-mcp/sallyport/services/policy/internal/rules"
)

// This file confines what a team's token does to rules and labels.

// teamFor returns the team of a rule's next version, given its scope. A team's rule stays one while it is in that scope.
// The company's becomes one when an admin applies it to a scope that has a token, or when the team edits it.
func teamFor(ctx context.Context, req *policyv1.ApplyRequest, scope string, old *policyv1.SavedRule, edited bool) string {
	byTeam := rpc.Caller(ctx).GetScope() != ""
	if scope == old.GetTeam() || byTeam && edited || !byTeam && slices.Contains(req.Teams, scope) {
		return scope
	}
	return ""
}

// linterFor tells a team nothing of other servers, their tools, or people.
func linterFor(ctx context.Context, req *policyv1.ApplyRequest) *rules.Linter {
	if rpc.Caller(ctx).GetScope() != "" {
		return rules.NewLinter(req.OwnServers, req.Tools)
	}
	linter := rules.NewLinter(req.Servers, req.Tools)
	linter.People = &rules.People{Names: req.People, Groups: req.Groups, Open: req.OpenGroups}
	return linter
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
