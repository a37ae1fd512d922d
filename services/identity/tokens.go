package identity

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/types/known/timestamppb"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/pkg/auditlog"
	"github.com/sallyport-mcp/sallyport/pkg/ids"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/suggest"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/identity/internal/store"
)

const (
	tokenPageSize   = 500
	sessionLifetime = 30 * 24 * time.Hour
)

// WhoAmI returns the caller, whom the gateway has just authenticated.
func (*Service) WhoAmI(ctx context.Context, _ *identityv1.WhoAmIRequest) (*identityv1.WhoAmIResponse, error) {
	return &identityv1.WhoAmIResponse{Caller: rpc.Caller(ctx)}, nil
}

// CreateToken mints a token for a user, an agent or a service.
func (s *Service) CreateToken(ctx context.Context, req *identityv1.CreateTokenRequest) (*identityv1.CreateTokenResponse, error) {
	token := store.CreateTokenParams{Kind: terms.Service, Name: req.GetService()}
	switch {
	case req.GetUser() != "":
		token.Kind, token.Name = terms.User, req.GetUser()
	case req.GetAgent() != "":
		token.Kind, token.Name, token.Initiator = terms.Agent, req.GetAgent(), req.Owner
	}
	if req.Owner != token.Initiator {
		return nil, connect.NewError(connect.CodeInvalidArgument, "an owner goes only with an agent")
	}
	if req.Scope != nil && token.Kind != terms.Service {
		return nil, connect.NewError(connect.CodeInvalidArgument, "a scope goes only with a service")
	}
	if req.Collector && (token.Kind != terms.Service || req.Scope != nil) {
		return nil, connect.NewError(connect.CodeInvalidArgument, "a collector is a service, and has no scope")
	}
	token.Scope, token.Collector = req.GetScope(), req.Collector
	if req.ExpiresIn != nil {
		token.ExpiresIn = new(req.ExpiresIn.AsDuration())
	}
	return s.mintFor(ctx, token.Kind, token.Name, token)
}

// CreateSessionToken mints a token that calls on the authority of a run's initiator.
func (s *Service) CreateSessionToken(ctx context.Context, req *identityv1.CreateSessionTokenRequest) (*identityv1.CreateSessionTokenResponse, error) {
	res, err := s.mintFor(ctx, terms.User, req.Initiator, store.CreateTokenParams{
		Kind: terms.Run, Name: req.Session, Run: req.Run, Initiator: req.Initiator, ExpiresIn: new(sessionLifetime),
	})
	return &identityv1.CreateSessionTokenResponse{Token: res.GetToken()}, err
}

// mintFor mints a token if the user or agent that it depends on exists.
func (s *Service) mintFor(ctx context.Context, kind, name string, token store.CreateTokenParams) (res *identityv1.CreateTokenResponse, err error) {
	err = pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		// Apply holds this lock too, so a token cannot outlive a subject that is being removed.
		if err := postgres.Lock(ctx, tx, "identity", rpc.Tenant(ctx)); err != nil {
			return err
		}
		names, err := store.New(tx).ListNames(ctx, store.ListNamesParams{Tenant: rpc.Tenant(ctx), Kind: kind})
		if err != nil {
			return err
		}
		if kind != terms.Service && !slices.Contains(names, name) {
			return connect.Errorf(connect.CodeNotFound, "there is no %s named %q; %s", kind, name, suggest.Instead(name, names))
		}
		if err := checkPerson(ctx, store.New(tx), kind, name, token.Initiator); err != nil {
			return err
		}
		res, err = mint(ctx, tx, token)
		return err
	})
	return res, err
}

// mint stores a token's hash and records who issued it.
func mint(ctx context.Context, tx pgx.Tx, token store.CreateTokenParams) (*identityv1.CreateTokenResponse, error) {
	secret := "sallyport_" + token.Kind + "_" + rand.Text()
	token.ID, token.Tenant, token.Hash = ids.New("tok"), rpc.Tenant(ctx), hash(secret)
	token.IssuedBy, token.Origin = cmp.Or(token.IssuedBy, rpc.Label(ctx)), cmp.Or(token.Origin, terms.Issued)
	if err := store.New(tx).CreateToken(ctx, token); err != nil {
		return nil, err
	}
	record := tokenRecord(terms.Created, token.ID, token.Kind, token.Name)
	switch {
	case token.Collector:
		record.Reason += ", only to read the log"
	case token.Scope != "":
		record.Reason += ", within the scope " + token.Scope
	case token.Client != "":
		record.Reason += ", to the client " + token.Client
	case token.Kind == terms.User && token.Origin != terms.Issued:
		record.Reason += ", who signed in by " + token.Origin
	case token.Kind != terms.Run && token.Initiator != "":
		record.Reason += " of " + token.Initiator
	}
	return &identityv1.CreateTokenResponse{Id: token.ID, Token: secret}, auditlog.Append(ctx, tx, record)
}

