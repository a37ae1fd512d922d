package e2e_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
)

func TestACodeConnectsOnce(t *testing.T) {
	t.Parallel()
	d := bareDesk(harness.NewTenant(t), allowAll)
	assert.Contains(t, d.Must("server", "list"), "broker  unconnected")
	enrolled := d.List("enroll", "--agent", "coder", "--server", "laptop")[0]
	code := enrolled.Get("code").Str
	secret, _, _ := strings.Cut(code, ".")
	assert.Equal(t, http.StatusUnauthorized, func() int {
		client := d.Connect(secret, "/mcp", toolserver.Stateless)
		return client.Do(client.Request("tools/list", "")).Status
	}(), "a code is no token")

	d.machine.Run("connect", "--code", code).Fails(t, "say how laptop is started")
	d.machine.Run("connect", "--code", secret, "--", "true").Fails(t, "not a whole code")
	d.machine.Run("connect", "--code", code, "--", "node server.js").Fails(t, "not on PATH")
	hidden := rand.Text()
	failed := d.machine.Run("connect", "--code", code, "--env", "KEY="+hidden, "--", "sh", "-c", `echo "bad key $KEY" >&2`)
	failed.Fails(t, "the code is still good", "bad key [local KEY]")

	// The printed command is all that another machine needs, even under a path that is too long for a socket.
	home := "SALLYPORT_HOME=" + filepath.Join(d.machine.Home, strings.Repeat("deep ", 30))
	local := func(args ...string) harness.Output { return harness.Command{Args: args, Env: []string{home}}.Run(t) }
	connect := slices.Concat(strings.Fields(enrolled.Get("command").Str)[1:], []string{"--"}, d.laptop.Command)
	assert.Contains(t, local(connect...).OK(t), "sallyport wrap laptop")
	local(connect...).Fails(t, "unknown, used or expired")
	assert.Contains(t, d.Must("server", "list"), "broker  pinned")

	stopped := local("broker", "status")
	stopped.Fails(t, "not running")
	assert.Regexp(t, `laptop .* refused`, stopped.Stdout)
	t.Cleanup(func() { local("broker", "stop") })
	started := local("broker", "start").OK(t)
	assert.Equal(t, started, local("broker", "start").OK(t))
	local("broker", "run").Fails(t, "already running")
	status := gjson.Parse(local("broker", "status", "--json").OK(t))
	assert.JSONEq(t, fmt.Sprintf(`[{"name":"laptop","agent":"coder","gateway":%q,"kind":"local"}]`, d.URL), status.Get("servers").Raw)
	assert.Contains(t, local("broker", "stop").OK(t), "has stopped")
	harness.UntilGone(t, []harness.Process{harness.Process(status.Get("pid").Int())})

	expired := d.Enroll("coder", "laptop", "--expires-in", "1ms")
	d.machine.Run("connect", "--code", expired, "--", "true").Fails(t, "unknown, used or expired")
}

func TestRacingConnectsSpendACodeOnce(t *testing.T) {
	t.Parallel()
	d := bareDesk(harness.NewTenant(t), allowAll)
	secret, _, _ := strings.Cut(d.Enroll("coder", "laptop"), ".")
	var racing sync.WaitGroup
	var connected atomic.Int32
	for range 16 {
		racing.Go(func() {
			if res, err := d.TryAPI(secret, gatewayv1connect.BrokerServiceConnectProcedure, `{"catalog":{}}`); assert.NoError(t, err) && res.Status == http.StatusOK {
				connected.Add(1)
			}
		})
	}
	racing.Wait()
	assert.EqualValues(t, 1, connected.Load())
}

func TestWhatCannotBeEnrolled(t *testing.T) {
	t.Parallel()
	d := bareDesk(harness.NewTenant(t), allowAll)
	d.Remote("bank", toolserver.Stateless)
	d.Apply(`{servers: [{<bank>}], agents: [{name: banker, owner: olive, servers: [bank]}]}`)
	enroll := func(token, agent, server string) harness.Output {
		return d.Run(token, "enroll", "--agent", agent, "--server", server)
	}
	enroll(d.Admin, "banker", "bank").Fails(t, "broker: true")
	enroll(d.Admin, "banker", "laptop").Fails(t, "does not have the server laptop")
	enroll(d.Admin, "codr", "laptop").Fails(t, "coder")
	enroll(d.Admin, "coder", "labtop").Fails(t, "laptop")
	enroll(d.User("olive"), "coder", "laptop").Fails(t, "declared per_user")
	for _, token := range []string{d.Token("agent", "coder"), d.Token("service", "ci")} {
		enroll(token, "coder", "laptop").Fails(t, "may not ")
	}
	for _, keys := range []string{"command: [node]", "env: {A: b}", "headers: {A: b}", "url: https://example.com"} {
		d.TryApply(`servers: [{name: laptop, broker: true, `+keys+`}]`).Fails(t, "stay on its machine")
	}
}

