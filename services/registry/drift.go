package registry

import (
	"context"
	"math"

	"connectrpc.com/connect/v2"

	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/registry/internal/difference"
	"github.com/sallyport-mcp/sallyport/services/registry/internal/likeness"
	"github.com/sallyport-mcp/sallyport/services/registry/internal/store"
)

// Compare returns the difference between a server's pin and the tools that it last showed, with those that wait.
func (s *Service) Compare(ctx context.Context, req *registryv1.CompareRequest) (*registryv1.CompareResponse, error) {
	server, err := findServer(ctx, s.store, req.Server)
	if err != nil || !server.Drifted && server.WaitingTools == 0 || req.ServerOnly {
		return &registryv1.CompareResponse{Server: server, Digest: server.GetToolsDigest()}, err
	}
	pinned, shown, err := pinAndDrift(ctx, s.store, server)
	if err != nil {
		return nil, err
	}
	next := pinned.next(shown, math.MaxInt64)
	comparer := likeness.For(server.Definition)
	res := &registryv1.CompareResponse{
		Server: server, Digest: next.offer(pinned), Tools: next.since(pinned), Warnings: next.warnings(pinned),
		Changes: difference.Between(comparer, pinned.tools, next.tools),
	}
	// A fresh session cannot show what a running one has changed. No pin accepts that, but the person must see why calls stopped.
	fresh := byName(next.tools)
	for _, tool := range pinned.waiting {
		if fresh[tool.Name] != nil && !comparer.Same(fresh[tool.Name], tool) {
			res.Changes = append(res.Changes, difference.Of(comparer, terms.ChangedInSession, fresh[tool.Name], tool))
		}
	}
	return res, s.withScopes(ctx, res.Tools)
}

// Pin accepts the tools that a server last showed, and those that wait.
func (s *Service) Pin(ctx context.Context, req *registryv1.PinRequest) (*registryv1.PinResponse, error) {
	res := &registryv1.PinResponse{}
	_, err := changeset.Run(ctx, s.Pool, "registry", false, func(set *changeset.Set) error {
		queries := store.New(set.Tx)
		server, err := findServer(ctx, queries, req.Server)
		if err != nil || !server.Drifted && server.WaitingTools == 0 && req.Catalog == nil {
			return err
		}
		if req.WaitingOnly && server.Drifted {
			return connect.Errorf(connect.CodeAborted, "%s has drifted meanwhile, so nothing was pinned", req.Server)
		}
		pinned, next, err := nextPin(ctx, queries, server, req)
		if err != nil {
			return err
		}
		changes := difference.Between(likeness.For(server.Definition), pinned.tools, next.tools)
		for _, change := range changes {
			change.Diff, change.Varies = "", nil
		}
		set.Did("server", req.Server, "pinned", &registryv1.CompareResponse{Changes: changes, Digest: next.offer(pinned)})
		res.ToolsDigest, res.Warnings, res.Pin = next.digest, next.warnings(pinned), next.number
		if err := queries.DeleteWaitingTools(ctx, store.DeleteWaitingToolsParams{Tenant: rpc.Tenant(ctx), Server: req.Server}); err != nil {
			return err
		}
		return next.save(ctx, queries)
	})
	return res, err
}

// nextPin returns a server's pin and the one that a request asks for, if that is what the person saw.
func nextPin(
	ctx context.Context, queries *store.Queries, server *registryv1.PinnedServer, req *registryv1.PinRequest,
) (pinned, next *pin, err error) {
	pinned, shown, err := pinAndDrift(ctx, queries, server)
	if err != nil {
		return nil, nil, err
	}
	var number int64 // a broker's first connect makes a first pin
	if server.ToolsDigest != "" {
		if number, err = queries.NextPin(ctx); err != nil {
			return nil, nil, err
		}
	}
	var newer *listing
	if req.Catalog != nil {
		newer = readCatalog(server.Definition, req.Catalog)
	}
	// Before a first pin there is nothing to have seen.
	first := server.ToolsDigest == "" && req.Digest == "" && newer != nil
	if first || server.ToolsDigest == "" && shown == nil {
		shown = newer
	}
	next = pinned.next(shown, number)
	if !first && next.offer(pinned) != req.Digest || newer != nil && next.hold(newer, false).drifted {
		return nil, nil, connect.Errorf(connect.CodeAborted,
			"the tools of %s are not the ones that you saw, so nothing was pinned; look again with: sallyport server diff %[1]s", req.Server)
	}
	if newer != nil {
		next.protocolVersion, next.instructions = req.Catalog.ProtocolVersion, req.Catalog.Instructions
	}
	return pinned, next, nil
}

// pinAndDrift returns a server's pin and, if it has drifted, what it last showed.
func pinAndDrift(ctx context.Context, queries *store.Queries, server *registryv1.PinnedServer) (*pin, *listing, error) {
	pinned, err := loadPin(ctx, queries, server.Definition, server)
	if err != nil {
		return nil, nil, err
	}
	shown, err := lastShown(ctx, queries, server)
	return pinned, shown, err
}
