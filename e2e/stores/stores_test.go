//go:build stores

// Package stores_test runs Sallyport on stores as companies have them. `make test-stores` installs those, and runs these tests.
package stores_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
	"github.com/sallyport-mcp/sallyport/pkg/child"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// programs returns the directory of a major version of PostgreSQL.
func programs(t *testing.T, major int) string {
	dir, err := filepath.Abs(fmt.Sprintf("../../.tools/postgres%d/bin", major))
	require.NoError(t, err)
	return dir
}

// unprivileged is for the servers that will not run as root.
func unprivileged(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = "/", []string{"LC_ALL=C"}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	return cmd
}

func run(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	said, err := cmd.CombinedOutput()
	require.NoError(t, err, string(said))
}

func openDir(t *testing.T) string {
	dir := harness.Dir(t)
	require.NoError(t, os.Chmod(dir, 0o777))
	return dir
}

// serve starts a server on a free port of the loopback, and returns that once it listens.
func serve(t *testing.T, command func(port string) *exec.Cmd) string {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	port := strconv.Itoa(free.Addr().(*net.TCPAddr).Port)
	require.NoError(t, free.Close())
	cmd := command(port)
	exited, err := child.Start(cmd, syscall.SIGKILL)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, cmd.Process.Signal(syscall.SIGQUIT))
		<-exited
	})
	harness.Until(t, cmd.Path+" listens", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		return err == nil && conn.Close() == nil
	})
	return port
}

// postgres starts a server whose database "company" has an owner who is no superuser.
func postgres(t *testing.T, major int) (port string) {
	bin, data := programs(t, major), filepath.Join(openDir(t), "data")
	run(t, unprivileged(bin+"/initdb", "-D", data, "--username=root", "--auth=trust", "--encoding=UTF8", "--no-sync"))
	port = serve(t, func(port string) *exec.Cmd {
		return unprivileged(bin+"/postgres", "-D", data, "-p", port, "-k", "", "-h", "127.0.0.1")
	})
	at := []string{"-h", "127.0.0.1", "-p", port, "-U", "root", "-d", "postgres"}
	harness.Until(t, "PostgreSQL is ready", func() bool { return exec.Command(bin+"/pg_isready", at...).Run() == nil })
	run(t, exec.Command(bin+"/psql", append(at, "-c", "CREATE ROLE owner LOGIN CREATEROLE", "-c", "CREATE DATABASE company OWNER owner")...))
	return port
}

func ownerAt(port string) string {
	return "postgres://owner@127.0.0.1:" + port + "/company?sslmode=disable"
}

// business sets a tenant up, and returns a check that a call with a secret and an approval runs, and that the log has lost nothing.
func business(t *testing.T, d *harness.Deployment) (check func()) {
	tenant := d.Tenant(t)
	bank := tenant.Remote("bank", toolserver.Stateless)
	tenant.SetSecret("bank/key", "sesame")
	tenant.Apply(`
servers: [{<bank>, headers: {X-Key: "${secret:bank/key}"}}]
agents: [{name: coder, owner: admin, servers: [bank]}]
rules: [{name: ask, effect: needs_approval}]`)
	coder, calls := tenant.Agent("coder"), 0
	return func() {
		ref := coder.Call("bank__balance", `{}`).Held()
		tenant.Approve(ref, "admin")
		coder.Resume(ref).Ran()
		assert.Equal(t, "sesame", bank.Calls()[calls].Header.Get("X-Key"))
		calls++
		assert.Contains(t, tenant.Must("audit", "verify"), fmt.Sprintf("and %d proof", calls))
	}
}

func TestAPilotGrowsToItsOwnPostgreSQLAndOnToSeparateServices(t *testing.T) {
	t.Parallel()
	for _, major := range []int{14, 18} {
		t.Run(strconv.Itoa(major), func(t *testing.T) {
			t.Parallel()
			url, bin := ownerAt(postgres(t, major)), programs(t, major)
			// A dump loads only into its own version or a later one, so the pilot is on the oldest.
			d := pilot(t, 14)
			local := func(args ...string) {
				path := "PATH=" + bin + ":" + programs(t, 14) + ":" + os.Getenv("PATH")
				if args[0] == "backup" && len(args) == 3 {
					path = d.Env[0]
				}
				harness.Command{Args: append(args, "--data", d.Data), Env: []string{path}}.Run(t).OK(t)
			}
			check, file := business(t, d), filepath.Join(harness.Dir(t), "backup.zip")
			check()
			d.Stop(t)
			local("backup", "--out", file)
			require.NoError(t, os.RemoveAll(d.Data))
			local("restore", file, "--postgres", url)
			harness.Command{Args: []string{"up", "--listen=127.0.0.1:0", "--data", d.Data}}.Run(t).Fails(t, "no database of its own")
			d.Args = []string{"--postgres", url}
			d.Restart(t)
			check()

			d.Stop(t)
			harness.Command{Args: []string{"provision", "--data", harness.Dir(t), "--postgres", url}}.Run(t).Fails(t, "holds a deployment")
			local("provision", "--postgres", url)
			d.Args = append(d.Args, "--split")
			d.Restart(t)
			check()
			local("backup", "--out", file+".split", "--postgres", url)
		})
	}
}

