package identity

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/identity/internal/store"
)

// maxClients bounds the consents that one person has in force.
const maxClients = 100

// secretKind is one of the things that a client is given under a consent.
type secretKind struct {
	name     string
	lifetime time.Duration
	// kept is how many earlier ones stay: access tokens to serve until they expire, and refresh tokens to betray a copy.
	kept int32
}

var (
	authorizationCode = secretKind{name: "grant", lifetime: 2 * time.Minute}
	accessToken       = secretKind{name: "access", lifetime: time.Hour, kept: 10}
	refreshToken      = secretKind{name: "refresh", lifetime: 366 * 24 * time.Hour, kept: 200}
)

// clientLifetime is shorter under sign-on, since only a sign-in shows that the provider still knows the person.
func (t tenant) clientLifetime() time.Duration {
	if t.signOn == nil {
		return terminalLifetime
	}
	return cmp.Or(t.signOn.ClientLifetime.AsDuration(), 7*24*time.Hour)
}

// ListOfferedAgents names the caller's per_user agents and, for an admin, who could mint their tokens anyway, those that they own.
func (s *Service) ListOfferedAgents(ctx context.Context, _ *identityv1.ListOfferedAgentsRequest) (*identityv1.ListOfferedAgentsResponse, error) {
	return offeredAgents(ctx, s.store)
}

func offeredAgents(ctx context.Context, queries *store.Queries) (*identityv1.ListOfferedAgentsResponse, error) {
	caller := rpc.Caller(ctx)
	settings, tenantErr := readTenant(ctx, queries, caller.Tenant)
	agents, err := queries.ListAgents(ctx, caller.Tenant)
	if err := cmp.Or(tenantErr, err); err != nil {
		return nil, fmt.Errorf("listing the agents: %w", err)
	}
	res := &identityv1.ListOfferedAgentsResponse{Lifetime: durationpb.New(settings.clientLifetime())}
	for _, agent := range agents {
		if slices.Contains(caller.Groups, agent.PerUser) || agent.Owner == caller.Person && caller.Role == terms.Admin {
			res.Agents = append(res.Agents, &identityv1.OfferedAgent{Name: agent.Name, Servers: agent.Servers})
		}
	}
	return res, nil
}

// Authorize mints the agent's token, which ends with its code unless that is exchanged.
func (s *Service) Authorize(ctx context.Context, req *identityv1.AuthorizeRequest) (*identityv1.AuthorizeResponse, error) {
	caller, res := rpc.Caller(ctx), &identityv1.AuthorizeResponse{}
	return res, pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		if err := postgres.Lock(ctx, tx, "identity", caller.Tenant); err != nil {
			return err
		}
		queries := store.New(tx)
		lifetime, err := checkConsent(ctx, queries, req.Agent)
		if err != nil {
			return err
		}
		minted, err := mint(ctx, tx, store.CreateTokenParams{
			Kind: terms.Agent, Name: req.Agent, Initiator: caller.Person, Origin: terms.ByOAuth, Client: req.Client,
			ExpiresIn: &authorizationCode.lifetime,
		})
		if err != nil {
			return err
		}
		err = queries.CreateConsent(ctx, store.CreateConsentParams{
			TokenID: minted.Id, ClientIDHash: hash(req.ClientId), Resource: req.Resource, RedirectUri: req.RedirectUri, Challenge: req.Challenge,
			Lifetime: lifetime,
		})
		if err != nil {
			return fmt.Errorf("saving a consent: %w", err)
		}
		res.Code, _, err = issue(ctx, queries, minted.Id, authorizationCode)
		return err
	})
}

// checkConsent returns how long the caller's consent would last, if they may give it.
func checkConsent(ctx context.Context, queries *store.Queries, agent string) (time.Duration, error) {
	caller := rpc.Caller(ctx)
	offered, err := offeredAgents(ctx, queries)
	if err != nil {
		return 0, err
	}
	if !slices.ContainsFunc(offered.Agents, func(each *identityv1.OfferedAgent) bool { return each.Name == agent }) {
		return 0, connect.Errorf(connect.CodePermissionDenied, "%s has no agent named %q of their own", caller.Person, agent)
	}
	// The person may have been disabled since their session was checked.
	if err := checkPerson(ctx, queries, terms.User, caller.Person, ""); err != nil {
		return 0, err
	}
	count, err := queries.CountClients(ctx, store.CountClientsParams{Tenant: caller.Tenant, Initiator: caller.Person})
	if err == nil && count >= maxClients {
		err = connect.Errorf(connect.CodeResourceExhausted, "you are at the limit of %d signed-in clients; revoke some under Tokens", maxClients)
	}
	return offered.Lifetime.AsDuration(), err
}

func issue(ctx context.Context, queries *store.Queries, tokenID string, kind secretKind) (secret string, lasts time.Duration, _ error) {
	secret = "sallyport_" + kind.name + "_" + rand.Text()
	seconds, err := queries.AddClientSecret(ctx, store.AddClientSecretParams{
		Hash: hash(secret), TokenID: tokenID, Kind: kind.name, Lifetime: kind.lifetime, Kept: kind.kept,
	})
	if err != nil {
		return "", 0, fmt.Errorf("saving a client's %s secret: %w", kind.name, err)
	}
	return secret, time.Duration(seconds) * time.Second, nil
}

