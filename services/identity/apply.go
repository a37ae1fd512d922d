package identity

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/ids"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/suggest"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/identity/internal/store"
	"github.com/sallyport-mcp/sallyport/services/internal/scopes"
)

// Apply saves sign-on, users and agents.
func (s *Service) Apply(ctx context.Context, req *identityv1.ApplyRequest) (res *identityv1.ApplyResponse, err error) {
	res = &identityv1.ApplyResponse{GroupSizes: map[string]int32{}}
	problem, err := s.checkSignOn(ctx, req)
	if err != nil {
		return nil, err
	}
	res.Report, err = scopes.Run(ctx, s.pool, "identity", req, func(set *changeset.Set, ledger *scopes.Ledger) error {
		queries := store.New(set.Tx)
		if problem != nil {
			set.Problem(problem.Path, "%s", problem.Message)
		}
		set.Expect(req.Versions)
		people, err := activePeople(ctx, queries)
		if err != nil {
			return err
		}
		settings, err := applySignOn(ctx, set, req)
		if err != nil {
			return err
		}
		users, leaving, err := applyUsers(ctx, set, ledger, req, settings)
		if err != nil {
			return err
		}
		before, err := queries.ListAgents(ctx, rpc.Tenant(ctx))
		if err != nil {
			return err
		}
		if err := applyAgents(ctx, set, ledger, req, users, before); err != nil {
			return err
		}
		agents, err := queries.ListAgents(ctx, rpc.Tenant(ctx))
		if err != nil {
			return err
		}
		if len(agents) > len(before) {
			set.Within(terms.Agent, len(agents), rpc.Caller(ctx).Quota.GetAgents())
		}

		for _, name := range leaving {
			// An agent that still has this owner has been reported as a problem.
			if slices.ContainsFunc(agents, func(agent store.IdentityAgent) bool { return agent.Owner == name }) {
				continue
			}
			if err := queries.DeleteUser(ctx, store.DeleteUserParams{Tenant: rpc.Tenant(ctx), Name: name}); err != nil {
				return err
			}
			if err := dismiss(ctx, set, terms.User, name); err != nil {
				return err
			}
		}
		if err := revokeBrokers(ctx, queries, req.ChangedHands); err != nil {
			return err
		}
		remaining, err := queries.ListUsers(ctx, rpc.Tenant(ctx))
		if err != nil {
			return err
		}
		res.Enrolments, res.OpenGroups = settings.enrolments(agents, remaining), settings.signOn != nil
		res.Teams, err = queries.ListTeams(ctx, rpc.Tenant(ctx))
		if err != nil {
			return err
		}
		for _, user := range remaining {
			res.People = append(res.People, user.Name)
			voter := settings.active(user)
			for _, group := range voter.GetGroups() {
				if voter.Role != terms.Auditor {
					res.GroupSizes[group]++
				}
			}
		}
		if res.GroupSizes[terms.Admins] == 0 {
			set.Problem("users", "this would leave the tenant with no admin")
		}
		if req.SignOn != nil && !settings.anAdminCanVote(remaining) {
			set.Warn("sign_on", "no admin could vote, since nobody signs on as %s; name admin_groups, or give a user the role admin", firstUser)
		}
		res.Regrouping, err = noteConsequences(ctx, set, people)
		return err
	})
	return res, err
}

// applyUsers returns the users who remain, and the names of those to prune once their agents are gone.
func applyUsers(
	ctx context.Context, set *changeset.Set, ledger *scopes.Ledger, req *identityv1.ApplyRequest, settings tenant,
) (users map[string]*identityv1.User, leaving []string, err error) {
	queries := store.New(set.Tx)
	rows, err := queries.ListUsers(ctx, rpc.Tenant(ctx))
	if err != nil {
		return nil, nil, err
	}
	// Pruning spares the first admin and whoever is applying, so that nobody locks themselves out.
	configured := changeset.Names(req.Users)
	kept := append(slices.Clone(configured), firstUser, rpc.Caller(ctx).Person)
	users = map[string]*identityv1.User{}
	listed := map[string]bool{}
	for _, row := range rows {
		named := changeset.Removes(req.Remove, terms.User, row.Name)
		if named && slices.Contains(kept, row.Name) {
			set.Problem("remove", "%s is the first admin, or is making this change, and so stays", row.Name)
		}
		dropped := (ledger.Drops(terms.User, row.Name) || named) && !slices.Contains(configured, row.Name)
		if dropped {
			ledger.Release(terms.User, row.Name)
		}
		pruned := dropped && !slices.Contains(kept, row.Name)
		// Whoever could sign on again stays, so that a name keeps its account and a disabled person stays disabled.
		if pruned && (settings.signOn == nil || row.Listed && row.Subject == nil && !row.Disabled) {
			leaving = append(leaving, row.Name)
			continue
		}
		if pruned && row.Listed {
			if err := cmp.Or(queries.UnlistUser(ctx, store.UnlistUserParams{Tenant: row.Tenant, Name: row.Name}), dismiss(ctx, set, terms.User, row.Name)); err != nil {
				return nil, nil, err
			}
		}
		users[row.Name], listed[row.Name] = &identityv1.User{Name: row.Name, Role: row.Role, Groups: row.Groups}, row.Listed
	}
	for path, user := range changeset.Each(set, "users", req.Users) {
		old := users[user.Name]
		ledger.Claim(path, terms.User, user.Name, old != nil)
		// The first admin was made one by no file, so leaving the role out of a file does not undo that.
		if !ledger.Scoped(terms.User, user.Name) || user.Name == firstUser {
			user.Role = cmp.Or(user.Role, old.GetRole())
		}
		user.Role, user.Groups = cmp.Or(user.Role, terms.Member), distinct(user.Groups)
		if proto.Equal(old, user) && listed[user.Name] {
			continue
		}
		if err := saveUser(ctx, queries, user); err != nil {
			return nil, nil, err
		}
		users[user.Name] = user
		changeset.Replace(set, terms.User, user.Name, old, user, nil)
	}
	return users, leaving, nil
}

