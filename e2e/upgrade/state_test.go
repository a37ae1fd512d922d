//go:build upgrade

package upgrade_test

import (
	"context"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
)

// A state leaves something in a tenant, and returns the function that later puts it to work.
// The first half runs on the released binary, so it may use only what the release can do.
type state func(t *testing.T, tenant *harness.Tenant) (work func())

var (
	// lasting is what comes back from a backup.
	lasting = []state{secrets, tokens, pins, rules, runningTask, dryRun, password, sealedLog, connectedBroker}
	// everything adds the approvals, which a restore voids.
	everything = slices.Concat(lasting, []state{halfVotedTicket, rememberedApproval, uncollectedResult, approvedTask})
)

// fill leaves each state in a tenant of its own, and returns the function that works them all and then verifies each log.
func fill(t *testing.T, d *harness.Deployment, states []state) (work func()) {
	t.Helper()
	var steps []func()
	for _, leave := range states {
		tenant := d.Tenant(t)
		verify := func() { assert.Contains(t, tenant.Must("audit", "verify"), "sound") }
		steps = append(steps, leave(t, tenant), verify)
	}
	return func() {
		for _, step := range steps {
			step()
		}
	}
}

const (
	people   = `users: [{name: olive}, {name: alice, groups: [finance]}, {name: bob, groups: [finance]}]`
	allowAll = `[{name: all, effect: allow}]`
	holdAll  = `[{name: all, effect: needs_approval, approvers: [{group: finance}], remember: 8h}]`
	payment  = `{"to":"acme","amount":500}`
)

// bank is a tenant with one remote server, bank, and one agent, coder, which olive owns.
type bank struct {
	*harness.Tenant
	server *harness.Fixture
	coder  *harness.Client
}

func newBank(tenant *harness.Tenant, rules string) bank {
	server := tenant.Remote("bank", toolserver.Stateless)
	tenant.Apply(people + `
servers: [{<bank>}]
agents: [{name: coder, owner: olive, servers: [bank]}]
rules: ` + rules)
	return bank{tenant, server, tenant.Agent("coder")}
}

func secrets(t *testing.T, tenant *harness.Tenant) func() {
	b := newBank(tenant, allowAll)
	b.Launched("box", toolserver.Stateful)
	b.SetSecret("bank/token", "sesame")
	b.SetSecret("box/key", "xyzzy")
	b.Apply(`
servers:
  - {<bank>, headers: {Authorization: "Bearer ${secret:bank/token}"}}
  - {<box>, env: {KEY: "${secret:box/key}"}}
agents: [{name: coder, owner: olive, servers: [bank, box]}]`)
	return func() {
		b.coder.Call("bank__balance", `{}`).Ran()
		assert.Equal(t, "Bearer sesame", b.server.OnlyCall().Header.Get("Authorization"))
		assert.Contains(t, b.coder.Call("box__environment", `{}`).Ran(), "KEY=xyzzy")
	}
}

// A run's token is in runningTask, and a broker's in connectedBroker.
func tokens(t *testing.T, tenant *harness.Tenant) func() {
	b := newBank(tenant, allowAll)
	user := b.User("olive")
	service := b.Token("service", "ci")
	revoked := b.Agent("coder")
	revoked.Call("bank__balance", `{}`).Ran()
	b.Must("token", "revoke", b.Decided("allowed")[0].TokenId)
	return func() {
		for _, revision := range harness.Eras {
			b.Connect(b.coder.Token, "/mcp", revision).Call("bank__balance", `{}`).Ran()
		}
		assert.Contains(t, b.Run(user, "server", "list").OK(t), "bank")
		b.Run(user, "rule", "list").Fails(t, "may not ")
		b.Run(service, "apply", "-f", b.File(`users: [{name: carol}]`)).OK(t)
		assert.Equal(t, http.StatusUnauthorized, revoked.Call("bank__balance", `{}`).Status)
	}
}