// deskWithBank gives coder one of the gateway's servers too, and returns clients with the agent's token and with the broker's.
func deskWithBank(t *testing.T) (d desk, bank *harness.Fixture, agent, broker *harness.Client) {
	t.Helper()
	d = newDesk(t, `[{name: all, effect: allow}, {name: ask, tool: transfer, effect: needs_approval}]`)
	bank = d.Remote("bank", toolserver.Stateless)
	d.Apply(`
servers: [{<bank>}]
agents: [{name: coder, owner: olive, servers: [laptop, bank]}, {name: other, owner: olive, servers: [laptop]}]`)
	return d, bank, d.Agent("coder"), d.Connect(d.machine.Token("laptop"), "/mcp", toolserver.Stateless)
}

func TestABrokersServerIsCalledOnlyThroughItsBroker(t *testing.T) {
	t.Parallel()
	_, _, agent, _ := deskWithBank(t)
	assert.NotContains(t, agent.Tools(), "laptop__balance")
	agent.Call("laptop__transfer", `{}`).Is("denied", "sallyport wrap laptop")
}

func TestABrokersTokenIsForOneServer(t *testing.T) {
	t.Parallel()
	d, bank, agent, broker := deskWithBank(t)
	assert.NotContains(t, broker.Tools(), "bank__balance")
	broker.Call("bank__balance", `{}`).Is("denied")
	assert.Empty(t, bank.Calls())
	ref := agent.Call("bank__transfer", `{}`).Held()
	d.Approve(ref, "admin")
	agent.Resume(ref).Ran()
	broker.Resume(ref).Is("denied")
	d.Ask(broker.Token, gatewayv1connect.BrokerServiceConnectProcedure, `{"catalog":{}}`).Fails("permission_denied")
}

func TestABrokersPermitsAndTokenEndWithItsAgent(t *testing.T) {
	t.Parallel()
	d, _, _, broker := deskWithBank(t)
	other := d.Machine()
	other.Connect("other", "laptop", d.laptop.Command...)
	completion := `{"seal":` + broker.Call("laptop__balance", `{}`).Result.Get("_meta.sallyport/permit.seal").Raw + `}`
	d.Ask(other.Token("laptop"), gatewayv1connect.BrokerServiceCompleteProcedure, completion).Fails("permission_denied", "not given to this broker")
	d.Ask(broker.Token, gatewayv1connect.BrokerServiceCompleteProcedure, completion).OK()

	client := d.machine.Wrap("laptop", toolserver.Stateful)
	client.Call("balance", `{}`).Ran()
	d.Apply(`agents: [{name: coder, owner: olive, servers: [bank]}]`)
	client.Call("balance", `{}`).Is("denied", "no longer has the server")
	d.Apply(`{users: [{name: olive}], servers: [{name: laptop, broker: true}]}`, "--prune")
	d.Apply(`{agents: [{name: coder, owner: olive, servers: [laptop]}], rules: ` + allowAll + `}`)
	client.Call("balance", `{}`).Is("denied", "no longer takes the broker's token")
	d.laptop.OnlyCall()

	servers := d.machine.Broker().Descendants()
	assert.Contains(t, d.machine.Run("disconnect", "laptop").OK(t), "sallyport token revoke tok_")
	assert.NoFileExists(t, d.machine.Entry("laptop"))
	harness.UntilGone(t, servers)
}

func TestAServerThatNoLongerStartsSpendsNoApproval(t *testing.T) {
	t.Parallel()
	d := bareDesk(harness.NewTenant(t), brokerRules)
	broken := filepath.Join(d.laptop.Dir, "broken")
	d.laptop.Command = append([]string{"sh", "-c", `if [ -e "$0" ]; then echo "no database" >&2; exit 1; fi; exec "$@"`, broken}, d.laptop.Command...)
	client := d.connect().machine.Wrap("laptop", toolserver.Stateful)
	ref := client.Call("transfer", `{}`).Held()
	d.Approve(ref, "alice")
	harness.WriteFile(t, broken, "")
	client.Call("hang_up", `{}`).Is("failed")

	assert.NotContains(t, client.Resume(ref).Is("failed", "sallyport broker status").Text(), "no database")
	assert.Contains(t, d.machine.Run("broker", "status").OK(t), "no database")
	require.NoError(t, os.Remove(broken))
	assert.Equal(t, "sent", client.Resume(ref).Ran())
}

