package journal

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
)

// audit takes a second over each batch, and fails while it is down.
type audit struct {
	mu      sync.Mutex
	down    bool
	batches []int
}

func (a *audit) AppendBatch(_ context.Context, req *auditv1.AppendBatchRequest) (*auditv1.AppendBatchResponse, error) {
	time.Sleep(time.Second)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.down {
		return nil, errors.New("down")
	}
	a.batches = append(a.batches, len(req.Entries))
	res := &auditv1.AppendBatchResponse{}
	for _, entry := range req.Entries {
		fate := auditv1.Fate_FATE_DURABLE
		switch {
		case entry.IfVersion == 7:
			fate = auditv1.Fate_FATE_LEFT_OUT
		case entry.Record.Reason == "unfit":
			fate = auditv1.Fate_FATE_REFUSED
		}
		res.Fates = append(res.Fates, fate)
	}
	return res, nil
}

func (a *audit) setDown(down bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.down = down
}

func inBubble(t *testing.T, test func(*testing.T, *Journal, *audit)) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Minute)
		service := &audit{}
		test(t, New(service), service)
	})
}

func TestWritersWhoComeDuringACommitShareTheNextAndEachLearnsItsOwnFate(t *testing.T) {
	inBubble(t, func(t *testing.T, j *Journal, service *audit) {
		var writers sync.WaitGroup
		writers.Go(func() { assert.NoError(t, j.Append(t.Context(), &auditv1.Record{})) })
		synctest.Wait()
		writers.Go(func() { assert.NoError(t, j.AppendIf(t.Context(), &auditv1.Record{}, 6)) })
		writers.Go(func() { assert.ErrorIs(t, j.AppendIf(t.Context(), &auditv1.Record{}, 7), ErrStale) })
		writers.Go(func() { assert.ErrorIs(t, j.Append(t.Context(), &auditv1.Record{Reason: "unfit"}), errRefused) })
		writers.Wait()
		assert.Equal(t, []int{1, 3}, service.batches)
	})
}

func TestARecordThatNobodyWaitsForIsKeptUntilItIsDurable(t *testing.T) {
	inBubble(t, func(t *testing.T, j *Journal, service *audit) {
		service.setDown(true)
		j.AppendEventually(t.Context(), &auditv1.Record{})
		require.Error(t, j.Append(t.Context(), &auditv1.Record{}))
		time.Sleep(time.Hour)
		service.setDown(false)
		j.Flush()
		assert.Equal(t, []int{1}, service.batches)
	})
}

func TestAFullQueueRefusesAtOnceAndAWaitIsBounded(t *testing.T) {
	inBubble(t, func(t *testing.T, j *Journal, _ *audit) {
		for range maxQueued - 1 {
			j.AppendEventually(t.Context(), &auditv1.Record{})
		}
		j.mu.Lock()
		j.writing = true // as when a batch hangs
		j.mu.Unlock()
		began, last := time.Now(), make(chan error)
		go func() { last <- j.Append(t.Context(), &auditv1.Record{}) }()
		synctest.Wait()
		assert.ErrorIs(t, j.Append(t.Context(), &auditv1.Record{}), ErrFull)
		assert.Zero(t, time.Since(began))
		assert.ErrorIs(t, <-last, context.DeadlineExceeded)
		assert.Equal(t, timeout, time.Since(began))
	})
}
