package deployment

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"connectrpc.com/connect/v2"

	proxyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1/proxyv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/child"
	"github.com/sallyport-mcp/sallyport/pkg/mtls"
	"github.com/sallyport-mcp/sallyport/pkg/netguard"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/sandbox"
	"github.com/sallyport-mcp/sallyport/pkg/telemetry"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/pkg/upstream"
	"github.com/sallyport-mcp/sallyport/services/proxy"
)

// ProxyOptions is the proxy's command line.
type ProxyOptions struct {
	Homes                          string
	Hide, AllowMount, AllowPrivate []string
	MaxSandboxes, MaxHome          int
	Sandbox                        sandbox.Limits
	Limits                         upstream.Limits
}

// forTenant splits TENANT=VALUE. Without a name, it is for the default tenant.
func forTenant(entry string) (tenant, value string) {
	if tenant, value, ok := strings.Cut(entry, "="); ok && tenant != "" && !strings.Contains(tenant, "/") {
		return tenant, value
	}
	return terms.DefaultTenant, entry
}

// Config checks what the operator allows.
func (o ProxyOptions) Config() (proxy.Config, error) {
	config := proxy.Config{Mounts: map[string][]string{}, Private: map[string]*netguard.Guard{}, MaxSandboxes: o.MaxSandboxes, Sandbox: o.Sandbox, Limits: o.Limits}
	config.MaxHome = o.MaxHome
	for _, entry := range o.AllowMount {
		tenant, dir := forTenant(entry)
		resolved, err := realPath(dir)
		if err != nil || dir == "" {
			return config, fmt.Errorf("--allow-mount %s: there is no such directory", entry)
		}
		config.Mounts[tenant] = append(config.Mounts[tenant], resolved)
	}
	for _, entry := range o.AllowPrivate {
		tenant, address := forTenant(entry)
		config.Private[tenant] = cmp.Or(config.Private[tenant], &netguard.Guard{})
		if err := config.Private[tenant].Allow(address); err != nil {
			return config, fmt.Errorf("--allow-private: %w", err)
		}
	}
	return config, nil
}

// ServeProxy runs the proxy until ctx ends. It fails at once if it cannot build a sandbox.
func ServeProxy(ctx context.Context, serve ServeOptions, options ProxyOptions) error {
	var life lifetime
	defer life.stop()
	life.addBallast()
	config, err := options.Config()
	if err != nil {
		return err
	}
	identity, _, err := serve.open(&life, "proxy", false)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(options.Homes, 0o700); err != nil {
		return err
	}
	for _, own := range append([]string{options.Homes, serve.Credentials}, options.Hide...) {
		if own, err = realPath(own); err != nil {
			return err
		}
		config.Hidden = append(config.Hidden, own)
	}
	config.Root, config.Homes, config.Serving = identity.Root, config.Hidden[0], ctx
	// The socket is taken over first: an inherited descriptor would be inherited by a sandbox too.
	listener, err := listen(serve.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	server := rpc.NewServer()
	service, err := proxy.Register(server, config)
	if err != nil {
		return fmt.Errorf("the proxy will not start without a sandbox: %w", err)
	}
	countSandboxes(service.Ready)
	life.background(service.Tidy)
	readyIf, err := life.monitor(ctx, serve.Monitor)
	if err != nil {
		return err
	}
	readyIf(always)
	return rpc.Serve(ctx, listener, identity.Server(), drainTime, rpc.Handler(server))
}

func countSandboxes(ready func(context.Context, *proxyv1.ReadyRequest) (*proxyv1.ReadyResponse, error)) {
	telemetry.Gauge("sallyport_sandboxes", "The sandboxes that are running.", func(ctx context.Context) (int64, error) {
		res, err := ready(ctx, &proxyv1.ReadyRequest{})
		return res.GetSandboxes(), err
	})
}

func listen(address string) (net.Listener, error) {
	var fd uintptr
	if _, err := fmt.Sscanf(address, "fd:%d", &fd); err != nil {
		return net.Listen("tcp", address)
	}
	inherited := os.NewFile(fd, address)
	defer inherited.Close()
	return net.FileListener(inherited)
}

// startProxy runs the proxy as a child, behind mTLS. The socket stays open here, so a restarted proxy has the same address.
func (u *up) startProxy(ctx context.Context) (connect.Transport, error) {
	if err := u.issueIdentities(); err != nil {
		return nil, err
	}
	u.renewCertificates(u.issueIdentities)
	watchCertificate("service", u.identityFile("proxy"), u.identityFile("proxy"))
	identity, err := mtls.Load(u.identityFile(rpc.GatewayName))
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	socket, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	u.onStop(func() { _ = socket.Close() })
	transport := rpc.OverTLS("proxy", identity.Client("proxy"), socket.Addr().String())
	client := proxyv1connect.NewProxyServiceClient(rpc.NewClient(transport))
	stop, err := child.Daemon{
		Name: "proxy",
		Stop: syscall.SIGTERM,
		Command: func(context.Context) (*exec.Cmd, error) {
			inherited, err := socket.File()
			args := []string{"serve", "proxy", "--listen=fd:3", "--credentials=" + u.data.credentials("proxy"), "--homes=" + u.data.file("homes"), "--hide=" + u.data.path}
			cmd := exec.Command(self, append(args, u.Args["proxy"]...)...)
			cmd.Env, cmd.Stderr, cmd.ExtraFiles = proxyEnvironment(), os.Stderr, []*os.File{inherited}
			return cmd, err
		},
		Ready: func(ctx context.Context) error {
			_, err := client.Ready(ctx, &proxyv1.ReadyRequest{})
			return err
		},
		Explain: func() string { return "its reason is above; to run without it, use --no-proxy" },
	}.Run(ctx)
	if err != nil {
		return nil, err
	}
	u.onStop(stop)
	countSandboxes(client.Ready)
	return transport, nil
}

// proxyEnvironment is an allowlist: this process's own may hold the database's URL, tokens and the secrets of a configuration file.
func proxyEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return !slices.ContainsFunc(append([]string{"PATH=", "TZ=", "OTEL_", "SSL_CERT_", "GOMAXPROCS=", "GOMEMLIMIT=", "GOGC="}, proxy.Settings...), func(prefix string) bool {
			return strings.HasPrefix(entry, prefix)
		})
	})
}

func (u *up) identityFile(service string) string {
	return filepath.Join(u.data.credentials(service), identityFile)
}

func (u *up) issueIdentities() error {
	for _, service := range []string{rpc.GatewayName, "proxy"} {
		identity, err := u.authority.IssueService(service)
		if err != nil {
			return err
		}
		if err := write(u.identityFile(service), identity); err != nil {
			return err
		}
	}
	return nil
}
