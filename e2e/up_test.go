package e2e_test

import (
	"context"
	"crypto/rand"
	"io/fs"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
	"github.com/sallyport-mcp/sallyport/pkg/localdb"
)

// stopLeavesNothing requires that up has ended every process below it by the time that it exits.
func stopLeavesNothing(t *testing.T, d *harness.Deployment) {
	t.Helper()
	children := []harness.Process{d.Child("proxy"), d.Child("postgres"), d.Child("redis")}
	everything := d.Process().Descendants()
	d.Stop(t)
	assert.False(t, slices.ContainsFunc(children, harness.Process.Alive))
	harness.UntilGone(t, everything)
}

// The first subtest runs as root wherever the suite does, as in a container.
func TestUpNeedsNoSetUp(t *testing.T) {
	t.Parallel()
	for name, unprivileged := range map[string]bool{"as whoever runs the tests": false, "as an ordinary user": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := harness.Start(t, harness.Options{Unprivileged: unprivileged})
			assert.True(t, d.Ready())
			assert.NotRegexp(t, `Uid:\s+0\s`, d.Child("postgres").Read("status"))
			if unprivileged {
				assert.Regexp(t, `Uid:\s+[1-9]`, d.Process().Read("status"))
			}
			for name, mode := range map[string]fs.FileMode{".": 0o700, "admin.token": 0o600, "keys/ca.key": 0o600} {
				info, err := os.Stat(filepath.Join(d.Data, name))
				require.NoError(t, err)
				assert.Equal(t, mode, info.Mode().Perm(), name)
			}
			launchedScene(d.Tenant(t), allowAll).pay().Ran()

			if d.Unprivileged && os.Geteuid() == 0 {
				up(t, "--data", d.Data).Fails(t, "run this as that user")
			} else {
				up(t, "--data", d.Data).Fails(t, "another Sallyport", "--data")
			}
			up(t, "--listen", strings.TrimPrefix(d.URL, "http://")).Fails(t, "in use", "--listen")
			assert.True(t, d.Ready())
			stopLeavesNothing(t, d)
		})
	}
}

// up runs an up that is expected to exit by itself. Later flags replace earlier ones.
func up(t *testing.T, flags ...string) harness.Output {
	t.Helper()
	return harness.Command{Args: append([]string{"up", "--data", harness.Dir(t), "--listen", "127.0.0.1:0"}, flags...)}.Run(t)
}

func TestUpWithStoresByURL(t *testing.T) {
	t.Parallel()
	dir, password, secret := harness.Dir(t), rand.Text(), rand.Text()
	for name, start := range map[string]func(context.Context, string) (string, func(), error){"postgres": localdb.Postgres, "redis": localdb.Redis} {
		_, stop, err := start(t.Context(), filepath.Join(dir, name))
		require.NoError(t, err)
		t.Cleanup(stop)
	}
	postgres := "postgres://sallyport:" + password + "@/postgres?host=" + dir + "/postgres"
	d := harness.Start(t, harness.Options{
		Args: []string{"--postgres", postgres, "--redis", "unix://" + dir + "/redis/redis.sock"},
		Env:  []string{"SALLYPORT_POSTGRES_URL=" + postgres, "BANK_TOKEN=" + secret},
	})
	s := launchedScene(d.Tenant(t), allowAll)
	environment := s.coder.Call("bank__environment", `{}`).Ran()
	assert.Zero(t, d.Child("postgres"))
	assert.Zero(t, d.Child("redis"))

	t.Run("the proxy is given none of the deployment's secrets", func(t *testing.T) {
		given := d.Child("proxy").Read("cmdline") + d.Child("proxy").Read("environ")
		require.Contains(t, given, "PATH=")
		for _, hidden := range []string{password, secret, dir, d.Operator} {
			assert.NotContains(t, given+environment, hidden)
		}
		assert.NotContains(t, d.Logs(), password)
	})
	stopLeavesNothing(t, d)
}

func TestTheOperatorsFlags(t *testing.T) {
	t.Parallel()
	journal := harness.Dir(t)
	admitted := httptest.NewServer(toolserver.New(toolserver.Stateless, journal))
	defer admitted.Close()
	file := harness.WriteFile(t, filepath.Join(harness.Dir(t), "sallyport.yaml"), `
servers: [{name: bank, url: "`+admitted.URL+`"}]
agents: [{name: coder, owner: admin, servers: [bank]}]
rules: `+allowAll)
	d := harness.Start(t, harness.Options{Args: []string{"-f", file, "--allow-private", admitted.Listener.Addr().String()}})
	token := d.Default(t).Token("agent", "coder")
	call := func(t *testing.T) harness.Reply {
		return d.Default(t).Connect(token, "/mcp", toolserver.Stateless).Call("bank__balance", `{}`)
	}
	restart := func(t *testing.T, options harness.Options) {
		d.Stop(t)
		d.Options = options
		d.Restart(t)
	}

	t.Run("a file is applied, and one private port admitted for the default tenant", func(t *testing.T) {
		call(t).Ran()
		d.BareTenant(t).TryApply(`servers: [{name: bank, url: "`+admitted.URL+`"}]`).Fails(t, "--allow-private")
		tenant := d.Default(t)
		other := tenant.Remote("other", toolserver.Stateless)
		tenant.TryApply(`servers: [{<other>}]`).Fails(t, "--allow-private")
		assert.Empty(t, other.Received())
	})

	restart(t, harness.Options{Args: []string{"--allow-mount", filepath.Dir(d.Data)}})

	t.Run("no allowance lets a mount overlap the data", func(t *testing.T) {
		for _, dir := range []string{d.Data, filepath.Dir(d.Data), filepath.Join(d.Data, "keys")} {
			d.Default(t).TryApply(`servers: [{name: files, command: ["true"], mounts: [{path: "`+dir+`"}]}]`).Fails(t, "own data")
		}
	})

	t.Run("without the proxy it needs no sandbox, and refuses what does", func(t *testing.T) {
		proxy := d.Child("proxy")
		restart(t, harness.Options{Args: []string{"--no-proxy"}, Env: []string{restrictedHost(t)}})
		assert.True(t, d.Ready())
		assert.Equal(t, proxy, d.Child("proxy"), "no new proxy was started")
		call(t).Is("denied", "--no-proxy")

		tenant := d.Tenant(t)
		bank := tenant.Launched("bank", toolserver.Stateless)
		tenant.TryApply(`servers: [{<bank>}]`).Fails(t, "--no-proxy")
		assert.Empty(t, bank.Received())
		tenant.Apply(`users: [{name: alice}]`)
	})
}

