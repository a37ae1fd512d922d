package pausing

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/internal/pauses"
)

// interval is how often a tenant that has something running is looked at. Asking needs no Redis, as a wake-up would.
const interval = time.Second

// Lister is implemented by policy's PolicyService.
type Lister interface {
	GetPauses(context.Context, *policyv1.GetPausesRequest) (*policyv1.GetPausesResponse, error)
}

// Watch tells what is running on this gateway of a pause that covers it.
type Watch struct {
	Policy Lister

	mu       sync.Mutex
	byTenant map[string]map[*watcher]bool
}

type watcher struct {
	caller *commonv1.Caller
	server string
	halt   func()
}

// Notify has halt called, maybe more than once, when the caller's calls to a server are paused before ctx ends.
func (w *Watch) Notify(ctx context.Context, server string, halt func()) {
	tenant, added := rpc.Tenant(ctx), &watcher{rpc.Caller(ctx), server, halt}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byTenant == nil {
		w.byTenant = map[string]map[*watcher]bool{}
	}
	if w.byTenant[tenant] == nil {
		w.byTenant[tenant] = map[*watcher]bool{}
		time.AfterFunc(interval, func() { w.look(tenant) })
	}
	w.byTenant[tenant][added] = true
	context.AfterFunc(ctx, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.byTenant[tenant], added)
	})
}

// look takes the watchers before it asks, so none is halted for a pause that was lifted before it began.
func (w *Watch) look(tenant string) {
	watchers := w.watchersOf(tenant)
	if len(watchers) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(rpc.AsSystem(context.Background(), tenant), interval)
	defer cancel()
	res, _ := w.Policy.GetPauses(ctx, &policyv1.GetPausesRequest{}) // after a failure, the next look asks again
	for _, each := range watchers {
		if pauses.Over(res.GetPauses(), each.caller, each.server) != nil {
			each.halt()
		}
	}
	time.AfterFunc(interval, func() { w.look(tenant) })
}

// watchersOf forgets a tenant that has none, so that its next watcher starts the looks again.
func (w *Watch) watchersOf(tenant string) []*watcher {
	w.mu.Lock()
	defer w.mu.Unlock()
	watchers := slices.Collect(maps.Keys(w.byTenant[tenant]))
	if len(watchers) == 0 {
		delete(w.byTenant, tenant)
	}
	return watchers
}
