package brokers

import (
	"context"
	"fmt"

	"connectrpc.com/connect/v2"

	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

// selfServed reports whether a member has enrolled the calling broker. Everybody shares the server's pin,
// so such a broker is held to it, and can neither change it nor make the server drift.
func selfServed(ctx context.Context) bool { return rpc.Caller(ctx).TokenOrigin == terms.SelfService }

func (s Service) holdToPin(
	ctx context.Context, server *registryv1.PinnedServer, catalog *registryv1.Catalog, midSession bool,
) (*registryv1.ToolVerdict, error) {
	res, err := s.Peers.Registry.Observe(ctx, &registryv1.ObserveRequest{
		Server: server.Definition.Name, DefinitionDigest: server.DefinitionDigest, ToolsDigest: server.ToolsDigest,
		Catalog: catalog, MidSession: midSession, Tolerant: true, DryRun: true,
	})
	if err != nil {
		return nil, fmt.Errorf("comparing a broker's tools with the pin: %w", err)
	}
	return res.Verdict, nil
}

// connectToPin spends the code only on a server that has the pinned tools.
func (s Service) connectToPin(
	ctx context.Context, server *registryv1.PinnedServer, req *gatewayv1.ConnectRequest,
) (*gatewayv1.ConnectResponse, error) {
	name := server.Definition.Name
	if server.ToolsDigest == "" || server.Drifted {
		return nil, connect.Errorf(connect.CodeFailedPrecondition,
			"an admin must first pin the tools of %s, by connecting it once; your code is still good", name)
	}
	verdict, err := s.holdToPin(ctx, server, req.Catalog, false)
	if err != nil {
		return nil, err
	}
	if !verdict.Accepted {
		return nil, connect.Errorf(connect.CodeFailedPrecondition,
			"this server's tools are not those pinned for %s; run the version that an admin has pinned, and use your code again", name)
	}
	token, err := s.Peers.Identity.RedeemCode(ctx, &identityv1.RedeemCodeRequest{Replaces: req.Replaces})
	if err != nil {
		return nil, err
	}
	return &gatewayv1.ConnectResponse{Token: token.Token, TokenId: token.Id, Difference: &gatewayv1.Difference{Digest: server.ToolsDigest}}, nil
}
