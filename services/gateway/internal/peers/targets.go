package peers

import (
	"context"
	"errors"
	"slices"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectproto"

	proxyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/auditlog"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
)

// Target returns what the proxy needs to reach a server. This is the only moment at which secrets are decrypted.
func (p *Peers) Target(ctx context.Context, definition *registryv1.Server, unsaved []*registryv1.Secret) (*proxyv1.Target, error) {
	if definition.Broker {
		return nil, connect.NewError(connect.CodeFailedPrecondition, "it runs on a user's own machine, which the gateway never dials")
	}
	if p.Proxy == nil {
		return nil, ErrNoProxy
	}
	if len(serverdef.References(definition)) == 0 {
		return &proxyv1.Target{Definition: definition}, nil
	}
	res, err := p.Registry.ResolveSecrets(ctx, &registryv1.ResolveSecretsRequest{Definition: definition, Unsaved: unsaved})
	target := &proxyv1.Target{Definition: definition, Secrets: res.GetValues()}
	if definition.PerUser {
		target.PersonId = rpc.Caller(ctx).GetPersonId()
	}
	return target, err
}

// NeedsOwnLogin reports whether an error of Target says that the caller's person must log in to the server.
func NeedsOwnLogin(err error) bool {
	refusal, ok := errors.AsType[*connect.Error](err)
	return ok && slices.ContainsFunc(refusal.Details(), func(detail *connect.ErrorDetail) bool {
		message, _ := connectproto.UnmarshalErrorDetail(detail) // a detail of another type is passed over
		_, needed := message.(*registryv1.LoginNeeded)
		return needed
	})
}

// PinnedTarget is Target for a server that the proxy must hold to its pin.
func (p *Peers) PinnedTarget(ctx context.Context, server *registryv1.PinnedServer) (*proxyv1.Target, error) {
	target, err := p.Target(ctx, server.Definition, nil)
	if err != nil {
		return nil, err
	}
	target.ProtocolVersion, target.ToolsDigest = server.ProtocolVersion, server.ToolsDigest
	target.Apps = server.Apps
	target.Compares = true
	target.GrantedTuning = server.GrantedAs.GetTuning()
	return target, nil
}

// InspectTimeout leaves time to install a server's packages. The server's own starts come on top, and the proxy limits those.
const InspectTimeout = 20 * time.Minute

// StartError is the proxy's word that it tried a server, which did not start or list its tools.
type StartError struct{ error }

func (e StartError) Unwrap() error { return e.error }

// Inspect reads what a server says of itself. That runs the server's code, so it is recorded first.
// With apps, a server that exposes resources is told that its client shows MCP Apps.
func (p *Peers) Inspect(
	ctx context.Context, definition *registryv1.Server, apps bool, unsaved []*registryv1.Secret, progress func(string),
) (*proxyv1.InspectResponse, error) {
	target, err := p.Target(ctx, definition, unsaved)
	if err != nil {
		return nil, err
	}
	target.Apps = apps
	if err := p.Journal.Append(ctx, auditlog.Change("server", definition.Name, "inspected", serverdef.ForRecord(definition))); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, InspectTimeout+2*min(serverdef.Timeout(definition), 24*time.Hour))
	defer cancel()
	stream, err := p.Proxy.Inspect(ctx, &proxyv1.InspectRequest{Tenant: rpc.Tenant(ctx), Target: target})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	for {
		res, err := stream.Receive()
		if connect.CodeOf(err) == connect.CodeFailedPrecondition {
			return nil, StartError{err}
		}
		if err != nil || res.Catalog != nil {
			return res, err
		}
		progress(res.Progress)
	}
}

// Compare has the registry hold a session's tools to the pin, and note drift or tools that wait for a person.
func (p *Peers) Compare(
	ctx context.Context, server *registryv1.PinnedServer, report *registryv1.ToolReport,
) (*registryv1.ToolVerdict, error) {
	res, err := p.Registry.Observe(ctx, &registryv1.ObserveRequest{
		Server: server.Definition.Name, DefinitionDigest: server.DefinitionDigest, ToolsDigest: server.ToolsDigest,
		Catalog: report.GetCatalog(), MidSession: report.GetMidSession(), Tolerant: true,
	})
	if res.GetSaved() {
		p.Changed(ctx)
	}
	return res.GetVerdict(), err
}

// Observe tells the registry why a server did not start, or the tools over which an older proxy or broker has stopped calling it.
func (p *Peers) Observe(ctx context.Context, server *registryv1.PinnedServer, catalog *registryv1.Catalog, startFailure string) error {
	_, err := p.Registry.Observe(ctx, &registryv1.ObserveRequest{
		Server: server.Definition.Name, DefinitionDigest: server.DefinitionDigest, ToolsDigest: server.ToolsDigest,
		Catalog: catalog, StartFailure: startFailure,
	})
	if catalog != nil {
		p.Changed(ctx)
	}
	return err
}