// A pin holds a digest of the server's tools, and each call compares it with a fresh one.
func pins(t *testing.T, tenant *harness.Tenant) func() {
	tenant.Remote("remote-a", toolserver.Stateful)
	tenant.Remote("remote-b", toolserver.Stateless)
	tenant.Launched("sandboxed-a", toolserver.Stateful)
	tenant.Launched("sandboxed-b", toolserver.Stateless)
	config := people + `
servers: [{<remote-a>}, {<remote-b>}, {<sandboxed-a>}, {<sandboxed-b>}]
agents: [{name: coder, owner: olive, servers: [remote-a, remote-b, sandboxed-a, sandboxed-b]}]
rules: ` + allowAll
	tenant.Apply(config)
	coder := tenant.Agent("coder")
	pinned := harness.Column(tenant.List("server", "list"), "[name,state]")
	unchanged := tenant.Apply(config)
	return func() {
		for _, server := range []string{"remote-a", "remote-b", "sandboxed-a", "sandboxed-b"} {
			assert.Equal(t, "120", coder.Call(server+"__balance", `{}`).Ran())
			tools := tenant.Connect(coder.Token, "/mcp/"+server, toolserver.Stateless).Tools()
			assert.Equal(t, toolserver.Described, tools["described"].Raw)
		}
		assert.Equal(t, pinned, harness.Column(tenant.List("server", "list"), "[name,state]"))
		assert.Equal(t, unchanged, tenant.Apply(config), "the same file must change nothing")
	}
}

// The release's pins keep their digests, at the gateway and in a broker's files, and today a new order is no drift from them.
func reorderedPins(t *testing.T, tenant *harness.Tenant) func() {
	var reordered atomic.Bool
	remote := tenant.Remote("remote", toolserver.Stateless, func(s *toolserver.Server) {
		s.Methods["tools/call"] = toolserver.Says("done")
		s.Methods["tools/list"] = func(context.Context, toolserver.Request) (string, error) {
			required := map[bool]string{false: `["to","amount"]`, true: `["amount","to"]`}[reordered.Load()]
			return `{"tools":[{"name":"pay","inputSchema":{"type":"object","required":` + required + `}}]}`, nil
		}
	})
	tenant.Apply(people + `
servers: [{<remote>}, {name: laptop, broker: true}]
agents: [{name: coder, owner: olive, servers: [remote, laptop]}]
rules: ` + allowAll)
	coder, machine := tenant.Agent("coder"), tenant.Machine()
	machine.Connect("coder", "laptop", "--url", remote.URL)
	return func() {
		reordered.Store(true)
		coder.Call("remote__pay", payment).Ran()
		machine.Start()
		machine.Wrap("laptop", toolserver.Stateful).Call("pay", payment).Ran()
		assert.Equal(t, []string{"pinned", "pinned"}, harness.Column(tenant.List("server", "list"), "state"))
	}
}

func rules(_ *testing.T, tenant *harness.Tenant) func() {
	b := newBank(tenant, `
  - {name: small, tool: transfer, when: args.amount <= 100, effect: allow}
  - {name: large, tool: transfer, when: args.amount > 100, effect: needs_approval, approvers: [{group: finance}]}
  - {name: embargo, tool: transfer, when: 'args.to == "mallory"', effect: deny}`)
	return func() {
		b.coder.Call("bank__transfer", `{"to":"acme","amount":100}`).Ran()
		b.coder.Call("bank__transfer", `{"to":"acme","amount":101}`).Held()
		b.coder.Call("bank__transfer", `{"to":"mallory","amount":1}`).Is("denied")
		b.coder.Call("bank__balance", `{}`).Is("denied")
		b.server.OnlyCall()
	}
}

const checkThenPay = `
workflows:
  - name: flow
    approvers: [{group: finance}]
    tasks: [{name: check, tools: [bank/balance]}, {name: pay, after: [check], tools: [bank/transfer]}]`

