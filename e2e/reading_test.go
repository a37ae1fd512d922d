package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1/auditv1connect"
)

var markup = regexp.MustCompile(`(<[^>]*>|\s)+`)

// pageText returns what a page says, with one space between its words.
func pageText(v *harness.Visitor, path string) string {
	return markup.ReplaceAllString(v.Get(path).Body, " ")
}

// linesWith returns the lines of a command's output that hold a word, with one space between their words.
func linesWith(output, word string) (lines []string) {
	for line := range strings.Lines(output) {
		if strings.Contains(line, word) {
			lines = append(lines, strings.Join(strings.Fields(line), " "))
		}
	}
	return lines
}

func TestTheInboxSaysWhatEachCallWouldDoAsItArrives(t *testing.T) {
	t.Parallel()
	s := newScene(t, holdAll)
	s.Apply(`users: [{name: outsider, role: auditor}]`)
	b := s.SignedIn("alice").Shows("Nothing waits for you")
	b.Eval(`window.notReloaded = true`)
	paid := s.coder.Call("bank__transfer", `{"to":"acme","amount":4850.25}`).Held()
	edit := s.coder.Call("bank__echo", `{"text":"one\ntwo","oldText":"keep\nbefore","newText":"keep\nafter"}`).Held()
	b.Shows("to acme, amount 4850.25", "text (2 lines), an edit (−1 +1 lines)", "Inbox\n2")
	s.Run(s.User("bob"), "approval", "deny", paid).OK(t)
	b.Shows("Inbox\n1")
	assert.Equal(t, "true", b.Eval(`window.notReloaded && !document.querySelector("[hx-trigger*=every]")`), "it reloads or polls")

	b.Open("/approvals/"+edit).Shows("one\ntwo", "oldText → newText")
	assert.Equal(t, "before,after", b.Eval(`[...document.querySelectorAll("del, ins")].map(line => line.innerText)`))
	b.Trigger("As JSON").Shows(`"oldText": "keep\nbefore"`)

	assert.Contains(t, s.Run(s.User("alice"), "approval", "list", "--all").OK(t), "to acme, amount 4850.25")
	watch := s.Command(s.User("alice"), "approval", "watch")
	watch.Stdin = "q\n"
	assert.Regexp(t, `(?s)What +text \(2 lines\).*│ one\n +│ two\n.*- │ before\n +\+ │ after`, watch.Run(t).OK(t))
	assert.Equal(t, `{"text":"one\ntwo","oldText":"keep\nbefore","newText":"keep\nafter"}`, s.Must("approval", "arguments", edit, "--json"))

	outsider := s.User("outsider")
	seen := s.Run(outsider, "approval", "list", "--all", "--json").OK(t) + s.Run(outsider, "approval", "show", paid).OK(t)
	assert.Contains(t, seen, paid)
	assert.NotContains(t, seen, "acme", "an auditor who may not read arguments gets no summary")

	s.Approve(edit, "alice")
	b.Open("/approvals")
	cells := `[...document.querySelectorAll("[data-label='%s']")].map(cell => cell.innerText)`
	assert.Equal(t, "alice,", b.Eval(cells, "Approved by"))
	assert.Equal(t, ",bob", b.Eval(cells, "Denied by"))

	s.Must("user", "disable", "bob")
	assert.Contains(t, pageText(s.Visitor("admin"), "/groups"), "finance alice, audrey, both, olive bob all")
}

func TestARowSaysTheBoundsThatATaskAsksFor(t *testing.T) {
	t.Parallel()
	f := newFlow(t, allowAll, payOnly)
	f.run.RequestApproval("pay", `[{"tool":"bank/transfer","max_calls":2,"arguments":{"to":{"eq":"acme"},"amount":{"lte":500}}}]`).Held()
	assert.Contains(t, f.Must("approval", "list"), `2 calls to bank/transfer where "amount" is at most 500; "to" is exactly "acme"`)
}

func TestTheBadgeCountsEveryOpenRequest(t *testing.T) {
	t.Parallel()
	s := newScene(t, holdAll)
	for _, name := range []string{"a", "b", "c"} {
		s.Apply(`agents: [{name: ` + name + `, owner: olive, servers: [bank]}]`)
		agent := s.Agent(name)
		for amount := range 70 {
			agent.Call("bank__transfer", fmt.Sprintf(`{"to":"acme","amount":%d}`, amount)).Held()
		}
	}
	alice := s.Visitor("alice")
	assert.Equal(t, " 210 ", pageText(alice, "/inbox/count"))
	assert.Contains(t, pageText(alice, "/"), "10 older requests")
}

