package deployment

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/services/audit"
	"github.com/sallyport-mcp/sallyport/services/workflow"
)

// restoringFile is in a data directory from before a restore loads the database until it has voided the open approvals.
const restoringFile = "restoring"

// Restored says what a restore did.
type Restored struct {
	MadeAt time.Time
	Voided int
}

// Restore makes a deployment of a backup, in a data directory and a database that hold none.
func Restore(ctx context.Context, dir, postgresURL, name string) (restored Restored, err error) {
	archive, err := zip.OpenReader(name)
	if errors.Is(err, zip.ErrFormat) {
		return restored, fmt.Errorf("%s is not a whole backup, as written by: sallyport backup", name)
	} else if err != nil {
		return restored, err
	}
	defer archive.Close()
	if restored.MadeAt, err = checkBackup(&archive.Reader); err != nil {
		return restored, fmt.Errorf("%s cannot be restored, and nothing was changed: %w", name, err)
	}
	data, err := claimData(dir)
	if err != nil {
		return restored, err
	}
	defer data.lock.Unlock() //nolint:errcheck // the lock ends with the process too
	for _, entry := range append([]string{"postgres"}, backedUp...) {
		if _, err := os.Lstat(data.file(entry)); err == nil {
			return restored, fmt.Errorf("%s holds a deployment already; move it away, or choose another directory with --data", data.path)
		}
	}
	if err := write(data.file(restoringFile), nil); err != nil {
		return restored, err
	}
	db, err := openDatabase(ctx, data.path, postgresURL, true)
	if err == nil {
		if err = db.load(ctx, data, &archive.Reader); err != nil {
			db.close()
		}
	}
	if err != nil {
		// The load is one transaction, so only files are left of it.
		for _, entry := range slices.Concat([]string{"postgres"}, backedUp, []string{restoringFile}) {
			err = errors.Join(err, os.RemoveAll(data.file(entry)))
		}
		return restored, err
	}
	defer db.close()
	// The backup may be an older release's, so each schema is migrated before it is written to.
	err = db.asService(ctx, data, "audit", audit.Migrations, func(pool *pgxpool.Pool) error { return audit.NoteRestore(ctx, pool, restored.MadeAt) })
	if err == nil {
		err = db.asService(ctx, data, "workflow", workflow.Migrations, func(pool *pgxpool.Pool) (err error) {
			restored.Voided, err = workflow.VoidApprovals(ctx, pool)
			return err
		})
	}
	if err != nil {
		return restored, err
	}
	return restored, os.Remove(data.file(restoringFile))
}

// checkBackup reads every entry against its checksum, and returns when the backup was made.
func checkBackup(archive *zip.Reader) (time.Time, error) {
	for _, entry := range archive.File {
		if top, _, _ := strings.Cut(entry.Name, "/"); entry.Name != dumpName && (!fs.ValidPath(entry.Name) || !slices.Contains(backedUp, top)) {
			return time.Time{}, fmt.Errorf("it has the entry %q, which no backup has", printable.Short(entry.Name, 100))
		}
		content, err := entry.Open()
		if err == nil {
			_, err = io.Copy(io.Discard, content)
		}
		if err != nil {
			return time.Time{}, fmt.Errorf("its entry %s is damaged", printable.Short(entry.Name, 100))
		}
	}
	dump, dumpErr := fs.Stat(archive, dumpName)
	if _, err := fs.Stat(archive, "keys"); cmp.Or(dumpErr, err) != nil {
		return time.Time{}, errors.New("it lacks the database or the keys")
	}
	return dump.ModTime(), nil
}

// load writes a backup's files and loads its dump. If its services had database roles, they own their schemas again.
func (db *database) load(ctx context.Context, data *dataDir, archive *zip.Reader) error {
	for _, entry := range archive.File {
		if entry.Name == dumpName {
			continue
		}
		content, err := fs.ReadFile(archive, entry.Name)
		if err == nil {
			err = write(data.file(entry.Name), content)
		}
		if err != nil {
			return err
		}
	}
	admin, err := openPostgres(ctx, db.url, nil)
	if err != nil {
		return err
	}
	defer admin.Close()
	var taken bool
	if err := admin.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = ANY($1))", Names()).Scan(&taken); err != nil || taken {
		return cmp.Or(err, errors.New("the database holds a deployment already; name an empty one with --postgres"))
	}
	args := []string{"--single-transaction", "--no-owner"}
	for _, s := range services {
		if login, absent := readLogin(data.credentials(s.name)); absent == nil {
			args = args[:1]
			if err := createRole(ctx, admin, login); err != nil {
				return fmt.Errorf("making the database role of %s: %w", s.name, err)
			}
		}
	}
	dump, err := archive.Open(dumpName)
	if err != nil {
		return err
	}
	defer dump.Close()
	return db.run(ctx, dump, nil, "pg_restore", args...)
}

// asService migrates a service's schema and works in it, under the service's own role if it has one.
func (db *database) asService(ctx context.Context, data *dataDir, name string, migrations fs.FS, work func(*pgxpool.Pool) error) error {
	login, _ := readLogin(data.credentials(name)) // without one, the URL's own role owns everything
	pool, err := openPostgres(ctx, db.url, login)
	if err != nil {
		return err
	}
	defer pool.Close()
	if err := postgres.Migrate(ctx, pool, name, migrations); err != nil {
		return err
	}
	return work(pool)
}
