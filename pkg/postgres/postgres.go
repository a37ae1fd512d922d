// Package postgres opens the shared database and migrates one service's schema in it.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/exaring/otelpgx"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sallyport-mcp/sallyport/pkg/telemetry"
)

// Configure parses a connection string and sets what Sallyport's promises depend on.
func Configure(url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// The parser's message can quote the password.
		return nil, errors.New("the PostgreSQL URL is not valid; it looks like postgres://USER:PASSWORD@HOST:5432/DATABASE")
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = 16
	}
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, 5*time.Second)
	// A commit must be durable whatever the server's default is.
	config.ConnConfig.RuntimeParams["synchronous_commit"] = "on"
	config.ConnConfig.RuntimeParams["application_name"] = "sallyport"
	if telemetry.Exporting() {
		config.ConnConfig.Tracer = otelpgx.NewTracer()
	}
	return config, nil
}

// migrationLock is the advisory lock under which schemas are made and migrated.
const migrationLock = 0x5a11_9027

// Migrate brings a schema up to date from the folder "migrations" of files. Replicas may call it together.
//
// A schema that is ahead of the files is left as it is, so a replica can restart during an upgrade. A migration must therefore keep
// the release before it working. One that ends that for older releases says which migration they need to know, as in:
//
//	COMMENT ON TABLE audit.migrations IS '12';
//
// A migration locks only one of the tables that exist, and takes its strongest lock first. One that held a lock while it waited for
// another could deadlock with a call.
func Migrate(ctx context.Context, pool *pgxpool.Pool, schema string, files fs.FS) error {
	// The lock is a transaction's, which a pooler keeps on one session. Its connection is not the pool's, which may have only one.
	holder, err := pgx.ConnectConfig(ctx, pool.Config().ConnConfig)
	if err != nil {
		return fmt.Errorf("migrating the schema %s: %w", schema, err)
	}
	defer holder.Close(context.WithoutCancel(ctx))
	locking := fmt.Sprintf("BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0; SELECT pg_advisory_xact_lock(%d)", migrationLock)
	if _, err := holder.Exec(ctx, locking); err != nil {
		return fmt.Errorf("waiting to migrate the schema %s: %w", schema, err)
	}
	defer holder.Exec(context.WithoutCancel(ctx), "ROLLBACK") //nolint:errcheck // closing ends it too
	if _, err := pool.Exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+pgx.Identifier{schema}.Sanitize()); err != nil {
		return fmt.Errorf("creating the schema %s: %w", schema, err)
	}
	return migrateLocked(ctx, pool, schema, files)
}

func migrateLocked(ctx context.Context, pool *pgxpool.Pool, schema string, files fs.FS) error {
	migrations, err := fs.Sub(files, "migrations")
	if err != nil {
		return err
	}
	db := stdlib.OpenDBFromPool(pool)
	defer db.Close()
	table := schema + ".migrations"
	provider, err := goose.NewProvider(goose.DialectPostgres, db, migrations, goose.WithTableName(table))
	if err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return fmt.Errorf("migrating the schema %s: %w", schema, err)
	}
	have, known, err := provider.GetVersions(ctx)
	if err != nil || have <= known {
		return err
	}
	var needed int64
	err = pool.QueryRow(ctx, "SELECT coalesce(obj_description($1::text::regclass, 'pg_class'), '0')::bigint", table).Scan(&needed)
	if err == nil && needed > known {
		return fmt.Errorf("the schema %s is at version %d and this Sallyport knows only %d: run the newer release", schema, have, known)
	}
	return err
}

// Lock serializes the transactions that name the same key, until this one ends.
func Lock(ctx context.Context, tx pgx.Tx, key ...string) error {
	_, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", strings.Join(key, "/"))
	return err
}

// Missing reports whether a query found no row.
func Missing(err error) bool { return errors.Is(err, pgx.ErrNoRows) }

// Timestamp converts a column that may be NULL.
func Timestamp(t *time.Time) *timestamppb.Timestamp {
	if t == nil {
		return nil
	}
	return timestamppb.New(*t)
}

// Time converts a timestamp that may be absent.
func Time(t *timestamppb.Timestamp) *time.Time {
	if t == nil {
		return nil
	}
	return new(t.AsTime())
}

// Array makes a nil slice an empty array, where the driver would send NULL.
func Array[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
