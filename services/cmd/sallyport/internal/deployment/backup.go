package deployment

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sallyport-mcp/sallyport/pkg/localdb"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
)

// A backup is a zip file of the database's dump and of these entries of the data directory.
var backedUp = []string{"keys", "admin.token", "services"}

const dumpName = "database.dump"

// Backup writes a deployment's database, as of one moment, and its keys to a new file. The deployment may be running.
func Backup(ctx context.Context, dir, postgresURL, out string) (err error) {
	if _, err := os.Stat(filepath.Join(dir, "keys")); err != nil {
		return fmt.Errorf("%s is not the data directory of a deployment (%w); name that with --data", dir, err)
	}
	if _, err := os.Stat(filepath.Join(dir, "postgres", "data")); err != nil && postgresURL == "" {
		return fmt.Errorf("%s has no database of its own; name the deployment's with --postgres", dir)
	}
	if _, err := os.Lstat(out); err == nil {
		return fmt.Errorf("%s exists already; choose another name with --out", out)
	}
	db, err := openDatabase(ctx, dir, postgresURL, false)
	if err != nil {
		return err
	}
	defer db.close()
	// Only a whole backup gets the name.
	file, err := os.CreateTemp(filepath.Dir(out), filepath.Base(out)+".partial-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	archive := zip.NewWriter(file)
	dump, err := archive.CreateHeader(&zip.FileHeader{Name: dumpName, Modified: time.Now()})
	if err == nil {
		err = cmp.Or(db.run(ctx, nil, dump, "pg_dump", "--format=custom"), addFiles(archive, os.DirFS(dir)))
	}
	if err := cmp.Or(err, archive.Close(), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), out)
}

func addFiles(archive *zip.Writer, dir fs.FS) error {
	return fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		top, _, _ := strings.Cut(name, "/")
		switch wanted := name == "." || slices.Contains(backedUp, top); {
		case err != nil:
			return err
		case entry.IsDir() && !wanted:
			return fs.SkipDir
		case entry.IsDir() || !wanted:
			return nil
		}
		content, err := fs.ReadFile(dir, name)
		if err != nil {
			return err
		}
		header := &zip.FileHeader{Name: name, Modified: time.Now()}
		header.SetMode(0o600)
		copied, err := archive.CreateHeader(header)
		if err == nil {
			_, err = copied.Write(content)
		}
		return err
	})
}

// database is a PostgreSQL with the client programs that suit it.
type database struct {
	url, programs string
	closers       []func()
}

// openDatabase reaches the database at a URL or else the private one, which it starts if it is not running.
func openDatabase(ctx context.Context, dir, postgresURL string, claimed bool) (_ *database, err error) {
	db := &database{url: postgresURL}
	if postgresURL != "" {
		return db, nil
	}
	defer func() {
		if err != nil {
			db.close()
		}
	}()
	home := filepath.Join(dir, "postgres")
	if db.programs, err = localdb.FindPostgres(home); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(home, 0o700); err != nil {
		return nil, err
	}
	reached, held, err := localdb.Reach(home)
	if err != nil {
		return nil, err
	}
	db.url, db.closers = reached, append(db.closers, func() { _ = held.Close() })
	if running, err := pgconn.Connect(ctx, db.url); err == nil {
		return db, running.Close(ctx)
	}
	if !claimed {
		data, err := claimData(dir)
		if err != nil {
			return nil, err
		}
		db.closers = append(db.closers, func() { _ = data.lock.Unlock() })
	}
	_, stop, err := localdb.Postgres(ctx, home)
	if err != nil {
		return nil, err
	}
	db.closers = append(db.closers, stop)
	return db, nil
}

func (db *database) close() {
	for _, undo := range slices.Backward(db.closers) {
		undo()
	}
}

// run runs a client program, with a URL's password in its environment and not on its command line.
func (db *database) run(ctx context.Context, in io.Reader, out io.Writer, program string, args ...string) error {
	config, err := postgres.Configure(db.url)
	if err != nil {
		return err
	}
	target := db.url
	if address, err := url.Parse(target); err == nil && address.Scheme != "" {
		query := address.Query()
		maps.DeleteFunc(query, func(name string, _ []string) bool { return name == "password" || strings.HasPrefix(name, "pool_") })
		address.User, address.RawQuery = url.User(config.ConnConfig.User), query.Encode()
		target = address.String()
	}
	var said strings.Builder
	cmd := exec.CommandContext(ctx, filepath.Join(db.programs, program), append(args, "--no-password", "--dbname="+target)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = in, out, &said, append(os.Environ(), "PGPASSWORD="+config.ConnConfig.Password)
	if err := cmd.Run(); errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("%s is not installed; on Debian or Ubuntu run: sudo apt-get install postgresql-client", program)
	} else if err != nil {
		cause := printable.Short(strings.Join(strings.Fields(said.String()), " "), 500)
		if strings.Contains(cause, "version mismatch") || strings.Contains(cause, "unsupported version") {
			cause += ". Install the database's own major version of PostgreSQL, or put its programs on PATH"
		}
		return fmt.Errorf("%s failed (%w): %s", program, err, cause)
	}
	return nil
}
