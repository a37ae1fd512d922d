package e2e_test

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
	api "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/localdb"
)

const (
	transferMock = `mocks: [{tool: bank/transfer, responses: [{text: first}, {text: second}]}], `
	dryPay       = "draft: true, " + transferMock + payOnly
)

// mockedText requires a mock's answer, and returns its text.
func mockedText(t *testing.T, reply harness.Reply) string {
	t.Helper()
	require.Equal(t, "mocked", reply.Decision("outcome"), reply.Body)
	return reply.Text()
}

func TestTheNthCallGetsTheNthResponseAndTheLastRepeats(t *testing.T) {
	t.Parallel()
	f := newFlow(t, allowAll, `draft: true, tasks: [{name: a, tools: [bank/balance]}, {name: b, tools: [bank/balance]}],
mocks: [{tool: bank/balance, responses: [{text: "120"}, {structured: {balance: 9007199254740993}}, {error: unavailable}]}]`)
	other, second := f.run.Another(), f.StartRun("olive", "flow")
	f.run.Start("a")
	other.Start("b")
	second.Start("a")

	assert.Equal(t, "120", mockedText(t, f.balance()))
	assert.Equal(t, `{"balance":9007199254740993}`, other.Call("bank__balance", `{}`).Result.Get("structuredContent").Raw)
	f.balance().Is("mocked", "unavailable")
	f.balance().Is("mocked", "unavailable")
	assert.Equal(t, "120", mockedText(t, second.Call("bank__balance", `{}`)))
	assert.Equal(t, []string{"1", "2", "3", "3"}, harness.Column(f.run.Transcript(), "response"))
	assert.Empty(t, f.bank.Calls())
}

func TestConcurrentCallsGetEachResponseOnce(t *testing.T) {
	t.Parallel()
	var texts, responses, got []string
	for i := range 100 {
		texts, responses = append(texts, strconv.Itoa(i)), append(responses, fmt.Sprintf(`{text: "%d"}`, i))
	}
	f := newFlow(t, allowAll, "draft: true, mocks: [{tool: bank/transfer, responses: ["+strings.Join(responses, ", ")+"]}], "+payOnly)
	f.run.Start("pay")
	for _, reply := range f.run.Together(100, "bank__transfer", payment) {
		got = append(got, mockedText(t, reply))
	}
	assert.ElementsMatch(t, texts, got)

	f.run.Together(110, "bank__transfer", payment)
	assert.Len(t, f.run.Transcript(), 210, "the transcript is whole across its pages")
	assert.Empty(t, f.bank.Calls())
}

func TestADryRunMeetsTheSameChainAndWritesNoCallRow(t *testing.T) {
	t.Parallel()
	f := newFlow(t, `[{name: all, effect: allow}, {name: large, tool: transfer, when: args.amount > 100, effect: needs_approval}]`, dryPay)
	f.transfer().Is("denied", "binding")
	f.run.Start("pay")
	ref := f.run.RequestApproval("pay", `[{"tool":"bank/transfer","arguments":{"to":{"eq":"acme"},"amount":{"any":true}},"max_calls":2}]`).Held()
	f.transfer().Is("denied", "certificate")
	assert.Contains(t, f.Must("approval", "show", ref), "bank/transfer (Mocked)")
	f.Approve(ref, "alice")
	f.run.Call("bank__transfer", `{"to":"zeta","amount":1}`).Is("denied", "approved_call")
	f.run.Call("bank__transfer", `{"to":"acme","amount":"1"}`).Is("denied", "schema")
	f.run.Call("bank__transfer", `{"to":"acme","to":"zeta"}`).Is("denied", "arguments")
	ticket := f.transfer().Held()

	assert.Equal(t, "first", mockedText(t, f.run.Call("bank__transfer", `{"to":"acme","amount":1}`)), "a refusal uses no response")
	f.Approve(ticket, "admin")
	assert.Equal(t, "second", mockedText(t, f.run.Resume(ticket)))
	assert.Contains(t, f.Must("approval", "show", ticket), "A mock answered")
	f.transfer().Is("denied", "max_calls")

	assert.Empty(t, f.Audit("call"))
	assert.Empty(t, f.Audit("outcome"))
	assert.Empty(t, f.bank.Calls())
	calls := f.run.Transcript()
	assert.Equal(t, []string{"denied", "denied", "denied", "denied", "denied", "held", "allowed", "allowed", "denied"}, harness.Column(calls, "decision"))
	assert.JSONEq(t, payment, calls[7].Get("arguments").Str)
	assert.Contains(t, f.Must("run", "transcript", f.run.RunID), "Mocked (response 2)")
	assert.NotContains(t, f.Run(f.User("audrey"), "run", "transcript", f.run.RunID, "--json").OK(t), "zeta", "an auditor sees no arguments")
}