func applyAgents(
	ctx context.Context, set *changeset.Set, ledger *scopes.Ledger, req *identityv1.ApplyRequest,
	users map[string]*identityv1.User, rows []store.IdentityAgent,
) error {
	queries := store.New(set.Tx)
	stored := map[string]*identityv1.Agent{}
	for _, row := range rows {
		stored[row.Name] = describeAgent(row)
	}
	for path, agent := range changeset.Each(set, "agents", req.Agents) {
		old := stored[agent.Name]
		delete(stored, agent.Name)
		ledger.Claim(path, terms.Agent, agent.Name, old != nil)
		for i, server := range agent.Servers {
			if !slices.Contains(req.Servers, server) {
				set.Problem(fmt.Sprintf("%s.servers[%d]", path, i), "there is no server named %q; %s", server, suggest.Instead(server, req.Servers))
			}
		}
		if (agent.Owner == "") == (agent.PerUser == "") {
			set.Problem(path, "an agent needs either an owner or per_user")
			continue
		}
		if agent.PerUser == "true" || agent.PerUser == "false" {
			set.Problem(path+".per_user", "an agent's per_user names the group whose members each get one, such as engineering")
			continue
		}
		if agent.Owner != "" && users[agent.Owner] == nil {
			set.Problem(path+".owner", "there is no user named %q; %s", agent.Owner, suggest.Instead(agent.Owner, slices.Collect(maps.Keys(users))))
			continue
		}
		if agent.Servers = distinct(agent.Servers); proto.Equal(old, agent) {
			continue
		}
		if rpc.Caller(ctx).GetScope() != "" && old != nil && old.Owner != agent.Owner {
			set.Problem(path+".owner", "the tokens of %s would then act for somebody else, so only an admin changes whose it is", agent.Name)
		}
		row := store.SaveAgentParams{Tenant: rpc.Tenant(ctx), Name: agent.Name, ID: ids.New("agt"), Owner: agent.Owner, PerUser: agent.PerUser, Servers: agent.Servers}
		if err := queries.SaveAgent(ctx, row); err != nil {
			return err
		}
		changeset.Replace(set, terms.Agent, agent.Name, old, agent, nil)
	}
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		if !ledger.Drops(terms.Agent, name) && !changeset.Removes(req.Remove, terms.Agent, name) {
			checkStaying(set, stored[name], users, req.Remove)
			continue
		}
		ledger.Release(terms.Agent, name)
		if err := queries.DeleteAgent(ctx, store.DeleteAgentParams{Tenant: rpc.Tenant(ctx), Name: name}); err != nil {
			return err
		}
		if err := dismiss(ctx, set, terms.Agent, name); err != nil {
			return err
		}
	}
	return nil
}

// checkStaying refuses to remove what an agent that stays depends on.
func checkStaying(set *changeset.Set, agent *identityv1.Agent, users map[string]*identityv1.User, remove []string) {
	if agent.Owner != "" && users[agent.Owner] == nil {
		set.Problem("remove", "%s owns the agent %s; give it another owner first", agent.Owner, agent.Name)
	}
	for _, server := range agent.Servers {
		if changeset.Removes(remove, "server", server) {
			set.Problem("remove", "the agent %s has the server %s; take it from the agent first", agent.Name, server)
		}
	}
}

// dismiss ends a removed subject's tokens, so that they do not come back to life with the name.
func dismiss(ctx context.Context, set *changeset.Set, kind, name string) error {
	set.Removed(kind, name)
	return store.New(set.Tx).RevokeTokensOf(ctx, store.RevokeTokensOfParams{Tenant: rpc.Tenant(ctx), Kind: kind, Name: name})
}

// revokeBrokers ends the brokers' tokens and the codes for some servers, so that none speaks for a later server of such a name.
func revokeBrokers(ctx context.Context, queries *store.Queries, servers []string) error {
	if len(servers) == 0 {
		return nil
	}
	if err := queries.RevokeTokensForServers(ctx, store.RevokeTokensForServersParams{Tenant: rpc.Tenant(ctx), Servers: servers}); err != nil {
		return fmt.Errorf("revoking brokers' tokens: %w", err)
	}
	return nil
}

func saveUser(ctx context.Context, queries *store.Queries, user *identityv1.User) error {
	return queries.SaveUser(ctx, store.SaveUserParams{Tenant: rpc.Tenant(ctx), Name: user.Name, Role: user.Role, Groups: postgres.Array(user.Groups)})
}

func describeAgent(row store.IdentityAgent) *identityv1.Agent {
	return &identityv1.Agent{Name: row.Name, Owner: row.Owner, PerUser: row.PerUser, Servers: row.Servers}
}

func distinct(names []string) []string {
	return postgres.Array(slices.Compact(slices.Sorted(slices.Values(names))))
}
