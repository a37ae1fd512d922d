package chain

import (
	"context"
	"slices"
	"time"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/pauses"
	"github.com/sallyport-mcp/sallyport/services/policy/internal/rules"
)

// Callable returns those of a caller's tools that could pass the chain, with some arguments.
func Callable(ctx context.Context, caller *commonv1.Caller, req *policyv1.FilterCallableRequest, set *rules.Set) []*registryv1.Tool {
	closed := map[string]bool{}
	for _, server := range req.Servers {
		// A run reaches a broker's server through its mocks.
		outOfReach := caller.Kind != terms.Run && unreachable(caller, server.Definition) != nil
		closed[server.Definition.Name] = server.Drifted || outOfReach || pauses.Over(set.Pauses, caller, server.Definition.Name) != nil
	}
	return slices.DeleteFunc(req.Tools, func(tool *registryv1.Tool) bool {
		input := rules.Input{Tool: tool, Agent: agentName(caller), Run: caller.Run, Now: time.Now()}
		input.Person, input.Groups = caller.Person, caller.PersonGroups
		return closed[tool.Server] || !set.Callable(ctx, input)
	})
}