func TestADryRunCallsForRealOnlyWhatIsLive(t *testing.T) {
	t.Parallel()
	f := newFlow(t, allowAll, "draft: true, live: [bank/balance], "+transferMock+`tasks: [{name: work, tools: [bank/transfer, bank/balance, bank/echo]}]`)
	f.run.Start("work")
	assert.NotContains(t, f.run.Call("bank__echo", `{}`).Is("denied", "no mock", "live", "bank__balance", "bank__transfer").Text(), "bank__echo")
	mockedText(t, f.transfer())
	assert.Equal(t, "120", f.balance().Ran())

	assert.Equal(t, "balance", f.bank.OnlyCall().Param("name").Str)
	assert.Len(t, f.Decided("allowed"), 1)
	calls := f.run.Transcript()
	require.Equal(t, []string{"echo", "transfer", "balance"}, harness.Column(calls, "tool"))
	assert.Equal(t, []bool{false, true, false}, []bool{calls[0].Get("mocked").Bool(), calls[1].Get("mocked").Bool(), calls[2].Get("mocked").Bool()})
}

func TestADryRunKeepsItsMocksWhenTheWorkflowIsPublished(t *testing.T) {
	t.Parallel()
	f := newFlow(t, allowAll, dryPay)
	f.Apply(workflowOf(strings.ReplaceAll(transferMock, "first", "edited") + payOnly))
	f.run.Start("pay")
	assert.Equal(t, "first", mockedText(t, f.transfer()))
	assert.Empty(t, f.bank.Calls())

	published := f.StartRun("olive", "flow")
	published.Start("pay")
	assert.Equal(t, "sent", published.Call("bank__transfer", payment).Ran())
}

func TestAnUnfitMockIsRefusedWhenSaved(t *testing.T) {
	t.Parallel()
	s := newScene(t, allowAll)
	for mocks, words := range map[string][]string{
		`[{tool: bank/described, responses: [{structured: {found: 1}}, {text: found}]}]`:               {"output schema", "found", "without structured"},
		`[{tool: bank/balance, responses: [{text: a, error: b}]}]`:                                     {"or else error"},
		`[{tool: bank/balance, responses: []}]`:                                                        {"responses"},
		`[{tool: bank/balancr, responses: [{text: a}]}]`:                                               {"bank/balancr"},
		`[{tool: bank/balance, responses: [{text: a}]}], live: [bank/balance]`:                         {"both mocked and live"},
		`[{tool: bank/balance, responses: [{text: a}]}, {tool: bank/balance, responses: [{text: b}]}]`: {"mocked twice"},
	} {
		s.TryApply(workflowOf("draft: true, mocks: "+mocks+", "+payOnly)).Fails(t, words...)
	}
	const rest = `"name":"own","tasks":[{"name":"a"}],"mocks":[{"tool":"bank/described","responses":[{"structured":"{}"}]}]}}`
	s.Ask(s.Admin, api.WorkflowServiceSaveWorkflowProcedure, `{"workflow":{"draft":true,`+rest).Fails("invalid_argument", "output schema")
	s.Ask(s.Admin, api.RunServiceStartRunProcedure, `{"graph":{"draft":true,`+rest).Fails("invalid_argument", "output schema")
	s.Ask(s.Admin, api.RunServiceStartRunProcedure, `{"graph":{`+rest).Fails("invalid_argument", "not a draft")
	assert.Empty(t, s.List("workflow", "list"))
}

