package registry

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/exposed"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/plans"
	"github.com/sallyport-mcp/sallyport/services/internal/scopes"
	"github.com/sallyport-mcp/sallyport/services/internal/tuning"
	"github.com/sallyport-mcp/sallyport/services/registry/internal/definition"
	"github.com/sallyport-mcp/sallyport/services/registry/internal/store"
)

// Apply saves secrets and servers, and pins the new servers.
func (s *Service) Apply(ctx context.Context, req *registryv1.ApplyRequest) (res *registryv1.ApplyResponse, err error) {
	res = &registryv1.ApplyResponse{Definitions: map[string]string{}}
	res.Report, err = scopes.Run(ctx, s.Pool, "registry", req, func(set *changeset.Set, ledger *scopes.Ledger) error {
		set.Expect(req.Versions)
		queries := store.New(set.Tx)
		servers, err := loadServers(ctx, queries)
		if err != nil {
			return err
		}
		configured, leaving, referenced := changeset.Names(req.Servers), map[string]bool{}, slices.Clone(req.Referenced)
		for _, server := range servers {
			switch name := server.Definition.Name; {
			case slices.Contains(configured, name):
			case ledger.Drops("server", name) || changeset.Removes(req.Remove, "server", name):
				leaving[name] = true
			default:
				referenced = append(referenced, references(server.Definition)...)
			}
		}
		secrets, err := s.applySecrets(ctx, set, ledger, req, referenced)
		if err != nil {
			return err
		}
		res.Secrets = secrets
		stored := map[string]*registryv1.PinnedServer{}
		for _, server := range servers {
			name := server.Definition.Name
			res.Pin = max(res.Pin, server.Pin)
			if leaving[name] {
				ledger.Release("server", name)
				if err := removeServer(ctx, set, server.Definition); err != nil {
					return err
				}
				res.Removed = append(res.Removed, &registryv1.Server{Name: name, Generation: server.Definition.Generation})
				continue
			}
			stored[name], res.Definitions[name] = server, tuning.GrantedDigest(server)
		}
		res.Generations, err = generations(ctx, queries, configured)
		if err != nil {
			return err
		}
		for path, server := range changeset.Each(set, "servers", req.Servers) {
			server.Generation = res.Generations[server.Name]
			ledger.Claim(path, "server", server.Name, stored[server.Name] != nil)
			catalog, err := catalogFor(server, req.Catalogs)
			if err != nil {
				set.Problem(path+".tools_file", "%s", err)
			}
			definition.Normalize(server)
			for field, problem := range definition.Check(server, secrets) {
				set.Problem(path+field, "%s", problem)
			}
			old, digest := stored[server.Name], serverdef.Digest(server)
			confineServer(ctx, set, ledger, path, old.GetDefinition(), server, secrets)
			unreachable, err := s.awaitsLogin(ctx, queries, server)
			switch {
			case err != nil:
				return err
			case unreachable && !server.PerUser:
				set.Warn(path, "%s takes no calls until an admin has run: sallyport server login %[1]s", server.Name)
			case unreachable && old.GetToolsDigest() == "" && catalog == nil:
				set.Warn(path, "%s has no tools until an admin pins them with their own login: sallyport server login %[1]s", server.Name)
			}
			unreachable = unreachable || server.Broker
			if unreachable && catalog == nil && digest != old.GetDefinitionDigest() {
				if catalog, err = standingCatalog(ctx, queries, old); err != nil {
					return err
				}
			}
			next := &registryv1.PinnedServer{Definition: server, DefinitionDigest: digest}
			if req.KeepGrants || proto.Equal(old.GetDefinition(), server) {
				next.GrantedAs = tuning.Carry(old, server)
			}
			res.Definitions[server.Name] = tuning.GrantedDigest(next)
			if digest != old.GetDefinitionDigest() && catalog == nil && !unreachable {
				res.Uninspected = append(res.Uninspected, server.Name)
				if old.GetToolsDigest() != "" && !old.Apps && slices.Contains(old.Definition.Expose, exposed.Resources) {
					res.WithoutApps = append(res.WithoutApps, server.Name)
				}
				set.Abandon()
			} else if err := saveServer(ctx, set, path, old, next, catalog); err != nil {
				return err
			}
		}
		if len(res.Definitions) > len(servers) {
			set.Within("server", len(res.Definitions), rpc.Caller(ctx).Quota.GetServers())
		}
		if req.DescribeAll {
			req.Describe = slices.Collect(maps.Keys(res.Definitions))
		}
		described := slices.DeleteFunc(req.Describe, func(name string) bool { return slices.Contains(res.Uninspected, name) })
		res.Tools, err = loadTools(ctx, queries, described...)
		for _, tool := range res.Tools {
			tool.Scope = ledger.Owner("server", tool.Server)
		}
		return err
	})
	return res, err
}

