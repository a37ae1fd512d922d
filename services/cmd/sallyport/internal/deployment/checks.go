package deployment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sallyport-mcp/sallyport/pkg/localdb"
	"github.com/sallyport-mcp/sallyport/pkg/sandbox"
)

// Check is one thing that up needs. Its error names the remedy.
type Check struct {
	Name string
	Run  func(context.Context) (detail string, err error)
}

// Checks returns what up would need with these options. They change nothing but a cgroup that was delegated to them.
func Checks(options Options) []Check {
	checks := []Check{
		{"data", func(context.Context) (string, error) {
			return options.Data, cmp.Or(checkOwner(options.Data), writable(options.Data))
		}},
		{"disk", func(context.Context) (string, error) {
			return "has room", (&reserve{dir: options.Data, size: options.DiskReserve}).check()
		}},
		{"certificates", func(context.Context) (string, error) { return checkCertificates(options.Data) }},
		{"postgres", func(ctx context.Context) (string, error) {
			if options.Postgres == "" {
				programs, err := localdb.FindPostgres(filepath.Join(options.Data, "postgres"))
				return programs, cmp.Or(checkPrivateDatabase(options.Data), err)
			}
			pool, err := openPostgres(ctx, options.Postgres, nil)
			if err == nil {
				pool.Close()
			}
			return "reachable", err
		}},
		{"redis", func(ctx context.Context) (string, error) {
			if options.Redis == "" {
				return localdb.FindRedis()
			}
			client, err := openRedis(ctx, options.Redis)
			if err == nil {
				err = client.Close()
			}
			return "reachable", err
		}},
	}
	if options.NoProxy {
		return checks
	}
	return append(checks,
		Check{"sandbox", func(context.Context) (string, error) {
			return "bubblewrap builds one, with its network", sandbox.Check()
		}},
		Check{"limits", func(context.Context) (string, error) { return sandbox.Enforcement(), nil }},
	)
}

// writable tries the directory or, if it is not there yet, the nearest above it.
func writable(dir string) error {
	probe, err := os.MkdirTemp(dir, ".doctor")
	if errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir {
		return writable(filepath.Dir(dir))
	} else if err != nil {
		return fmt.Errorf("cannot write in %s; choose another directory with --data", dir)
	}
	return os.Remove(probe)
}
