package e2e_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
)

func TestAPauseStopsWhatItNamesAndNoApplyLiftsIt(t *testing.T) {
	t.Parallel()
	s, other := newScene(t, allowAll), newScene(t, allowAll)
	s.Remote("shop", toolserver.Stateless)
	const config = `
users: [{name: olive}, {name: alice}, {name: audrey, role: auditor}]
servers: [{<bank>}, {<shop>}]
agents: [{name: coder, owner: olive, servers: [bank, shop]}, {name: tester, owner: olive, servers: [bank, shop]}]
rules: ` + allowAll
	s.Apply(config)
	tester, ci := s.Agent("tester"), s.Token("service", "ci")
	running := func() (ran []bool) {
		for _, client := range []*harness.Client{s.coder, tester} {
			for _, tool := range []string{"bank__balance", "shop__balance"} {
				ran = append(ran, client.Call(tool, `{}`).Decision("outcome") == "")
			}
		}
		return ran
	}
	for flag, want := range map[string][]bool{
		"--agent=coder": {false, false, true, true}, "--server=bank": {false, true, false, true}, "--json": {false, false, false, false},
	} {
		require.Equal(t, []bool{true, true, true, true}, running())
		s.Run(ci, "pause", flag, "--reason", "a leak").OK(t)
		assert.Equal(t, want, running(), flag)
		s.Run(ci, "apply", "--prune", "-f", s.File(config)).OK(t)
		s.Run(ci, "unpause", flag).Fails(t, "for admins")
		assert.NotContains(t, balance(s.coder).Is("denied", "is paused").Text(), "a leak")
		assert.Contains(t, s.Must("rule", "explain", "bank/balance", "--agent", "coder"), "is paused")
		assert.Contains(t, s.Visitor("alice").Get("/runs").Body, "a leak")
		assert.Equal(t, flag != "--server=bank", strings.Contains(s.Must("agent", "list"), "paused"), flag)
		balance(other.coder).Ran()
		s.Must("unpause", flag)
	}
	row := s.Audit("pause")[0]
	assert.Equal(t, "paused service:ci a leak", fmt.Sprint(row.Event, " ", row.Caller, " ", row.Reason))

	s.Run(s.Admin, "pause", "--agent", "codr").Fails(t, "coder")
	s.Run(s.Admin, "pause", "--agent", "").Fails(t, "agent")
	for _, token := range []string{s.User("alice"), s.User("audrey"), s.coder.Token, s.Must("token", "create", "--service", "ci", "--scope", "web")} {
		s.Ask(token, gatewayv1connect.PauseServicePauseProcedure, `{}`).Fails("permission_denied")
	}
	admin := s.Visitor("admin")
	assert.Contains(t, admin.Submit("/pause", "subject", "agent:coder").Body, "The agent coder is paused")
	s.Must("agent", "remove", "coder")
	s.Apply(config)
	balance(s.Agent("coder")).Is("denied", "is paused")
	assert.NotContains(t, admin.Submit("/unpause", "subject", "agent:coder").Body, "is paused")
}

func TestAnApprovedTicketWaitsOutAPause(t *testing.T) {
	t.Parallel()
	s := newScene(t, holdAll)
	ref := s.pay().Held()
	s.Approve(ref, "alice")
	s.Must("pause", "--server", "bank")
	s.coder.Resume(ref).Is("denied", "is paused")
	assert.Contains(t, s.Approval(ref).Outlook.Reason, "is paused")
	assert.Empty(t, s.bank.Calls())
	s.Must("unpause", "--server", "bank")
	s.coder.Resume(ref).Ran()
}

// Each call here has been judged, and waits for its server's secret, when the pause is made.
func TestACallThatWasJudgedBeforeAPauseDoesNotCommitAfterIt(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, harness.Options{})
	s := remoteScene(d.Tenant(t), `[{name: all, effect: allow}, {name: pay, tool: transfer, effect: needs_approval}]`)
	s.SetSecret("bank/token", "hunter2")
	s.Apply(`servers: [{<bank>, headers: {X-Key: "${secret:bank/token}"}}]`)
	ref := s.pay().Held()
	s.Approve(ref, "admin")

	ctx, db, watcher := t.Context(), d.SQL(t), d.SQL(t)
	stall, err := db.Begin(ctx)
	require.NoError(t, err)
	_, err = stall.Exec(ctx, "LOCK TABLE registry.secrets")
	require.NoError(t, err)
	calls := []*harness.Flight{s.coder.Go(s.coder.ToolCall("bank__balance", `{}`)), s.coder.Go(s.coder.Resumption(ref, 0))}
	harness.Until(t, "both calls wait", func() bool {
		var waiting int
		require.NoError(t, watcher.QueryRow(ctx, "SELECT count(*) FROM pg_locks WHERE NOT granted").Scan(&waiting))
		return waiting == 2
	})
	s.Must("pause")
	require.NoError(t, stall.Rollback(ctx))
	for _, call := range calls {
		call.Wait().Is("denied", "paused")
	}
	assert.Empty(t, s.bank.Calls())
	assert.Equal(t, "approved", s.Approval(ref).State)
	s.Must("unpause")

	// A commit that has got past the check is waited for.
	committing, err := db.Begin(ctx)
	require.NoError(t, err)
	_, err = committing.Exec(ctx, "LOCK TABLE audit.entries IN ROW EXCLUSIVE MODE")
	require.NoError(t, err)
	returned := make(chan error, 1)
	go func() {
		_, err := d.TryAPI(s.Admin, gatewayv1connect.PauseServicePauseProcedure, `{}`)
		returned <- err
	}()
	harness.Until(t, "the pause is in force", func() bool { return balance(s.coder).Decision("outcome") == "denied" })
	s.Must("server", "list")
	assert.Empty(t, returned, "pause has returned before a commit that it could not stop")
	require.NoError(t, committing.Rollback(ctx))
	require.NoError(t, <-returned)

	// What is running is cancelled, with Redis frozen, and a kept sandbox and a spare go.
	s.Must("unpause")
	s.Launched("kept", toolserver.Stateful)
	s.Launched("ahead", toolserver.Stateful)
	s.Apply("servers: [{<kept>, lifetime: task}, {<ahead>, spare: true}]\nagents: [{name: coder, owner: olive, servers: [bank, kept, ahead]}]")
	s.coder.Call("kept__balance", `{}`).Ran()
	s.coder.Call("ahead__balance", `{}`).Ran()
	servers := func() []harness.Process { return harness.Marked(s.Dir + "/fixtures") }
	before := len(s.bank.Calls())
	running := s.coder.Go(s.coder.ToolCall("bank__wait", `{}`))
	s.bank.UntilCalls(before + 1)
	require.NotEmpty(t, servers())
	defer d.Child("redis").Freeze(t)()
	s.Must("pause", "--agent", "coder")
	paused := time.Now()
	running.Wait().Is("failed", "outcome unknown", "pause")
	t.Logf("cancelled %s after the pause", time.Since(paused))
	harness.Until(t, "the sandboxes are gone", func() bool { return len(servers()) == 0 })
}

func TestAPauseStopsABrokersCalls(t *testing.T) {
	t.Parallel()
	d := bareDesk(harness.NewTenant(t), allowAll).connect()
	client := d.machine.WrapDeclaring("laptop", toolserver.Stateless, `{}`)
	client.Call("balance", `{}`).Ran()
	d.Must("pause", "--agent", "coder")
	client.Call("balance", `{}`).Is("denied", "is paused")
}
