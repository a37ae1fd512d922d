package endpoint

import (
	"context"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/exposed"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/pipeline"
	"github.com/sallyport-mcp/sallyport/services/internal/mcpwire"
)

// through takes a request about a resource or a prompt through the chain, as a call to the tool that stands for it.
func (e *Endpoint) through(
	ctx context.Context, origin pipeline.Origin, standIn string, arguments rawjson.Object, ref string,
) (*commonv1.Reply, error) {
	server, refusal := e.serverOf(ctx, origin, standIn, arguments)
	if refusal != nil {
		return refusal, nil
	}
	call := pipeline.Request{Origin: origin, Server: server, Name: standIn, Arguments: arguments.Bytes(), ApprovalRef: ref}
	return e.Pipeline.Call(ctx, call)
}

// pick returns those of some members that an object has.
func pick(object rawjson.Object, names ...string) rawjson.Object {
	picked := rawjson.Object{}
	for _, name := range names {
		if value := object[name]; value != nil && string(value) != "null" {
			picked[name] = value
		}
	}
	return picked
}

func (e *Endpoint) readResource(ctx context.Context, x *exchange, _ mcpwire.Connection) (*commonv1.Reply, error) {
	return e.through(ctx, x.origin, exposed.ReadResource, pick(x.Params, "uri"), x.Meta.String(approvalRefKey))
}

func (e *Endpoint) getPrompt(ctx context.Context, x *exchange, _ mcpwire.Connection) (*commonv1.Reply, error) {
	return e.through(ctx, x.origin, exposed.GetPrompt, pick(x.Params, "name", "arguments"), x.Meta.String(approvalRefKey))
}

func (e *Endpoint) complete(ctx context.Context, x *exchange, _ mcpwire.Connection) (*commonv1.Reply, error) {
	about, completion := x.Params.Object("ref"), pick(x.Params, "argument", "context")
	switch about.String("type") {
	case "ref/prompt":
		return e.through(ctx, x.origin, exposed.GetPrompt, pick(about, "name").Set("complete", completion), "")
	case "ref/resource":
		return e.through(ctx, x.origin, exposed.ReadResource, pick(about, "uri").Set("complete", completion), "")
	}
	return invalidParams("a completion needs a ref to a prompt or a resource"), nil
}

func exposing(servers []*registryv1.PinnedServer, feature string) []*registryv1.PinnedServer {
	return slices.DeleteFunc(slices.Clone(servers), func(server *registryv1.PinnedServer) bool {
		return !slices.Contains(server.Definition.Expose, feature)
	})
}

// serverOf finds the one server that has a resource or a prompt.
func (e *Endpoint) serverOf(
	ctx context.Context, origin pipeline.Origin, standIn string, arguments rawjson.Object,
) (server string, refusal *commonv1.Reply) {
	servers, err := e.servers(ctx, origin.Scope)
	if err != nil {
		return "", serviceError(err)
	}
	uri := arguments.String("uri")
	if standIn == exposed.ReadResource {
		servers = e.withResource(ctx, origin, exposing(servers, exposed.Resources), uri)
	} else {
		servers = e.withPrompt(ctx, origin, exposing(servers, exposed.Prompts), arguments)
	}
	missing := jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "no server here exposes that"}
	if len(servers) == 1 {
		return servers[0].Definition.Name, nil
	} else if len(servers) > 1 {
		missing.Message = "several servers have that; ask one of them at /mcp/SERVER"
	}
	if standIn == exposed.ReadResource {
		missing.Data = rawjson.Object{}.Set("uri", uri).Bytes()
	}
	return "", &commonv1.Reply{Error: rawjson.Marshal(missing)}
}

// withPrompt returns the servers that may have a prompt. If that is one, it gives the prompt the name that it has there.
func (e *Endpoint) withPrompt(
	ctx context.Context, origin pipeline.Origin, servers []*registryv1.PinnedServer, arguments rawjson.Object,
) []*registryv1.PinnedServer {
	if origin.Scope != "" {
		return servers
	}
	name := arguments.String("name")
	servers = slices.DeleteFunc(servers, func(server *registryv1.PinnedServer) bool { return !strings.HasPrefix(name, promptPrefix(server)) })
	if len(servers) > 1 {
		servers = e.having(ctx, origin, servers, "prompts/list", func(prompt rawjson.Object) bool { return prompt.String("name") == name })
	}
	if len(servers) == 1 {
		arguments.Set("name", strings.TrimPrefix(name, promptPrefix(servers[0])))
	}
	return servers
}

// withResource returns those of several servers that list a resource or, failing that, a template for it. A lone server is not asked.
func (e *Endpoint) withResource(
	ctx context.Context, origin pipeline.Origin, servers []*registryv1.PinnedServer, uri string,
) []*registryv1.PinnedServer {
	if len(servers) <= 1 {
		return servers
	}
	found := e.having(ctx, origin, servers, "resources/list", func(resource rawjson.Object) bool { return resource.String("uri") == uri })
	if len(found) > 0 {
		return found
	}
	return e.having(ctx, origin, servers, "resources/templates/list", func(template rawjson.Object) bool {
		fixed, _, _ := strings.Cut(template.String("uriTemplate"), "{")
		return strings.HasPrefix(uri, fixed)
	})
}

func (e *Endpoint) having(
	ctx context.Context, origin pipeline.Origin, servers []*registryv1.PinnedServer, method string, fits func(rawjson.Object) bool,
) (found []*registryv1.PinnedServer) {
	lists, _ := e.gather(ctx, origin, servers, method)
	for i, items := range lists {
		if slices.ContainsFunc(items, fits) {
			found = append(found, servers[i])
		}
	}
	return found
}
