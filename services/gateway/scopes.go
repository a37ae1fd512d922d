package gateway

import (
	"context"
	"fmt"
	"slices"

	"connectrpc.com/connect/v2"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/secretref"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/notify"
	"github.com/sallyport-mcp/sallyport/services/internal/scopes"
)

// readScopes returns the scopes that a request applies, and whether it prunes what has none. A scope's file alone never does.
func readScopes(req *gatewayv1.ApplyRequest) (_ *commonv1.Scoping, prune bool, _ error) {
	config, scoping := req.GetConfig(), &commonv1.Scoping{Scopes: req.Scopes, ByHand: req.ByHand}
	items := scopes.Items(config)
	if name := config.GetScope(); name != "" {
		if len(req.Scopes) > 0 {
			return nil, false, connect.NewError(connect.CodeInvalidArgument, "give config.scope or scopes, not both")
		}
		if config.SignOn != nil {
			return nil, false, rpc.Refuse([]*commonv1.Problem{{Path: "sign_on", Message: scopes.NoSignOn}})
		}
		scoping.Scopes = []*commonv1.Scope{{Name: name, Items: items}}
	}
	for _, scope := range req.Scopes {
		for _, item := range scope.Items {
			if !slices.Contains(items, item) {
				return nil, false, connect.Errorf(connect.CodeInvalidArgument, "the scope %s lists %q, which is not in config", scope.Name, item)
			}
		}
	}
	return scoping, req.Prune && !scopes.OnlyScoped(config, req.Scopes), nil
}

// referencedSecrets names the secrets that channels and sign_on refer to once the configuration is applied.
func (a *applying) referencedSecrets(ctx context.Context) ([]string, error) {
	referenced := secretref.Find(a.people.SignOn.GetClientSecret())
	for _, channel := range a.channels.Channels {
		referenced = append(referenced, notify.References(channel)...)
	}
	// Nothing else removes a secret that it does not name.
	if !a.people.Prune && len(a.people.Scoping.Scopes) == 0 {
		return referenced, nil
	}
	stored, err := a.peers.Notices.GetChannels(ctx, &auditv1.GetChannelsRequest{WithScopes: true})
	if err != nil {
		return nil, fmt.Errorf("reading the channels: %w", err)
	}
	configured := changeset.Names(a.channels.Channels)
	for _, status := range stored.Channels {
		dropped := scopes.Drops(a.channels, status.Scope) && rpc.Caller(ctx).GetScope() == ""
		if !dropped && !slices.Contains(configured, status.Channel.Name) {
			referenced = append(referenced, notify.References(status.Channel)...)
		}
	}
	if a.people.Prune || a.people.SignOn != nil {
		return referenced, nil
	}
	signOn, err := a.peers.SignOn(ctx, rpc.Tenant(ctx))
	return append(referenced, secretref.Find(signOn.GetClientSecret())...), err
}
