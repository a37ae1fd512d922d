// Package pausing is the gateway's side of a pause: the API that makes one, and the watch that ends what is running under it.
package pausing

import (
	"context"
	"fmt"
	"slices"

	"connectrpc.com/connect/v2"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1/identityv1connect"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/suggest"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/peers"
)

// Service implements PauseService.
type Service struct{ Peers *peers.Peers }

// Pause saves the pause, from when on no allowed row gets into the log. It then waits for those that were being committed.
func (s Service) Pause(ctx context.Context, req *gatewayv1.PauseRequest) (*gatewayv1.PauseResponse, error) {
	asked := &policyv1.Pause{Agent: req.GetAgent(), Server: req.GetServer(), Reason: req.Reason}
	if err := s.checkName(ctx, asked); err != nil {
		return nil, err
	}
	res, err := s.Peers.Policy.SetPause(ctx, &policyv1.SetPauseRequest{Pause: asked})
	if err != nil {
		return nil, fmt.Errorf("saving the pause: %w", err)
	}
	if _, err := s.Peers.Audit.AwaitAppends(ctx, &auditv1.AwaitAppendsRequest{}); err != nil {
		return nil, connect.NewError(connect.CodeUnavailable,
			"the pause is in force for new calls, but one that was already being committed may still run; pause again to wait for it")
	}
	same := func(pause *policyv1.Pause) bool { return pause.Agent == asked.Agent && pause.Server == asked.Server }
	return &gatewayv1.PauseResponse{Pause: res.Pauses[slices.IndexFunc(res.Pauses, same)]}, nil
}

// checkName keeps a slip of the finger from passing for a stop.
func (s Service) checkName(ctx context.Context, pause *policyv1.Pause) error {
	if pause.Server != "" {
		_, err := s.Peers.Registry.Compare(ctx, &registryv1.CompareRequest{Server: pause.Server, ServerOnly: true})
		return err
	}
	if pause.Agent == "" {
		return nil
	}
	listed, err := identityv1connect.NewDirectoryServiceClient(s.Peers.Client("identity")).ListAgents(ctx, &identityv1.ListAgentsRequest{})
	if err != nil {
		return fmt.Errorf("listing the agents: %w", err)
	}
	if names := changeset.Names(listed.Agents); !slices.Contains(names, pause.Agent) {
		return connect.Errorf(connect.CodeNotFound, "there is no agent named %q; %s", pause.Agent, suggest.Instead(pause.Agent, names))
	}
	return nil
}

// Unpause takes any name, since what was paused may have been removed.
func (s Service) Unpause(ctx context.Context, req *gatewayv1.UnpauseRequest) (*gatewayv1.UnpauseResponse, error) {
	asked := &policyv1.Pause{Agent: req.GetAgent(), Server: req.GetServer(), Reason: req.Reason}
	res, err := s.Peers.Policy.SetPause(ctx, &policyv1.SetPauseRequest{Pause: asked, Lift: true})
	return &gatewayv1.UnpauseResponse{Lifted: res.GetChanged(), Remaining: res.GetPauses()}, err
}
