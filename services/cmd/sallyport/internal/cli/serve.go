package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/sandbox"
	"github.com/sallyport-mcp/sallyport/pkg/telemetry"
	"github.com/sallyport-mcp/sallyport/pkg/upstream"
	"github.com/sallyport-mcp/sallyport/services/cmd/sallyport/internal/deployment"
)

// settingFlags returns the flags that are each service's own, by its name. up takes them all.
func settingFlags(settings *deployment.Settings, proxy *deployment.ProxyOptions) map[string]*pflag.FlagSet {
	sets := map[string]*pflag.FlagSet{"proxy": proxyFlags(proxy)}
	for _, name := range append(deployment.Names(), rpc.GatewayName) {
		sets[name] = pflag.NewFlagSet(name, pflag.ContinueOnError)
	}
	settings.Limits.Request, settings.Limits.Depth, settings.Limits.Refusals, settings.MaxOpenTickets = 8<<20, 128, 600, 100
	sets["gateway"].Var(sizeFlag{&settings.Limits.Request}, "max-request", "the largest request")
	sets["gateway"].Var(countFlag{&settings.Limits.Depth}, "max-depth", "the deepest nesting of a call's arguments")
	sets["gateway"].Var(countFlag{&settings.Limits.Refusals}, "max-refusals", "refused or held calls that one caller may make in a minute")
	sets["gateway"].BoolVar(&settings.NoClientDocuments, "no-client-documents", false,
		"fetch no MCP client's metadata document, as where there is no internet; clients then register themselves")
	sets["gateway"].Var(periodFlag{&settings.AuditRetention}, "audit-retention", "move the log's rows to files once they are this old (default: never)")
	sets["gateway"].StringVar(&settings.AuditArchives, "audit-archives", "", "the `DIR` for those files")
	sets["workflow"].Var(countFlag{&settings.MaxOpenTickets}, "max-open-tickets", "open tickets that one agent may have")
	sets["workflow"].DurationVar(&settings.Lease, "ticket-lease", 15*time.Second, "how long after a crash a running ticket counts as failed")
	settings.Retention, settings.AllowPrivate = 30*24*time.Hour, &proxy.AllowPrivate
	sets["workflow"].Var(periodFlag{&settings.Retention}, "ticket-retention", "how long an ended ticket keeps its arguments and result")
	sets["gateway"].AddFlag(sets["proxy"].Lookup("allow-private"))
	sets["registry"].StringArrayVar(&settings.AllowVault, "allow-vault", nil, "let secrets be read from Vault within `[TENANT=]MOUNT:PATH`, which may hold {tenant}; may be repeated")
	sets["registry"].AddFlag(sets["proxy"].Lookup("allow-private"))
	sets["identity"].AddFlag(sets["proxy"].Lookup("allow-private"))
	return sets
}

func proxyFlags(options *deployment.ProxyOptions) *pflag.FlagSet {
	options.MaxSandboxes, options.Limits = 64, upstream.Limits{Result: 32 << 20, Tools: 5000}
	flags := pflag.NewFlagSet("proxy", pflag.ContinueOnError)
	flags.StringArrayVar(&options.AllowMount, "allow-mount", nil, "let servers mount within `[TENANT=]DIR`; may be repeated")
	flags.StringArrayVar(&options.AllowPrivate, "allow-private", nil,
		"let a tenant reach the private `[TENANT=]HOST:PORT|CIDR`, or names-via-proxy; may be repeated")
	flags.Var(countFlag{&options.MaxSandboxes}, "max-sandboxes", "sandboxes at once; one tenant gets three quarters")
	options.Sandbox = sandbox.DefaultLimits
	flags.Var(memoryFlag{sizeFlag{&options.Sandbox.Memory}}, "max-sandbox-memory", "the memory of one sandbox, with its files in /tmp")
	flags.Var(countFlag{&options.Sandbox.Processes}, "max-sandbox-processes", "the processes and threads of one sandbox")
	flags.Var(periodFlag{&options.Sandbox.Time}, "max-sandbox-time", "how long one sandbox may last")
	options.MaxHome = 10 << 30
	flags.Var(spaceFlag{sizeFlag{&options.MaxHome}}, "max-home", "the files in one server's home")
	flags.Var(sizeFlag{&options.Limits.Result}, "max-result", "the largest result")
	flags.Var(countFlag{&options.Limits.Tools}, "max-tools", "tools that one server may have")
	return flags
}

func frontFlags(flags *pflag.FlagSet, front *deployment.FrontOptions) {
	flags.StringVar(&front.Listen, "listen", defaultListen, "the `ADDRESS` to serve on")
	flags.StringVar(&front.PublicURL, "public-url", "", "the `URL` under which others reach it, as through a load balancer")
	flags.StringVar(&front.TLSCert, "tls-cert", "", "serve TLS with the certificate in this PEM `FILE`")
	flags.StringVar(&front.TLSKey, "tls-key", "", "the PEM `FILE` with that certificate's key")
}

const ballast = 12 << 20

