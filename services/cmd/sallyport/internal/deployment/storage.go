package deployment

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2/maybe"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/sallyport-mcp/sallyport/pkg/disk"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/seal"
	"github.com/sallyport-mcp/sallyport/pkg/telemetry"
	"github.com/sallyport-mcp/sallyport/services/ca"
	"github.com/sallyport-mcp/sallyport/services/identity"
)

// dataDir is the directory that one up owns while it runs.
type dataDir struct {
	path string
	lock *flock.Flock
}

// checkOwner keeps root out of an ordinary user's private database, whose files it would take from them.
func checkOwner(dir string) error {
	keys, keysErr := os.Stat(filepath.Join(dir, "keys"))
	_, databaseErr := os.Stat(filepath.Join(dir, "postgres"))
	if keysErr == nil && databaseErr == nil && os.Geteuid() == 0 && disk.Owner(keys) != 0 {
		return fmt.Errorf("%s belongs to the user with the id %d, whom root would lock out; run this as that user", dir, disk.Owner(keys))
	}
	return nil
}

// checkPrivateDatabase keeps up from starting an empty deployment over one whose database is elsewhere.
func checkPrivateDatabase(dir string) error {
	_, tokenErr := os.Stat(filepath.Join(dir, "admin.token"))
	_, databaseErr := os.Stat(filepath.Join(dir, "postgres", "data"))
	if tokenErr == nil && errors.Is(databaseErr, fs.ErrNotExist) {
		return fmt.Errorf("%s holds a deployment, but no database of its own; name that with --postgres or SALLYPORT_POSTGRES_URL, "+
			"or delete admin.token to start an empty one", dir)
	}
	return nil
}

func claimData(dir string) (*dataDir, error) {
	if err := checkOwner(dir); err != nil {
		return nil, err
	}
	if err := makePrivate(dir); err != nil {
		return nil, fmt.Errorf("%w; choose another directory with --data", err)
	}
	dir, err := realPath(dir)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(dir, restoringFile)); err == nil {
		return nil, fmt.Errorf("a restore into %s did not finish, so old approvals may be open; remove the directory, empty a database of your own, and restore again", dir)
	}
	data := &dataDir{dir, flock.New(filepath.Join(dir, "lock"))}
	// Whoever asks whether the directory is in use holds the lock for an instant.
	waiting, cancel := context.WithTimeout(context.Background(), time.Second/2)
	defer cancel()
	if locked, err := data.lock.TryLockContext(waiting, 5*time.Millisecond); err != nil && waiting.Err() == nil {
		return nil, fmt.Errorf("%w; choose another directory with --data", err)
	} else if !locked {
		return nil, fmt.Errorf("another Sallyport is using %s; stop it, or choose another directory with --data", dir)
	}
	_ = os.Remove(data.file(runningFile)) // only a crash leaves one
	return data, nil
}

// makePrivate closes a new or empty directory to other users. One that holds anything keeps its mode, since it
// may be /tmp or /srv; what up puts in it is private by itself, as long as strangers cannot replace it.
func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	if len(entries) == 0 {
		return os.Chmod(dir, 0o700)
	}
	info, err := os.Stat(dir)
	if err == nil && info.Mode()&0o002 != 0 {
		return fmt.Errorf("every user can write in %s, so keys are not safe there", dir)
	}
	return err
}

func realPath(name string) (string, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(name)
}

func (d *dataDir) file(name ...string) string {
	return filepath.Join(append([]string{d.path}, name...)...)
}

// write replaces a private file atomically.
func write(name string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	return maybe.WriteFile(name, content, 0o600)
}

func (d *dataDir) keyFile(service string) string { return d.file("keys", service+".key") }

// key reads a service's key, and makes it if there is none.
func (d *dataDir) key(service string) (seal.Key, error) {
	key, err := readKey(d.keyFile(service))
	if errors.Is(err, fs.ErrNotExist) {
		_, _ = rand.Read(key[:]) // it never fails
		err = write(d.keyFile(service), fmt.Appendf(nil, "%x\n", key))
	}
	return key, err
}

func (d *dataDir) authority() (*ca.Authority, error) {
	key, err := d.key("ca")
	if err != nil {
		return nil, err
	}
	return ca.NewAuthority(key)
}

// admitAdmin makes the default tenant if it is missing, and then, or if asked, writes a token of its admin.
func (d *dataDir) admitAdmin(ctx context.Context, pool *pgxpool.Pool, newToken bool) error {
	return identity.Bootstrap(ctx, pool, newToken, func(token string) error { return write(d.file("admin.token"), []byte(token+"\n")) })
}

func readKey(name string) (seal.Key, error) {
	ring, err := readRing(name)
	if err != nil {
		return seal.Key{}, err
	}
	return ring[0], nil
}

// openPostgres connects as login, or else as whom the address names.
func openPostgres(ctx context.Context, address string, login *url.Userinfo) (*pgxpool.Pool, error) {
	config, err := postgres.Configure(address)
	if err != nil {
		return nil, err
	}
	if login != nil {
		config.ConnConfig.User = login.Username()
		config.ConnConfig.Password, _ = login.Password()
		// Many processes share the server's connections.
		if !strings.Contains(address, "pool_max_conns") {
			config.MaxConns = 8
		}
	}
	return postgres.Open(ctx, config)
}

func openRedis(ctx context.Context, url string) (*redis.Client, error) {
	options, err := redis.ParseURL(url)
	if err != nil {
		// The parser's message can quote the password.
		return nil, errors.New("the Redis URL is not valid; it looks like redis://:PASSWORD@HOST:6379/0")
	}
	// A count must not be made twice, and a call must not wait for a Redis that is down.
	options.MaxRetries, options.DialerRetries, options.ContextTimeoutEnabled = -1, 1, true
	client := redis.NewClient(options)
	if telemetry.Exporting() {
		client.AddHook(redisSpans{})
	}
	if err := checkRedis(ctx, client); err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return client, nil
}

func checkRedis(ctx context.Context, client *redis.Client) error {
	if err := client.Ping(ctx).Err(); err != nil {
		return fmt.Errorf("cannot reach Redis; check --redis: %w", err)
	}
	// A server that refuses INFO is taken for an ordinary one.
	switch client.InfoMap(ctx, "server").Item("Server", "redis_mode") {
	case "cluster":
		return errors.New("that is a Redis Cluster, which is not supported; give --redis one server, or a managed one with cluster mode off")
	case "sentinel":
		return errors.New("that is a Redis Sentinel, which is not supported; give --redis an address that always leads to the primary")
	}
	return nil
}

// redisLog sends the client's own messages to the structured log.
type redisLog struct{}

func (redisLog) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, "redis client", "message", fmt.Sprintf(format, args...))
}

func init() { redis.SetLogger(redisLog{}) }
