package registry

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectproto"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/auditlog"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/secretref"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/oauth"
	"github.com/sallyport-mcp/sallyport/services/registry/internal/store"
)

// This file is for the servers that are declared per_user. A request names a server and never a login: whose is used
// follows from the caller alone.

// revocationTime bounds the wait for all the issuers of a person's logins.
const revocationTime = 20 * time.Second

func errOwnLoginNeeded(ctx context.Context, server string) error {
	if rpc.Caller(ctx).GetPersonId() == "" {
		return connect.Errorf(connect.CodeFailedPrecondition, "%s is reached with a person's own login, and this token stands for nobody", server)
	}
	detail, err := connectproto.NewErrorDetail(&registryv1.LoginNeeded{Server: server})
	if err != nil {
		return err
	}
	const text = "%s has no current login of their own at %s; they can make one with: sallyport server login %[2]s"
	return connect.Errorf(connect.CodeFailedPrecondition, text, rpc.Caller(ctx).Person, server).WithDetail(detail)
}

// ownKeys returns the caller's values for a server, by their references.
func (s *Service) ownKeys(ctx context.Context, server *registryv1.Server) (map[string][]byte, error) {
	current, err := s.readLogin(ctx, s.store, server)
	if err != nil {
		return nil, err
	}
	values := map[string][]byte{}
	for _, key := range serverdef.OwnKeys(server) {
		if current.Keys[key] == nil {
			return nil, errOwnLoginNeeded(ctx, server.Name)
		}
		values[serverdef.OwnPrefix+key] = current.Keys[key]
	}
	return values, nil
}

// perUserServer finds a server that is declared per_user. It tells a member nothing of the others.
func (s *Service) perUserServer(ctx context.Context, name string) (*registryv1.PinnedServer, error) {
	server, err := findServer(ctx, s.store, name)
	if connect.CodeOf(err) == connect.CodeNotFound || err == nil && !server.Definition.PerUser {
		return nil, connect.Errorf(connect.CodeNotFound, "no server named %q takes each person's own login", name)
	}
	return server, err
}

// GetOwnLogin says what a server needs of the caller.
func (s *Service) GetOwnLogin(ctx context.Context, req *registryv1.GetOwnLoginRequest) (*registryv1.GetOwnLoginResponse, error) {
	server, err := s.perUserServer(ctx, req.Server)
	if err != nil {
		return nil, err
	}
	waits, err := s.awaitsLogin(ctx, s.store, server.Definition)
	res := &registryv1.GetOwnLoginResponse{Keys: serverdef.OwnKeys(server.Definition), Active: !waits}
	if address, err := url.Parse(secretref.Expand(server.Definition.Url, nil)); err == nil {
		res.Host = address.Host
	}
	return res, err
}

// SetOwnKeys stores some of the caller's values.
func (s *Service) SetOwnKeys(ctx context.Context, req *registryv1.SetOwnKeysRequest) (*registryv1.SetOwnKeysResponse, error) {
	server, err := s.perUserServer(ctx, req.Server)
	if err != nil {
		return nil, err
	}
	needed, res := serverdef.OwnKeys(server.Definition), &registryv1.SetOwnKeysResponse{Unpinned: server.ToolsDigest == ""}
	for key, value := range req.Values {
		if !slices.Contains(needed, key) {
			return nil, connect.Errorf(connect.CodeInvalidArgument, "%s takes no key named %q; it takes %s",
				req.Server, printable.Short(key, 64), cmp.Or(strings.Join(needed, ", "), "a login through a browser"))
		}
		if !usable(value) {
			return nil, connect.Errorf(connect.CodeInvalidArgument, "the value of %s is empty or holds a NUL byte", key)
		}
	}
	return res, s.withLogin(ctx, req.Server, holder(ctx, server.Definition), func(tx pgx.Tx) error {
		next := &oauth.Login{Keys: map[string][]byte{}}
		if current, err := s.readLogin(ctx, store.New(tx), server.Definition); err == nil {
			maps.Copy(next.Keys, current.Keys)
		}
		maps.Copy(next.Keys, req.Values)
		res.Missing = slices.DeleteFunc(needed, func(key string) bool { return next.Keys[key] != nil })
		if err := s.saveLogin(ctx, store.New(tx), server.Definition, held{Login: next, person: rpc.Caller(ctx).Person}, false); err != nil {
			return err
		}
		return auditlog.Append(ctx, tx, auditlog.Change("server", req.Server, "logged_in", nil))
	})
}

// ListLogins gives a member only their own.
func (s *Service) ListLogins(ctx context.Context, req *registryv1.ListLoginsRequest) (*registryv1.ListLoginsResponse, error) {
	caller, res := rpc.Caller(ctx), &registryv1.ListLoginsResponse{}
	return res, s.eachOwnLogin(ctx, req.Server, req.Person, func(server *registryv1.Server, row store.ListOwnLoginsRow) {
		login := &registryv1.OwnLogin{Server: row.Server, Person: row.Person, Kind: "keys", Lapsed: row.Lapsed, MadeAt: timestamppb.New(row.MadeAt)}
		if server.Oauth != nil {
			login.Kind = "oauth"
		}
		if caller.Role != terms.Member || row.Holder == caller.PersonId {
			res.Logins = append(res.Logins, login)
		}
	})
}

