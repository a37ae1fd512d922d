package registry

import (
	"context"

	"connectrpc.com/connect/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/auditlog"
	"github.com/sallyport-mcp/sallyport/pkg/seal"
	"github.com/sallyport-mcp/sallyport/services/registry/internal/store"
)

// Reseal encrypts everything under the first key.
func (s *Service) Reseal(ctx context.Context, _ *registryv1.ResealRequest) (*registryv1.ResealResponse, error) {
	return Reseal(ctx, s.Pool, s.Keys)
}

// Reseal encrypts every tenant's secrets and logins under a ring's first key, all or none. Once it has returned nil, the other keys
// open nothing that the first does not, unless a replica that still seals under one of them writes again.
func Reseal(ctx context.Context, pool *pgxpool.Pool, keys seal.Ring) (*registryv1.ResealResponse, error) {
	res := &registryv1.ResealResponse{}
	return res, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		queries := store.New(tx)
		rows, err := queries.LockSecrets(ctx)
		if err != nil {
			return err
		}
		for _, row := range rows {
			value, err := keys.Open(row.Sealed, row.Tenant, row.Name)
			if err != nil {
				return connect.Errorf(connect.CodeDataLoss,
					"no key of the registry opens the secret %s of the tenant %s, so nothing was changed; add its key, or set that secret again", row.Name, row.Tenant)
			}
			if err := queries.ResealSecret(ctx, store.ResealSecretParams{Tenant: row.Tenant, Name: row.Name, Sealed: keys.Seal(value, row.Tenant, row.Name)}); err != nil {
				return err
			}
		}
		logins, err := queries.LockLogins(ctx)
		if err != nil {
			return err
		}
		for _, row := range logins {
			place := loginPlace(row.Tenant, row.Server, row.Holder)
			value, err := keys.Open(row.Sealed, place...)
			if err != nil {
				return connect.Errorf(connect.CodeDataLoss,
					"no key of the registry opens the login to %s of the tenant %s, so nothing was changed; add its key, or log out of that server", row.Server, row.Tenant)
			}
			resealed := store.ResealLoginParams{Tenant: row.Tenant, Server: row.Server, Holder: row.Holder, Sealed: keys.Seal(value, place...)}
			if err := queries.ResealLogin(ctx, resealed); err != nil {
				return err
			}
		}
		res.Secrets = int32(len(rows) + len(logins))
		return auditlog.Append(ctx, tx, auditlog.Change("key", "registry", "resealed", res))
	})
}
