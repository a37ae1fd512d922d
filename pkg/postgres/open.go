package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// OldestMajor is the first version with multiranges, which the audit log uses.
const OldestMajor = 14

// server is what a first connection finds out.
type server struct {
	major   int
	standby bool
	// pooled is set if something such as PgBouncer stands before it.
	pooled bool
	// durable is set if a commit waits for the disk by default.
	durable bool
}

// Open returns a pool, or says by name why the server is not one that Sallyport can keep its promises on.
func Open(ctx context.Context, config *pgxpool.Config) (*pgxpool.Pool, error) {
	plain := config.Copy()
	// A pooler refuses this parameter, and may give each transaction another session, which has none of our prepared statements.
	delete(plain.ConnConfig.RuntimeParams, "synchronous_commit")
	plain.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	found, err := probe(ctx, plain.ConnConfig)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot reach PostgreSQL; check --postgres: %w", err)
	case found.major < OldestMajor:
		return nil, fmt.Errorf("that is PostgreSQL %d, and Sallyport needs %d or later", found.major, OldestMajor)
	case found.standby:
		return nil, errors.New("that PostgreSQL is a standby; give --postgres the primary")
	case found.pooled && !found.durable:
		return nil, errors.New("behind a connection pooler, synchronous_commit must be on by default; " +
			"run: ALTER DATABASE NAME SET synchronous_commit = on")
	case found.pooled:
		config = plain
	}
	return pgxpool.NewWithConfig(ctx, config)
}

func probe(ctx context.Context, config *pgx.ConnConfig) (found server, _ error) {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return found, err
	}
	defer conn.Close(ctx)
	// A pooler makes up the process id that it gives its client.
	const query = `SELECT current_setting('server_version_num')::int / 10000, pg_is_in_recovery(), pg_backend_pid() <> $1::bigint,
		current_setting('synchronous_commit') <> 'off'`
	err = conn.QueryRow(ctx, query, conn.PgConn().PID()).Scan(&found.major, &found.standby, &found.pooled, &found.durable)
	return found, err
}
