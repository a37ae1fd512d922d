package registry

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/registry/internal/likeness"
	"github.com/sallyport-mcp/sallyport/services/registry/internal/store"
)

// Sessions that add more than this to a server count as drift.
const (
	maxToolsWithWaiting = 5000
	maxWaitingBytes     = 8 << 20
)

// Observe notes what a server has shown. Only a person's pin ends a drift, even if the server goes back to what it was.
func (s *Service) Observe(ctx context.Context, req *registryv1.ObserveRequest) (*registryv1.ObserveResponse, error) {
	if req.Answered {
		return &registryv1.ObserveResponse{}, s.noteStarted(ctx, req)
	}
	if req.Catalog == nil {
		return &registryv1.ObserveResponse{}, s.noteStartFailure(ctx, req)
	}
	// A server whose order varies is observed at every start, and that takes no lock.
	seen, err := observe(ctx, s.store, req)
	if req.DryRun {
		return &registryv1.ObserveResponse{Verdict: seen.verdict}, err
	}
	if err == nil && seen.wasFailing {
		err = s.noteStarted(ctx, req)
	}
	if err == nil && seen.isNews() {
		_, err = changeset.Run(ctx, s.Pool, "registry", false, func(set *changeset.Set) (err error) {
			seen, err = observe(ctx, store.New(set.Tx), req)
			if err != nil {
				return err
			}
			return seen.save(ctx, set, req.Server)
		})
	}
	if err != nil {
		return nil, err
	}
	return &registryv1.ObserveResponse{Verdict: seen.verdict, Saved: seen.isNews()}, nil
}

// observation is what follows from a catalog.
type observation struct {
	verdict *registryv1.ToolVerdict
	// drift, if set, is to be kept as what the server last showed, and waiting among its waiting tools.
	drift   *registryv1.Catalog
	waiting []*registryv1.Tool
	// event, if set, is to be recorded.
	event string
	// wasFailing is set if the server, which has now shown its tools, had failed to start.
	wasFailing bool
}

func (o observation) isNews() bool { return o.drift != nil || len(o.waiting) > 0 }

func observe(ctx context.Context, queries *store.Queries, req *registryv1.ObserveRequest) (observation, error) {
	seen := observation{verdict: &registryv1.ToolVerdict{}}
	server, err := findServer(ctx, queries, req.Server)
	if err != nil || server.DefinitionDigest != req.DefinitionDigest || server.ToolsDigest != req.ToolsDigest {
		return seen, err
	}
	seen.wasFailing = server.StartFailedAt != nil
	pinned, err := loadPin(ctx, queries, server.Definition, server)
	if err != nil {
		return seen, err
	}
	shown := readCatalog(server.Definition, req.Catalog)
	// What a person is offered depends on their own account, so there too tools may come and go.
	midSession := req.MidSession || server.Definition.PerUser && server.ToolsDigest != "" && !server.Drifted
	found := pinned.hold(shown, midSession)
	if !req.Tolerant {
		digest, _ := serverdef.ToolsDigest(req.Catalog.Tools) // a catalog that has none is not the pinned one
		found = finding{drifted: digest != server.ToolsDigest}
	}
	seen.waiting = found.unpinned
	switch {
	case server.Drifted && req.MidSession:
	case server.Drifted:
		last, err := lastShown(ctx, queries, server)
		if err != nil {
			return seen, err
		}
		// What a person may be reading stays while the server shows the same.
		if !req.Tolerant || (&pin{definition: server.Definition, tools: last.tools}).hold(shown, false).drifted {
			seen.drift = req.Catalog
		}
	case server.ToolsDigest == "":
		seen.drift = req.Catalog
	case found.drifted && midSession:
		seen.drift, seen.event = pinned.catalogWith(shown), terms.Drifted
	case found.drifted:
		seen.drift, seen.event = req.Catalog, terms.Drifted
	default:
		seen.verdict = &registryv1.ToolVerdict{Accepted: true, Pinned: found.matched}
		if found.added {
			seen.event = terms.Extended
		}
	}
	return seen, nil
}

