package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/services/cmd/sallyport/internal/configfile"
	"github.com/sallyport-mcp/sallyport/services/cmd/sallyport/internal/deployment"
)

func defaultData() string { return filepath.Join(home(), "data") }

// storageFlags are what up and doctor share.
func storageFlags(flags *pflag.FlagSet, options *deployment.Options) {
	flags.StringVar(&options.Data, "data", defaultData(), "the `DIR` for keys, databases and servers' homes")
	flags.StringVar(&options.Postgres, "postgres", "", "use the PostgreSQL at this `URL` and start none (or set SALLYPORT_POSTGRES_URL)")
	flags.StringVar(&options.Redis, "redis", "", "use the Redis at this `URL` and start none (or set SALLYPORT_REDIS_URL)")
	flags.BoolVar(&options.NoProxy, "no-proxy", false, "run without the proxy, where there is no sandbox; what needs it is refused")
	options.DiskReserve = 256 << 20
	flags.Var(spaceFlag{sizeFlag{&options.DiskReserve}}, "disk-reserve", "the space to hold back for the private database, to mend a full disk with")
}

func readStorageVariables(options *deployment.Options) {
	options.Postgres = cmp.Or(options.Postgres, os.Getenv(postgresVariable))
	options.Redis = cmp.Or(options.Redis, os.Getenv(redisVariable))
}

// given returns the flags that were set, as arguments for another process.
func given(flags *pflag.FlagSet) (args []string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for i := 0; flag.Changed && i < len(values); i++ {
			args = append(args, "--"+flag.Name+"="+values[i])
		}
	})
	return args
}

func upCommand() *cobra.Command {
	options := deployment.Options{Args: map[string][]string{}}
	var names []string
	var proxy deployment.ProxyOptions
	settings := settingFlags(&options.Settings, &proxy)
	cmd := daemon("up", "Run everything on this machine, with no set-up", &options.Monitor, func(cmd *cobra.Command) (err error) {
		readStorageVariables(&options)
		// What can be refused is refused before anything starts.
		if _, err := proxy.Config(); err != nil {
			return err
		}
		var file *configfile.File
		// A script may pass an empty variable for no file.
		names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
		if len(names) > 0 {
			if file, err = configfile.LoadAll(names); err != nil {
				return err
			}
		}
		for service, flags := range settings {
			options.Args[service] = append(given(flags), "--log-level="+cmd.Flag("log-level").Value.String())
		}
		out := newOutput(cmd)
		prepare := func(ctx context.Context, configure deployment.Configure) error {
			if file == nil {
				return nil
			}
			return apply(ctx, configure, file, &gatewayv1.ApplyRequest{}, out)
		}
		return deployment.Up(cmd.Context(), options, prepare, func(up deployment.Running) {
			announce(out, up)
			_ = out.flush() // it serves whether or not anybody reads this
		})
	})
	flags := cmd.Flags()
	storageFlags(flags, &options)
	frontFlags(flags, &options.FrontOptions)
	flags.StringArrayVarP(&names, "file", "f", nil, "apply this configuration `FILE` before serving; may be repeated")
	flags.BoolVar(&options.RotateKey, "rotate-key", false, "encrypt the stored secrets under a new master key before serving")
	flags.BoolVar(&options.NewAdminToken, "new-admin-token", false, "write a new token to DIR/admin.token, as when the old one is lost")
	flags.BoolVar(&options.Split, "split", false, "rehearse a cluster: each service in a process of its own, with two gateways, policy services and proxies")
	for _, service := range slices.Sorted(maps.Keys(settings)) {
		flags.AddFlagSet(settings[service])
	}
	return cmd
}

func announce(out *output, up deployment.Running) {
	if out.json {
		out.text(string(rawjson.Marshal(up)))
		return
	}
	out.text(fmt.Sprintf("Sallyport is up at %s\n\nAgents connect to %s/mcp. To manage it from another terminal:\n\n  export %s=%s %s=$(cat '%s')\n",
		up.URL, up.URL, urlVariable, up.URL, tokenVariable, strings.ReplaceAll(up.TokenFile, "'", `'\''`)))
	if up.Replica != "" {
		out.text("A second gateway is at " + up.Replica + "\n")
	}
}
