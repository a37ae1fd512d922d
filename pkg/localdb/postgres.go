package localdb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sallyport-mcp/sallyport/pkg/child"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
)

// FindPostgres returns the directory of PostgreSQL's programs: those of the major version that made the data in dir, or else the newest.
func FindPostgres(dir string) (string, error) {
	installed := installedPostgres()
	if version, err := os.ReadFile(filepath.Join(dir, "data", "PG_VERSION")); err == nil {
		major, _ := strconv.Atoi(strings.TrimSpace(string(version))) // zero is not installed
		if installed[major] == "" {
			return "", fmt.Errorf("the database in %s was made by PostgreSQL %d, which is not installed; install that "+
				"(on Debian or Ubuntu: postgresql-%[2]d) or put its programs on PATH. Then, to move to another version, back up and restore", dir, major)
		}
		return installed[major], nil
	}
	if len(installed) == 0 {
		return "", errors.New("the PostgreSQL server is not installed; on Debian or Ubuntu run: sudo apt-get install postgresql (or give --postgres URL)")
	}
	newest := slices.Max(slices.Collect(maps.Keys(installed)))
	if newest < postgres.OldestMajor {
		return "", fmt.Errorf("PostgreSQL %d is installed, and Sallyport needs %d or later", newest, postgres.OldestMajor)
	}
	return installed[newest], nil
}

var majorVersion = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// installedPostgres returns the directory of each major version's programs.
func installedPostgres() map[int]string {
	var programs []string
	if initdb, err := exec.LookPath("initdb"); err == nil {
		programs = append(programs, initdb)
	}
	for _, pattern := range []string{"/usr/lib/postgresql/*", "/usr/pgsql-*", "/opt/homebrew/opt/postgresql@*", "/usr/local/opt/postgresql@*"} {
		found, _ := filepath.Glob(pattern + "/bin/initdb") // the pattern is sound
		programs = append(programs, found...)
	}
	installed := map[int]string{}
	for _, initdb := range programs {
		said, _ := exec.Command(initdb, "--version").Output() // one that does not run names no version
		resolved, err := filepath.EvalSymlinks(initdb)
		if version := majorVersion.FindSubmatch(said); version != nil && err == nil {
			major, _ := strconv.Atoi(string(version[1])) // it is digits
			installed[major] = filepath.Dir(resolved)
		}
	}
	return installed
}

// Postgres starts a server in dir, making its data first if there is none, and returns its connection string.
func Postgres(ctx context.Context, dir string) (url string, stop func(), err error) {
	programs, err := FindPostgres(dir)
	if err != nil {
		return "", nil, err
	}
	home, err := openPlace(dir)
	if err != nil {
		return "", nil, err
	}
	command := func(ctx context.Context, program string, args ...string) (*exec.Cmd, error) {
		cmd, err := home.command(ctx, filepath.Join(programs, program), args...)
		if err != nil {
			return nil, err
		}
		// Nothing runs here now, so these are left from a crash, and their process ids may have been reused.
		for _, stale := range []string{"data.new", "data/postmaster.pid", ".s.PGSQL.5432.lock"} {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, stale)))
		}
		return cmd, errors.Join(err, unprivileged(cmd, dir))
	}
	if _, err := os.Stat(filepath.Join(dir, "data")); errors.Is(err, fs.ErrNotExist) {
		cmd, err := command(ctx, "initdb", "-D", home.theirs()+"/data.new", "--username=sallyport", "--auth=trust", "--encoding=UTF8", "--locale=C")
		if err == nil {
			err = initialize(cmd, home)
		}
		if err != nil {
			return "", nil, err
		}
	}
	url = fmt.Sprintf("host='%s' port=5432 user=sallyport dbname=postgres sslmode=disable", home.ours())
	stop, err = home.run(ctx, child.Daemon{
		Name: "postgres",
		Stop: syscall.SIGINT,
		Command: func(ctx context.Context) (*exec.Cmd, error) {
			return command(ctx, "postgres", "-D", home.theirs()+"/data", "-k", home.theirs(), "-p", "5432", "-c", "listen_addresses=", "-c", "jit=off")
		},
		Ready: func(ctx context.Context) error {
			conn, err := pgconn.Connect(ctx, url)
			if err != nil {
				return err
			}
			return conn.Close(ctx)
		},
	})
	return url, stop, err
}

// initialize makes the data under another name first, so that a crash halfway leaves none.
func initialize(initdb *exec.Cmd, home *place) error {
	exited, err := child.Start(initdb, syscall.SIGKILL)
	if err == nil {
		err = <-exited
	}
	for _, file := range initdb.ExtraFiles {
		_ = file.Close()
	}
	if err != nil {
		return fmt.Errorf("initdb failed (%w): %s", err, home.lastWords())
	}
	return errors.Join(os.Rename(filepath.Join(home.dir, "data.new"), filepath.Join(home.dir, "data")), home.held.Sync())
}
