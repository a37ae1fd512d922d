package postgres_test

import (
	"testing"
	"testing/fstest"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/sallyport-mcp/sallyport/pkg/dbtest"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
)

func TestReplicasThatStartTogetherMigrateOnceAndAnOlderOneStartsUnlessItIsShutOut(t *testing.T) {
	pool, err := pgxpool.New(t.Context(), dbtest.Postgres(t)+" pool_max_conns=8")
	require.NoError(t, err)
	defer pool.Close()

	files := fstest.MapFS{
		"migrations/0001_table.sql": {Data: []byte("-- +goose Up\nSELECT pg_advisory_xact_lock(1);\nCREATE TABLE shop.runs (n integer);")},
		"migrations/0002_row.sql":   {Data: []byte("-- +goose Up\nINSERT INTO shop.runs VALUES (1);")},
	}
	// The first replica is held within its first migration until the second has come as far as it can.
	hold, err := pool.Begin(t.Context())
	require.NoError(t, err)
	_, err = hold.Exec(t.Context(), "SELECT pg_advisory_xact_lock(1)")
	require.NoError(t, err)
	var replicas errgroup.Group
	for started := 1; started <= 2; started++ {
		replicas.Go(func() error { return postgres.Migrate(t.Context(), pool, "shop", files) })
		assert.Eventually(t, func() bool {
			var waiting int
			return pool.QueryRow(t.Context(), "SELECT count(*) FROM pg_locks WHERE NOT granted").Scan(&waiting) == nil && waiting == started
		}, time.Minute, 10*time.Millisecond)
	}
	require.NoError(t, hold.Rollback(t.Context()))
	require.NoError(t, replicas.Wait())
	var runs int
	require.NoError(t, pool.QueryRow(t.Context(), "SELECT count(*) FROM shop.runs").Scan(&runs))
	assert.Equal(t, 1, runs)

	delete(files, "migrations/0002_row.sql")
	assert.NoError(t, postgres.Migrate(t.Context(), pool, "shop", files))
	_, err = pool.Exec(t.Context(), "COMMENT ON TABLE shop.migrations IS '2'")
	require.NoError(t, err)
	assert.ErrorContains(t, postgres.Migrate(t.Context(), pool, "shop", files), "run the newer release")
}
