// Package streams carries calls to the proxy: each on a stream of its own, which may have been opened ahead as a spare,
// or on one that is kept open so that its server lives on.
package streams

import (
	"context"
	"slices"
	"sync"

	proxyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/upstream"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/owners"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/pausing"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/peers"
	"github.com/sallyport-mcp/sallyport/services/internal/budget"
	"github.com/sallyport-mcp/sallyport/services/internal/flight"
	"github.com/sallyport-mcp/sallyport/services/internal/tuning"
)

// resultBudget, in bytes, is for the large results that have come from the proxy and are not yet written to their clients.
const resultBudget = 48 << 20

// Call is a call that has been allowed, or a listing.
type Call struct {
	ID string
	// Sent has no target: a stream carries that once.
	Sent   *proxyv1.Call
	Target *proxyv1.Target
	Server *registryv1.PinnedServer
	Caller upstream.Caller
	// Listens marks a call that runs until it is cancelled.
	Listens bool
	// Credential is the caller's. A stream outlasts a call only while that stands.
	Credential string
}

// Pool holds the streams that outlast a call.
type Pool struct {
	peers   *peers.Peers
	owners  *owners.Owners
	pauses  *pausing.Watch
	serving context.Context
	results *budget.Budget
	starts  sync.Map // of startRecord, by serverKey

	mu     sync.Mutex
	kept   map[holder]*kept
	spares map[home]*spareSlot
}

// New returns a pool that keeps no stream once ctx has ended.
func New(ctx context.Context, peers *peers.Peers, owners *owners.Owners) *Pool {
	return &Pool{
		peers: peers, owners: owners, pauses: &pausing.Watch{Policy: peers.Policy}, serving: ctx, results: budget.New(resultBudget),
		kept: map[holder]*kept{}, spares: map[home]*spareSlot{},
	}
}

// Do sends a call, once. A large reply counts against the gateway's memory until ctx ends.
func (p *Pool) Do(ctx context.Context, call Call) flight.Outcome {
	definition := call.Server.Definition
	call.Sent.Kept = call.Listens || serverdef.Kept(definition)
	switch {
	case call.Sent.Kept:
		return p.doKept(ctx, call)
	case definition.Spare && call.Sent.Listing == "":
		return p.doWithSpare(ctx, call)
	}
	own := p.newStream(ctx, call)
	defer own.close()
	return own.do(ctx, call)
}

// follow returns once a stream's server, secrets or task are known to be other than they were, once the token of the call
// that opened it no longer stands, or when ctx ends.
func (p *Pool) follow(ctx context.Context, s *stream, credential string, tool *registryv1.Tool) {
	p.peers.Follow(ctx, credential, func(ctx context.Context) error {
		if err := p.checkTarget(ctx, s); err != nil || s.principal.Run == "" || tool == nil {
			return err
		}
		granted := &workflowv1.GrantedTool{Server: tool.Server, DefinitionDigest: tuning.GrantedDigest(s.server), Tool: tool.Name}
		standing, err := p.peers.Authority.GetStanding(ctx, &workflowv1.GetStandingRequest{Tool: granted})
		ownTask := func(binding *workflowv1.Binding) bool { return binding.Task == s.principal.Task }
		if err == nil && !slices.ContainsFunc(standing.Bindings, ownTask) {
			return peers.ErrEnough
		}
		return err
	})
}

func (p *Pool) checkTarget(ctx context.Context, s *stream) error {
	res, err := p.peers.Registry.GetServers(ctx, &registryv1.GetServersRequest{})
	if err != nil {
		return err
	}
	name := s.server.Definition.Name
	i := slices.IndexFunc(res.Servers, func(server *registryv1.PinnedServer) bool { return server.Definition.Name == name })
	if i < 0 || res.Servers[i].Drifted {
		return peers.ErrEnough
	}
	target, err := p.peers.PinnedTarget(ctx, res.Servers[i])
	if peers.NeedsOwnLogin(err) || err == nil && !sameTarget(target, s.target) {
		return peers.ErrEnough
	}
	return err
}