// FindLogins names the servers at which a person's login is whole and has not lapsed.
func (s *Service) FindLogins(ctx context.Context, req *registryv1.FindLoginsRequest) (*registryv1.FindLoginsResponse, error) {
	res := &registryv1.FindLoginsResponse{}
	return res, s.eachOwnLogin(ctx, "", req.Person, func(server *registryv1.Server, row store.ListOwnLoginsRow) {
		asHolder := rpc.WithCaller(ctx, &commonv1.Caller{Tenant: rpc.Tenant(ctx), PersonId: row.Holder})
		if waits, err := s.awaitsLogin(asHolder, s.store, server); err == nil && !waits {
			res.Servers = append(res.Servers, server.Name)
		}
	})
}

// eachOwnLogin passes over those that were made for an earlier URL, which no call uses. An empty name matches any.
func (s *Service) eachOwnLogin(ctx context.Context, name, person string, visit func(*registryv1.Server, store.ListOwnLoginsRow)) error {
	rows, err := s.store.ListOwnLogins(ctx, store.ListOwnLoginsParams{Tenant: rpc.Tenant(ctx), Server: name, Person: person})
	if err != nil || len(rows) == 0 {
		return err
	}
	servers, err := loadServers(ctx, s.store)
	for _, server := range servers {
		bound := binding(server.Definition)
		for _, row := range rows {
			if row.Server == server.Definition.Name && row.Binding == bound {
				visit(server.Definition, row)
			}
		}
	}
	return err
}

// logOutPerson ends the caller's own login or, for an admin, anybody's.
func (s *Service) logOutPerson(ctx context.Context, req *registryv1.LogoutRequest) (*registryv1.LogoutResponse, error) {
	caller := rpc.Caller(ctx)
	person := cmp.Or(req.Person, caller.Person)
	if person != caller.Person && caller.Role != terms.Admin {
		return nil, connect.NewError(connect.CodePermissionDenied, "only an admin ends somebody else's login")
	}
	rows, err := s.store.ListOwnLogins(ctx, store.ListOwnLoginsParams{Tenant: caller.Tenant, Server: req.Server, Person: person})
	if err != nil {
		return nil, fmt.Errorf("finding a login: %w", err)
	}
	warnings, err := s.endLogins(ctx, rows)
	return &registryv1.LogoutResponse{Ended: len(rows) > 0, Warning: strings.Join(warnings, "; ")}, err
}

// EndLogins is for people who have been disabled or removed. No call could use their logins any more.
func (s *Service) EndLogins(ctx context.Context, req *registryv1.EndLoginsRequest) (*registryv1.EndLoginsResponse, error) {
	rows, err := s.store.ListOwnLogins(ctx, store.ListOwnLoginsParams{Tenant: rpc.Tenant(ctx)})
	if err != nil {
		return nil, fmt.Errorf("listing the logins: %w", err)
	}
	stays := func(row store.ListOwnLoginsRow) bool { return !slices.Contains(req.PersonIds, row.Holder) }
	warnings, err := s.endLogins(ctx, slices.DeleteFunc(rows, stays))
	return &registryv1.EndLoginsResponse{Warnings: warnings}, err
}

// endLogins removes logins, and only then asks their issuers, whose failures are warnings.
func (s *Service) endLogins(ctx context.Context, rows []store.ListOwnLoginsRow) (warnings []string, _ error) {
	asking, cancel := context.WithTimeout(ctx, revocationTime)
	defer cancel()
	var revoking errgroup.Group
	var mu sync.Mutex
	var failure error
	for _, row := range rows {
		removed, err := s.removeLogin(ctx, row.Server, row.Holder)
		failure = cmp.Or(failure, err)
		if removed == nil {
			continue
		}
		revoking.Go(func() error {
			if err := s.revokeAtIssuer(asking, removed); err != nil {
				mu.Lock()
				defer mu.Unlock()
				const text = "the login of %s to %s is gone from here, but was not revoked at its issuer: %s"
				warnings = append(warnings, fmt.Sprintf(text, row.Person, row.Server, printable.Short(rpc.Message(err), 300)))
			}
			return nil
		})
	}
	_ = revoking.Wait() // none returns an error
	return warnings, failure
}

func (s *Service) revokeAtIssuer(ctx context.Context, row *store.RegistryLogin) error {
	login, err := s.openLogin(row.Sealed, row.Tenant, row.Server, row.Holder)
	if err != nil || login.AccessToken == "" {
		return err
	}
	client := oauth.Client{Guard: s.Private.For(row.Tenant)}
	server, err := findServer(ctx, s.store, row.Server)
	// A client's secret goes only to the issuer that it was set for.
	if err == nil && binding(server.Definition) == row.Binding {
		client, err = s.oauthClient(ctx, server.Definition, nil)
	}
	if err != nil {
		return err
	}
	return client.Revoke(ctx, login)
}
