package deployment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/sallyport-mcp/sallyport/pkg/mtls"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/gateway"
)

// serviceDrain is how long a service's requests have to finish after SIGTERM. One that only waits is sent again to another replica.
const serviceDrain = 3 * time.Second

// ServeOptions is the command line of one service.
type ServeOptions struct {
	Settings
	// Credentials is the directory that Provision wrote for it.
	Credentials, Listen, Monitor string
	Postgres, Redis              string
}

// open returns what a service has in its credentials.
func (o ServeOptions) open(life *lifetime, name string, keyed bool) (*mtls.Identity, means, error) {
	m := means{Settings: o.Settings, lifetime: life}
	file := filepath.Join(o.Credentials, identityFile)
	identity, err := loadIdentity(file, name)
	if err != nil {
		return nil, m, err
	}
	watchCertificate("service", file, file)
	if m.root = identity.Root; keyed {
		m.keyFile = filepath.Join(o.Credentials, keyFile)
		m.key, err = readKey(m.keyFile)
	}
	return identity, m, err
}

func loadIdentity(file, service string) (*mtls.Identity, error) {
	identity, err := mtls.Load(file)
	if err != nil {
		return nil, fmt.Errorf("%w; sallyport provision writes each service's credentials", err)
	}
	if identity.Name != service {
		return nil, fmt.Errorf("%s is the identity of the %s service, not of %s", file, identity.Name, service)
	}
	return identity, nil
}

// Serve runs one of the services that own a schema, until ctx ends.
func Serve(ctx context.Context, name string, options ServeOptions) error {
	var life lifetime
	defer life.stop()
	life.addBallast()
	service := services[slices.Index(Names(), name)]
	identity, m, err := options.open(&life, name, service.keyed)
	if err != nil {
		return err
	}
	readyIf, err := life.monitor(ctx, options.Monitor)
	if err != nil {
		return err
	}
	login, err := readLogin(options.Credentials)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if m.pool, err = openPostgres(ctx, options.Postgres, login); err != nil {
		return err
	}
	life.onStop(m.pool.Close)
	if service.usesRedis {
		if err := m.useRedis(ctx, options.Redis); err != nil {
			return err
		}
	}
	server, err := service.build(ctx, m)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", options.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	readyIf(m.pool.Ping)
	slog.InfoContext(ctx, "serving", "address", listener.Addr().String())
	return rpc.Serve(ctx, listener, identity.Server(), serviceDrain, rpc.Handler(server))
}

// GatewayOptions is the command line of a gateway that runs apart from the other services.
type GatewayOptions struct {
	ServeOptions
	Front FrontOptions
	// Peers holds each service's addresses, as SERVICE=HOST:PORT.
	Peers []string
	// Advertise is where other gateways reach ServeOptions.Listen.
	Advertise string
	NoProxy   bool
}

// ServeGateway runs one gateway until ctx ends.
func ServeGateway(ctx context.Context, options GatewayOptions) error {
	var life lifetime
	defer life.stop()
	life.addBallast()
	ctx, fail := context.WithCancel(ctx)
	defer fail()
	front, err := openFront(ctx, options.Front)
	if err != nil {
		return err
	}
	readyIf, err := life.monitor(ctx, options.Monitor)
	if err != nil {
		return err
	}
	started, err := options.start(ctx, &life, front)
	if err != nil {
		return err
	}
	// A gateway whose peers are down still has something to say, so it stays in its load balancer.
	readyIf(always)
	return front.serve(ctx, started, func() {})
}

func (o GatewayOptions) start(ctx context.Context, life *lifetime, front *front) (*gateway.Gateway, error) {
	identity, m, err := o.open(life, rpc.GatewayName, true)
	if err != nil {
		return nil, err
	}
	transports, err := o.transports(identity)
	if err != nil {
		return nil, err
	}
	if err := m.useRedis(ctx, o.Redis); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", o.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --replica-listen", err)
	}
	life.onStop(func() { _ = listener.Close() })
	address := cmp.Or(o.Advertise, listener.Addr().String())
	if bound := listener.Addr().(*net.TCPAddr); o.Advertise == "" && bound.IP.IsUnspecified() {
		host, _ := os.Hostname() // without one, the address is this host's alone
		address = net.JoinHostPort(host, strconv.Itoa(bound.Port))
	}
	started, err := front.newGateway(ctx, m, transports, &gateway.Replica{Address: address, TLS: identity.Client(rpc.GatewayName)})
	if err != nil {
		return nil, err
	}
	go rpc.Serve(ctx, listener, identity.Server(), drainTime, started.Forwarded()) //nolint:errcheck // it drains beside the front
	return started, nil
}

func (o GatewayOptions) transports(identity *mtls.Identity) (map[string]connect.Transport, error) {
	wanted, addresses := Names(), map[string][]string{}
	if !o.NoProxy {
		wanted = append(wanted, "proxy")
	}
	for _, peer := range o.Peers {
		name, address, _ := strings.Cut(peer, "=")
		if _, _, err := net.SplitHostPort(address); err != nil || !slices.Contains(wanted, name) {
			return nil, fmt.Errorf("--peer %s: write SERVICE=HOST:PORT, where SERVICE is one of %s", peer, strings.Join(wanted, ", "))
		}
		addresses[name] = append(addresses[name], address)
	}
	transports := map[string]connect.Transport{}
	for _, name := range wanted {
		if addresses[name] == nil {
			return nil, fmt.Errorf("the %s service has no address; add --peer %s=HOST:PORT", name, name)
		}
		transports[name] = rpc.OverTLS(name, identity.Client(name), addresses[name]...)
	}
	return transports, nil
}
