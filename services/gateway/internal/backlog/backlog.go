// Package backlog does writes after the replies that caused them, several at a time, and lets a reader wait for those before it.
package backlog

import (
	"context"
	"strings"
	"sync"
	"time"
)

const (
	// maxBatches bounds the batches that are open or being written, and maxItems the items in one.
	maxBatches = 32
	maxItems   = 16
	// linger is how long a batch that nobody waits for takes further items.
	linger = 50 * time.Millisecond
)

// Backlog is ready to use as its zero value.
type Backlog[T any] struct {
	mu      sync.Mutex
	batches map[*batch[T]]bool // true while it takes items
}

type batch[T any] struct {
	key   string
	items []T
	timer *time.Timer
	done  chan struct{}
}

// Add has an item written soon, by the write of the first item in its key's batch. If the backlog is full, it is written at once.
func (b *Backlog[T]) Add(key string, item T, write func([]T)) {
	if !b.join(key, item, write) {
		write([]T{item})
	}
}

func (b *Backlog[T]) join(key string, item T, write func([]T)) (room bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for each, open := range b.batches {
		if open && each.key == key && len(each.items) < maxItems {
			each.items = append(each.items, item)
			return true
		}
	}
	if len(b.batches) == maxBatches {
		return false
	}
	if b.batches == nil {
		b.batches = map[*batch[T]]bool{}
	}
	fresh := &batch[T]{key: key, items: []T{item}, done: make(chan struct{})}
	fresh.timer = time.AfterFunc(linger, func() { b.flush(fresh, write) })
	b.batches[fresh] = true
	return true
}

func (b *Backlog[T]) flush(due *batch[T], write func([]T)) {
	b.mu.Lock()
	b.batches[due] = false
	b.mu.Unlock()

	write(due.items)

	b.mu.Lock()
	delete(b.batches, due)
	b.mu.Unlock()
	close(due.done)
}

// Await returns when the items added so far under keys with a prefix have been written, or ctx has ended.
func (b *Backlog[T]) Await(ctx context.Context, prefix string) {
	for _, done := range b.hurry(prefix) {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}

func (b *Backlog[T]) hurry(prefix string) (pending []chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for each := range b.batches {
		if !strings.HasPrefix(each.key, prefix) {
			continue
		}
		if each.timer.Stop() {
			each.timer.Reset(0)
		}
		pending = append(pending, each.done)
	}
	return pending
}