func TestAQuestionShowsItsCallAndIsKeptInTheHistory(t *testing.T) {
	t.Parallel()
	s := newTalk(t, toolserver.Stateless, false, "", allowAll)
	_, page := s.interview(t, `{"rounds":1}`)
	olive := s.Visitor("olive")
	assert.Regexp(t, `(?s)rounds 1 .* The call that asks rounds 1 As JSON`, pageText(olive, page))
	s.Run(s.User("olive"), "question", "decline", filepath.Base(page)).OK(t)
	assert.Contains(t, pageText(olive, "/approvals"), "talker/interview Declined")
}

func TestTheLogGivesACallOneLine(t *testing.T) {
	t.Parallel()
	s := newScene(t, `[{name: ask, tool: transfer, effect: needs_approval, approvers: [{group: finance}]}, {name: rest, effect: allow}]`)
	s.coder.Call("bank__balance", `{}`).Ran()
	s.coder.Call("bank__hang_up", `{}`).Is("failed")
	s.transfer("acme", 1).Held()
	paid := s.transfer("acme", 1).Held()
	s.Approve(paid, "alice")
	s.coder.Resume(paid).Ran()
	s.Run(s.User("bob"), "approval", "deny", s.transfer("acme", 2).Held(), "--reason", "too much").OK(t)
	s.Outcomes(3)

	log := s.Must("audit", "list")
	calls := linesWith(log, " call ")
	require.Len(t, calls, 4, log)
	assert.Contains(t, calls[0], "allowed, answered agent:coder bank/balance olive (owner)")
	assert.Contains(t, calls[1], "allowed, outcome unknown agent:coder bank/hang_up")
	assert.Contains(t, calls[2], "allowed, answered agent:coder bank/transfer alice (approver)")
	assert.Regexp(t, "held, denied .* denied by bob: too much", calls[3])
	assert.NotRegexp(t, `outcome +(executed|failed)|approval +(pending|approved|execut)`, log)
	allowed := s.Decided("allowed")
	assert.Regexp(t, `Outcome:? +answered at `, s.Must("audit", "show", allowed[0].Id))
	assert.Regexp(t, `Outcome:? +outcome unknown at `, s.Must("audit", "show", allowed[1].Id))
	assert.Len(t, linesWith(s.Must("audit", "list", "--json"), `"kind":"outcome"`), 3)
	assert.Len(t, linesWith(s.Must("audit", "list", "--every-row"), " call "), 6)
	admin := s.Visitor("admin")
	assert.Contains(t, pageText(admin, "/audit?tool=bank/transfer"), "bank/transfer Call Allowed Answered agent coder alice (approver)")
	assert.Contains(t, pageText(s.Visitor("alice"), "/audit"), "Call Allowed Answered", "an approver sees how her call ended")

	for _, tool := range []string{"balance", "bank/balance", "bank__balance"} {
		assert.Len(t, s.List("audit", "list", "--kind", "call", "--tool", tool), 1, tool)
	}
	assert.Empty(t, s.List("audit", "list", "--tool", "other/balance"))
	assert.Len(t, s.List("audit", "list", "--kind", "call", "--agent", "coder"), 6)
	assert.Equal(t, []string{"agent:coder"}, harness.Column(s.List("audit", "list", "--kind", "config", "--agent", "coder"), "subject"))
	s.User("lena")
	assert.Equal(t, []string{"config", "token"}, harness.Column(s.List("audit", "list", "--user", "lena"), "kind"))
	assert.Empty(t, s.Run(s.User("lena"), "audit", "list", "--json", "--user", "bob").OK(t), "a filter shows a member no more")

	for size, more := range map[int32]bool{5: true, 6: false} {
		var page auditv1.ListRecordsResponse
		s.API(auditv1connect.AuditLogServiceListRecordsProcedure, &auditv1.ListRecordsRequest{Kind: "call", PageSize: size}, &page)
		assert.Equal(t, more, page.NextPageToken != "", "a page of %d of the 6", size)
	}
	for _, address := range []string{"/audit?tool=%ff", "/audit/%ff", "/runs?page=%ff", "/audit?tool=%00"} {
		assert.Equal(t, http.StatusBadRequest, admin.Get(address).Status, address)
	}
}

