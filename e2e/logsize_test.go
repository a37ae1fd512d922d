package e2e_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
)

func TestACallTakesAtMost1200BytesUntilItIsArchived(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, harness.Options{})
	s, db := remoteScene(d.Tenant(t), allowAll), d.SQL(t)
	made := 0
	size := func() (bytes int) {
		require.NoError(t, db.QueryRow(t.Context(), "SELECT pg_database_size(current_database())").Scan(&bytes))
		return bytes
	}
	sizeAfter := func(calls int) int {
		const clients = 20
		var callers sync.WaitGroup
		for range clients {
			callers.Go(func() {
				for range calls / clients {
					s.pay().Ran()
				}
			})
		}
		callers.Wait()
		made += calls
		harness.Until(t, "each call and its outcome are sealed", func() bool {
			var rows int
			require.NoError(t, db.QueryRow(t.Context(), "SELECT count(*) FROM audit.links WHERE kind IN ('call', 'outcome')").Scan(&rows))
			return rows == 2*made
		})
		return size()
	}
	before := sizeAfter(1000)
	each := (sizeAfter(2000) - before) / 2000
	t.Logf("a call takes %d bytes", each)
	assert.LessOrEqual(t, each, 1200)
	assert.Contains(t, s.Must("audit", "verify"), "3,000 proofs")

	mustArchive(t, d, s)
	assert.Less(t, size(), before, "an archive gives the space back")
}
