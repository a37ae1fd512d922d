// Package gateway is the one door: the MCP endpoint, the front of the public API, and the pipeline that a call takes.
//
// It is the only service that calls others, and it calls them all. It owns no data. It sequences;
// the rules of each subject live in the service that owns it.
package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"github.com/redis/go-redis/v9"
	"github.com/rs/cors"

	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1/identityv1connect"
	proxyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1"
	"github.com/sallyport-mcp/sallyport/pkg/mtls"
	"github.com/sallyport-mcp/sallyport/pkg/netguard"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/seal"
	"github.com/sallyport-mcp/sallyport/pkg/wake"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/authserver"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/counters"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/endpoint"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/evidence"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/notify"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/owners"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/peers"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/pipeline"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/snapshot"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/stall"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/streams"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/turns"
)

// Limits are refused by name when they are passed.
type Limits struct {
	// Request is in bytes.
	Request int
	Depth   int
	// Refusals is how many refused or held calls one caller may make in a minute.
	Refusals int
}

// Config is what the gateway needs.
type Config struct {
	// Transports holds a way to each service, by its name. Only the proxy may be left out.
	Transports map[string]connect.Transport
	Redis      *redis.Client
	Bell       *wake.Bell
	// PublicURL is where people reach it.
	PublicURL string
	// Key keys the digests of arguments.
	Key seal.Key
	// Hosts are the names, beside its own addresses, under which the gateway may be reached.
	Hosts  []string
	Limits Limits
	// Console makes the pages that are served beside the API, given a way to it.
	Console func(api connect.Transport, publicURL string) http.Handler
	// Private holds the private addresses that each tenant's notices may be sent to.
	Private map[string]*netguard.Guard
	// NoClientDocuments keeps it from fetching the metadata documents of MCP clients.
	NoClientDocuments bool
	// AuditRetention is the age at which the log's rows go to files in AuditArchives. Zero is never.
	AuditRetention time.Duration
	AuditArchives  string
	// Room, if there is one, returns why no call may add to the database's disk. Its words are for anybody.
	Room func() error
	// Replica is nil for a gateway that runs alone.
	Replica *Replica
}

// Replica makes a gateway one of several.
type Replica struct {
	// Address is where the others reach its Forwarded handler, and TLS is how it reaches theirs.
	Address string
	TLS     *tls.Config
}

// Gateway serves HTTP.
type Gateway struct {
	peers      *peers.Peers
	pipeline   *pipeline.Pipeline
	handler    http.Handler
	mcp        *http.ServeMux
	transports map[string]connect.Transport
	courier    *notify.Courier
	signIn     authserver.Server
	room       func() error
}