func TestAServersPageShowsItsHealthRulesAndWorkflows(t *testing.T) {
	t.Parallel()
	d := bareDesk(harness.NewTenant(t), brokerRules)
	bank := d.Launched("bank", toolserver.Stateful)
	bank.Command = append([]string{"sh", "-c", `[ -e "$0/gate" ] && exit 1; exec "$@"`, bank.Dir}, bank.Command...)
	d.Apply(`
servers: [{<bank>}]
agents: [{name: teller, owner: olive, servers: [bank]}]
rules: [{name: banking, server: "b*", effect: allow}]
workflows: [{name: payout, tasks: [{name: pay, tools: [bank/balance]}]}, {name: idle, tasks: [{name: rest}]}]`)
	admin, teller := d.Visitor("admin"), d.Agent("teller")
	page := pageText(admin, "/servers/bank")
	assert.Regexp(t, "bank Pinned .* banking Allow .* payout Published", page)
	assert.NotRegexp(t, "idle|most Allow", page)

	teller.Call("bank__balance", `{}`).Ran()
	run := d.StartRun("olive", "payout")
	run.Start("pay")
	for _, recovery := range []func(){
		func() { teller.Call("bank__balance", `{}`).Ran() },
		func() { d.Must("server", "diff", "bank") },
	} {
		bank.Release()
		run.Call("bank__balance", `{}`).Is("failed", "Nothing ran")
		assert.Contains(t, pageText(admin, "/servers"), "bank Failing")
		assert.Contains(t, pageText(admin, "/servers/bank"), "It failed to start at")
		require.NoError(t, os.Remove(filepath.Join(bank.Dir, "gate")))
		recovery()
		assert.Contains(t, pageText(admin, "/servers"), "bank Pinned")
		assert.NotContains(t, pageText(admin, "/servers/bank"), "It failed to start")
	}
	d.Outcomes(4)
	for _, tab := range []string{"invocations", "transcript"} {
		assert.Contains(t, pageText(admin, "/runs/"+run.RunID+"/"+tab), "bank/balance Allowed Not sent", tab)
	}
	bank.Release()
	d.Run(d.Admin, "server", "diff", "bank")
	assert.Equal(t, "failing", d.List("server", "show", "bank")[0].Get("summary.health").Str, "a check that finds it down")

	d.machine.Connect("coder", "laptop", append([]string{"--"}, d.laptop.Command...)...)
	assert.Contains(t, pageText(admin, "/servers"), "laptop Health unknown")
	d.machine.Start()
	harness.Until(t, "the broker reports", func() bool { return strings.Contains(pageText(admin, "/servers"), "laptop Pinned") })
	d.machine.Run("broker", "stop").OK(t)
	assert.Contains(t, pageText(admin, "/servers/laptop"), "laptop Offline")
}

func TestARunsPagesFollowItAndTellHowItEnded(t *testing.T) {
	t.Parallel()
	s := newScene(t, allowAll)
	s.Apply(`
workflows:
  - name: flow
    draft: true
    approvers: [{group: finance}]
    live: [bank/balance]
    mocks: [{tool: bank/transfer, responses: [{error: no funds}]}]
    tasks:
      - {name: look, tools: [bank/balance]}
      - {name: pay, after: [look], tools: [bank/transfer], approval: required}
      - {name: report, after: [pay]}`)
	run := s.StartRun("olive", "flow")
	page := "/runs/" + run.RunID
	run.Start("look")
	b := s.SignedIn("olive").Screen(375, 700, "light").Open(page + "/invocations").Shows("No call has been recorded")
	run.Call("bank__balance", `{}`).Ran()
	b.Shows("bank/balance", "Answered").Open(page).Eval(`document.getElementById("graph").scrollLeft = 200`)
	run.Finish("look", "completed").Ran()
	assert.Equal(t, "200", b.Shows("Completed").Eval(`document.getElementById("graph").scrollLeft`))

	run.Start("pay")
	ref := run.Approved("pay", `[{"tool":"bank/transfer","any_input":true,"max_calls":2}]`, "alice")
	run.Call("bank__transfer", `{"to":"acme","amount":1}`)
	olive := s.Visitor("olive")
	assert.Regexp(t, `Allowed Tool error Mocked .* Error \(response 1\) no funds`, pageText(olive, page+"/transcript"))
	assert.Regexp(t, "Task pay of "+run.RunID+` \S+ Active Dry run .* Task look of \S+ \S+ Ended olive`, pageText(olive, "/certificates"))
	assert.Contains(t, olive.Get("/certificates").Body, "/approvals/"+ref)
	log := s.Must("audit", "list", "--run", run.RunID)
	for _, row := range []string{`run +started \(dry run\)`, `vote +approve \(dry run\)`, `grant +granted \(dry run\)`, `allowed, answered +run`} {
		assert.Regexp(t, row, log)
	}

	other := s.StartRun("olive", "flow").RunID
	alice := s.Visitor("alice")
	assert.Regexp(t, "A run of olive .* 2 calls to bank/transfer with any input", pageText(alice, page))
	assert.NotRegexp(t, "no funds|report", pageText(alice, page+"/transcript"))
	assert.Equal(t, http.StatusNotFound, alice.Get("/runs/"+other).Status)
	assert.Equal(t, http.StatusNotFound, s.Visitor("lena").Get(page).Status)

	s.Must("run", "cancel", run.RunID, "--reason", "wrong month")
	b.Shows("Cancelled by admin", "wrong month")
	assert.Regexp(t, "pay Cancelled .* report Skipped", pageText(olive, page))
	assert.Regexp(t, `(?s)Cancelled by +user:admin: wrong month.*pay +cancelled`, s.Must("run", "show", run.RunID))
}
