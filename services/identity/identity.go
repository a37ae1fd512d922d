// Package identity owns tenants, people, groups, agents and tokens. It calls no other service.
package identity

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1/identityv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/netguard"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/identity/internal/signon"
	"github.com/sallyport-mcp/sallyport/services/identity/internal/store"
)

// Migrations builds the schema "identity".
//
//go:embed migrations
var Migrations embed.FS

// Service implements the identity RPCs.
type Service struct {
	pool      *pgxpool.Pool
	store     *store.Queries
	providers *signon.Providers
}

// Register adds the service to a server. private is where tenants' OpenID providers may be, beside public addresses.
func Register(server *connect.Server, pool *pgxpool.Pool, private netguard.Tenants) {
	service := &Service{pool: pool, store: store.New(pool), providers: signon.NewProviders(private)}
	identityv1connect.RegisterFederationServiceHandler(server, service)
	identityv1connect.RegisterClientTokenServiceHandler(server, service)
	identityv1connect.RegisterIdentityServiceHandler(server, service)
	identityv1connect.RegisterTenantServiceHandler(server, service)
	identityv1connect.RegisterTokenServiceHandler(server, service)
	identityv1connect.RegisterSignInServiceHandler(server, service)
	identityv1connect.RegisterDirectoryServiceHandler(server, service)
}

var errUnknownToken = connect.NewError(connect.CodeUnauthenticated, "the token is unknown, expired or revoked; sign in with `sallyport login`, or an admin can make one with: sallyport token create")

// Authenticate reads the token's row every time, so a revocation holds at once on every replica.
func (s *Service) Authenticate(ctx context.Context, req *identityv1.AuthenticateRequest) (*identityv1.AuthenticateResponse, error) {
	token := string(req.Token)
	switch {
	case req.Resource != nil && strings.HasPrefix(token, terms.AccessTokenPrefix):
		return s.authenticateClient(ctx, token, req.Resource)
	case req.Resource != nil:
		return s.authenticateAccessToken(ctx, token, req.Resource)
	}
	res, err := authenticate(ctx, s.store, hash(token), req.OrCode)
	if errors.Is(err, errUnknownToken) && req.OrCode && strings.HasPrefix(token, "sallyport_"+terms.Code) {
		return nil, errNoCode
	}
	return res, err
}

func authenticate(ctx context.Context, queries *store.Queries, hashed []byte, orCode bool) (*identityv1.AuthenticateResponse, error) {
	row, err := queries.Authenticate(ctx, hashed)
	switch {
	case postgres.Missing(err) || row.Kind == terms.Code && !orCode:
		return nil, errUnknownToken
	case err != nil:
		return nil, err
	}
	caller := &commonv1.Caller{Tenant: row.Tenant, Kind: row.Kind, Name: row.Name, TokenId: row.ID, TokenIssuer: row.IssuedBy, TokenOrigin: row.Origin}
	settings, err := decodeTenant(row.Quota, row.SignOn)
	if err != nil {
		return nil, err
	}
	person, stands := settings.behind(row)
	if caller.Quota = settings.quota; !stands {
		return nil, errUnknownToken
	}
	caller.PersonId, caller.PersonGroups, caller.Scope = row.PersonID, person.GetGroups(), row.Scope
	caller.Collector = row.Collector
	switch row.Kind {
	case terms.User:
		caller.Person, caller.Role, caller.Groups = row.Name, person.Role, person.Groups
		caller.MustSignOn = settings.signOn != nil && !settings.signOn.TokensVote && row.Origin != terms.BySignOn
	case terms.Agent:
		caller.Person, caller.Id, caller.Servers = *row.Person, *row.AgentID, row.Servers
	case terms.Broker, terms.Code:
		caller.Person, caller.Id, caller.Broker = *row.Person, *row.AgentID, row.Server
		caller.Servers = slices.DeleteFunc(row.Servers, func(server string) bool { return server != row.Server })
		if row.Kind == terms.Broker {
			caller.Kind = terms.Agent
		}
	case terms.Run:
		caller.Person, caller.Id, caller.Run = *row.Person, row.Name, row.Run
	}
	if row.PerUser != nil && *row.PerUser != "" {
		caller.Id = ownAgentID(caller.Id, caller.Person)
	}
	return &identityv1.AuthenticateResponse{Caller: caller, ExpiresAt: postgres.Timestamp(row.ExpiresAt)}, nil
}

