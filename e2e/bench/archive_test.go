//go:build bench

package bench_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
)

// TestArchive fills a log with real calls, and archives it while a client goes on calling.
func TestArchive(t *testing.T) {
	s := newStage(t)
	call, db := s.through("kept", toolserver.Stateless), s.SQL(t)
	size := func() (bytes int) {
		s.Must("audit", "checkpoint")
		require.NoError(t, db.QueryRow(t.Context(), "SELECT pg_database_size(current_database())").Scan(&bytes))
		return bytes
	}
	empty, calls := size(), 0
	for calls < 100_000 {
		calls += len(load(t, call, 32, 5*time.Second))
	}
	report("a call in the database", "%d bytes, over %d calls", (size()-empty)/calls, calls)

	file, before := filepath.Join(harness.Dir(t), "archive.jsonl"), time.Now().Format(time.RFC3339Nano)
	archive := s.Command(s.Operator, "audit", "archive", "--tenant", s.Name, "--before", before, "--out", file, "--shrink")
	archive.Slow = true
	began, done := time.Now(), make(chan harness.Output, 1)
	go func() { done <- archive.Run(t) }()
	var meanwhile []time.Duration
	for len(done) == 0 {
		meanwhile = append(meanwhile, load(t, call, 1, 10*time.Millisecond)...)
		time.Sleep(100 * time.Millisecond)
	}
	took := time.Since(began)
	(<-done).OK(t)
	written, err := os.Stat(file)
	require.NoError(t, err)
	report("  archiving them", "%v, to %d bytes a call; the slowest call meanwhile took %v", took, int(written.Size())/calls, slices.Max(meanwhile))
	report("  the database afterwards", "%d kB above an empty one, with %d later calls", (size()-empty)/1000, len(meanwhile))
}
