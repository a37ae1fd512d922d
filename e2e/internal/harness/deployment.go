package harness

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sallyport-mcp/sallyport/pkg/child"
)

// Options is what a deployment needs beyond the usual.
type Options struct {
	// Args are more flags for up, and Env more NAME=VALUE entries for its environment.
	Args, Env []string
	// Unprivileged runs it as an ordinary user even if the tests run as root.
	Unprivileged bool
	// OneProcess keeps it from being split with the rest, for a test of that shape itself.
	OneProcess bool
	// Binary names another build of sallyport for up, and ClientBinary one for its tenants' commands, brokers and wrappers.
	// Each is read whenever a process starts.
	Binary, ClientBinary string
}

// Deployment is one `sallyport up` with its data, which outlasts a restart.
type Deployment struct {
	Options
	// URL changes with each start. Replica is that of the second gateway of a split deployment.
	URL, Replica string
	// Data is the data directory, and Operator the token of the default tenant's admin.
	Data, Operator string

	dir string
	// The operator's flags name tenants, so each tenant that a test may take is named ahead.
	places  int
	tenants atomic.Int32
	turn    atomic.Int32
	cmd     *exec.Cmd
	exited  <-chan error
}

var (
	shared      *Deployment
	startShared = sync.OnceValue(func() error {
		shared = &Deployment{dir: filepath.Join(root, "shared"), places: 1000}
		return shared.start()
	})
)

// Shared returns the deployment that tests share. A test must not stop it or change its default tenant.
func Shared(t testing.TB) *Deployment {
	t.Helper()
	require.NoError(t, startShared())
	return shared
}

// Start starts a deployment for this test alone.
func Start(t testing.TB, options Options) *Deployment {
	t.Helper()
	d := &Deployment{Options: options, dir: Dir(t), places: 32}
	t.Cleanup(func() {
		assert.NoError(t, d.signal(syscall.SIGTERM), "up did not stop cleanly")
		if t.Failed() {
			t.Logf("the deployment's log:\n%s", d.Logs())
		}
		assert.NoError(t, os.RemoveAll(d.dir))
	})
	require.NoError(t, d.start())
	return d
}

// Twin starts another up on the same keys, PostgreSQL and Redis, which makes a second replica of every service.
func (d *Deployment) Twin(t testing.TB) *Deployment {
	t.Helper()
	twin := &Deployment{dir: Dir(t), places: d.places, Options: Options{OneProcess: true, Args: []string{"--postgres=" + d.database(), "--redis=unix://" + filepath.Join(d.Data, "redis", "redis.sock")}}}
	require.NoError(t, os.CopyFS(filepath.Join(twin.dir, "data", "keys"), os.DirFS(filepath.Join(d.Data, "keys"))))
	WriteFile(t, filepath.Join(twin.dir, "data", "admin.token"), d.Operator)
	t.Cleanup(func() { assert.NoError(t, twin.signal(syscall.SIGTERM)) })
	require.NoError(t, twin.start())
	return twin
}

// Restart starts a deployment that was stopped or killed, on the same data.
func (d *Deployment) Restart(t testing.TB) {
	t.Helper()
	require.NoError(t, d.start())
}

// Stop sends SIGTERM, and requires a clean exit.
func (d *Deployment) Stop(t testing.TB) {
	t.Helper()
	require.NoError(t, d.signal(syscall.SIGTERM))
}

// Wait requires a clean exit of a deployment that has been told to stop.
func (d *Deployment) Wait(t testing.TB) {
	t.Helper()
	require.NoError(t, d.signal(syscall.Signal(0)))
}

// Kill sends SIGKILL to up alone.
func (d *Deployment) Kill(t testing.TB) {
	t.Helper()
	require.ErrorContains(t, d.signal(syscall.SIGKILL), "killed")
}

// signal returns how the process ended.
func (d *Deployment) signal(signal syscall.Signal) error {
	cmd := d.cmd
	if cmd == nil {
		return nil
	}
	d.cmd = nil
	_ = cmd.Process.Signal(signal) // if it has ended already, the wait says how
	select {
	case err := <-d.exited:
		return err
	case <-time.After(Patience):
		return errors.Join(fmt.Errorf("up ignored the signal %q", signal), cmd.Process.Kill())
	}
}

