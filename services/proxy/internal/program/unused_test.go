package program_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/services/proxy/internal/program"
)

func TestPackagesGoAMonthAfterTheirLastUse(t *testing.T) {
	preparer, now := &program.Preparer{Packages: t.TempDir()}, time.Now()
	later := now.AddDate(0, 0, 31)
	tenant := filepath.Join(preparer.Packages, "acme")
	used, unused, scripts := filepath.Join(tenant, strings.Repeat("a", 32)), filepath.Join(tenant, strings.Repeat("b", 32)), filepath.Join(tenant, "scripts")
	for _, dir := range []string{used, unused, scripts} {
		require.NoError(t, os.MkdirAll(dir, 0o700))
		require.NoError(t, os.Chtimes(dir, now, now.AddDate(-1, 0, 0)))
	}
	require.NoError(t, preparer.RemoveUnused(now))
	assert.DirExists(t, unused, "an earlier release noted no use, so the month starts now")

	require.NoError(t, os.Chtimes(used+".used", later, later))
	require.NoError(t, preparer.RemoveUnused(later))
	assert.NoDirExists(t, unused)
	assert.DirExists(t, used)
	assert.DirExists(t, scripts)
}
