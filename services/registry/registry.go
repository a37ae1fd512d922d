// Package registry owns servers, their pinned tools, and secrets under a key that only it holds. It calls no other service.
package registry

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"math"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"
	"github.com/jackc/pgx/v5/pgxpool"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1/registryv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/exposed"
	"github.com/sallyport-mcp/sallyport/pkg/netguard"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/seal"
	"github.com/sallyport-mcp/sallyport/pkg/suggest"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/alias"
	"github.com/sallyport-mcp/sallyport/services/registry/internal/store"
)

// Migrations builds the schema "registry".
//
//go:embed migrations
var Migrations embed.FS

// toolPageSize is large because many MCP clients read only the first page of a list.
const toolPageSize = 2000

// Config is what the service needs.
type Config struct {
	Pool *pgxpool.Pool
	// Keys encrypt secrets. The first is the master key.
	Keys  seal.Ring
	Vault *Vault
	// Private is where tenants' authorization servers may be, beside public addresses.
	Private netguard.Tenants
}

// Service implements the registry RPCs.
type Service struct {
	Config
	store    *store.Queries
	renewals renewals
}

// Register adds the service to a server.
func Register(server *connect.Server, config Config) {
	service := &Service{Config: config, store: store.New(config.Pool)}
	registryv1connect.RegisterRegistryServiceHandler(server, service)
	registryv1connect.RegisterServerServiceHandler(server, service)
	registryv1connect.RegisterSecretServiceHandler(server, service)
	registryv1connect.RegisterServerLoginServiceHandler(server, service)
}

// Resolve finds a tool by its alias, or by its server and its own name.
func (s *Service) Resolve(ctx context.Context, req *registryv1.ResolveRequest) (*registryv1.ResolveResponse, error) {
	name := req.Name
	if req.Server != "" {
		name = alias.For(req.Server, req.Name)
	} else if !alias.Valid(name) {
		return &registryv1.ResolveResponse{}, nil
	}
	row, err := s.store.Resolve(ctx, store.ResolveParams{Tenant: rpc.Tenant(ctx), Alias: name})
	if err != nil && !postgres.Missing(err) {
		return nil, err
	}
	if postgres.Missing(err) || req.Server != "" && (row.RegistryTool.Server != req.Server || row.RegistryTool.Name != req.Name) {
		return &registryv1.ResolveResponse{}, nil
	}
	definition, err := postgres.Message[registryv1.Server](row.Definition)
	tool := describeTool(row.RegistryTool)
	tool.Scope = row.Scope
	return &registryv1.ResolveResponse{
		Tool: tool,
		Server: &registryv1.PinnedServer{
			Definition: definition, DefinitionDigest: row.DefinitionDigest,
			ProtocolVersion: row.ProtocolVersion, Apps: row.Apps, ToolsDigest: row.ToolsDigest, Drifted: row.Drifted,
			StartFailedAt: postgres.Timestamp(row.StartFailedAt), GrantedAs: readGrantedAs(row.GrantedAs, row.DefinitionDigest),
		},
	}, err
}

// ListTools returns a page of pinned tools, by server and then in the server's own order.
func (s *Service) ListTools(ctx context.Context, req *registryv1.ListToolsRequest) (*registryv1.ListToolsResponse, error) {
	page := store.ListToolsParams{Tenant: rpc.Tenant(ctx), Servers: req.Servers, NamesOnly: req.NamesOnly, PageSize: toolPageSize}
	if req.PageToken != "" {
		if _, err := fmt.Sscanf(printable.Line(req.PageToken), "%d:%s", &page.AfterPosition, &page.AfterServer); err != nil {
			return nil, connect.NewError(connect.CodeInvalidArgument, "the cursor is not from this list")
		}
	}
	rows, err := s.store.ListTools(ctx, page)
	res := &registryv1.ListToolsResponse{}
	for _, row := range rows {
		res.Tools = append(res.Tools, describeTool(store.RegistryTool(row)))
	}
	if len(rows) == toolPageSize {
		last := rows[len(rows)-1]
		res.NextPageToken = fmt.Sprintf("%d:%s", last.Position, last.Server)
	}
	return res, cmp.Or(err, s.withScopes(ctx, res.Tools))
}

// GetServers returns the servers that the caller may list.
func (s *Service) GetServers(ctx context.Context, _ *registryv1.GetServersRequest) (*registryv1.GetServersResponse, error) {
	servers, err := loadServers(ctx, s.store)
	hidden := func(server *registryv1.PinnedServer) bool { return !mayList(rpc.Caller(ctx), server.Definition) }
	return &registryv1.GetServersResponse{Servers: slices.DeleteFunc(servers, hidden)}, err
}

// ListServers summarizes the servers that the caller may list. It shows no command, URL, environment or header.
func (s *Service) ListServers(ctx context.Context, _ *registryv1.ListServersRequest) (*registryv1.ListServersResponse, error) {
	servers, err := s.shown(ctx)
	res := &registryv1.ListServersResponse{}
	for _, server := range servers {
		summary, err := s.summarize(ctx, server)
		if err != nil {
			return nil, err
		}
		res.Servers = append(res.Servers, summary)
	}
	return res, err
}