func (d *Deployment) command() (*exec.Cmd, error) {
	d.Data = filepath.Join(d.dir, "data")
	args := []string{"up", "--json", "--listen=127.0.0.1:0", "--data=" + d.Data}
	for i := range d.places {
		name := tenantName(i)
		if err := os.MkdirAll(d.tenantDir(name), 0o755); err != nil {
			return nil, err
		}
		args = append(args, "--allow-mount="+name+"="+d.tenantDir(name), "--allow-mount="+name+"="+Program(""), "--allow-private="+name+"=127.0.0.1/32")
	}
	if os.Getenv(splitVariable) != "" && !d.OneProcess {
		args = append(args, "--split")
	}
	cmd := exec.Command(sallyport(d.Binary), append(args, d.Args...)...)
	cmd.Env, cmd.Dir = environment(d.Env), d.dir
	if !d.Unprivileged || os.Geteuid() != 0 {
		return cmd, nil
	}
	const nobody = 65534
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	return cmd, os.Chown(d.dir, nobody, nobody)
}

func (d *Deployment) start() error {
	cmd, err := d.command()
	if err != nil {
		return err
	}
	logs, err := os.OpenFile(filepath.Join(d.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer logs.Close()
	printed, stdout, err := os.Pipe()
	if err != nil {
		return err
	}
	defer printed.Close()
	cmd.Stdout, cmd.Stderr = stdout, logs
	// Tied to this process, so that a test binary that panics or times out leaves nothing running.
	d.exited, err = child.Start(cmd, syscall.SIGTERM)
	if err := errors.Join(err, stdout.Close(), printed.SetReadDeadline(time.Now().Add(2*Patience))); err != nil {
		return err
	}
	d.cmd = cmd
	for lines := bufio.NewScanner(printed); lines.Scan(); {
		if announced := gjson.Parse(lines.Text()); announced.Get("url").Exists() {
			token, err := os.ReadFile(announced.Get("admin_token_file").Str)
			d.URL, d.Operator = announced.Get("url").Str, strings.TrimSpace(string(token))
			pairs.Delete(d.URL)
			if d.Replica = announced.Get("replica_url").Str; d.Replica != "" {
				pairs.Store(d.URL, d)
			}
			return err
		}
	}
	return fmt.Errorf("up did not start; if something is not installed, run: make deps\n%s", d.Logs())
}

// Logs returns all that up and its proxy have written to standard error, over every start.
func (d *Deployment) Logs() string {
	text, _ := os.ReadFile(filepath.Join(d.dir, "log")) // there is none before the first start
	return string(text)
}

// Process returns up itself.
func (d *Deployment) Process() Process { return Process(d.cmd.Process.Pid) }

// Child returns the latest "proxy", "postgres" or "redis" that up has started, or zero.
func (d *Deployment) Child(name string) (latest Process) {
	for line := range strings.Lines(d.Logs()) {
		if strings.Contains(line, `"msg":"child started"`) && gjson.Get(line, "child").Str == name {
			latest = Process(gjson.Get(line, "pid").Int())
		}
	}
	return latest
}

// Ready reports whether /readyz answers 200.
func (d *Deployment) Ready() bool {
	res, err := web.Get(d.URL + "/readyz")
	return err == nil && res.Body.Close() == nil && res.StatusCode == http.StatusOK
}

func (d *Deployment) database() string {
	return fmt.Sprintf("host='%s' port=5432 user=sallyport dbname=postgres sslmode=disable", filepath.Join(d.Data, "postgres"))
}

// SQL connects to the private PostgreSQL as its owner.
func (d *Deployment) SQL(t testing.TB) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), d.database())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// Dump returns every row of every table that the services own, as text, with binary columns readable.
func (d *Deployment) Dump(t testing.TB) string {
	t.Helper()
	conn := d.SQL(t)
	column := func(query string) []string {
		rows, _ := conn.Query(t.Context(), query) // the error comes again with the rows
		values, err := pgx.CollectRows(rows, pgx.RowTo[string])
		require.NoError(t, err)
		return values
	}
	_, err := conn.Exec(t.Context(), "SET bytea_output = escape")
	require.NoError(t, err)
	var all []string
	for _, table := range column("SELECT relid::regclass::text FROM pg_stat_user_tables") {
		all = append(all, column("SELECT entry::text FROM "+table+" entry")...)
	}
	return strings.Join(all, "\n")
}
