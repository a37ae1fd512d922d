// Package journal carries the gateway's records to the audit service. One batch is in flight at a time, and what arrives
// meanwhile goes into the next: concurrent calls share a commit, and a lone call never waits for company.
package journal

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"
	"go.opentelemetry.io/otel/trace"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/pkg/auditlog"
	"github.com/sallyport-mcp/sallyport/pkg/workers"
)

const (
	maxBatch = 512
	// maxQueued bounds the records that wait for a batch.
	maxQueued = 16384
	// timeout bounds a batch, and a writer's wait for its own.
	timeout = 10 * time.Second
	// linger is how long a record that nobody waits for waits for company.
	linger = 20 * time.Millisecond
	// retryPause follows a batch that failed.
	retryPause = 250 * time.Millisecond
)

var (
	// ErrStale is the error of a record that was left out, because its caller's authority version has risen.
	ErrStale = errors.New("the caller's authority has changed")
	// ErrFull is the error of a record that found no room in the queue.
	ErrFull = connect.Errorf(connect.CodeResourceExhausted,
		"the limit of %d records waiting for the audit log is reached; try again shortly", maxQueued)

	errRefused = errors.New("the audit log refused the record")
)

// Audit is the part of the audit service that takes records.
type Audit interface {
	AppendBatch(context.Context, *auditv1.AppendBatchRequest) (*auditv1.AppendBatchResponse, error)
}

// Journal is safe for concurrent use. A record that it has been given must not be changed.
type Journal struct {
	audit Audit
	// unwritten counts the records that nobody waits for.
	unwritten sync.WaitGroup
	workers   workers.Pool

	mu sync.Mutex
	// queue holds what is due. lingering holds records that nobody waits for, until a timer adds them to it all at once.
	queue, lingering []*entry
	// writing is set while a goroutine empties the queue.
	writing bool
}

type entry struct {
	*auditv1.Entry
	// result is nil for a record that nobody waits for. abandoned is set once its writer has stopped waiting.
	result    chan error
	abandoned atomic.Bool
	// mayReturn gives a record whose condition fails one more try.
	mayReturn bool
}

// New returns a journal that writes to the audit service.
func New(audit Audit) *Journal { return &Journal{audit: audit} }

// Append returns nil once a record is durable. After an error it may or may not be in the log.
func (j *Journal) Append(ctx context.Context, record *auditv1.Record) error {
	return j.AppendIf(ctx, record, 0)
}

// AppendIf is Append for a record that must be left out unless its caller's authority version is the given one, if that is not zero.
// After ErrStale and ErrFull the record is not in the log.
func (j *Journal) AppendIf(ctx context.Context, record *auditv1.Record, version int64) error {
	e := &entry{Entry: &auditv1.Entry{Record: auditlog.Prepare(ctx, record), IfVersion: version}, result: make(chan error, 1)}
	if version == 0 && trace.SpanFromContext(ctx).IsRecording() {
		// A batch belongs to no trace, and this one is to show the commit.
		j.write(ctx, []*entry{e})
		return <-e.result
	}
	if j.takeIdle() {
		// Handing the record to another goroutine, and back, would only add to the wait.
		j.write(ctx, []*entry{e})
		j.handOver()
		return <-e.result
	}
	if !j.enqueue(e, maxQueued) {
		return ErrFull
	}
	defer e.abandoned.Store(true)
	limit := time.NewTimer(timeout)
	defer limit.Stop()
	select {
	case err := <-e.result:
		return err
	case <-limit.C:
		return fmt.Errorf("waiting for the audit log: %w", context.DeadlineExceeded)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// AppendEventually returns at once, and keeps trying until the record is durable. It is for the outcome of a call that has run.
// It needs no limit of its own, since no call starts while nothing can be written.
func (j *Journal) AppendEventually(ctx context.Context, record *auditv1.Record) {
	j.enqueue(&entry{Entry: &auditv1.Entry{Record: auditlog.Prepare(ctx, record)}}, math.MaxInt)
}

// AppendAfter is AppendEventually for a record that makes sense only if an earlier one, whose commit gave no answer, is in the log.
// It is dropped if the queue is half full.
func (j *Journal) AppendAfter(ctx context.Context, record *auditv1.Record, earlierID string) {
	j.enqueue(&entry{Entry: &auditv1.Entry{Record: auditlog.Prepare(ctx, record), IfRecorded: earlierID}, mayReturn: true}, maxQueued/2)
}

// Flush returns once every record that nobody waits for is durable.
func (j *Journal) Flush() { j.unwritten.Wait() }

func (j *Journal) enqueue(e *entry, limit int) (added bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case len(j.queue)+len(j.lingering) >= limit:
		return false
	case e.result != nil:
		j.makeDue(e)
		return true
	case len(j.lingering) == 0:
		time.AfterFunc(linger, j.endLingering)
	}
	j.unwritten.Add(1)
	j.lingering = append(j.lingering, e)
	return true
}

func (j *Journal) endLingering() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.makeDue(j.lingering...)
	j.lingering = nil
}

// makeDue needs the lock.
func (j *Journal) makeDue(entries ...*entry) {
	j.queue = append(j.queue, entries...)
	if !j.writing {
		j.writing = true
		j.workers.Go(j.drain)
	}
}

// takeIdle makes its caller the one who writes, if nobody is. handOver must then follow.
func (j *Journal) takeIdle() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	idle := !j.writing
	j.writing = true
	return idle
}

func (j *Journal) handOver() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.writing = len(j.queue) > 0
	if j.writing {
		j.workers.Go(j.drain)
	}
}

func (j *Journal) drain() {
	for batch := j.next(); batch != nil; batch = j.next() {
		j.write(context.Background(), batch)
		// Whoever is about to add a record gets the chance, since a commit costs more than the rows in it.
		runtime.Gosched()
	}
}

// next returns nil, and ends the writing, when nothing is due.
func (j *Journal) next() []*entry {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.queue = slices.DeleteFunc(j.queue, func(e *entry) bool { return e.abandoned.Load() })
	if len(j.queue) == 0 {
		j.writing = false
		return nil
	}
	size := min(len(j.queue), maxBatch)
	batch := slices.Clone(j.queue[:size])
	j.queue = slices.Delete(j.queue, 0, size)
	return batch
}

func (j *Journal) write(ctx context.Context, batch []*entry) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	req := &auditv1.AppendBatchRequest{Entries: make([]*auditv1.Entry, len(batch))}
	for i, e := range batch {
		req.Entries[i] = e.Entry
	}
	res, err := j.audit.AppendBatch(ctx, req)
	for i, e := range batch {
		if err != nil {
			j.finish(e, fmt.Errorf("appending to the audit log: %w", err))
		} else {
			j.finish(e, errorOf(res.Fates[i]))
		}
	}
}

func errorOf(fate auditv1.Fate) error {
	switch fate {
	case auditv1.Fate_FATE_DURABLE:
		return nil
	case auditv1.Fate_FATE_LEFT_OUT:
		return ErrStale
	}
	return errRefused
}

func (j *Journal) finish(e *entry, err error) {
	switch {
	case e.result != nil:
		e.result <- err
	case errors.Is(err, ErrStale) && e.mayReturn:
		// A database that has just come back may commit the earlier record a moment later.
		e.mayReturn = false
		j.retry(e)
	case err == nil, errors.Is(err, ErrStale), errors.Is(err, errRefused):
		j.unwritten.Done()
	default:
		j.retry(e)
	}
}

func (j *Journal) retry(e *entry) {
	time.AfterFunc(retryPause, func() {
		j.enqueue(e, math.MaxInt)
		j.unwritten.Done()
	})
}