// daemon returns a command that runs until it is told to stop, with logs and traces under a service's name.
func daemon(name, short string, monitor *string, run func(*cobra.Command) error) *cobra.Command {
	var level slog.Level
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		stop, err := telemetry.Start(cmd.Context(), name, level)
		if err != nil {
			return err
		}
		defer stop()
		// A service keeps little and allocates much. This block, which is never touched, spaces its collections by a fixed amount.
		defer runtime.KeepAlive(make([]byte, ballast))
		return run(cmd)
	}}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(monitor, "monitor", "", "serve /healthz, /readyz and /metrics in plain HTTP on this `ADDRESS`")
	cmd.Flags().TextVar(&level, "log-level", slog.LevelInfo, "log from this `LEVEL` up: debug, info, warn or error")
	return cmd
}

const (
	postgresVariable = "SALLYPORT_POSTGRES_URL"
	redisVariable    = "SALLYPORT_REDIS_URL"
)

// storeFlag adds a store's URL, which a service cannot do without.
func storeFlag(cmd *cobra.Command, url *string, name, variable string) {
	cmd.Flags().StringVar(url, name, "", "the `URL` of that store (or set "+variable+")")
	before := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if *url = cmp.Or(*url, os.Getenv(variable)); *url == "" {
			return fmt.Errorf("give --%s URL, or set %s", name, variable)
		}
		if before == nil {
			return nil
		}
		return before(cmd, args)
	}
}

func serveCommand() *cobra.Command {
	var commands []*cobra.Command
	for _, name := range append([]string{rpc.GatewayName, "proxy"}, deployment.Names()...) {
		commands = append(commands, serviceCommand(name))
	}
	return group("serve", "Run one service, with the credentials that provision wrote for it", commands...)
}

func serviceCommand(name string) *cobra.Command {
	var options deployment.GatewayOptions
	var proxy deployment.ProxyOptions
	cmd := daemon(name, "Run the "+name+" service", &options.Monitor, func(cmd *cobra.Command) error {
		switch name {
		case rpc.GatewayName:
			return deployment.ServeGateway(cmd.Context(), options)
		case "proxy":
			return deployment.ServeProxy(cmd.Context(), options.ServeOptions, proxy)
		}
		return deployment.Serve(cmd.Context(), name, options.ServeOptions)
	})
	flags, listen := cmd.Flags(), "listen"
	flags.StringVar(&options.Credentials, "credentials", "", "its `DIR` among those that provision wrote")
	_ = cmd.MarkFlagRequired("credentials") // it is defined just above
	switch name {
	case rpc.GatewayName:
		listen = "replica-listen"
		frontFlags(flags, &options.Front)
		flags.StringArrayVar(&options.Peers, "peer", nil, "a service's `SERVICE=HOST:PORT`; a name stands for all its addresses; may be repeated")
		flags.StringVar(&options.Advertise, "advertise", "", "the `HOST:PORT` at which other gateways reach --replica-listen; by default the host's name")
		flags.BoolVar(&options.NoProxy, "no-proxy", false, "run without a proxy; what needs one is refused")
	case "proxy":
		flags.StringVar(&proxy.Homes, "homes", "", "the `DIR` for servers' homes and packages")
		flags.StringArrayVar(&proxy.Hide, "hide", nil, "a `DIR` that no mount may overlap; may be repeated")
		_ = cmd.MarkFlagRequired("homes") // it is defined just above
	default:
		storeFlag(cmd, &options.Postgres, "postgres", postgresVariable)
	}
	if name == rpc.GatewayName || deployment.UsesRedis(name) {
		storeFlag(cmd, &options.Redis, "redis", redisVariable)
	}
	flags.StringVar(&options.Listen, listen, "127.0.0.1:7421", "the `ADDRESS` at which gateways reach it, over mutual TLS")
	flags.AddFlagSet(settingFlags(&options.Settings, &proxy)[name])
	return cmd
}

func provisionCommand() *cobra.Command {
	var options deployment.ProvisionOptions
	cmd := &cobra.Command{
		Use: "provision", Short: "Issue each service's certificate, key and database role; run it again to renew the certificates", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.Postgres = cmp.Or(options.Postgres, os.Getenv(postgresVariable))
			if err := deployment.Provision(cmd.Context(), options); err != nil {
				return err
			}
			cmd.Printf("Each service's credentials are in %s. The certificates last 30 days.\n", filepath.Join(options.Dir, "services"))
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Dir, "data", "", "the `DIR` for the deployment's keys; keep it safe")
	flags.StringVar(&options.Postgres, "postgres", "", "prepare the database at this `URL`, as its owner, who can create roles (or set "+postgresVariable+")")
	flags.StringVar(&options.RolePrefix, "role-prefix", "sallyport_", "what the names of new database roles start with")
	flags.BoolVar(&options.NewAdminToken, "new-admin-token", false, "write a new token to DIR/admin.token, as when the old one is lost")
	_ = cmd.MarkFlagRequired("data") // it is defined just above
	return cmd
}
