package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
	proxyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/pkg/upstream"
	"github.com/sallyport-mcp/sallyport/services/broker/internal/backend"
	"github.com/sallyport-mcp/sallyport/services/broker/internal/entry"
	"github.com/sallyport-mcp/sallyport/services/broker/internal/local"
	"github.com/sallyport-mcp/sallyport/services/internal/flight"
)

// group is a local server under one entry, one pin and one definition, however often it is running.
type group struct {
	bridge           *Bridge
	entry            *entry.Entry
	definitionDigest string
	api              gatewayv1connect.BrokerServiceClient
	shared           *local.Dialer
	turns            *semaphore.Weighted
	// running holds each client's own server, or under nil the one that all share. The bridge's lock guards it.
	running map[*client]*server

	failure atomic.Pointer[string]
	// declareAll is set once its tools have differed from the pin under a client's own capabilities.
	declareAll atomic.Bool
}

func newGroup(b *Bridge, saved *entry.Entry, pinned *registryv1.PinnedServer) *group {
	return &group{
		bridge: b, entry: saved, definitionDigest: pinned.DefinitionDigest, api: backend.API(saved), shared: local.NewDialer(saved, b.dirs),
		turns: semaphore.NewWeighted(int64(cmp.Or(pinned.Definition.MaxConcurrentCalls, math.MaxInt32))), running: map[*client]*server{},
	}
}

// server is one process of a group, or one session with its URL.
type server struct {
	*group
	// owner is nil if every client shares it.
	owner  *client
	dialer *local.Dialer
	link   *upstream.Link
	users  sync.WaitGroup
	// following is set while followLists has a request open.
	following atomic.Bool
	// onTrial is set while its session has been told of its owner's capabilities, and not of those under which it was pinned.
	onTrial atomic.Bool
}

func newServer(g *group, owner *client, pinned *registryv1.PinnedServer) *server {
	saved := g.entry
	s := &server{group: g, owner: owner, dialer: g.shared}
	if owner != nil {
		s.dialer = g.shared.At(owner.place)
	}
	s.link = &upstream.Link{
		Definition: pinned.Definition, Version: saved.Pin.Version, ToolsDigest: saved.Pin.LiveDigest, Limits: local.Limits,
		Dial: s.dial, Compare: s.compare, Kept: true, Apps: saved.Pin.Apps,
	}
	if owner != nil {
		s.link.Owner = owner
	}
	return s
}

// dial tells a client's own server what that client can do, so that the server does without what it cannot.
// A stateless server is told that with each call.
func (s *server) dial(ctx context.Context) (*upstream.Session, error) {
	session, err := s.dialer.Dial(ctx)
	s.onTrial.Store(s.owner != nil && s.entry.Pin.Version < terms.StatelessRevision && !s.declareAll.Load())
	if err == nil && s.onTrial.Load() {
		session.Client = s.owner.declared()
	}
	return session, err
}

// compare implements upstream.Compare.
func (s *server) compare(ctx context.Context, report *registryv1.ToolReport) (*registryv1.ToolVerdict, error) {
	if s.onTrial.Load() && !report.MidSession {
		// Its tools may depend on the capabilities. This session is turned down, and the next is held to the pin.
		s.declareAll.Store(true)
		return &registryv1.ToolVerdict{}, nil
	}
	masking := s.dialer.Mask()
	if s.owner != nil {
		masking = masking.In(s.owner.place.DirFor(s.entry.Local), s.entry.Pin)
	}
	masked, originals := masking.Catalog(report.Catalog)
	// Which tools a client's own server has can depend on the project, so they may come and go from its start.
	comeAndGo := report.MidSession || s.owner != nil
	req := &gatewayv1.ReportDriftRequest{ToolsDigest: s.entry.Pin.Digest, Catalog: masked, MidSession: comeAndGo}
	return s.bridge.report(ctx, s.entry, originals, req)
}

// prepare starts the server and looks at its tools before the gateway is asked, so that no approval is spent on a call that cannot be sent.
// After drift it lets the request go on to the gateway, which refuses it and records that.
func (s *server) prepare(ctx context.Context) *proxyv1.Failure {
	starting, cancel := local.Starting(ctx, serverdef.Timeout(s.link.Definition))
	defer cancel()
	err := s.link.Ready(starting)
	if errors.Is(err, upstream.ErrDrifted) && s.owner != nil {
		err = s.link.Ready(starting) // see compare
	}
	s.failure.Store(nil)
	if err == nil {
		s.followLists()
	}
	if err == nil || errors.Is(err, upstream.ErrDrifted) {
		return nil
	}
	if ctx.Err() == nil {
		s.failure.Store(new(s.dialer.Explain(err) + s.dialer.Login.Advice(err)))
		slog.WarnContext(ctx, "a server did not start; see why with: sallyport broker status", "server", s.entry.Name)
	}
	return s.failed(err, true)
}

func (s *server) renew(ctx context.Context, permit *gatewayv1.Permit) error {
	ctx, cancel := context.WithTimeout(ctx, permit.Lease.AsDuration()/2)
	defer cancel()
	_, err := s.api.Renew(ctx, &gatewayv1.RenewRequest{Seal: permit.Seal})
	return err
}

// permitLife is how soon a permitted call must be sent.
const permitLife = 30 * time.Second

// send runs a permit's call, once. A permit can be old when it is read, as when the machine has slept. So its time counts from
// when it was asked for or, since the request for a ticket's may have waited for people, from a renewal of its lease.
func (s *server) send(
	ctx context.Context, permit *gatewayv1.Permit, asked time.Time, client *commonv1.Client, caller upstream.Caller,
) flight.Outcome {
	if permit.ApprovalRef != "" {
		asked = time.Now()
		if err := s.renew(ctx, permit); err != nil {
			return unsent("the broker could not confirm that it still holds the ticket")
		}
	}
	// Without its monotonic reading, the deadline also passes during sleep.
	sendBy := asked.Add(permitLife).Round(0)
	if permit.ToolsDigest != s.entry.Pin.Digest {
		return unsent(backend.ErrOtherPin.Error())
	}
	queued, cancel := context.WithDeadline(ctx, sendBy)
	defer cancel()
	if s.owner != nil {
		s.owner.roots.awaitTaken(queued)
	}
	if !subscribes(permit) {
		if s.turns.Acquire(queued, 1) != nil {
			return unsent(fmt.Sprintf("its turn did not come within %s of being allowed", permitLife))
		}
		defer s.turns.Release(1)
	}
	reply, err := s.link.Do(ctx, upstream.Call{
		Tool: &registryv1.Tool{Name: permit.Tool, Definition: permit.Definition}, Listing: permit.Listing, Arguments: permit.Arguments,
		Client: client, Caller: caller, SendBy: sendBy,
	})
	if err != nil {
		_, notSent := errors.AsType[upstream.Unsent](err)
		return flight.Outcome{Failure: s.failed(err, notSent)}
	}
	return flight.Outcome{Reply: reply}
}

// failed words a failure for the agent and the log.
func (s *server) failed(err error, notSent bool) *proxyv1.Failure {
	return &proxyv1.Failure{
		Reason: upstream.Explain(err) + s.dialer.Login.Advice(err), Unsent: notSent, Drifted: errors.Is(err, upstream.ErrDrifted),
		ServerSaid: upstream.Quote(err, s.dialer.Mask().Text),
	}
}

func unsent(reason string) flight.Outcome {
	return flight.Outcome{Failure: &proxyv1.Failure{Reason: reason, Unsent: true}}
}
