// Package proxy is where calls happen: it checks each one again, then launches a sandbox or dials a remote server.
//
// It has no database, no Redis and no key but its own TLS key, and it calls no other service. It cannot know
// whether a grant still stands; that stays with the gateway.
package proxy

import (
	"context"
	"crypto/x509"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"connectrpc.com/connect/v2"

	proxyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1/proxyv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/netguard"
	"github.com/sallyport-mcp/sallyport/pkg/sandbox"
	"github.com/sallyport-mcp/sallyport/pkg/upstream"
	"github.com/sallyport-mcp/sallyport/services/internal/budget"
	"github.com/sallyport-mcp/sallyport/services/proxy/internal/check"
	"github.com/sallyport-mcp/sallyport/services/proxy/internal/homes"
	"github.com/sallyport-mcp/sallyport/services/proxy/internal/program"
	"github.com/sallyport-mcp/sallyport/services/proxy/internal/slots"
)

// Config is what the operator decides.
type Config struct {
	// Serving ends when the proxy starts to drain.
	Serving context.Context
	// Root is the deployment's root certificate.
	Root *x509.Certificate
	// Homes is the directory that holds a home for each tenant's servers.
	Homes string
	// Hidden lists Sallyport's own directories, which no sandbox may see.
	Hidden []string
	// Mounts and Private hold what each tenant may mount, and which private addresses it may reach.
	Mounts  map[string][]string
	Private netguard.Tenants

	MaxSandboxes int
	// MaxHome is in bytes.
	MaxHome int
	Sandbox sandbox.Limits
	Limits  upstream.Limits
}

// largeResults is how many results of the largest size the proxy holds at once.
const largeResults = 4

// Settings lists the prefixes of the operator's variables that say where packages and runtimes come from.
var Settings = program.Settings

// Service implements the proxy's RPCs.
type Service struct {
	config  Config
	checker *check.Checker
	slots   *slots.Pool
	// results is the memory for the large messages that have been read from servers and not yet sent on.
	results    *budget.Budget
	programs   *program.Preparer
	meter      *homes.Meter
	transports sync.Map
}

// Register adds the service to a server, if this host can build a sandbox.
func Register(server *connect.Server, config Config) (*Service, error) {
	for _, dir := range config.Hidden {
		if sandbox.InSystem(dir) {
			return nil, fmt.Errorf("%s is within the system directories that every sandbox sees; keep Sallyport's data elsewhere", dir)
		}
	}
	if err := sandbox.Check(); err != nil {
		return nil, err
	}
	service := &Service{
		config: config, checker: check.New(config.Root), slots: slots.New(config.MaxSandboxes), results: budget.New(largeResults * config.Limits.Result),
		meter: &homes.Meter{Limit: config.MaxHome},
		// No tenant's name starts with a dot.
		programs: &program.Preparer{Packages: filepath.Join(config.Homes, ".packages"), Hidden: config.Hidden},
	}
	proxyv1connect.RegisterProxyServiceHandler(server, service)
	return service, nil
}

// Tidy removes the packages that are no longer used, daily until ctx ends.
func (s *Service) Tidy(ctx context.Context) {
	for {
		if err := s.programs.RemoveUnused(time.Now()); err != nil {
			slog.WarnContext(ctx, "removing unused packages failed", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(24 * time.Hour):
		}
	}
}

// Ready answers, which it could not if the sandbox had failed.
func (s *Service) Ready(context.Context, *proxyv1.ReadyRequest) (*proxyv1.ReadyResponse, error) {
	return &proxyv1.ReadyResponse{Sandboxes: s.slots.Taken()}, nil
}
