package audit

import (
	"context"
	"fmt"
	"time"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
)

const (
	barrierTime     = 20 * time.Second
	barrierInterval = 5 * time.Millisecond
)

// appenders names the transactions that have begun to add a record: of those in $1, or of all if that is null.
const appenders = `
SELECT coalesce(array_agg(virtualtransaction), '{}') FROM pg_locks
WHERE relation = 'audit.entries'::regclass AND mode = 'RowExclusiveLock' AND granted
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND ($1::text[] IS NULL OR virtualtransaction = ANY($1))`

// AwaitAppends watches the others' locks and takes none, so it holds up no tenant's calls.
func (s *Service) AwaitAppends(ctx context.Context, _ *auditv1.AwaitAppendsRequest) (*auditv1.AwaitAppendsResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, barrierTime)
	defer cancel()
	var open []string
	for {
		if err := s.pool.QueryRow(ctx, appenders, open).Scan(&open); err != nil {
			return nil, fmt.Errorf("waiting for the records that are being committed: %w", err)
		}
		if len(open) == 0 {
			return &auditv1.AwaitAppendsResponse{}, nil
		}
		time.Sleep(barrierInterval)
	}
}