// ListTokens returns a page of the tenant's tokens, or of a member's own.
func (s *Service) ListTokens(ctx context.Context, req *identityv1.ListTokensRequest) (*identityv1.ListTokensResponse, error) {
	caller, res := rpc.Caller(ctx), &identityv1.ListTokensResponse{}
	page := store.ListTokensParams{
		Tenant: caller.Tenant, Kind: req.Kind, Person: req.Person, Agent: req.Agent, Server: req.Server, WithoutRuns: req.WithoutRuns,
		After: req.PageToken, ActiveOnly: req.ActiveOnly, PageSize: tokenPageSize,
	}
	if caller.Role == terms.Member {
		if cmp.Or(req.Person, caller.Person) != caller.Person {
			return nil, connect.NewError(connect.CodePermissionDenied, "a member sees only their own tokens")
		}
		page.Person = caller.Person
	}
	rows, err := s.store.ListTokens(ctx, page)
	for _, row := range rows {
		res.Tokens = append(res.Tokens, describeToken(row.IdentityToken, row.WhosePerson))
	}
	if len(rows) == tokenPageSize {
		res.NextPageToken = rows[len(rows)-1].IdentityToken.ID
	}
	return res, err
}

// RevokeToken ends a token. To all but an admin, another's token does not exist.
func (s *Service) RevokeToken(ctx context.Context, req *identityv1.RevokeTokenRequest) (*identityv1.RevokeTokenResponse, error) {
	caller := rpc.Caller(ctx)
	wanted := store.ListTokensParams{Tenant: caller.Tenant, ID: req.Id, PageSize: 1}
	if caller.Role != terms.Admin {
		wanted.Person = caller.Person
	}
	found, err := s.store.ListTokens(ctx, wanted)
	if err != nil {
		return nil, fmt.Errorf("finding a token: %w", err)
	}
	if len(found) == 0 {
		return nil, connect.NewError(connect.CodeNotFound,
			"there is no token with that id for you to revoke; ids are shown by: sallyport token list")
	}
	var row store.IdentityToken
	err = pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) (err error) {
		row, err = revoke(ctx, tx, req.Id, "")
		return err
	})
	return &identityv1.RevokeTokenResponse{Token: describeToken(row, found[0].WhosePerson)}, err
}

// revoke ends a token and records that, unless it has been revoked already. why is added to the record's reason.
func revoke(ctx context.Context, tx pgx.Tx, id, why string) (store.IdentityToken, error) {
	queries := store.New(tx)
	row, err := queries.LockToken(ctx, store.LockTokenParams{Tenant: rpc.Tenant(ctx), ID: id})
	if err != nil || row.RevokedAt != nil {
		return row, err
	}
	row, err = queries.RevokeToken(ctx, store.RevokeTokenParams{Tenant: row.Tenant, ID: row.ID})
	if err != nil {
		return row, fmt.Errorf("revoking a token: %w", err)
	}
	record := tokenRecord(terms.Revoked, row.ID, row.Kind, row.Name)
	record.Reason += why
	return row, auditlog.Append(ctx, tx, record)
}

func hash(token string) []byte {
	sum := sha256.Sum256([]byte(token))
	return sum[:]
}

func tokenRecord(event, id, kind, name string) *auditv1.Record {
	return &auditv1.Record{Kind: terms.KindToken, Event: event, Subject: "token:" + id, Reason: "for " + kind + ":" + name}
}

func describeToken(row store.IdentityToken, person string) *identityv1.Token {
	return &identityv1.Token{
		Id: row.ID, Kind: row.Kind, Name: row.Name, IssuedBy: row.IssuedBy, Origin: row.Origin, CreatedAt: timestamppb.New(row.CreatedAt),
		ExpiresAt: postgres.Timestamp(row.ExpiresAt), RevokedAt: postgres.Timestamp(row.RevokedAt), Server: row.Server,
		Person: person, Scope: row.Scope, Collector: row.Collector, Run: row.Run, Client: row.Client,
	}
}
