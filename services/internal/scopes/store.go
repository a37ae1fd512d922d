package scopes

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
)

// Run is changeset.Run with the service's ledger, which commits with the rest.
func Run(
	ctx context.Context, pool *pgxpool.Pool, service string, req Request, apply func(*changeset.Set, *Ledger) error,
) (*commonv1.Report, error) {
	return changeset.Run(ctx, pool, service, req.GetDryRun(), func(set *changeset.Set) error {
		stored, err := Read(ctx, set.Tx, service)
		if err != nil {
			return err
		}
		ledger := newLedger(set, req, stored)
		ledger.team = rpc.Caller(ctx).GetScope()
		if err := apply(set, ledger); err != nil {
			return err
		}
		return save(ctx, set.Tx, service, ledger.changed)
	})
}

// Querier is a pool or a transaction.
type Querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// Read returns the owners of a service's items in the caller's tenant.
func Read(ctx context.Context, db Querier, service string) (Owners, error) {
	rows, _ := db.Query(ctx, "SELECT item, scope FROM "+table(service)+" WHERE tenant = $1", rpc.Tenant(ctx)) // rows has the error too
	owners := Owners{}
	var item, scope string
	_, err := pgx.ForEachRow(rows, []any{&item, &scope}, func() error {
		owners[item] = scope
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading the scopes: %w", err)
	}
	return owners, nil
}

func save(ctx context.Context, tx pgx.Tx, service string, changed Owners) error {
	if len(changed) == 0 {
		return nil
	}
	batch := &pgx.Batch{}
	for item, scope := range changed {
		batch.Queue("DELETE FROM "+table(service)+" WHERE tenant = $1 AND item = $2", rpc.Tenant(ctx), item)
		if scope != "" {
			batch.Queue("INSERT INTO "+table(service)+" (tenant, item, scope) VALUES ($1, $2, $3)", rpc.Tenant(ctx), item, scope)
		}
	}
	if err := tx.SendBatch(ctx, batch).Close(); err != nil {
		return fmt.Errorf("saving the scopes: %w", err)
	}
	return nil
}

func table(service string) string { return pgx.Identifier{service, "scopes"}.Sanitize() }