func TestABrokerCanSandboxItsServer(t *testing.T) {
	t.Parallel()
	d := bareDesk(harness.NewTenant(t), brokerRules)
	listening := func() string {
		server := httptest.NewServer(http.NotFoundHandler())
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	allowed, other := listening(), listening()
	flags := []string{"--sandbox", "--mount", harness.Program("toolserver"), "--mount", d.laptop.Dir + ":rw", "--egress", allowed}
	d.machine.Run(slices.Concat([]string{"connect", "--code", d.Enroll("coder", "laptop"), "--mount", d.machine.Home}, flags, d.laptop.Command)...).Fails(t, "holds the broker's tokens")
	client := d.connect(flags...).machine.Wrap("laptop", toolserver.Stateful)
	client.Call("write_file", fmt.Sprintf(`{"path":%q,"text":"hi"}`, filepath.Join(d.laptop.Dir, "note"))).Ran()
	assert.FileExists(t, filepath.Join(d.laptop.Dir, "note"))
	assert.Contains(t, client.Call("read_file", fmt.Sprintf(`{"path":%q}`, d.machine.Entry("laptop"))).ToolError(), "no such file")
	client.Call("dial", fmt.Sprintf(`{"address":%q}`, allowed)).Ran()
	client.Call("dial", fmt.Sprintf(`{"address":%q}`, other)).ToolError()
}

// The service manager here is a script that does what the unit says, so the test touches no real one.
func TestABrokerInstallsAsAUserService(t *testing.T) {
	t.Parallel()
	m, dir := harness.NewTenant(t).Machine(), harness.Dir(t)
	m.Home = filepath.Join(m.Home, `100% "mine"`)
	m.Env = []string{"XDG_CONFIG_HOME=" + dir, "PATH=" + dir + ":" + os.Getenv("PATH")}
	manager := func(script string) {
		require.NoError(t, os.Chmod(harness.WriteFile(t, filepath.Join(dir, "systemctl"), "#!/bin/sh\n"+script), 0o755))
	}
	unit := filepath.Join(dir, "systemd", "user", "sallyport-broker.service")
	manager(`echo "Failed to connect to bus" >&2; exit 1`)
	m.Run("broker", "install").Fails(t, "Failed to connect to bus", "sallyport broker start")
	assert.NoFileExists(t, unit)

	manager(fmt.Sprintf(`echo "$@" >>%s/asked; case $2 in restart) %[2]s broker start;; disable) %[2]s broker stop;; esac`, dir, harness.Program("sallyport")))
	t.Cleanup(func() { m.Run("broker", "stop") })
	m.Run("broker", "install").OK(t)
	m.Run("broker", "status").OK(t)
	text, err := os.ReadFile(unit)
	require.NoError(t, err)
	assert.Contains(t, string(text), `ExecStart="`+harness.Program("sallyport")+`" broker run`)
	assert.Contains(t, string(text), `/100%% \"mine\""`)

	m.Run("broker", "uninstall").OK(t)
	assert.NoFileExists(t, unit)
	asked, err := os.ReadFile(filepath.Join(dir, "asked"))
	require.NoError(t, err)
	assert.Equal(t, "--user daemon-reload\n--user enable sallyport-broker.service\n--user restart sallyport-broker.service\n--user disable --now sallyport-broker.service\n", string(asked))
}

func TestAWrapperReachesTheGatewaysOwnServers(t *testing.T) {
	t.Parallel()
	inEachEra(t, func(t *testing.T, revision string) {
		s := newScene(t, `[{name: all, effect: allow}, {name: ask, tool: transfer, effect: needs_approval}]`)
		s.Talker("talker", toolserver.Stateful, false)
		s.Apply(`{servers: [{<talker>}], agents: [{name: coder, owner: olive, servers: [bank, talker]}]}`)
		m := s.Machine()
		for name, scope := range map[string]string{"bank": "bank", "all": ""} {
			harness.WriteFile(t, m.Entry(name), toolserver.JSON(map[string]string{"gateway": m.Network.URL, "token": s.coder.Token, "scope": scope}))
		}
		m.Start()
		client := m.Wrap("bank", revision)
		ref := client.Call("transfer", `{}`).Held()
		s.Approve(ref, "admin")
		assert.Equal(t, "sent", client.Resume(ref).Ran())
		assert.Equal(t, "hi hi", m.SDK("all", revision, sayingWord("hi", func() {})).Call("talker__interview", `{"rounds":2}`).Ran())
		assert.NotContains(t, m.Run("broker", "status").OK(t), "refused")
	})
}