func TestAMockWithoutItsCounterIsAnErrorAndNeverTheRealCall(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, harness.Options{})
	f := flowIn(d.Tenant(t), allowAll, dryPay)
	f.run.Start("pay")
	mockedText(t, f.transfer())

	func() {
		d.Child("redis").Signal(t, syscall.SIGSTOP)
		defer d.Child("redis").Signal(t, syscall.SIGCONT)
		f.transfer().Is("failed", "mocked", "Redis")
	}()
	assert.Equal(t, "second", mockedText(t, f.transfer()))

	// A socket's path is limited in length, so it is reached through the server's working directory.
	socket := fmt.Sprintf("/proc/%d/cwd/redis.sock", d.Child("redis"))
	store := redis.NewClient(&redis.Options{Network: "unix", Addr: socket})
	defer store.Close()
	require.NoError(t, store.FlushAll(t.Context()).Err())
	f.transfer().Is("failed", "lost", "start a new run")
	f.transfer().Is("failed", "lost")

	f.run = f.StartRun("olive", "flow")
	f.run.Start("pay")
	assert.Equal(t, "first", mockedText(t, f.transfer()))
	assert.Empty(t, f.bank.Calls())
	assert.Empty(t, f.Audit("call"))
}

func TestWithRedisGoneNoDryRunStartsOrCalls(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(harness.Dir(t), "redis")
	_, stop, err := localdb.Redis(t.Context(), dir)
	require.NoError(t, err)
	stop = sync.OnceFunc(stop)
	t.Cleanup(stop)
	d := harness.Start(t, harness.Options{Args: []string{"--redis", "unix://" + dir + "/redis.sock"}})
	f := flowIn(d.Tenant(t), allowAll, dryPay)
	f.run.Start("pay")

	stop()
	f.transfer().Is("failed", "mocked", "Redis")
	f.Run(f.Admin, "run", "start", "flow").Fails(t, "Redis")
	assert.Len(t, f.List("run", "list"), 1)
	assert.Empty(t, f.bank.Calls())
}

func TestADryRunNeedsNeitherTheServerNorTheProxy(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, harness.Options{Args: []string{"--no-proxy"}})
	tenant := d.Tenant(t)
	bank := tenant.Remote("bank", toolserver.Stateless)
	tools := harness.WriteFile(t, filepath.Join(tenant.Dir, "tools.json"), "\uFEFF[\r\n// saved on Windows\r\n"+toolserver.Described+`,{"name":"balance","inputSchema":{"type":"object"}}]`)
	tenant.Apply(fmt.Sprintf("servers: [{<bank>, tools_file: %q}]\nrules: %s\n", tools, allowAll) + workflowOf(
		`draft: true, live: [bank/balance], tasks: [{name: look, tools: [bank/described, bank/balance]}], mocks: [{tool: bank/described, responses: [{structured: {found: true}}]}]`))
	run := tenant.StartRun("admin", "flow")
	run.Start("look")
	assert.JSONEq(t, `{"found":true}`, mockedText(t, run.Call("bank__described", `{"id":1}`)))
	run.Call("bank__described", `{"id":"1"}`).Is("denied", "schema")
	run.Call("bank__balance", `{}`).Is("denied", "proxy")
	assert.Empty(t, bank.Received())
	assert.Zero(t, d.Child("proxy"))
}

func TestAPublishedWorkflowRunsOnItsMocksWhenAskedTo(t *testing.T) {
	t.Parallel()
	s := newScene(t, allowAll)
	s.Apply(`
workflows:
  - {name: bare, tasks: [{name: check, tools: [bank/balance]}]}
  - {name: published, tasks: [{name: check, tools: [bank/balance]}], mocks: [{tool: bank/balance, responses: [{text: mocked}]}]}`)
	session := s.SessionOf(s.List("run", "start", "published", "--dry")[0])
	session.Start("check")
	assert.Equal(t, "mocked", session.Call("bank__balance", `{}`).Text())
	assert.Empty(t, s.bank.Calls())
	s.Run(s.Admin, "run", "start", "bare", "--dry").Fails(t, "no mocks")
}
