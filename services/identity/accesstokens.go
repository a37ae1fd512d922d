package identity

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/identity/internal/store"
)

// authenticateAccessToken makes a provider's access token stand for its person's own agent, and never for the person.
func (s *Service) authenticateAccessToken(ctx context.Context, token string, at *identityv1.Resource) (*identityv1.AuthenticateResponse, error) {
	found, provider, err := s.provider(ctx, at.Tenant)
	if errors.Is(err, errNoSignOn) {
		return nil, errUnknownToken
	} else if err != nil {
		return nil, err
	}
	person, err := provider.Accept(ctx, token, at.Audiences)
	if err != nil {
		return nil, connect.Errorf(connect.CodeUnauthenticated, "the access token is not valid: %s", err)
	}
	row, err := s.recognize(rpc.AsSystem(ctx, at.Tenant), found, person, false)
	if err != nil {
		return nil, err
	}
	if person.Groups == nil {
		row.ClaimedGroups = nil // those of some earlier sign-in could be of any age
	}
	user := found.active(row)
	if user == nil {
		return nil, found.errInactive(row)
	} else if person.IssuedAt.Before(row.TokensFrom) {
		return nil, connect.NewError(connect.CodeUnauthenticated, "the access token is not valid: it is from before its person was disabled")
	}
	agent, err := s.ownAgent(ctx, at, user, found.signOn.GroupsClaim)
	if err != nil {
		return nil, err
	}
	id := ownAgentID(agent.ID, user.Name)
	return &identityv1.AuthenticateResponse{ExpiresAt: timestamppb.New(person.ExpiresAt), Caller: &commonv1.Caller{
		Tenant: at.Tenant, Kind: terms.Agent, Name: agent.Name, Id: id, Person: user.Name, Servers: agent.Servers, Quota: found.quota,
		PersonId: row.ID, PersonGroups: user.Groups,
		// The same for each of the person's tokens, so that an MCP session outlasts a refresh.
		TokenId: "sso_" + id, TokenIssuer: found.signOn.Issuer, TokenOrigin: terms.BySignOn,
	}}, nil
}

// ownAgent returns the per_user agent that the URL names, or else the only one that the person has.
func (s *Service) ownAgent(ctx context.Context, at *identityv1.Resource, user *identityv1.User, claim string) (none store.IdentityAgent, _ error) {
	agents, err := s.store.ListOwnAgents(ctx, store.ListOwnAgentsParams{Tenant: at.Tenant, Groups: postgres.Array(user.Groups), Name: at.Agent})
	switch {
	case err != nil:
		return none, err
	case len(agents) == 0:
		return none, connect.Errorf(connect.CodePermissionDenied,
			"%s has no agent here: an admin must declare one per_user for a group in the access token's claim %q", user.Name, claim)
	case len(agents) > 1:
		var paths []string
		for _, agent := range agents {
			paths = append(paths, fmt.Sprintf("/t/%s/a/%s/mcp", at.Tenant, agent.Name))
		}
		return none, connect.Errorf(connect.CodePermissionDenied, "%s has several agents; connect to one of %s", user.Name, strings.Join(paths, ", "))
	}
	return agents[0], nil
}