func runningTask(t *testing.T, tenant *harness.Tenant) func() {
	b := newBank(tenant, allowAll+checkThenPay)
	run := b.StartRun("olive", "flow")
	run.Start("check")
	run.Call("bank__balance", `{}`).Ran()
	return func() {
		run.Call("bank__balance", `{}`).Ran()
		run.Call("bank__transfer", payment).Is("denied")
		allowed := b.Decided("allowed")
		require.Len(t, allowed, 2)
		require.NotEmpty(t, allowed[0].Certificate)
		assert.Equal(t, allowed[0].Certificate, allowed[1].Certificate, "the task keeps its grant")

		run.Finish("check", "completed").Ran()
		run.Call("bank__balance", `{}`).Is("denied")
		run.Start("pay")
		run.Call("bank__transfer", payment).Ran()
	}
}

func approvedTask(t *testing.T, tenant *harness.Tenant) func() {
	b := newBank(tenant, allowAll+checkThenPay)
	run := b.StartRun("olive", "flow")
	run.Complete("check")
	run.Approved("pay", `[{"tool":"bank/transfer","max_calls":2,"arguments":{"to":{"eq":"acme"},"amount":{"lte":500}}}]`, "alice")
	run.Start("pay")
	run.Call("bank__transfer", payment).Ran()
	return func() {
		run.Call("bank__transfer", `{"to":"acme","amount":501}`).Is("denied")
		run.Call("bank__transfer", payment).Ran()
		run.Call("bank__transfer", payment).Is("denied")
		assert.Len(t, b.server.Calls(), 2)
	}
}

func dryRun(t *testing.T, tenant *harness.Tenant) func() {
	b := newBank(tenant, allowAll+`
workflows:
  - name: dry
    draft: true
    tasks: [{name: check, tools: [bank/balance]}]
    mocks: [{tool: bank/balance, responses: [{text: mocked}]}]`)
	return func() {
		run := b.StartRun("admin", "dry")
		run.Start("check")
		assert.Equal(t, "mocked", run.Call("bank__balance", `{}`).Text())
		assert.Len(t, run.Transcript(), 1)
		assert.Empty(t, b.server.Calls())
	}
}

func halfVotedTicket(t *testing.T, tenant *harness.Tenant) func() {
	b := newBank(tenant, `[{name: two, effect: needs_approval, approvers: [{group: finance, count: 2}]}]`)
	ref := b.coder.Call("bank__transfer", payment).Held()
	b.Approve(ref, "alice")
	return func() {
		assert.Equal(t, ref, b.coder.Call("bank__transfer", payment).Held(), "the same call finds its ticket")
		b.Approve(ref, "bob")
		assert.Equal(t, "sent", b.coder.Resume(ref).Ran())
		assert.Equal(t, "sent", b.coder.Resume(ref).Ran())
		assert.Equal(t, payment, b.server.OnlyCall().Param("arguments").Raw)
		assert.ElementsMatch(t, []string{"alice", "bob"}, b.Decided("allowed")[0].AuthorizedBy)
	}
}

func rememberedApproval(t *testing.T, tenant *harness.Tenant) func() {
	b := newBank(tenant, holdAll)
	ref := b.coder.Call("bank__transfer", payment).Held()
	bounds := `{"to":{"eq":"acme"},"amount":{"lte":500}}`
	b.Run(b.User("alice"), "approval", "approve", ref, "--remember", "1h", "--max-calls", "2", "--bounds", bounds).OK(t)
	b.coder.Resume(ref).Ran()
	b.coder.Call("bank__transfer", `{"to":"acme","amount":1}`).Ran()
	return func() {
		b.coder.Call("bank__transfer", `{"to":"acme","amount":501}`).Held()
		b.coder.Call("bank__transfer", `{"to":"acme","amount":2}`).Ran()
		b.coder.Call("bank__transfer", `{"to":"acme","amount":3}`).Held()
		assert.Len(t, b.server.Calls(), 3, "the ticket's call, and two more")
	}
}

