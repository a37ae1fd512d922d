package deployment

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/sallyport-mcp/sallyport/pkg/child"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/gateway"
)

// The ports of a child in a split deployment. Each child has a loopback address to itself, and keeps it when it is started again.
const (
	publicPort  = ":7420"
	servicePort = ":7421"
	monitorPort = ":7422"
)

// startSplit runs every service as a process with its own credentials, and two each of gateway, policy and proxy.
// This process is the first gateway.
func (u *up) startSplit(ctx context.Context, front *front) (*gateway.Gateway, error) {
	if err := u.startStores(ctx); err != nil {
		return nil, err
	}
	if err := u.data.issueCredentials(); err != nil {
		return nil, err
	}
	u.renewCertificates(u.data.issueCredentials)
	if err := u.data.prepareDatabase(ctx, ProvisionOptions{Postgres: u.Postgres, RolePrefix: "sallyport_", NewAdminToken: u.NewAdminToken}); err != nil {
		return nil, err
	}
	var network [2]byte
	_, _ = rand.Read(network[:]) // it never fails
	host := func(i int) string { return net.IPv4(127, network[0]|1, network[1], byte(i+1)).String() }
	names := append(Names(), "policy")
	if !u.NoProxy {
		names = append(names, "proxy", "proxy")
	}
	first := GatewayOptions{NoProxy: u.NoProxy, ServeOptions: ServeOptions{
		Settings: u.Settings, Credentials: u.data.credentials(rpc.GatewayName), Listen: host(len(names)+1) + servicePort, Redis: u.Redis,
	}}
	second := []string{"--public-url=" + front.url, "--listen=" + host(len(names)) + publicPort, "--no-proxy=" + strconv.FormatBool(u.NoProxy)}
	for i, name := range names {
		first.Peers = append(first.Peers, name+"="+host(i)+servicePort)
		second = append(second, "--peer="+first.Peers[i])
	}
	u.running.Replica = "http://" + host(len(names)) + publicPort

	// The second gateway is stopped first, while the services can still record its calls.
	stops := make([]func(), len(names)+1)
	u.onStop(func() {
		for _, stage := range [][]func(){stops[len(names):], stops[:len(names)]} {
			var stopping sync.WaitGroup
			for _, stop := range stage {
				if stop != nil {
					stopping.Go(stop)
				}
			}
			stopping.Wait()
		}
	})
	var starting errgroup.Group
	for i, name := range append(names, rpc.GatewayName) {
		args := []string{"--listen=" + host(i) + servicePort}
		if name == rpc.GatewayName {
			args = append(second, "--replica-listen="+host(i)+servicePort) //nolint:gocritic // this is its one use
		}
		starting.Go(func() (err error) {
			stops[i], err = u.serviceChild(name, host(i)+monitorPort, args).Run(ctx)
			return err
		})
	}
	if err := starting.Wait(); err != nil {
		return nil, err
	}
	return first.start(ctx, &u.lifetime, front)
}

func (u *up) serviceChild(name, monitor string, args []string) child.Daemon {
	args = slices.Concat([]string{"serve", name, "--credentials=" + u.data.credentials(name), "--monitor=" + monitor}, args, u.Args[name])
	// The first gateway archives.
	args = slices.DeleteFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--audit-") })
	env := append(os.Environ(), "SALLYPORT_POSTGRES_URL="+u.Postgres, "SALLYPORT_REDIS_URL="+u.Redis)
	if name == "proxy" {
		args, env = append(args, "--homes="+u.data.file("homes"), "--hide="+u.data.path), proxyEnvironment()
	}
	return child.Daemon{
		Name: name, Stop: syscall.SIGTERM,
		Command: func(context.Context) (*exec.Cmd, error) {
			self, err := os.Executable()
			cmd := exec.Command(self, args...)
			cmd.Env, cmd.Stderr = env, os.Stderr
			return cmd, err
		},
		Ready: func(ctx context.Context) error {
			req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+monitor+"/readyz", nil)
			if err != nil {
				return err
			}
			res, err := http.DefaultClient.Do(req)
			if err == nil && res.Body.Close() == nil && res.StatusCode != http.StatusOK {
				err = errors.New(res.Status)
			}
			return err
		},
		Explain: func() string { return "its reason is above" },
	}
}
