package identity

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"connectrpc.com/connect/v2"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/identity/internal/signon"
	"github.com/sallyport-mcp/sallyport/services/identity/internal/store"
)

// tenant is what the operator and a tenant's admins have set for it. Either may be nil.
type tenant struct {
	quota  *commonv1.Quota
	signOn *identityv1.SignOn
	// clientsAtProvider sends MCP clients to the provider to sign in. Only readTenant sets it.
	clientsAtProvider bool
}

func decodeTenant(quota, signOn []byte) (tenant, error) {
	limits, quotaErr := postgres.Message[commonv1.Quota](quota)
	settings, signOnErr := postgres.Message[identityv1.SignOn](signOn)
	return tenant{quota: limits, signOn: signon.Complete(settings)}, cmp.Or(quotaErr, signOnErr)
}

// readTenant finds nothing set for a tenant that does not exist.
func readTenant(ctx context.Context, queries *store.Queries, name string) (tenant, error) {
	row, err := queries.GetTenant(ctx, name)
	if err != nil && !postgres.Missing(err) {
		return tenant{}, err
	}
	found, err := decodeTenant(row.Quota, row.SignOn)
	found.clientsAtProvider = signon.ClientsAtProvider(found.signOn, row.ClientsAtProvider)
	return found, err
}

// describe returns a user with the role and the groups that they hold now, whether by the configuration or by a claim.
func (t tenant) describe(row store.IdentityUser) (user *identityv1.User, active bool) {
	user = &identityv1.User{Name: row.Name, Role: row.Role, Groups: row.Groups}
	admitted := signon.Standing(t.signOn, user, row.Listed, row.ClaimedGroups)
	return user, admitted && !row.Disabled
}

// active is describe for deciding: it returns nil for a user who is not active, and counts the group of admins.
func (t tenant) active(row store.IdentityUser) *identityv1.User {
	user, active := t.describe(row)
	if !active {
		return nil
	}
	user.Groups = heldGroups(user.Role, user.Groups)
	return user
}

// anAdminCanVote reports whether, under sign-on, somebody can decide the approvals that name no group.
func (t tenant) anAdminCanVote(users []store.IdentityUser) bool {
	return t.signOn.TokensVote || len(t.signOn.AdminGroups) > 0 || slices.ContainsFunc(users, func(user store.IdentityUser) bool {
		return user.Name != firstUser && t.active(user).GetRole() == terms.Admin
	})
}

// ownAgentID identifies one member's own agent, of those that are declared per_user.
func ownAgentID(agentID, person string) string {
	return fmt.Sprintf("%s%x", agentID, hash(person)[:12])
}

// enrolments returns each agent that has an owner, and for each of the others, one for every member of its group.
func (t tenant) enrolments(agents []store.IdentityAgent, users []store.IdentityUser) (enrolments []*identityv1.Enrolment) {
	for _, agent := range agents {
		if agent.PerUser == "" {
			enrolments = append(enrolments, &identityv1.Enrolment{AgentId: agent.ID, Agent: describeAgent(agent)})
			continue
		}
		for _, user := range users {
			if slices.Contains(t.active(user).GetGroups(), agent.PerUser) {
				own := &identityv1.Agent{Name: agent.Name, Owner: user.Name, Servers: agent.Servers}
				enrolments = append(enrolments, &identityv1.Enrolment{AgentId: ownAgentID(agent.ID, user.Name), Agent: own})
			}
		}
	}
	return enrolments
}

// checkPerson returns an error unless a token would have an active person behind it. The user or the agent exists.
func checkPerson(ctx context.Context, queries *store.Queries, kind, name, member string) error {
	if kind == terms.Service {
		return nil
	}
	person, group := name, ""
	if kind == terms.Agent {
		agent, err := queries.GetAgent(ctx, store.GetAgentParams{Tenant: rpc.Tenant(ctx), Name: name})
		switch person, group = cmp.Or(agent.Owner, member), agent.PerUser; {
		case err != nil:
			return err
		case group != "" && member == "":
			return connect.Errorf(connect.CodeFailedPrecondition, "each member of %s has their own %s, so it takes sign-on, or a token made with --owner", group, name)
		case group == "" && member != "":
			return connect.Errorf(connect.CodeFailedPrecondition, "%s belongs to %s; --owner is for an agent that is declared per_user", name, person)
		}
	}
	settings, tenantErr := readTenant(ctx, queries, rpc.Tenant(ctx))
	rows, err := queries.GetUsers(ctx, store.GetUsersParams{Tenant: rpc.Tenant(ctx), Names: []string{person}})
	switch err = cmp.Or(tenantErr, err); {
	case err != nil:
		return err
	case len(rows) == 0:
		return connect.Errorf(connect.CodeNotFound, "there is no user named %q; they are shown by: sallyport user list", person)
	case settings.active(rows[0]) == nil:
		return settings.errInactive(rows[0])
	case group != "" && !slices.Contains(settings.active(rows[0]).Groups, group):
		return connect.Errorf(connect.CodeFailedPrecondition, "%s is not in %s, whose members have the agent %s", person, group, name)
	}
	return nil
}

func (t tenant) errInactive(user store.IdentityUser) error {
	if user.Disabled {
		return connect.Errorf(connect.CodePermissionDenied, "%s is disabled; an admin can undo that with: sallyport user enable %s", user.Name, user.Name)
	}
	return connect.Errorf(connect.CodePermissionDenied, "%s is in no group that this tenant lets in; ask an admin%s",
		user.Name, signon.Ignored(t.signOn, user.ClaimedGroups))
}