// restrictedHost returns a PATH whose bwrap fails as it does under Ubuntu's AppArmor.
func restrictedHost(t *testing.T) string {
	t.Helper()
	dir := harness.Dir(t)
	// A link to a built program, because a script that this process had open for writing could be busy.
	require.NoError(t, os.Symlink(harness.Program("restrictedbwrap"), filepath.Join(dir, "bwrap")))
	return "PATH=" + dir + ":" + os.Getenv("PATH")
}

func TestTheProxyWillNotStartWithoutASandbox(t *testing.T) {
	t.Parallel()
	out := harness.Command{Args: []string{"up", "--data", harness.Dir(t), "--listen", "127.0.0.1:0"}, Env: []string{restrictedHost(t)}}.Run(t)
	out.Fails(t, "without a sandbox", "AppArmor", "apparmor_restrict_unprivileged_userns", "--no-proxy")
	assert.Empty(t, out.Stdout)
}

func TestUpRefusesWhatItCannotUse(t *testing.T) {
	t.Parallel()
	dir, password := harness.Dir(t), rand.Text()
	up(t, "--allow-mount", dir+"/missing").Fails(t, "--allow-mount", "no such directory")
	up(t, "--allow-private", "intranet").Fails(t, "--allow-private", "HOST:PORT")
	up(t, "--max-result", "plenty").Fails(t, "--max-result", "8MiB")
	up(t, "-f", harness.WriteFile(t, dir+"/bad.yaml", "users: []\nrule: []\n")).Fails(t, "bad.yaml:2", "unknown key")
	up(t, "--no-proxy", "--redis", "unix://"+dir+"/absent.sock").Fails(t, "cannot reach Redis", "--redis")

	out := up(t, "--no-proxy", "--postgres", "postgres://sallyport:"+password+"@/postgres?host="+dir)
	out.Fails(t, "cannot reach PostgreSQL", "--postgres")
	assert.NotContains(t, out.Stderr, password)
	started := harness.Process(gjson.Get(out.Stderr, `..#(child=="redis").pid`).Int())
	require.NotZero(t, started)
	assert.False(t, started.Alive(), "a failed start stops what it had started")
}

func TestUpLeavesTheModeOfADirectoryThatHoldsOtherFiles(t *testing.T) {
	t.Parallel()
	for mode, refusal := range map[fs.FileMode]string{0o755: "cannot reach Redis", 0o777: "every user can write"} {
		dir := harness.Dir(t)
		harness.WriteFile(t, filepath.Join(dir, "notes.txt"), "somebody else's")
		require.NoError(t, os.Chmod(dir, mode))

		up(t, "--data", dir, "--no-proxy", "--redis", "unix://"+dir+"/absent.sock").Fails(t, refusal)
		info, err := os.Stat(dir)
		require.NoError(t, err)
		assert.Equal(t, mode, info.Mode().Perm())
	}
}

func TestDoctorNamesWhatIsMissingAndTheRemedy(t *testing.T) {
	t.Parallel()
	data := filepath.Join(harness.Dir(t), "data")
	doctor := func(env []string, flags ...string) (failed map[string]string) {
		out := harness.Command{Args: append([]string{"doctor", "--json", "--data", data}, flags...), Env: env}.Run(t)
		failed = map[string]string{}
		checks := harness.Objects(t, out.Stdout)
		require.NotEmpty(t, checks, out.Stderr)
		for _, check := range checks {
			if !check.Get("ok").Bool() {
				failed[check.Get("check").Str] = check.Get("detail").Str
			}
		}
		assert.Equal(t, len(failed) > 0, out.Code != 0)
		return failed
	}
	assert.Empty(t, doctor(nil))
	assert.NoDirExists(t, data, "doctor changes nothing")

	bare := doctor([]string{"PATH=" + harness.Dir(t)})
	assert.Contains(t, bare["sandbox"], "apt-get install bubblewrap")
	assert.Contains(t, bare["redis"], "apt-get install redis-server")

	restricted := []string{restrictedHost(t)}
	assert.Contains(t, doctor(restricted)["sandbox"], "AppArmor")
	assert.Empty(t, doctor(restricted, "--no-proxy"))
	assert.Contains(t, doctor(nil, "--postgres", "host="+harness.Dir(t))["postgres"], "cannot reach")
}