func (o observation) save(ctx context.Context, set *changeset.Set, server string) error {
	queries := store.New(set.Tx)
	for _, tool := range o.waiting {
		row := store.SaveWaitingToolParams{
			Tenant: rpc.Tenant(ctx), Server: server, Name: tool.Name, Definition: tool.Definition, Digest: tool.Digest,
		}
		if err := queries.SaveWaitingTool(ctx, row); err != nil {
			return err
		}
	}
	if o.event != "" {
		set.Did("server", server, o.event, nil)
	}
	if o.drift == nil {
		return nil
	}
	return saveDrift(ctx, queries, server, o.drift)
}

// finding is how a session's tools stand to a pin.
type finding struct {
	drifted bool
	// matched has the pinned digest of each tool that counts as the pinned one.
	matched map[string]string
	// unpinned are to wait for a person, and added is set if one of them was not waiting under its name already.
	unpinned []*registryv1.Tool
	added    bool
}

// hold holds a session's tools to the pin. A changed tool is always drift. So is one more or one fewer at a session's start,
// unless sessions are known to add it. Later in a session, tools may come and go.
func (p *pin) hold(shown *listing, midSession bool) finding {
	found := finding{matched: map[string]string{}}
	pinned, waiting, comparer := byName(p.tools), byName(p.waiting), likeness.For(p.definition)
	for _, tool := range shown.tools {
		old := pinned[tool.Name]
		if comparer.Same(old, tool) {
			found.matched[tool.Name] = old.Digest
			continue
		}
		known := comparer.Same(waiting[tool.Name], tool)
		found.drifted = found.drifted || old != nil || !known && !midSession
		if midSession && !known {
			found.added = found.added || waiting[tool.Name] == nil
			found.unpinned = append(found.unpinned, tool)
			waiting[tool.Name] = tool
		}
	}
	for _, odd := range shown.leftOut {
		found.drifted = found.drifted || pinned[odd.name] != nil
	}
	for _, tool := range p.tools {
		found.drifted = found.drifted || !midSession && !tool.SessionOnly && found.matched[tool.Name] == ""
	}
	size := 0
	for _, tool := range waiting {
		size += len(tool.Definition)
	}
	if found.unpinned != nil && (len(pinned)+len(waiting) > maxToolsWithWaiting || size > maxWaitingBytes) {
		return finding{drifted: true}
	}
	return found
}

// catalogWith returns what a fresh session would list if it had the changes that a running one has shown.
func (p *pin) catalogWith(session *listing) *registryv1.Catalog {
	shown, changed := byName(session.tools), *p
	changed.tools = slices.Clone(p.tools)
	for i, tool := range p.tools {
		if shown[tool.Name] != nil && !tool.SessionOnly {
			changed.tools[i] = shown[tool.Name]
		}
	}
	return changed.catalog()
}

// lastShown returns nil for a server that has not drifted.
func lastShown(ctx context.Context, queries *store.Queries, server *registryv1.PinnedServer) (*listing, error) {
	if !server.Drifted {
		return nil, nil
	}
	seen, err := queries.GetObservations(ctx, store.GetObservationsParams{Tenant: rpc.Tenant(ctx), Name: server.Definition.Name})
	if err != nil {
		return nil, err
	}
	catalog := new(registryv1.Catalog)
	err = proto.Unmarshal(seen.Drift, catalog)
	return readCatalog(server.Definition, catalog), err
}

func saveDrift(ctx context.Context, queries *store.Queries, server string, catalog *registryv1.Catalog) error {
	seen, err := proto.Marshal(catalog)
	if err != nil {
		return err
	}
	return queries.SetDrift(ctx, store.SetDriftParams{Tenant: rpc.Tenant(ctx), Name: server, Drift: postgres.Array(seen)})
}
