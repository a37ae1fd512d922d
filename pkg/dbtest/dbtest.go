// Package dbtest gives a test a PostgreSQL of its own.
package dbtest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/pkg/localdb"
)

// Postgres starts a server that lasts as long as the test, and returns its connection string.
func Postgres(t testing.TB) (url string) {
	t.Helper()
	// Under root, PostgreSQL runs as another user, who cannot enter t.TempDir.
	dir, err := os.MkdirTemp("", "sallyport-dbtest")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	require.NoError(t, os.Chmod(dir, 0o755))
	url, stop, err := localdb.Postgres(t.Context(), filepath.Join(dir, "postgres"))
	require.NoError(t, err)
	t.Cleanup(stop)
	return url
}
