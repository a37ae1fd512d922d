package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/singleflight"

	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/auditlog"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/oauth"
	"github.com/sallyport-mcp/sallyport/services/registry/internal/store"
)

// renewalTime bounds one renewal, with its wait for another replica's.
const renewalTime = 45 * time.Second

// renewals keeps those who wait for an authorization server from taking the database's connections.
type renewals struct {
	// flights has one renewal for each login, and turns a *sync.Mutex for each tenant.
	flights singleflight.Group
	turns   sync.Map
}

// held is a login as it is stored. Its Login is nil if there is none.
type held struct {
	*oauth.Login
	due    bool
	person string
}

// accessToken returns a server's, after renewing it if it is due. Its errors reach agents.
func (s *Service) accessToken(ctx context.Context, server *registryv1.Server, unsaved []*registryv1.Secret) (string, error) {
	current, err := s.readLogin(ctx, s.store, server)
	if err != nil {
		return "", err
	} else if !current.due {
		return current.AccessToken, nil
	}
	renewed := s.renewals.flights.DoChan(rpc.Tenant(ctx)+"/"+server.Name+"/"+binding(server)+"/"+holder(ctx, server), func() (any, error) {
		// A refresh token may be good only once, so its successor must be saved even if every caller leaves.
		return s.renew(context.WithoutCancel(ctx), server, unsaved)
	})
	select {
	case result := <-renewed:
		return result.Val.(string), result.Err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (s *Service) readLogin(ctx context.Context, queries *store.Queries, server *registryv1.Server) (held, error) {
	row, err := getLogin(ctx, queries, server)
	switch {
	case postgres.Missing(err) && server.PerUser:
		return held{}, errOwnLoginNeeded(ctx, server.Name)
	case postgres.Missing(err) && serverdef.NeedsLogin(server):
		return held{}, connect.Errorf(connect.CodeFailedPrecondition, "nobody is logged in to %s; an admin must run: sallyport server login %s", server.Name, server.Name)
	case postgres.Missing(err):
		return held{due: true}, nil
	case err != nil:
		return held{}, err
	case row.Lapsed:
		return held{}, errLapsed(ctx, server, row.Person)
	}
	login, err := s.openLogin(row.Sealed, rpc.Tenant(ctx), server.Name, holder(ctx, server))
	return held{login, row.Due, row.Person}, err
}

func errLapsed(ctx context.Context, server *registryv1.Server, person string) error {
	if server.PerUser {
		return errOwnLoginNeeded(ctx, server.Name)
	}
	return connect.Errorf(connect.CodeFailedPrecondition,
		"the login to %s has lapsed; %s, who made it, or another admin must run: sallyport server login %[1]s", server.Name, person)
}

// renew looks again under the lock, so whoever has waited for it takes the token that the holder got.
func (s *Service) renew(ctx context.Context, server *registryv1.Server, unsaved []*registryv1.Secret) (token string, refusal error) {
	turn, _ := s.renewals.turns.LoadOrStore(rpc.Tenant(ctx), new(sync.Mutex))
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()
	ctx, cancel := context.WithTimeout(ctx, renewalTime)
	defer cancel()
	client, err := s.oauthClient(ctx, server, unsaved)
	if err != nil {
		return "", err
	}
	err = s.withLogin(ctx, server.Name, holder(ctx, server), func(tx pgx.Tx) error {
		queries := store.New(tx)
		current, err := s.readLogin(ctx, queries, server)
		if err != nil {
			return err
		} else if !current.due {
			token = current.AccessToken
			return nil
		}
		next, err := client.Renew(ctx, current.Login)
		if errors.Is(err, oauth.ErrLapsed) {
			refusal = errLapsed(ctx, server, current.person)
			lapsed := store.LapseLoginParams{Tenant: rpc.Tenant(ctx), Server: server.Name, Holder: holder(ctx, server)}
			record := loginRecord(server.Name, "login_lapsed", lapsed.Holder, current.person)
			return cmp.Or(queries.LapseLogin(ctx, lapsed), auditlog.Append(rpc.AsSystem(ctx, lapsed.Tenant), tx, record))
		} else if err != nil {
			return renewalFailure{server.Name, err}
		}
		token = next.AccessToken
		return s.saveLogin(ctx, queries, server, held{Login: next, person: current.person}, true)
	})
	return token, cmp.Or(err, refusal)
}

// renewalFailure is an authorization server's fault, or the client's. Its cause can quote what a server chose.
type renewalFailure struct {
	server string
	cause  error
}

func (f renewalFailure) Error() string { return printable.Short(f.cause.Error(), 600) }

// explainRenewal gives the cause of a renewalFailure to those who define servers, and keeps it for them if an agent asks.
func (s *Service) explainRenewal(ctx context.Context, server *registryv1.Server, err error) error {
	failure, ok := errors.AsType[renewalFailure](err)
	if !ok {
		return err
	}
	text := "no access token for " + failure.server + " could be had"
	if caller := rpc.Caller(ctx); caller.Role == terms.Admin || caller.Kind == terms.Service {
		return connect.Errorf(connect.CodeFailedPrecondition, "%s: %s", text, failure)
	}
	note := store.SetStartFailureParams{Tenant: rpc.Tenant(ctx), Name: server.Name, DefinitionDigest: serverdef.Digest(server), StartFailure: []byte(text + ": " + failure.Error())}
	if err := s.store.SetStartFailure(ctx, note); err != nil {
		return err
	}
	return connect.Errorf(connect.CodeFailedPrecondition, "%s; try again shortly, and if that fails, an admin finds the cause with: sallyport server show %s", text, server.Name)
}

// RejectToken makes an access token due, unless it has been replaced already.
func (s *Service) RejectToken(ctx context.Context, req *registryv1.RejectTokenRequest) (*registryv1.RejectTokenResponse, error) {
	hash := sha256.Sum256(req.Token)
	return &registryv1.RejectTokenResponse{}, s.store.RejectToken(ctx, store.RejectTokenParams{Tenant: rpc.Tenant(ctx), Server: req.Server, TokenHash: hash[:]})
}