// saveServer saves a definition. Its catalog is nil if what it runs is unchanged.
func saveServer(ctx context.Context, set *changeset.Set, path string, old, next *registryv1.PinnedServer, catalog *registryv1.Catalog) error {
	queries, server := store.New(set.Tx), next.Definition
	edited := !proto.Equal(old.GetDefinition(), server)
	if edited {
		if err := noteEndings(ctx, set, old.GetDefinition(), server); err != nil {
			return err
		}
		row := store.SaveServerParams{
			Tenant: rpc.Tenant(ctx), Name: server.Name, Definition: postgres.JSON(server), DefinitionDigest: next.DefinitionDigest,
			GrantedAs: postgres.JSON(next.GrantedAs),
		}
		if err := queries.SaveServer(ctx, row); err != nil {
			return err
		}
		changeset.Replace(set, "server", server.Name, old.GetDefinition(), server, serverdef.ForRecord)
	}
	if catalog == nil {
		return nil
	}
	pinned, err := loadPin(ctx, queries, server, old)
	if err != nil {
		return err
	}
	// An edit that exposes resources can change the tools, and the person who reviews those must be shown the same.
	pinned.apps = catalog.Apps
	if err := queries.SetApps(ctx, store.SetAppsParams{Tenant: rpc.Tenant(ctx), Name: server.Name, Apps: catalog.Apps}); err != nil {
		return err
	}
	shown := readCatalog(server, catalog)
	if pinned.digest == "" {
		first := pinned.next(shown, 0)
		for _, warning := range first.warnings(pinned) {
			set.Warn(path, "%s", warning)
		}
		return first.save(ctx, queries)
	}
	// An edit is no way round a person's look at changed tools.
	switch {
	case pinned.hold(shown, false).drifted:
		set.Warn(path, "%s now offers other tools than the pinned ones, so its calls are refused; see: sallyport server diff %[1]s", server.Name)
		set.Did("server", server.Name, terms.Drifted, nil)
		set.Follows(plans.Breaks.On(plans.Server, server.Name, "the server "+server.Name, "it takes no calls until its new tools are pinned"))
		return saveDrift(ctx, queries, server.Name, catalog)
	case !edited:
		return nil
	case old.Drifted:
		set.Warn(path, "%s has drifted, so its calls are refused until an admin runs: sallyport server pin %s", server.Name, server.Name)
		return nil
	}
	pinned.protocolVersion, pinned.instructions = catalog.ProtocolVersion, catalog.Instructions
	return pinned.save(ctx, queries)
}

// catalogFor returns what a server has said of itself, or else what its tools file says.
func catalogFor(server *registryv1.Server, inspected map[string]*registryv1.Catalog) (*registryv1.Catalog, error) {
	if len(server.ToolsJson) == 0 && server.ToolsFile == "" {
		return inspected[server.Name], nil
	}
	tools, err := serverdef.ListedTools(server)
	if err != nil {
		return nil, err
	}
	return &registryv1.Catalog{Tools: tools}, nil
}