// behind returns the person behind a token, and whether it stands by what they and its agent now are.
func (t tenant) behind(row store.AuthenticateRow) (person *identityv1.User, stands bool) {
	if row.Kind == terms.Service {
		return nil, true
	}
	person = t.active(store.IdentityUser{Name: *row.Person, Role: *row.Role, Groups: row.Groups, Listed: *row.Listed, ClaimedGroups: row.ClaimedGroups})
	switch {
	case person == nil:
		return nil, false
	case row.Origin == terms.BySignOn:
		return person, row.IssuedBy == t.signOn.GetIssuer()
	case row.Origin == terms.ByOAuth && row.Owner != nil && *row.Owner == row.Initiator:
		return person, true
	case row.Kind != terms.Run && row.Initiator != "":
		return person, row.PerUser != nil && slices.Contains(person.Groups, *row.PerUser)
	}
	return person, true
}

// GetUsers returns the named users who are active.
func (s *Service) GetUsers(ctx context.Context, req *identityv1.GetUsersRequest) (*identityv1.GetUsersResponse, error) {
	settings, err := readTenant(ctx, s.store, rpc.Tenant(ctx))
	if err != nil {
		return nil, err
	}
	rows, err := s.store.GetUsers(ctx, store.GetUsersParams{Tenant: rpc.Tenant(ctx), Names: req.Names})
	res := &identityv1.GetUsersResponse{}
	for _, row := range rows {
		if user := settings.active(row); user != nil {
			res.Users = append(res.Users, user)
		}
	}
	return res, err
}

// FindEnrolment returns an agent's enrolment on one person's authority.
func (s *Service) FindEnrolment(ctx context.Context, req *identityv1.FindEnrolmentRequest) (*identityv1.FindEnrolmentResponse, error) {
	settings, err := readTenant(ctx, s.store, rpc.Tenant(ctx))
	if err != nil {
		return nil, err
	}
	agent, err := s.store.GetAgent(ctx, store.GetAgentParams{Tenant: rpc.Tenant(ctx), Name: req.Agent})
	if errors.Is(err, pgx.ErrNoRows) {
		return &identityv1.FindEnrolmentResponse{}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading an agent: %w", err)
	}
	people, err := s.store.GetUsers(ctx, store.GetUsersParams{Tenant: rpc.Tenant(ctx), Names: []string{req.Person}})
	if err != nil {
		return nil, fmt.Errorf("reading an agent's person: %w", err)
	}
	res := &identityv1.FindEnrolmentResponse{}
	for _, enrolment := range settings.enrolments([]store.IdentityAgent{agent}, people) {
		if enrolment.Agent.Owner == req.Person {
			res.Enrolment = enrolment
		}
	}
	return res, nil
}

// ListRetired returns the ids under which something may still be kept.
func (s *Service) ListRetired(ctx context.Context, req *identityv1.ListRetiredRequest) (*identityv1.ListRetiredResponse, error) {
	if len(req.Done) > 0 {
		if err := s.store.ForgetRetiredPeople(ctx, store.ForgetRetiredPeopleParams{Tenant: rpc.Tenant(ctx), Ids: req.Done}); err != nil {
			return nil, fmt.Errorf("forgetting people's old ids: %w", err)
		}
	}
	ids, err := s.store.ListRetiredPeople(ctx, rpc.Tenant(ctx))
	return &identityv1.ListRetiredResponse{PersonIds: ids}, err
}

func heldGroups(role string, groups []string) []string {
	if role == terms.Admin {
		return append(slices.Clip(groups), terms.Admins)
	}
	return groups
}
