package deployment

import (
	"context"
	"crypto/x509"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/sallyport-mcp/sallyport/pkg/netguard"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/seal"
	"github.com/sallyport-mcp/sallyport/pkg/telemetry"
	"github.com/sallyport-mcp/sallyport/pkg/wake"
	"github.com/sallyport-mcp/sallyport/services/audit"
	"github.com/sallyport-mcp/sallyport/services/ca"
	"github.com/sallyport-mcp/sallyport/services/gateway"
	"github.com/sallyport-mcp/sallyport/services/identity"
	"github.com/sallyport-mcp/sallyport/services/mock"
	"github.com/sallyport-mcp/sallyport/services/policy"
	"github.com/sallyport-mcp/sallyport/services/registry"
	"github.com/sallyport-mcp/sallyport/services/workflow"
)

// Settings is what the operator decides for the services. Each reads only its own.
type Settings struct {
	Limits           gateway.Limits
	MaxOpenTickets   int
	Lease, Retention time.Duration
	// AllowPrivate is the proxy's list, which holds for notices and authorization servers too.
	AllowPrivate      *[]string
	AllowVault        []string
	NoClientDocuments bool
	AuditRetention    time.Duration
	AuditArchives     string

	// room is nil unless the database is a private one.
	room func() error
}

// checkArchives makes the directory that a retention needs.
func (s Settings) checkArchives() error {
	if (s.AuditRetention == 0) != (s.AuditArchives == "") {
		return errors.New("--audit-retention and --audit-archives go together")
	}
	if s.AuditArchives == "" {
		return nil
	}
	return os.MkdirAll(s.AuditArchives, 0o700)
}

// guards reads --allow-private.
func (s Settings) guards() (netguard.Tenants, error) {
	config, err := ProxyOptions{AllowPrivate: *s.AllowPrivate}.Config()
	return config.Private, err
}

// means is what a service is given, in either shape.
type means struct {
	Settings
	*lifetime
	pool    *pgxpool.Pool
	redis   *redis.Client
	bell    *wake.Bell
	key     seal.Key
	keyFile string
	root    *x509.Certificate
}

// service is one of those that own a schema.
type service struct {
	name       string
	migrations fs.FS
	// keyed and usesRedis say what it is given beside the database.
	keyed, usesRedis bool
	register         func(*connect.Server, means) error
}

// services starts with the audit log, because the others write to it.
var services = []service{
	{name: "audit", migrations: audit.Migrations, keyed: true, register: func(s *connect.Server, m means) error {
		service := audit.Register(s, m.pool, m.key, m.root)
		telemetry.Gauge("sallyport_sealer_lag_seconds", "How long the oldest row that is not sealed has waited.", service.Lag)
		telemetry.Gauge("sallyport_waiting_notices", "Notices that wait to be sent, in every tenant.", service.CountNotices)
		m.background(service.Seal)
		return nil
	}},
	{name: "identity", migrations: identity.Migrations, register: func(s *connect.Server, m means) error {
		guards, err := m.guards()
		identity.Register(s, m.pool, guards)
		return err
	}},
	{name: "registry", migrations: registry.Migrations, keyed: true, register: func(s *connect.Server, m means) error {
		keys, keysErr := readRing(m.keyFile)
		vault, vaultErr := registry.OpenVault(m.AllowVault)
		guards, err := m.guards()
		registry.Register(s, registry.Config{Pool: m.pool, Keys: keys, Vault: vault, Private: guards})
		telemetry.Gauge("sallyport_drifted_servers", "Servers that take no calls until they are pinned again, in every tenant.",
			func(ctx context.Context) (int64, error) { return registry.CountDrifted(ctx, m.pool) })
		return errors.Join(keysErr, vaultErr, err)
	}},
	{name: "ca", migrations: ca.Migrations, keyed: true, register: func(s *connect.Server, m means) error {
		authority, err := ca.NewAuthority(m.key)
		ca.Register(s, m.pool, authority)
		return err
	}},
	{name: "policy", migrations: policy.Migrations, register: func(s *connect.Server, m means) error {
		policy.Register(s, m.pool, m.root)
		return nil
	}},
	{name: "mock", migrations: mock.Migrations, keyed: true, usesRedis: true, register: func(s *connect.Server, m means) error {
		mock.Register(s, m.pool, m.redis, m.key)
		return nil
	}},
	{name: "workflow", migrations: workflow.Migrations, keyed: true, usesRedis: true, register: func(s *connect.Server, m means) error {
		if m.Lease < time.Second {
			return errors.New("--ticket-lease must be at least 1s")
		}
		service := workflow.Register(s, workflow.Config{Pool: m.pool, Bell: m.bell, Key: m.key, Lease: m.Lease, Retention: m.Retention, MaxOpenTickets: m.MaxOpenTickets})
		telemetry.Gauge("sallyport_pending_approvals", "Approvals that wait for a decision, in every tenant.", service.CountPending)
		m.background(service.Sweep)
		return nil
	}},
}

// Names lists the services that own a schema.
func Names() (names []string) {
	for _, s := range services {
		names = append(names, s.name)
	}
	return names
}

// UsesRedis reports whether a service needs Redis.
func UsesRedis(name string) bool {
	return slices.ContainsFunc(services, func(s service) bool { return s.name == name && s.usesRedis })
}

// build migrates a service's schema, and returns its server.
func (s service) build(ctx context.Context, m means) (*connect.Server, error) {
	if err := postgres.Migrate(ctx, m.pool, s.name, s.migrations); err != nil {
		return nil, err
	}
	server := rpc.NewServer()
	return server, s.register(server, m)
}

// useRedis connects to Redis, and listens there for wake-ups.
func (m *means) useRedis(ctx context.Context, url string) (err error) {
	if m.redis, err = openRedis(ctx, url); err != nil {
		return err
	}
	client := m.redis
	m.onStop(func() { _ = client.Close() })
	m.bell = wake.New(client)
	m.background(m.bell.Listen)
	return nil
}
