package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"connectrpc.com/connect/v2"
	"github.com/jackc/pgx/v5"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/auditlog"
	"github.com/sallyport-mcp/sallyport/pkg/netguard"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/secretref"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/oauth"
	"github.com/sallyport-mcp/sallyport/services/registry/internal/store"
)

// binding identifies where a login's tokens may be sent.
func binding(server *registryv1.Server) string {
	return serverdef.Digest(&registryv1.Server{Url: server.Url, Oauth: server.Oauth, PerUser: server.PerUser})
}

// nobody holds no login. It stands for a caller with no person, at a server that is declared per_user.
const nobody = "-"

// holder says whose login serves the caller at a server: their person's own, or else the tenant's, whose holder is "".
func holder(ctx context.Context, server *registryv1.Server) string {
	if !server.PerUser {
		return ""
	}
	return cmp.Or(rpc.Caller(ctx).GetPersonId(), nobody)
}

// loginPlace ties a sealed login to its row.
func loginPlace(tenant, server, holder string) []string {
	if holder == "" {
		return []string{tenant, "login", server}
	}
	return []string{tenant, "login", server, holder}
}

func (s *Service) openLogin(sealed []byte, tenant, server, holder string) (*oauth.Login, error) {
	plain, err := s.Keys.Open(sealed, loginPlace(tenant, server, holder)...)
	if err != nil {
		return nil, connect.Errorf(connect.CodeDataLoss, "the login to %s cannot be decrypted; drop it with: sallyport server logout %[1]s", server)
	}
	login := new(oauth.Login)
	return login, json.Unmarshal(plain, login)
}

// loginServer finds a server whose login the caller may make or end.
func (s *Service) loginServer(ctx context.Context, name string) (*registryv1.PinnedServer, error) {
	if rpc.Caller(ctx).GetRole() == terms.Admin {
		return findServer(ctx, s.store, name)
	}
	server, err := s.perUserServer(ctx, name)
	if connect.CodeOf(err) == connect.CodeNotFound {
		return nil, connect.Errorf(connect.CodePermissionDenied, "%s, and any other login is for admins", rpc.Message(err))
	}
	return server, err
}

// oauthClient resolves the client's secret, which never leaves this service but for the authorization server.
func (s *Service) oauthClient(ctx context.Context, server *registryv1.Server, unsaved []*registryv1.Secret) (oauth.Client, error) {
	values, err := s.resolve(ctx, secretref.Find(server.Oauth.ClientSecret), unsaved)
	return oauth.Client{Server: server, Secret: secretref.Expand(server.Oauth.ClientSecret, values), Guard: s.Private.For(rpc.Tenant(ctx))}, err
}

// loginTarget finds a server that a person logs in to.
func (s *Service) loginTarget(ctx context.Context, name string) (*registryv1.PinnedServer, oauth.Client, error) {
	server, err := s.loginServer(ctx, name)
	if err != nil {
		return nil, oauth.Client{}, err
	}
	if !serverdef.NeedsLogin(server.Definition) {
		return nil, oauth.Client{}, connect.Errorf(connect.CodeFailedPrecondition, "%s takes no login; a remote server that needs one is defined with oauth: {}", name)
	}
	client, err := s.oauthClient(ctx, server.Definition, nil)
	return server, client, err
}

func attemptPlace(ctx context.Context, server *registryv1.Server) []string {
	return []string{"attempt", rpc.Caller(ctx).TokenId, server.Name, binding(server)}
}

func loginFailed(server string, err error) error {
	return connect.Errorf(connect.CodeFailedPrecondition, "the login to %s failed: %s", server, printable.Short(err.Error(), 600))
}

// StartLogin keeps nothing: the attempt goes to the caller, sealed, so any replica can finish it.
func (s *Service) StartLogin(ctx context.Context, req *registryv1.StartLoginRequest) (*registryv1.StartLoginResponse, error) {
	_, client, err := s.loginTarget(ctx, req.Server)
	if err != nil {
		return nil, err
	}
	redirect := cmp.Or(req.RedirectUri, fmt.Sprintf("http://127.0.0.1:%d/callback", req.Port))
	if address, err := url.Parse(redirect); err != nil || netguard.Secure(address) != nil || address.Port() == "0" {
		return nil, connect.NewError(connect.CodeInvalidArgument, "a login needs a port, or a page to come back to under https or on loopback")
	}
	page, attempt, err := client.Start(ctx, redirect)
	if err != nil {
		return nil, loginFailed(req.Server, err)
	}
	return &registryv1.StartLoginResponse{Url: page, Attempt: s.Keys.Seal(rawjson.Marshal(attempt), attemptPlace(ctx, client.Server)...)}, nil
}

