package identity

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/identity/internal/store"
	"github.com/sallyport-mcp/sallyport/services/internal/plans"
)

// activePeople returns everybody who can act, with the groups that they hold.
func activePeople(ctx context.Context, queries *store.Queries) (people []*identityv1.User, err error) {
	settings, err := readTenant(ctx, queries, rpc.Tenant(ctx))
	if err != nil {
		return nil, err
	}
	rows, err := queries.ListUsers(ctx, rpc.Tenant(ctx))
	for _, row := range rows {
		if person := settings.active(row); person != nil {
			people = append(people, person)
		}
	}
	return people, err
}

// noteConsequences is the last step of a change. It reads what the transaction has done, whichever statement did it.
func noteConsequences(ctx context.Context, set *changeset.Set, before []*identityv1.User) (*identityv1.Regrouping, error) {
	queries := store.New(set.Tx)
	revoked, err := queries.ListJustRevokedTokens(ctx, rpc.Tenant(ctx))
	if err != nil {
		return nil, fmt.Errorf("listing the revoked tokens: %w", err)
	}
	for _, token := range revoked {
		set.Follows(plans.Ends.On(plans.Token, token.ID, nameToken(token), "it is revoked"))
	}
	after, err := activePeople(ctx, queries)
	if err != nil || slices.EqualFunc(before, after, func(a, b *identityv1.User) bool { return proto.Equal(a, b) }) {
		return nil, err
	}
	set.Follows(lookalikeGroups(groupsOf(before), groupsOf(after))...)
	return &identityv1.Regrouping{Before: before, After: after}, nil
}

func nameToken(token store.IdentityToken) string {
	switch {
	case token.Server != "":
		return fmt.Sprintf("the %s token %s of the agent %s for %s", token.Kind, token.ID, token.Name, token.Server)
	case token.Client != "":
		return fmt.Sprintf("the sign-in %s of the client %s, as %s", token.ID, token.Client, token.Name)
	case token.Run != "":
		return fmt.Sprintf("the token %s of %s", token.ID, token.Run)
	case token.Kind == terms.User && token.Origin != terms.Issued:
		return fmt.Sprintf("the sign-in %s of %s", token.ID, token.Name)
	}
	return fmt.Sprintf("the token %s of the %s %s", token.ID, token.Kind, token.Name)
}

func groupsOf(people []*identityv1.User) map[string]bool {
	groups := map[string]bool{}
	for _, person := range people {
		for _, group := range person.Groups {
			groups[group] = true
		}
	}
	return groups
}

// lookalikeGroups names each new group that differs from another only in case.
func lookalikeGroups(before, after map[string]bool) (found []*commonv1.Consequence) {
	spellings := map[string][]string{}
	groups := slices.Sorted(maps.Keys(after))
	for _, group := range groups {
		spellings[strings.ToLower(group)] = append(spellings[strings.ToLower(group)], group)
	}
	for _, group := range groups {
		others := slices.DeleteFunc(slices.Clone(spellings[strings.ToLower(group)]), func(other string) bool { return other == group })
		if !before[group] && len(others) > 0 {
			reason := fmt.Sprintf("names are case-sensitive, so its members do not count for %s", others[0])
			found = append(found, plans.Creates.On(plans.Group, group, "the group "+group, reason))
		}
	}
	return found
}
