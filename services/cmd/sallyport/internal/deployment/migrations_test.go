package deployment

import (
	"io/fs"
	"path"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/pkg/dbtest"
)

// inFirstRelease is how many migrations each schema had then. No release came before it, so those meet no calls.
var inFirstRelease = map[string]int{"audit": 3, "ca": 1, "identity": 4, "mock": 1, "policy": 1, "registry": 3, "workflow": 3}

// blockedTables names those of the tables $1 that this transaction keeps others from reading or writing, directly or by an index.
const blockedTables = `
	SELECT coalesce(array_agg(DISTINCT t::regclass::text), '{}')
	FROM pg_locks l LEFT JOIN pg_index i ON i.indexrelid = l.relation, coalesce(i.indrelid, l.relation) AS t
	WHERE l.pid = pg_backend_pid() AND t = ANY($1) AND l.mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')`

func TestAMigrationBlocksOneTableAtMost(t *testing.T) {
	conn, err := pgx.Connect(t.Context(), dbtest.Postgres(t))
	require.NoError(t, err)
	defer conn.Close(t.Context())

	for _, s := range services {
		_, err := conn.Exec(t.Context(), "CREATE SCHEMA "+s.name)
		require.NoError(t, err)
		files, err := fs.Glob(s.migrations, "migrations/*.sql")
		require.NoError(t, err)
		require.NotEmpty(t, files)
		for i, file := range files {
			text, err := fs.ReadFile(s.migrations, file)
			require.NoError(t, err)
			if blocked := blockedBy(t, conn, string(text)); i >= inFirstRelease[s.name] {
				assert.LessOrEqual(t, len(blocked), 1, "%s of %s locks %v, and can deadlock with a call: split it", path.Base(file), s.name, blocked)
			}
		}
	}
}

// blockedBy commits a migration, and returns the earlier tables that it blocked.
func blockedBy(t *testing.T, conn *pgx.Conn, migration string) (blocked []string) {
	ctx := t.Context()
	tx, err := conn.Begin(ctx)
	require.NoError(t, err)
	var earlier []uint32
	require.NoError(t, tx.QueryRow(ctx, "SELECT array_agg(relid) FROM pg_stat_user_tables").Scan(&earlier))
	_, err = tx.Exec(ctx, migration)
	require.NoError(t, err)
	require.NoError(t, tx.QueryRow(ctx, blockedTables, earlier).Scan(&blocked))
	require.NoError(t, tx.Commit(ctx))
	return blocked
}