func (s *Service) summarize(ctx context.Context, server *registryv1.PinnedServer) (*registryv1.ServerSummary, error) {
	summary := &registryv1.ServerSummary{
		Name: server.Definition.Name, Kind: "launched", State: "pinned", Tools: server.ToolCount, Tags: server.Definition.Tags,
		ProtocolVersion: server.ProtocolVersion, DefinitionDigest: server.DefinitionDigest, WaitingTools: server.WaitingTools,
		PerUser: server.Definition.PerUser,
	}
	switch {
	case server.Definition.Url != "":
		summary.Kind = "remote"
	case server.Definition.Script != nil:
		summary.Kind = "script"
	case server.Definition.Broker:
		summary.Kind = terms.Broker
	}
	if server.ToolsDigest == "" {
		summary.State = "unconnected"
	}
	if server.Drifted {
		summary.State = terms.Drifted
	}
	if err := s.addHealth(ctx, summary, server); err != nil {
		return nil, err
	}
	waits, err := s.awaitsLogin(ctx, s.store, server.Definition)
	if summary.PerUser {
		waits = server.ToolsDigest == ""
	}
	if waits {
		summary.State = "logged_out"
	}
	return summary, err
}

// GetServer returns a server as its admins see it.
func (s *Service) GetServer(ctx context.Context, req *registryv1.GetServerRequest) (*registryv1.GetServerResponse, error) {
	server, err := s.visible(ctx, req.Name)
	if err != nil {
		return nil, err
	}
	summary, err := s.summarize(ctx, server)
	if err != nil {
		return nil, err
	}
	seen, err := s.store.GetObservations(ctx, store.GetObservationsParams{Tenant: rpc.Tenant(ctx), Name: req.Name})
	return &registryv1.GetServerResponse{
		Summary: summary, Definition: server.Definition, StartFailure: string(seen.StartFailure), StartFailedAt: postgres.Timestamp(seen.StartFailedAt),
	}, err
}

// GetPinnedTools returns one server's tools as they were pinned.
func (s *Service) GetPinnedTools(ctx context.Context, req *registryv1.GetPinnedToolsRequest) (*registryv1.GetPinnedToolsResponse, error) {
	if _, err := s.visible(ctx, req.Name); err != nil {
		return nil, err
	}
	tools, err := loadTools(ctx, s.store, req.Name)
	res := &registryv1.GetPinnedToolsResponse{}
	for _, tool := range tools {
		if !exposed.IsStandIn(tool.Name) {
			res.Tools = append(res.Tools, strings.ToValidUTF8(string(tool.Definition), "\uFFFD"))
		}
	}
	return res, err
}

// visible finds a server that the caller may list.
func (s *Service) visible(ctx context.Context, name string) (*registryv1.PinnedServer, error) {
	servers, err := s.shown(ctx)
	if err != nil {
		return nil, err
	}
	return named(servers, name)
}

func findServer(ctx context.Context, queries *store.Queries, name string) (*registryv1.PinnedServer, error) {
	servers, err := loadServers(ctx, queries)
	if err != nil {
		return nil, err
	}
	return named(servers, name)
}

func named(servers []*registryv1.PinnedServer, name string) (*registryv1.PinnedServer, error) {
	var names []string
	for _, server := range servers {
		if server.Definition.Name == name {
			return server, nil
		}
		names = append(names, server.Definition.Name)
	}
	return nil, connect.Errorf(connect.CodeNotFound, "there is no server named %q; %s", name, suggest.Instead(name, names))
}

func mayList(caller *commonv1.Caller, server *registryv1.Server) bool {
	switch {
	case caller.Kind == terms.Agent:
		return slices.Contains(caller.Servers, server.Name) && server.Broker == (caller.Broker != "")
	case caller.Role == terms.Member:
		return !slices.ContainsFunc(server.Tags, func(tag string) bool { return !slices.Contains(caller.Groups, tag) })
	}
	return true
}

func loadServers(ctx context.Context, queries *store.Queries) ([]*registryv1.PinnedServer, error) {
	rows, err := queries.ListServers(ctx, rpc.Tenant(ctx))
	if err != nil {
		return nil, err
	}
	servers := make([]*registryv1.PinnedServer, len(rows))
	for i, row := range rows {
		definition, err := postgres.Message[registryv1.Server](row.Definition)
		if err != nil {
			return nil, err
		}
		servers[i] = &registryv1.PinnedServer{
			Definition: definition, DefinitionDigest: row.DefinitionDigest, ProtocolVersion: row.ProtocolVersion, Apps: row.Apps,
			Instructions: string(row.Instructions), ToolCount: row.ToolCount, ToolsDigest: row.ToolsDigest, Drifted: row.Drifted, Pin: row.Pin,
			WaitingTools: row.WaitingTools, StartFailedAt: postgres.Timestamp(row.StartFailedAt),
			GrantedAs: readGrantedAs(row.GrantedAs, row.DefinitionDigest),
		}
	}
	return servers, nil
}

// readGrantedAs returns nil unless the column was written for this definition. An earlier release edits a server and leaves it.
func readGrantedAs(column []byte, definitionDigest string) *registryv1.GrantedAs {
	grantedAs, err := postgres.Message[registryv1.GrantedAs](column)
	if err != nil || grantedAs.GetDefinitionDigest() != definitionDigest {
		return nil
	}
	return grantedAs
}

// loadTools returns every pinned tool of some servers.
func loadTools(ctx context.Context, queries *store.Queries, servers ...string) ([]*registryv1.Tool, error) {
	rows, err := queries.ListTools(ctx, store.ListToolsParams{Tenant: rpc.Tenant(ctx), Servers: servers, PageSize: math.MaxInt32})
	tools := make([]*registryv1.Tool, len(rows))
	for i, row := range rows {
		tools[i] = describeTool(store.RegistryTool(row))
	}
	return tools, err
}

func describeTool(row store.RegistryTool) *registryv1.Tool {
	return &registryv1.Tool{
		Server: row.Server, Name: row.Name, Alias: row.Alias, Definition: row.Definition, Digest: row.Digest, ChangedPin: row.ChangedPin, AddedPin: row.AddedPin,
		SessionOnly: row.SessionOnly,
	}
}