// pilot starts up with a private database of a major version, which is then found only through PATH.
func pilot(t *testing.T, major int) *harness.Deployment {
	bin := programs(t, major)
	d := harness.Start(t, harness.Options{OneProcess: true})
	d.Stop(t)
	home := filepath.Join(d.Data, "postgres")
	info, err := os.Stat(home)
	require.NoError(t, err)
	require.NoError(t, os.RemoveAll(filepath.Join(home, "data")))
	require.NoError(t, os.Remove(filepath.Join(d.Data, "admin.token")))
	made := filepath.Join(openDir(t), "data")
	initdb := unprivileged(bin+"/initdb", "-D", made, "--username=sallyport", "--auth=trust", "--encoding=UTF8", "--no-sync")
	if owner := info.Sys().(*syscall.Stat_t); os.Geteuid() == 0 {
		initdb.SysProcAttr.Credential = &syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}
	}
	run(t, initdb)
	require.NoError(t, os.Rename(made, filepath.Join(home, "data")))

	if _, err := os.Stat(fmt.Sprintf("/usr/lib/postgresql/%d", major)); err != nil {
		refused := harness.Command{Args: []string{"up", "--no-proxy", "--listen=127.0.0.1:0", "--data", d.Data}}.Run(t)
		refused.Fails(t, fmt.Sprintf("made by PostgreSQL %d", major), "on PATH")
	}
	d.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH")}
	d.Restart(t)
	return d
}

func TestBehindPgBouncerAndWithRedisOverTLS(t *testing.T) {
	t.Parallel()
	dir, direct := openDir(t), postgres(t, 18)
	users := harness.WriteFile(t, filepath.Join(dir, "users"), `"owner" ""`+"\n")
	pooled := serve(t, func(port string) *exec.Cmd {
		settings := harness.WriteFile(t, filepath.Join(dir, "pgbouncer.ini"), strings.Join([]string{
			"[databases]", "company = host=127.0.0.1 port=" + direct, "[pgbouncer]", "listen_addr = 127.0.0.1", "listen_port = " + port,
			"unix_socket_dir =", "auth_type = trust", "auth_file = " + users, "pool_mode = transaction", "server_round_robin = 1", "",
		}, "\n"))
		run(t, exec.Command("chmod", "a+r", users, settings))
		return unprivileged("/usr/sbin/pgbouncer", settings)
	})
	cert, key := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	run(t, exec.Command("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=redis",
		"-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key))
	redis := serveRedis(t, "--port 0 --tls-auth-clients no --tls-cert-file "+cert+" --tls-key-file "+key+" --tls-port")
	d := harness.Start(t, harness.Options{
		OneProcess: true, Args: []string{"--postgres", ownerAt(pooled), "--redis", "rediss://127.0.0.1:" + redis}, Env: []string{"SSL_CERT_FILE=" + cert},
	})
	check := business(t, d)
	check()
	check()
}

// serveRedis takes arguments that end with the flag for the port.
func serveRedis(t *testing.T, args string) string {
	return serve(t, func(port string) *exec.Cmd {
		cmd := exec.Command("redis-server", strings.Fields(args+" "+port+" --bind 127.0.0.1")...)
		cmd.Dir = harness.Dir(t)
		return cmd
	})
}

func TestRedisClusterAndSentinelAreRefusedByName(t *testing.T) {
	t.Parallel()
	settings := harness.WriteFile(t, filepath.Join(harness.Dir(t), "sentinel.conf"), "")
	sentinel := serve(t, func(port string) *exec.Cmd {
		return exec.Command("redis-server", settings, "--sentinel", "--port", port, "--bind", "127.0.0.1")
	})
	cluster := serveRedis(t, "--cluster-enabled yes --cluster-port 17379 --port")
	for name, port := range map[string]string{"Redis Sentinel": sentinel, "Redis Cluster": cluster} {
		doctor := harness.Command{Args: []string{"doctor", "--no-proxy", "--data", harness.Dir(t), "--redis", "redis://127.0.0.1:" + port}}.Run(t)
		assert.Contains(t, doctor.Stdout, name)
		assert.NotZero(t, doctor.Code)
	}
}
