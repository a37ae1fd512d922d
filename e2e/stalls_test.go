package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
)

func TestASlowCallSendsItsHeadersAndSignsOfLifeBeforeItsResult(t *testing.T) {
	t.Parallel()
	inEachEra(t, func(t *testing.T, revision string) {
		s := newScene(t, allowAll)
		client := s.Connect(s.coder.Token, "/mcp", revision)
		res, err := http.ReadResponse(bufio.NewReader(client.Dial(client.ToolCall("bank__wait", `{}`), 0)), nil)
		require.NoError(t, err)
		defer res.Body.Close()
		assert.Equal(t, "text/event-stream no", res.Header.Get("Content-Type")+" "+res.Header.Get("X-Accel-Buffering"))
		events := bufio.NewReader(res.Body)
		for _, expected := range []string{": keep-alive\n", "\n", ": keep-alive\n"} {
			line, err := events.ReadString('\n')
			require.NoError(t, err)
			require.Equal(t, expected, line)
		}
		s.bank.Release()
		rest, err := io.ReadAll(events)
		require.NoError(t, err)
		assert.Contains(t, string(rest), "released")
	})
}

func TestAClientThatReadsNothingHoldsNeitherASandboxNorATurn(t *testing.T) {
	t.Parallel()
	tenant := harness.NewTenant(t)
	s := setScene(tenant, tenant.Launched("bank", toolserver.Stateful, "-flood"), allowAll)
	s.Apply(`servers: [{<bank>, timeout: 3s, max_concurrent_calls: 1}]`)
	deaf := s.Connect(s.coder.Token, "/mcp", toolserver.Stateful)
	deaf.Dial(deaf.ToolCall("bank__flood", `{}`), 0)
	s.bank.UntilCalls(1)

	assert.Contains(t, s.Outcomes(1)[0].Reason, "its timeout of 3s")
	assert.Empty(t, harness.Marked(s.bank.Dir))
	s.Agent("coder").Call("bank__balance", `{}`).Ran()
}

func TestAHalfSentRequestAndAnUnreadResultAreCutOff(t *testing.T) {
	t.Parallel()
	s := newScene(t, allowAll)
	const size = 30_000_000
	unread := s.coder.Dial(s.coder.ToolCall("bank__large", fmt.Sprintf(`{"bytes":%d}`, size)), 0)
	s.Outcomes(1)
	// The first is cut off while these wait for their own end, one after the other.
	for _, token := range []string{s.coder.Token, "unknown"} {
		client := s.Connect(token, "/mcp", toolserver.Stateless)
		answer, err := io.ReadAll(client.Dial(client.ToolCall("bank__balance", `{}`), 5))
		require.NoError(t, err)
		assert.Contains(t, string(answer), "408 Request Timeout")
	}
	got, err := io.Copy(io.Discard, unread)
	assert.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	assert.Less(t, got, int64(size))
}

func TestOutcomesThatAreKnownAreRecordedWhenTheDatabaseIsBack(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, harness.Options{Args: []string{"--ticket-lease=2s"}})
	s := remoteScene(d.Tenant(t), `[{name: all, effect: allow}, {name: ask, when: has(args.pay), effect: needs_approval}]`)
	laptop := s.Launched("laptop", toolserver.Stateful)
	s.Apply(`{servers: [{name: laptop, broker: true}], agents: [{name: coder, owner: olive, servers: [bank, laptop]}]}`)
	machine := s.Machine()
	machine.Connect("coder", "laptop", append([]string{"--"}, laptop.Command...)...)
	machine.Start()
	local := machine.Socket("laptop", toolserver.Stateless)

	tickets := []string{s.coder.Call("bank__wait", `{"pay":1}`).Held(), local.Call("wait", `{"pay":1}`).Held()}
	var proxied []*harness.Flight
	var brokered []string
	for i, arguments := range []string{`{"pay":1}`, `{}`} {
		s.Approve(tickets[i], "admin")
		proxied = append(proxied, s.coder.Go(s.coder.ToolCall("bank__wait", arguments)))
		s.bank.UntilCalls(i + 1)
	}
	for _, arguments := range []string{`{"pay":1}`, `{}`} {
		brokered = append(brokered, local.StartCall("wait", arguments))
	}
	laptop.UntilCalls(2)

	thaw := d.Child("postgres").Freeze(t)
	s.bank.Release()
	laptop.Release()
	for i := range 2 {
		assert.Equal(t, "released", proxied[i].Wait().Ran())
		assert.Equal(t, "released", local.Await("id", brokered[i]).Ran())
	}
	// This takes longer to fail than a write waits, and than a lease lasts.
	assert.NotEqual(t, "120", s.coder.Call("bank__balance", `{}`).Text())
	thaw()

	executed := func() int {
		return len(slices.DeleteFunc(s.Audit("outcome"), func(row *auditv1.Record) bool { return row.Event != "executed" }))
	}
	harness.Until(t, "each call has its outcome", func() bool { return executed() >= 4 })
	for _, ref := range tickets {
		assert.Equal(t, "executed", s.Approval(ref).State)
	}
	assert.Equal(t, 4, executed())
	assert.Len(t, s.bank.Calls(), 2)
}