// New returns a gateway. When ctx ends it starts to drain: it is no longer ready, and those who wait are answered.
func New(ctx context.Context, config Config) (*Gateway, error) {
	g := &Gateway{peers: peers.New(config.Transports, config.Bell), mcp: http.NewServeMux(), transports: config.Transports, room: config.Room}
	g.peers.ValuesKey = config.Key.Derive("conversation values")
	g.peers.Counters = counters.Redis{Client: config.Redis}
	var owned *owners.Owners
	if replica := config.Replica; replica != nil {
		owned = owners.New(config.Redis, replica.Address, replica.TLS)
		go owned.Renew(ctx)
	}
	live := snapshot.Live{Peers: g.peers}
	g.pipeline = pipeline.New(ctx, pipeline.Config{
		Peers: g.peers, Live: live, Snapshots: snapshot.NewCache(live, g.peers, owned == nil), Proxy: streams.New(ctx, g.peers, owned),
		Counters: g.peers.Counters, Turns: &turns.Queue{Redis: config.Redis, Bell: config.Bell}, Alone: owned == nil,
		Parked: func(ctx context.Context, token, handle string) { owned.Note(ctx, owners.Handle(token, handle)) },
		Key:    config.Key, RefusalsPerMinute: config.Limits.Refusals, MaxRequest: config.Limits.Request, PublicURL: config.PublicURL,
		Room: config.Room,
	})
	if config.AuditRetention > 0 {
		go evidence.Service{Peers: g.peers}.Retain(ctx, config.AuditArchives, config.AuditRetention)
	}
	g.courier = &notify.Courier{Peers: g.peers, PublicURL: config.PublicURL, Private: config.Private}
	go g.courier.Run(ctx)
	g.signIn = authserver.Server{
		Tokens: identityv1connect.NewClientTokenServiceClient(g.peers.Client("identity")), Issuer: config.PublicURL,
		Key: config.Key.Derive("client ids"), Private: config.Private, NoDocuments: config.NoClientDocuments,
	}
	api, err := g.publicAPI(ctx)
	if err != nil {
		return nil, err
	}
	described, err := reflection()
	if err != nil {
		return nil, err
	}
	tools := endpoint.New(ctx, endpoint.Config{
		Peers: g.peers, Owners: owned, Pipeline: g.pipeline, MaxRequest: config.Limits.Request, MaxDepth: config.Limits.Depth,
	})

	mux := http.NewServeMux()
	connecthttp.Mount(mux, api, connecthttp.WithReadMaxBytes(config.Limits.Request))
	connecthttp.Mount(mux, described, connecthttp.WithReadMaxBytes(4<<10))
	for _, pattern := range endpoint.Patterns() {
		mux.Handle(pattern, tools)
		g.mcp.Handle(pattern, tools)
	}
	mux.Handle("/", config.Console(rpc.InProcess(api, "console"), config.PublicURL))
	front := http.NewServeMux()
	front.Handle("/", door(config.Hosts, mux))
	for pattern, handler := range g.signIn.Routes() {
		front.Handle(pattern, underOwnHost(config.Hosts, handler))
	}
	for _, pattern := range endpoint.Patterns() {
		front.Handle(endpoint.MetadataPath+pattern, underOwnHost(config.Hosts, cors.AllowAll().Handler(http.HandlerFunc(tools.Metadata))))
	}
	// Probes come under any name, and learn no more than a refused call would.
	front.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := cmp.Or(ctx.Err(), g.Ready(r.Context())); err != nil {
			http.Error(w, "not ready"+g.publicReason(err), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	g.handler = stall.Guard(front)
	return g, nil
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) { g.handler.ServeHTTP(w, r) }

// Flush waits, until ctx ends, for the outcomes that are still being recorded.
func (g *Gateway) Flush(ctx context.Context) { g.pipeline.Flush(ctx) }

// Forwarded serves the requests that other replicas pass on, which have been through their door.
func (g *Gateway) Forwarded() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if mtls.PeerName(r.TLS) != rpc.GatewayName {
			http.Error(w, "only a gateway may forward to a gateway", http.StatusForbidden)
			return
		}
		g.mcp.ServeHTTP(w, r)
	})
}

func (g *Gateway) publicReason(err error) string {
	if down, ok := errors.AsType[rpc.Unreachable](err); ok {
		return ": the " + down.Service + " service is unavailable"
	}
	if full := g.hasRoom(); full != nil {
		return ": " + full.Error()
	}
	return ""
}

func (g *Gateway) hasRoom() error {
	if g.room == nil {
		return nil
	}
	return g.room()
}

// Ready returns nil if every service can be reached, the database and the proxy answer, and the disk has room.
func (g *Gateway) Ready(ctx context.Context) error {
	if err := g.hasRoom(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for _, transport := range g.transports {
		if remote, ok := transport.(*rpc.Replicas); ok {
			if err := remote.Ready(ctx); err != nil {
				return err
			}
		}
	}
	if _, err := g.peers.Identity.GetUsers(ctx, &identityv1.GetUsersRequest{}); err != nil {
		return err
	}
	if g.peers.Proxy == nil {
		return nil
	}
	_, err := g.peers.Proxy.Ready(ctx, &proxyv1.ReadyRequest{})
	return err
}