func uncollectedResult(t *testing.T, tenant *harness.Tenant) func() {
	b := newBank(tenant, holdAll)
	ref := b.coder.Call("bank__wait", `{}`).Held()
	b.Approve(ref, "alice")
	call := b.coder.Go(b.coder.Resumption(ref, 0))
	b.server.UntilCalls(1)
	call.Drop()
	require.Error(t, call.Err())
	b.coder.Resume(ref).Is("pending", "running now")
	b.server.Release()
	harness.Until(t, "the call has ended", func() bool { return b.Approval(ref).State == "executed" })
	return func() {
		assert.Equal(t, "released", b.coder.Call("bank__wait", `{}`).Ran())
		b.server.OnlyCall()
	}
}

func password(t *testing.T, tenant *harness.Tenant) func() {
	const word = "correct horse battery"
	tenant.Apply(people)
	require.Contains(t, tenant.Visitor("olive").Submit("/account", "password", word, "again", word).Body, "Your password is set")
	return func() {
		signIn := func(guess string) int {
			return tenant.Stranger().Post("/sign-in", "tenant", tenant.Name, "user", "olive", "password", guess).Status
		}
		assert.Equal(t, http.StatusSeeOther, signIn(word))
		assert.Equal(t, http.StatusUnauthorized, signIn("wrong"))
	}
}

func sealedLog(t *testing.T, tenant *harness.Tenant) func() {
	b := newBank(tenant, allowAll)
	b.coder.Call("bank__transfer", payment).Ran()
	b.Outcomes(1)
	keep := func(text string) string { return harness.WriteFile(t, filepath.Join(harness.Dir(t), "kept"), text) }
	checkpoint := keep(b.Must("audit", "checkpoint"))
	export := b.Must("audit", "export")
	return func() {
		offline := func(log string) harness.Output {
			return b.Run("", "audit", "verify", keep(log), "--checkpoint", checkpoint)
		}
		assert.Contains(t, offline(export).OK(t), "1 proof")
		offline(strings.Replace(export, `"decision":"allowed"`, `"decision":"denied"`, 1)).Fails(t, "1 fault")

		b.coder.Call("bank__balance", `{}`).Ran()
		assert.Contains(t, b.Must("audit", "verify", "--checkpoint", checkpoint), "2 proofs")
		assert.Contains(t, offline(b.Must("audit", "export")).OK(t), "2 proofs")
		told := b.Must("audit", "show", b.Decided("allowed")[0].Id, "--arguments", keep(payment))
		assert.Contains(t, told, "holds this call's arguments")
	}
}

// The broker and its wrapper go on running while the gateway is replaced, and the wrapper while the broker is.
func connectedBroker(t *testing.T, tenant *harness.Tenant) func() {
	laptop := tenant.Launched("laptop", toolserver.Stateful)
	machine := connect(tenant, laptop, allowAll, "--env", "KEY=plugh")
	wrapper := machine.Wrap("laptop", toolserver.Stateful)
	wrapper.Call("balance", `{}`).Ran()
	return func() {
		wrapper.Call("balance", `{}`).Ran()

		machine.Kill()
		machine.Start()
		for _, revision := range harness.Eras {
			assert.Contains(t, machine.Wrap("laptop", revision).Call("environment", `{}`).Ran(), "KEY=plugh")
		}
		wrapper.Call("balance", `{}`).Ran()
		assert.Len(t, laptop.Calls(), 5)
	}
}

// connect returns a machine with a running broker, which has a fixture as the server laptop of the agent coder.
func connect(tenant *harness.Tenant, laptop *harness.Fixture, rules string, flags ...string) *harness.Machine {
	tenant.Apply(people + `
servers: [{name: laptop, broker: true}]
agents: [{name: coder, owner: olive, servers: [laptop]}]
rules: ` + rules)
	machine := tenant.Machine()
	machine.Connect("coder", "laptop", slices.Concat(flags, []string{"--"}, laptop.Command)...)
	machine.Start()
	return machine
}
