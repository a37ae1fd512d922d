// Package deployment is the only place where services are wired together: all in one process by Up, or one to a process by Serve.
package deployment

import (
	"context"
	"log/slog"
	"os"

	"connectrpc.com/connect/v2"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/pkg/localdb"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/ca"
	"github.com/sallyport-mcp/sallyport/services/gateway"
)

// Options is up's command line.
type Options struct {
	Settings
	FrontOptions
	Data, Monitor string
	// Postgres and Redis are URLs. Where one is empty, a private server is started.
	Postgres, Redis string
	NoProxy         bool
	NewAdminToken   bool
	RotateKey       bool
	// DiskReserve is in bytes.
	DiskReserve int
	// Split runs each service as a child.
	Split bool
	// Args holds the flags that go to each service which runs as a child, by its name.
	Args map[string][]string
}

// Running is a deployment that serves.
type Running struct {
	URL       string `json:"url"`
	TokenFile string `json:"admin_token_file"`
	PID       int    `json:"pid"`
	// Replica is the URL of a second gateway, if there is one.
	Replica string `json:"replica_url,omitempty"`
}

// Configure applies a configuration, and tells of its slow steps.
type Configure func(ctx context.Context, req *gatewayv1.ApplyRequest, progress func(string)) (*gatewayv1.ApplyResponse, error)

// up is one run of Up.
type up struct {
	Options
	lifetime
	data      *dataDir
	authority *ca.Authority
	running   Running
}

// Up runs every service until ctx ends, then drains and stops every child.
// Before it serves, prepare may apply configuration to the default tenant; once it does, it calls announce.
func Up(ctx context.Context, options Options, prepare func(context.Context, Configure) error, announce func(Running)) error {
	u := &up{Options: options}
	defer u.stop()
	u.addBallast()
	ctx, fail := context.WithCancel(ctx)
	defer fail()
	front, err := openFront(ctx, options.FrontOptions)
	if err != nil {
		return err
	}
	readyIf, err := u.monitor(ctx, options.Monitor)
	if err != nil {
		return err
	}
	started, err := u.start(ctx, front)
	if err == nil {
		operator := rpc.WithCaller(ctx, &commonv1.Caller{Tenant: terms.DefaultTenant, Kind: terms.Service, Name: "sallyport-up"})
		err = prepare(operator, started.Configure)
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // told to stop while starting
	} else if err != nil {
		return err
	}
	readyIf(started.Ready)
	u.running.URL, u.running.TokenFile, u.running.PID = front.url, u.data.file("admin.token"), os.Getpid()
	defer os.Remove(u.data.file(runningFile))
	return front.serve(ctx, started, func() {
		if err := write(u.data.file(runningFile), rawjson.Marshal(u.running)); err != nil {
			slog.WarnContext(ctx, "init and down will not find this process", "error", err)
		}
		announce(u.running)
	})
}

// start brings up the children and the services, and returns the gateway in front of them.
func (u *up) start(ctx context.Context, front *front) (_ *gateway.Gateway, err error) {
	if u.data, err = claimData(u.Data); err != nil {
		return nil, err
	}
	u.onStop(func() { _ = u.data.lock.Unlock() })
	if u.Postgres == "" {
		if err := checkPrivateDatabase(u.data.path); err != nil {
			return nil, err
		}
		held := &reserve{dir: u.data.path, size: u.DiskReserve}
		held.keep(&u.lifetime)
		u.room = held.room
	}
	if u.authority, err = u.data.authority(); err != nil {
		return nil, err
	}
	if u.Split {
		return u.startSplit(ctx, front)
	}
	transports := map[string]connect.Transport{}
	// The proxy comes first: it is the likeliest to fail, and the quickest.
	if !u.NoProxy {
		if transports["proxy"], err = u.startProxy(ctx); err != nil {
			return nil, err
		}
	}
	if err := u.startStores(ctx); err != nil {
		return nil, err
	}
	shared := means{Settings: u.Settings, lifetime: &u.lifetime, root: u.authority.Root}
	if err := shared.useRedis(ctx, u.Redis); err != nil {
		return nil, err
	}
	if shared.pool, err = openPostgres(ctx, u.Postgres, nil); err != nil {
		return nil, err
	}
	u.onStop(shared.pool.Close)
	for _, service := range services {
		own := shared
		if service.keyed {
			own.keyFile = u.data.keyFile(service.name)
			if own.key, err = u.data.key(service.name); err != nil {
				return nil, err
			}
		}
		server, err := service.build(ctx, own)
		if err != nil {
			return nil, err
		}
		transports[service.name] = rpc.InProcess(server, rpc.GatewayName)
	}
	if err := u.data.admitAdmin(ctx, shared.pool, u.NewAdminToken); err != nil {
		return nil, err
	}
	if shared.key, err = u.data.key(rpc.GatewayName); err != nil {
		return nil, err
	}
	return front.newGateway(ctx, shared, transports, nil)
}

// startStores starts a private Redis and PostgreSQL, where no URL names one. No service runs yet, so the master key can rotate.
func (u *up) startStores(ctx context.Context) error {
	for _, store := range []struct {
		name  string
		url   *string
		start func(context.Context, string) (string, func(), error)
	}{{"redis", &u.Redis, localdb.Redis}, {"postgres", &u.Postgres, localdb.Postgres}} {
		if *store.url != "" {
			continue
		}
		url, stop, err := store.start(ctx, u.data.file(store.name))
		if err != nil {
			return err
		}
		*store.url = url
		u.onStop(stop)
	}
	if u.RotateKey {
		return u.data.rotateKey(ctx, u.Postgres)
	}
	return nil
}
