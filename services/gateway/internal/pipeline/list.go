package pipeline

import (
	"context"
	"errors"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	proxyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/exposed"
	"github.com/sallyport-mcp/sallyport/pkg/ids"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/upstream"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/peers"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/streams"
	"github.com/sallyport-mcp/sallyport/services/internal/flight"
	"github.com/sallyport-mcp/sallyport/services/internal/pauses"
	"github.com/sallyport-mcp/sallyport/services/internal/resultfilter"
)

// List asks a server that the caller may list for a page of its resources or prompts or, until ctx ends, for word of their changes.
// Listing is not a call: it is not judged, and leaves no row. hear may be nil.
func (p *Pipeline) List(
	ctx context.Context, origin Origin, server *registryv1.PinnedServer, method string, params rawjson.Object, hear func(*commonv1.Message),
) (*commonv1.Reply, error) {
	caller, definition := rpc.Caller(ctx), server.Definition
	if server.Drifted {
		return nil, errors.New(serverdef.Drift(definition))
	}
	paused, err := p.Peers.Policy.GetPauses(ctx, &policyv1.GetPausesRequest{})
	if err != nil {
		return nil, errors.New(reasonFor(ctx, err))
	}
	if pause := pauses.Over(paused.Pauses, caller, definition.Name); pause != nil {
		return nil, errors.New(pauses.Refusal(pause))
	}
	if definition.Broker && caller.Broker == definition.Name {
		return permitReply(&gatewayv1.Permit{Listing: method, Arguments: params.Bytes(), ToolsDigest: server.ToolsDigest}), nil
	}
	target, err := p.Peers.PinnedTarget(ctx, server)
	if peers.NeedsOwnLogin(err) {
		return nil, errors.New("it needs the own login of " + caller.Person + ", at " + p.loginURL(ctx, definition.Name))
	} else if err != nil {
		return nil, errors.New(reasonFor(ctx, err))
	}
	send := func(ctx context.Context, hearing upstream.Caller) flight.Outcome {
		return p.Proxy.Do(ctx, streams.Call{
			ID: ids.Ordered(), Server: server, Target: target, Caller: hearing,
			Listens: method == exposed.Listen, Credential: origin.Credential,
			Sent: &proxyv1.Call{Principal: principal(caller, ""), Listing: method, Arguments: params.Bytes(), Trace: carried(ctx)},
		})
	}
	outcome := p.tower.Follow(ctx, hear, send)
	if outcome.Failure != nil {
		return nil, errors.New(outcome.Failure.Reason)
	}
	return resultfilter.Apply(resultfilter.Call{Server: definition}, outcome.Reply), nil
}
