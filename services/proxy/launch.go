package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/sallyport-mcp/sallyport/pkg/egress"
	"github.com/sallyport-mcp/sallyport/pkg/sandbox"
	"github.com/sallyport-mcp/sallyport/pkg/telemetry"
	"github.com/sallyport-mcp/sallyport/services/proxy/internal/program"
)

// queueTimeout is how long a launch waits for a free sandbox.
const queueTimeout = 30 * time.Second

// launched is a server in its sandbox.
type launched struct {
	*sandbox.Process
	release func()
	closing sync.Once
	began   time.Time
}

// remarks returns what the sandbox has stopped the server from doing since it was last asked, each with its remedy.
func (l *launched) remarks() []string { return l.Remarks() }

// close may be called more than once.
func (l *launched) close() {
	l.closing.Do(func() {
		l.Close()
		l.release()
	})
}

// launch starts a prepared program under a definition's mounts and environment. Its errors are in the proxy's own words.
func (d *dialer) launch(ctx context.Context, prepared *program.Program) (*launched, error) {
	s, tenant, target := d.service, d.tenant, d.target
	if trace.SpanFromContext(ctx).IsRecording() {
		_, span := telemetry.Span(ctx, "sandbox.start")
		defer span.End()
	}
	definition := target.GetDefinition()
	spec := sandbox.Spec{Command: prepared.Command, Mounts: prepared.Mounts, Limits: s.config.Sandbox}
	// A server with no egress has a policy too, so that what it tries is reported.
	spec.Egress = &egress.Policy{Allow: definition.Egress, Dial: d.dialOut}
	// A script that is only being tried has no name, and keeps nothing.
	if definition.Name != "" {
		home, err := s.makeHome(ctx, tenant, target)
		if err != nil {
			return nil, err
		}
		if excess := s.meter.Admit(home); excess != "" {
			return nil, errors.New(excess)
		}
		spec.Home, spec.Excess = home, func() string { return s.meter.Excess(home) }
	}
	spec.Env = prepared.Environment(definition.Env, target.Secrets)
	allowlist := sandbox.Allowlist{Allowed: s.config.Mounts[tenant], Hidden: s.config.Hidden}
	for _, wanted := range definition.Mounts {
		mount, err := allowlist.Open(wanted.Path, wanted.Writable)
		if err != nil {
			return nil, err
		}
		defer mount.Source.Close()
		spec.Mounts = append(spec.Mounts, mount)
	}

	release, err := d.takeSlot(ctx)
	if err != nil {
		return nil, fmt.Errorf("no sandbox came free in time under the limit of %d sandboxes; try again later", s.config.MaxSandboxes)
	}
	began := time.Now()
	process, err := sandbox.Start(spec)
	if err != nil {
		release()
		return nil, err
	}
	return &launched{Process: process, release: release, began: began}, nil
}

// takeSlot waits for a slot. A spare only takes one that is free, or that the call before it is just giving back.
func (d *dialer) takeSlot(ctx context.Context) (release func(), _ error) {
	for began := time.Now(); d.spare.waits(); time.Sleep(5 * time.Millisecond) {
		if release := d.service.slots.TakeFree(d.tenant, d.holder); release != nil {
			return release, nil
		}
		if ctx.Err() != nil || time.Since(began) > time.Second {
			return nil, errors.New("no slot is free")
		}
	}
	ctx, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	return d.service.slots.Take(ctx, d.tenant, d.holder)
}

// dialOut makes a sandbox's connection. A spare's wait until it is claimed.
func (d *dialer) dialOut(ctx context.Context, network, address string) (net.Conn, error) {
	if err := d.spare.awaitClaim(ctx); err != nil {
		return nil, err
	}
	return d.service.config.Private.For(d.tenant).DialOut(ctx, network, address)
}
