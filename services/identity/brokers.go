package identity

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"connectrpc.com/connect/v2"
	"github.com/jackc/pgx/v5"

	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/pkg/auditlog"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/identity/internal/store"
)

var errNoCode = connect.NewError(connect.CodeUnauthenticated, "the code is unknown, used or expired; make a new one with: sallyport enroll")

// CreateCode mints a one-time code for an agent and one of its servers.
func (s *Service) CreateCode(ctx context.Context, req *identityv1.CreateCodeRequest) (*identityv1.CreateCodeResponse, error) {
	caller := rpc.Caller(ctx)
	code := store.CreateTokenParams{
		Kind: terms.Code, Name: req.Agent, Server: req.Server, Initiator: req.Owner, ExpiresIn: new(req.ExpiresIn.AsDuration()),
	}
	agent, err := s.store.GetAgent(ctx, store.GetAgentParams{Tenant: caller.Tenant, Name: req.Agent})
	if err != nil && !postgres.Missing(err) {
		return nil, fmt.Errorf("reading an agent: %w", err)
	}
	if agent.PerUser != "" {
		code.Initiator = cmp.Or(req.Owner, caller.Person)
	}
	if caller.Role != terms.Admin {
		code.Origin = terms.SelfService
	}
	switch {
	case caller.Role != terms.Admin && (agent.PerUser == "" || code.Initiator != caller.Person):
		return nil, connect.NewError(connect.CodePermissionDenied,
			"a member enrols only their own broker, for an agent that is declared per_user; see: sallyport agent list")
	case err == nil && !slices.Contains(agent.Servers, req.Server):
		return nil, connect.Errorf(connect.CodeFailedPrecondition,
			"the agent %s does not have the server %s; add it to the agent's servers first", req.Agent, req.Server)
	}
	res, err := s.mintFor(ctx, terms.Agent, req.Agent, code)
	return &identityv1.CreateCodeResponse{Code: res.GetToken()}, err
}

// RedeemCode spends the caller's code on a broker's token. Of any number of attempts, one succeeds.
func (s *Service) RedeemCode(ctx context.Context, req *identityv1.RedeemCodeRequest) (*identityv1.RedeemCodeResponse, error) {
	code := rpc.Caller(ctx)
	var minted *identityv1.CreateTokenResponse
	err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		if err := postgres.Lock(ctx, tx, "identity", code.Tenant); err != nil {
			return err
		}
		end := func(kind, id, event string) (bool, error) {
			ended, err := store.New(tx).EndBrokerToken(ctx, store.EndBrokerTokenParams{
				Tenant: code.Tenant, ID: id, Kind: kind, Name: code.Name, Server: code.Broker, Person: code.Person,
			})
			if ended == 0 {
				return false, err
			}
			return true, auditlog.Append(ctx, tx, tokenRecord(event, id, kind, code.Name))
		}
		if spent, err := end(terms.Code, code.TokenId, "used"); !spent || err != nil {
			return cmp.Or[error](err, errNoCode)
		}
		if _, err := end(terms.Broker, req.Replaces, terms.Revoked); err != nil {
			return err
		}
		spent, err := store.New(tx).LockToken(ctx, store.LockTokenParams{Tenant: code.Tenant, ID: code.TokenId})
		if err != nil {
			return fmt.Errorf("reading a code: %w", err)
		}
		minted, err = mint(ctx, tx, store.CreateTokenParams{
			Kind: terms.Broker, Name: spent.Name, Server: spent.Server, IssuedBy: spent.IssuedBy, Initiator: spent.Initiator, Origin: spent.Origin,
		})
		return err
	})
	return &identityv1.RedeemCodeResponse{Id: minted.GetId(), Token: minted.GetToken()}, err
}