func invalidGrant(description string) *identityv1.ExchangeResponse {
	return &identityv1.ExchangeResponse{Refusal: "invalid_grant", Description: description}
}

// Exchange spends nothing for a request that could not come from the client, so a stranger who has seen a code cannot end its consent.
func (s *Service) Exchange(ctx context.Context, req *identityv1.ExchangeRequest) (res *identityv1.ExchangeResponse, _ error) {
	secret, kind := req.GetRefreshToken(), refreshToken
	if req.GetCode() != "" {
		secret, kind = req.GetCode(), authorizationCode
	}
	found, err := s.store.FindClientSecret(ctx, hash(secret))
	switch consent := found.IdentityConsent; {
	case err != nil && !postgres.Missing(err):
		return nil, fmt.Errorf("finding a client's secret: %w", err)
	case found.Kind != kind.name || !bytes.Equal(consent.ClientIDHash, hash(req.ClientId)):
		return invalidGrant("it is unknown, has expired, or was given to another client"), nil
	case kind == authorizationCode && (req.Challenge != consent.Challenge || req.RedirectUri != consent.RedirectUri):
		return invalidGrant("the code_verifier or the redirect_uri is not that of the authorization request"), nil
	case req.Resource != "" && consent.Resource != "" && req.Resource != consent.Resource:
		return &identityv1.ExchangeResponse{Refusal: "invalid_target", Description: "the person agreed to another resource"}, nil
	}
	ctx = rpc.AsSystem(ctx, found.Tenant)
	err = pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) (err error) {
		res, err = rotate(ctx, tx, found, secret)
		return err
	})
	return res, err
}

// rotate holds the token's lock, so of any number of requests with one secret, one succeeds.
func rotate(ctx context.Context, tx pgx.Tx, found store.FindClientSecretRow, secret string) (*identityv1.ExchangeResponse, error) {
	queries, id := store.New(tx), found.IdentityConsent.TokenID
	if _, err := queries.LockToken(ctx, store.LockTokenParams{Tenant: found.Tenant, ID: id}); err != nil {
		return nil, fmt.Errorf("locking a client's token: %w", err)
	}
	_, err := authenticate(ctx, queries, found.TokenHash, false)
	if errors.Is(err, errUnknownToken) {
		return invalidGrant("the consent has ended, or its person no longer has the agent"), nil
	} else if err != nil {
		return nil, err
	}
	spent, err := queries.SpendClientSecret(ctx, hash(secret))
	if err != nil {
		return nil, fmt.Errorf("spending a client's secret: %w", err)
	}
	if spent == 0 {
		_, err := revoke(ctx, tx, id, ", because a code or a refresh token of its client was used twice")
		return invalidGrant("it was used before, so somebody may have a copy, and the consent has been ended"), err
	}
	if err := queries.StartConsent(ctx, id); err != nil {
		return nil, fmt.Errorf("starting a consent: %w", err)
	}
	access, lasts, err := issue(ctx, queries, id, accessToken)
	if err != nil {
		return nil, err
	}
	refresh, _, err := issue(ctx, queries, id, refreshToken)
	return &identityv1.ExchangeResponse{AccessToken: access, RefreshToken: refresh, ExpiresIn: durationpb.New(lasts)}, err
}

// Surrender is a client's own signing out.
func (s *Service) Surrender(ctx context.Context, req *identityv1.SurrenderRequest) (*identityv1.SurrenderResponse, error) {
	found, err := s.store.FindClientSecret(ctx, hash(req.Token))
	if err != nil && !postgres.Missing(err) {
		return nil, fmt.Errorf("finding a client's secret: %w", err)
	}
	if !bytes.Equal(found.IdentityConsent.ClientIDHash, hash(req.ClientId)) {
		return &identityv1.SurrenderResponse{}, nil
	}
	ctx = rpc.AsSystem(ctx, found.Tenant)
	return &identityv1.SurrenderResponse{}, pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		_, err := revoke(ctx, tx, found.IdentityConsent.TokenID, ", at its client's own request")
		return err
	})
}

// authenticateClient takes an access token for its consent's token, at the resource that the person agreed to.
func (s *Service) authenticateClient(ctx context.Context, token string, at *identityv1.Resource) (*identityv1.AuthenticateResponse, error) {
	found, err := s.store.FindClientSecret(ctx, hash(token))
	resource := found.IdentityConsent.Resource
	isResource := func(audience string) bool { return strings.TrimSuffix(audience, "/") == resource }
	switch {
	case postgres.Missing(err):
		return nil, connect.NewError(connect.CodeUnauthenticated, "the access token is unknown or has expired; refresh it, or sign in again")
	case err != nil:
		return nil, fmt.Errorf("finding an access token: %w", err)
	case resource != "" && !slices.ContainsFunc(at.Audiences, isResource):
		return nil, connect.Errorf(connect.CodeUnauthenticated, "the access token is for %s", resource)
	}
	res, err := authenticate(ctx, s.store, found.TokenHash, false)
	if errors.Is(err, errUnknownToken) {
		return nil, connect.NewError(connect.CodeUnauthenticated, "this sign-in was revoked, or its person no longer has the agent; sign in again")
	} else if err != nil {
		return nil, err
	}
	res.ExpiresAt = timestamppb.New(found.ExpiresAt)
	return res, nil
}