// FinishLogin replaces any earlier login.
func (s *Service) FinishLogin(ctx context.Context, req *registryv1.FinishLoginRequest) (*registryv1.FinishLoginResponse, error) {
	server, client, err := s.loginTarget(ctx, req.Server)
	if err != nil {
		return nil, err
	}
	attempt := new(oauth.Attempt)
	if plain, err := s.Keys.Open(req.Attempt, attemptPlace(ctx, client.Server)...); err != nil || json.Unmarshal(plain, attempt) != nil {
		return nil, loginFailed(req.Server, errors.New("it was started with another token, or the server has been edited since; start again"))
	}
	login, err := client.Finish(ctx, attempt, req.Query)
	if err != nil {
		return nil, loginFailed(req.Server, err)
	}
	res := &registryv1.FinishLoginResponse{Unpinned: server.ToolsDigest == ""}
	return res, s.withLogin(ctx, req.Server, holder(ctx, client.Server), func(tx pgx.Tx) error {
		if err := s.saveLogin(ctx, store.New(tx), client.Server, held{Login: login, person: rpc.Caller(ctx).Person}, false); err != nil {
			return err
		}
		return auditlog.Append(ctx, tx, auditlog.Change("server", req.Server, "logged_in", nil))
	})
}

// Logout removes a server's tokens, or one person's.
func (s *Service) Logout(ctx context.Context, req *registryv1.LogoutRequest) (*registryv1.LogoutResponse, error) {
	server, err := s.loginServer(ctx, req.Server)
	if err != nil {
		return nil, err
	}
	if server.Definition.PerUser || req.Person != "" {
		return s.logOutPerson(ctx, req)
	}
	removed, err := s.removeLogin(ctx, req.Server, "")
	return &registryv1.LogoutResponse{Ended: removed != nil}, err
}

// removeLogin returns nil if there was none.
func (s *Service) removeLogin(ctx context.Context, server, holder string) (removed *store.RegistryLogin, _ error) {
	err := s.withLogin(ctx, server, holder, func(tx pgx.Tx) error {
		row, err := store.New(tx).DeleteLogin(ctx, store.DeleteLoginParams{Tenant: rpc.Tenant(ctx), Server: server, Holder: holder})
		if postgres.Missing(err) {
			return nil
		} else if err != nil {
			return fmt.Errorf("removing a login: %w", err)
		}
		removed = &row
		return auditlog.Append(ctx, tx, loginRecord(server, "logged_out", holder, row.Person))
	})
	if err != nil {
		return nil, err
	}
	return removed, nil
}

func loginRecord(server, event, holder, person string) *auditv1.Record {
	record := auditlog.Change("server", server, event, nil)
	if holder != "" {
		record.Reason = "the own login of " + person
	}
	return record
}

// withLogin is the only way that a login is replaced: one transaction at a time, over all replicas.
func (s *Service) withLogin(ctx context.Context, server, holder string, work func(pgx.Tx) error) error {
	return pgx.BeginFunc(ctx, s.Pool, func(tx pgx.Tx) error {
		if err := postgres.Lock(ctx, tx, "login", rpc.Tenant(ctx), server+holder); err != nil {
			return err
		}
		return work(tx)
	})
}

func (s *Service) saveLogin(ctx context.Context, queries *store.Queries, server *registryv1.Server, login held, renewed bool) error {
	hash := sha256.Sum256([]byte(login.AccessToken))
	row := store.SaveLoginParams{
		Tenant: rpc.Tenant(ctx), Server: server.Name, Holder: holder(ctx, server), Binding: binding(server),
		DefinitionDigest: serverdef.Digest(server), TokenHash: hash[:], Person: login.person, Renewed: renewed,
	}
	row.Sealed = s.Keys.Seal(rawjson.Marshal(login.Login), loginPlace(row.Tenant, row.Server, row.Holder)...)
	if login.Lifetime > 0 {
		row.DueIn = new(login.DueIn())
	}
	return queries.SaveLogin(ctx, row)
}

func getLogin(ctx context.Context, queries *store.Queries, server *registryv1.Server) (store.GetLoginRow, error) {
	key := store.GetLoginParams{Tenant: rpc.Tenant(ctx), Server: server.Name, Binding: binding(server), Holder: holder(ctx, server)}
	return queries.GetLogin(ctx, key)
}

// awaitsLogin reports whether the caller cannot reach a server until a person has logged in.
func (s *Service) awaitsLogin(ctx context.Context, queries *store.Queries, server *registryv1.Server) (bool, error) {
	if !serverdef.NeedsLogin(server) && !server.GetPerUser() {
		return false, nil
	}
	row, err := getLogin(ctx, queries, server)
	if postgres.Missing(err) {
		return true, nil
	}
	if err != nil || server.Oauth != nil {
		return row.Lapsed, err
	}
	login, err := s.openLogin(row.Sealed, rpc.Tenant(ctx), server.Name, holder(ctx, server))
	if err != nil {
		return true, nil //nolint:nilerr // a login that cannot be read is made again
	}
	return slices.ContainsFunc(serverdef.OwnKeys(server), func(key string) bool { return login.Keys[key] == nil }), nil
}