func TestAKeptServerThatHangsIsReplaced(t *testing.T) {
	t.Parallel()
	s := launchedScene(harness.NewTenant(t), allowAll)
	s.Apply(`servers: [{<bank>, lifetime: task, timeout: 3s}]`)
	s.shell("touch /tmp/state").Ran()
	s.coder.Call("bank__wait", `{}`).Is("failed", "its timeout of 3s")
	assert.Contains(t, s.shell("ls /tmp").Ran(), "state", "one that still answers keeps its state")

	s.shell("kill -STOP $PPID").Is("failed", "its timeout of 3s", "its state is gone")
	assert.NotContains(t, s.shell("ls /tmp").Ran(), "state")
}

func TestAnIdleSandboxGivesWayAndItsOwnerIsTold(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, harness.Options{Args: []string{"--max-sandboxes=4"}, OneProcess: true})
	s := launchedScene(d.Tenant(t), allowAll)
	s.Apply(`servers: [{<bank>, lifetime: task}]`)
	var owners []scene
	for range 4 {
		owner := scene{s.Tenant, s.bank, s.Agent("coder")}
		owner.shell("touch /tmp/state").Ran()
		owners = append(owners, owner)
	}
	assert.Contains(t, owners[1].shell("ls /tmp").Ran(), "state")
	owners[0].shell("ls /tmp").Is("failed", "was idle", "limit of 4 sandboxes", "its state is gone", "Nothing ran")
	assert.NotContains(t, owners[0].shell("ls /tmp").Ran(), "state")
}

func TestLargeCallsAndResultsStayWithinBoundedMemory(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, harness.Options{OneProcess: true})
	s := remoteScene(d.Tenant(t), `[{name: all, effect: allow}, {name: never, tool: echo, effect: deny}]`)
	atOnce := func(times int, tool, arguments string, check func(harness.Reply)) {
		var flights []*harness.Flight
		for range times {
			flights = append(flights, s.coder.Go(s.coder.ToolCall(tool, arguments)))
		}
		for _, flight := range flights {
			check(flight.Wait())
		}
	}
	denied := func(reply harness.Reply) { reply.Is("denied", "rule never") }
	atOnce(6, "bank__echo", `{"n":[`+strings.Repeat("1,", 3_500_000)+`1]}`, denied)
	atOnce(16, "bank__echo", `{"text":"`+strings.Repeat("x", 7_000_000)+`"}`, denied)
	assert.Less(t, d.Process().Megabytes("VmHWM"), 400, "up, after large requests")

	// One tenant's results may take 96 MiB of the proxy, and garbage can double a heap.
	atOnce(64, "bank__large", `{"bytes":5000000}`, func(reply harness.Reply) { assert.Len(t, reply.Ran(), 5_000_000) })
	assert.Less(t, d.Process().Megabytes("VmHWM"), 500, "up, after large results")
	assert.Less(t, d.Child("proxy").Megabytes("VmHWM"), 400, "the proxy, after large results")
}
