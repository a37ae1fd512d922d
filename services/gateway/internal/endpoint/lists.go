package endpoint

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/exposed"
	"github.com/sallyport-mcp/sallyport/pkg/mcpreply"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/pkg/toolschema"
	"github.com/sallyport-mcp/sallyport/pkg/upstream"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/pipeline"
)

const (
	// gatherTimeout is how long one server can hold up a list of several.
	gatherTimeout = 5 * time.Second
	maxPages      = 100
	// leftOutKey names, in the _meta of a list of several servers, those that are missing from it and why.
	leftOutKey = "sallyport/left_out"
)

// listTools shows tools whatever the rules say of them: listing is not a call.
func (e *Endpoint) listTools(ctx context.Context, x *exchange, cursor string) *commonv1.Reply {
	servers, err := e.servers(ctx, x.origin.Scope)
	if err != nil {
		return serviceError(err)
	}
	var names []string
	for _, server := range servers {
		names = append(names, server.Definition.Name)
	}
	page, err := e.Peers.Registry.ListTools(ctx, &registryv1.ListToolsRequest{Servers: names, PageToken: cursor})
	if err != nil {
		return serviceError(err)
	}
	tools := []json.RawMessage{}
	for _, tool := range page.Tools {
		name := pipeline.NameAt(x.origin.Scope, tool)
		if _, shadowed := builtinFor(x.caller, name); shadowed || exposed.IsStandIn(tool.Name) {
			continue
		}
		if name != tool.Name {
			fields, _ := rawjson.ParseObject(tool.Definition) // a pinned definition is an object
			// The list has several servers' tools, and one's sloppy schema must not make a client turn down the others.
			fields[toolschema.Input] = toolschema.Listable(fields[toolschema.Input])
			tool.Definition = fields.Set("name", name).Bytes()
		}
		tools = append(tools, tool.Definition)
	}
	for _, tool := range builtins {
		if cursor == "" && tool.offeredTo(x.caller) {
			tools = append(tools, tool.definition)
		}
	}
	result := rawjson.Object{}.Set("tools", tools)
	if page.NextPageToken != "" {
		result.Set("nextCursor", page.NextPageToken)
	}
	return &commonv1.Reply{Result: result.Bytes()}
}

// servers returns those that the caller may list at this URL. A run that has ended has none.
func (e *Endpoint) servers(ctx context.Context, scope string) ([]*registryv1.PinnedServer, error) {
	if rpc.Caller(ctx).Kind == terms.Run {
		standing, err := e.Peers.Authority.GetStanding(ctx, &workflowv1.GetStandingRequest{})
		if err != nil || standing.Run.GetState() != terms.InProgress {
			return nil, err
		}
	}
	res, err := e.Peers.Registry.GetServers(ctx, &registryv1.GetServersRequest{})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(res.Servers, func(server *registryv1.PinnedServer) bool {
		return scope != "" && server.Definition.Name != scope
	}), nil
}

// members names the member that holds each list's items.
var members = map[string]string{"resources/list": "resources", "resources/templates/list": "resourceTemplates", "prompts/list": "prompts"}

func promptPrefix(server *registryv1.PinnedServer) string { return server.Definition.Name + "__" }

// listExposed lists resources, templates or prompts. They are not pinned, so the servers are asked.
// One server's pages pass as they are; the lists of several come as one, without those that do not answer.
func (e *Endpoint) listExposed(ctx context.Context, origin pipeline.Origin, method, cursor string) *commonv1.Reply {
	servers, err := e.servers(ctx, origin.Scope)
	if err != nil {
		return serviceError(err)
	}
	servers = exposing(servers, exposed.Lists[method])
	if origin.Scope == "" || len(servers) == 0 {
		lists, leftOut := e.gather(ctx, origin, servers, method)
		result := rawjson.Object{}.Set(members[method], append([]rawjson.Object{}, slices.Concat(lists...)...))
		if len(leftOut) > 0 {
			result.Set("_meta", rawjson.Object{}.Set(leftOutKey, leftOut))
		}
		return &commonv1.Reply{Result: result.Bytes()}
	}
	params := rawjson.Object{}
	if cursor != "" {
		params.Set("cursor", cursor)
	}
	reply, err := e.Pipeline.List(ctx, origin, servers[0], method, params, nil)
	if err != nil {
		return mcpreply.ProtocolError(jsonrpc.CodeInternalError, "the server could not be listed: "+err.Error())
	}
	return reply
}

// gather returns each server's items, as /mcp names them, and by name why a server has none there.
func (e *Endpoint) gather(
	ctx context.Context, origin pipeline.Origin, servers []*registryv1.PinnedServer, method string,
) (lists [][]rawjson.Object, leftOut map[string]string) {
	ctx, cancel := context.WithTimeout(ctx, gatherTimeout)
	defer cancel()
	lists, leftOut = make([][]rawjson.Object, len(servers)), map[string]string{}
	var asking sync.WaitGroup
	var noting sync.Mutex
	for i, server := range servers {
		asking.Go(func() {
			var err error
			lists[i], err = e.everyPage(ctx, origin, server, method)
			if err != nil && ctx.Err() != nil {
				err = fmt.Errorf("it did not answer within the limit of %s; /mcp/%s waits for it", gatherTimeout, server.Definition.Name)
			}
			if err != nil {
				slog.WarnContext(ctx, "a server is left out of a list", "server", server.Definition.Name, "method", method, "error", err)
				noting.Lock()
				defer noting.Unlock()
				leftOut[server.Definition.Name] = err.Error()
			}
			for _, item := range lists[i] {
				if exposed.Lists[method] == exposed.Prompts {
					item.Set("name", promptPrefix(server)+item.String("name"))
				}
			}
		})
	}
	asking.Wait()
	return lists, leftOut
}

func (e *Endpoint) everyPage(
	ctx context.Context, origin pipeline.Origin, server *registryv1.PinnedServer, method string,
) ([]rawjson.Object, error) {
	listed, err := upstream.Pages{
		Member: members[method],
		Fetch: func(params rawjson.Object) (rawjson.Object, error) {
			reply, err := e.Pipeline.List(ctx, origin, server, method, params, nil)
			switch {
			case err != nil:
				return nil, err
			case reply.Error != nil && errorCode(reply) == jsonrpc.CodeMethodNotFound && params["cursor"] == nil:
				return rawjson.Object{members[method]: []byte("[]")}, nil
			case reply.Error != nil:
				return nil, upstream.ErrRefused
			}
			return rawjson.ParseObject(reply.Result)
		},
		Check: func(pages, _, _ int) error {
			if pages > maxPages {
				return fmt.Errorf("its list is over the limit of %d pages", maxPages)
			}
			return nil
		},
	}.All()
	var items []rawjson.Object
	for _, raw := range listed {
		if item, err := rawjson.ParseObject(raw); err == nil {
			items = append(items, item)
		}
	}
	return items, err
}
