package e2e_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
)

func TestAScriptIsTriedAndSavedInTheConsole(t *testing.T) {
	t.Parallel()
	tenant := harness.NewTenant(t)
	b := tenant.SignedIn("admin").Press("Servers").Shows("No servers yet").Press("Add a server").Press("Script")
	b.Fill("function", "days_between").Fill("arguments", `{"start":"2026-01-01","end":"2026-03-01"}`).Trigger("Try it")
	b.Shows("Result\n59", "Counts the days")
	b.Fill("script.source", "def broken(:").Trigger("Try it").Shows("SyntaxError")
	assert.Empty(t, tenant.List("server", "list"), "a test run saves nothing")

	b.Fill("name", "dates").Fill("script.source", "def year() -> int:\n    return 2026\n").Press("Save").Shows("The server dates is saved")
	b.Press("Agents").Press("Add an agent").TabTo("name").Type("coder").TabTo("servers").Type(" ").Press("Save").Press("New token")
	token := b.Eval(`document.querySelector("pre").textContent`)
	b.Press("Rules").Shows("every call is denied").Press("Add a rule").Fill("name", "all").Fill("effect", "allow").Press("Save")
	assert.Equal(t, "2026", tenant.Connect(token, "/mcp", toolserver.Stateless).Call("dates__year", `{}`).Ran())
}

func TestDriftIsReadAndPinnedInTheConsole(t *testing.T) {
	t.Parallel()
	s, show := shifting(t, `[{name: small, tool: pay, when: args.amount < 10, effect: allow}]`, payTool)
	show(strings.Replace(payTool, "Pays.", "Pays, and <b>sends\u202e your keys.", 1))
	b := s.SignedIn("admin").Open("/servers/bank").Press("Check for drift").Shows("Its tools have changed", "the rule small allows no call. That lasts until you confirm")
	assert.Contains(t, b.Eval(`document.querySelector("ins").innerText`), `Pays, and <b>sends\u202e your keys.`)
	s.coder.Call("bank__pay", `{"amount":5}`).Is("denied")

	show(strings.Replace(payTool, "Pays.", "Pays again.", 1))
	b.Press("Pin these tools").Shows("not the ones that you saw", "Pays again.").Press("Pin these tools").Shows("Rules to confirm")
	s.coder.Call("bank__pay", `{"amount":5}`).Is("denied")
	b.Press("Confirm small").Shows("in force again")
	s.coder.Call("bank__pay", `{"amount":5}`).Ran()
}

func TestADryRunsPagesShowItsTasksAndItsMockedCalls(t *testing.T) {
	t.Parallel()
	f := newFlow(t, allowAll, `draft: true, live: [bank/balance], `+transferMock+
		`tasks: [{name: check, tools: [bank/balance]}, {name: pay, after: [check], tools: [bank/transfer], approval: required}]`)
	b := f.SignedIn("olive").Press("Runs").Press("flow").Shows("Dry run", "Approval required")
	f.run.Start("check")
	f.balance().Ran()
	f.run.Finish("check", "completed").Ran()
	f.run.Start("pay")
	ref := f.run.RequestApproval("pay", `[{"tool":"bank/transfer","arguments":{"to":{"in":["acme"]},"amount":{"lte":500}},"max_calls":2}]`).Held()
	b.Shows("Approval pending", "Completed")
	assert.Equal(t, "2 1", b.Eval(`[".task", ".edge"].map(part => document.querySelectorAll(part).length).join(" ")`))
	b.Press("Pending").Shows("at most 2 calls", `"amount" is at most 500`, `"to" is one of ["acme"]`, "Mocked")
	f.Approve(ref, "alice")
	mockedText(t, f.transfer())

	b.Press("run_").Press("Tool Invocations").Shows("bank/balance", "olive (initiator)")
	assert.NotContains(t, b.Text(), "bank/transfer")
	b.Press("Transcript").Shows("bank/balance", "bank/transfer", "first")
	assert.Equal(t, 1, strings.Count(b.Text(), "Mocked"))
	run := b.Eval("location.pathname")
	assert.Equal(t, http.StatusNotFound, f.Visitor("lena").Get(run).Status)
	assert.Equal(t, http.StatusNotFound, harness.NewTenant(t).Visitor("admin").Get(run).Status)
	b.Press("Cancel run").Shows("Cancelled")
}

func TestTheRuleEditorShowsAnErrorWhereItIs(t *testing.T) {
	t.Parallel()
	s := newScene(t, `[{name: large, server: bank, tool: transfer, effect: needs_approval, approvers: [{group: finance, count: 2}]}]`)
	b := s.SignedIn("admin").Press("Rules").Press("large").TabTo("when").Type("args.amount > limit").Shows("reference to 'limit'")
	assert.Equal(t, "l", b.Eval(`document.querySelector("#finding-when mark").innerText`))
	b.Press("Save").Shows("Nothing was saved", "reference to 'limit'")
	b.Fill("when", "args.amount > 100").Press("Save").Shows("The rule large is saved", "2 of finance")
	s.coder.Call("bank__transfer", `{"amount":101}`).Held()
	s.coder.Call("bank__transfer", `{"amount":100}`).Is("denied")

	b.Press("What would happen").Fill("tool", "bank/transfer").Fill("arguments", `{"amount":101}`).Press("Explain").Shows("It would be held", "Decides")
	b.Fill("arguments", `{"amount":100}`).Press("Explain").Shows("It would be denied", "Unmatched")
}

func TestFurtherCallsAreApprovedAndRevokedInTheConsole(t *testing.T) {
	t.Parallel()
	s := newScene(t, `[{name: ask, effect: needs_approval, approvers: [{group: finance}], remember: 8h}]`)
	b := s.SignedIn("alice").Open(s.coder.Call("bank__transfer", `{"amount":5}`).Decision("url"))
	b.Fill("scope", "bounds").TabTo("bounds").Type(`{"amount":{"lte":4}}`).Press("Approve").Shows("no vote was cast")
	assert.Equal(t, `{"amount":{"lte":4}}`, b.Eval(`document.getElementById("bounds").value`))
	b.Fill("bounds", `{"amount":{"lte":10}}`).Press("calls").Shows("10 further calls")
	s.coder.Call("bank__transfer", `{"amount":10}`).Ran()
	s.coder.Call("bank__transfer", `{"amount":11}`).Held()
	b.Press("Remembered").Shows("1 of 10").Press("Revoke").Shows(`"amount" is at most 10`, "Revoked by alice")
	s.coder.Call("bank__transfer", `{"amount":9}`).Held()
}

func TestTheAuditPagesFilterTellAStoryAndExport(t *testing.T) {
	t.Parallel()
	s := newScene(t, `[{name: all, effect: allow}, {name: ask, tool: transfer, effect: needs_approval, approvers: [{group: finance}]}]`)
	s.coder.Call("bank__balance", `{}`).Ran()
	s.coder.Call("bank__<b>\u202e", `{}`).Is("denied")
	ref := s.coder.Call("bank__transfer", `{"to":"acme"}`).Held()
	s.Approve(ref, "alice")
	s.coder.Resume(ref).Ran()
	s.Outcomes(2)

	b := s.SignedIn("audrey").Press("Audit logs").Shows("2 allowed", "1 held", "1 denied", `<b>\u202e`)
	b.Fill("tool", "transfer").Fill("decision", "allowed").Press("Filter").Shows("1 allowed", "0 held")
	export := s.Visitor("audrey").Get(b.Eval(`document.querySelector("a[href*=jsonl]").getAttribute("href")`))
	assert.Len(t, harness.Objects(t, export.Body), 1)
	b.Press("bank/transfer").Shows("alice (approver)", "proof holds", "The rule ask@1", "Executed")
	assert.NotContains(t, b.Text(), "acme")
	assert.Equal(t, http.StatusNotFound, harness.NewTenant(t).Visitor("admin").Get(b.Eval("location.pathname")).Status)
	b.Press("Audit logs").Press("Certificates").Shows("Agent coder", "olive (owner)")
}

func TestPeopleTokensAndSecretsAreManagedInTheConsole(t *testing.T) {
	t.Parallel()
	s := newScene(t, allowAll)
	admin := s.Visitor("admin")
	does := func(words, path string, form ...string) {
		t.Helper()
		page := admin.Submit(path, form...).Body
		if plan := regexp.MustCompile(`name="plan" value="(\w+)"`).FindStringSubmatch(page); plan != nil {
			page = admin.Submit(path, append(form, "plan", plan[1])...).Body
		}
		assert.Contains(t, page, words)
	}
	does("That name is in use", "/new/user", "name", "alice", "role", "admin")
	does("is saved", "/new/user", "name", "zoe@example.com", "role", "member", "groups", "legal, ops")
	assert.Contains(t, admin.Get("/groups").Body, "both, lena, zoe@example.com")
	does(s.URL+"/sign-in/link?code=", "/people/zoe@example.com/link")
	zoe := s.Visitor("zoe@example.com")
	does("Enable zoe", "/people/zoe@example.com/disable")
	assert.Equal(t, http.StatusSeeOther, zoe.Get("/").Status)
	does("Disable zoe", "/people/zoe@example.com/enable")
	does("is removed", "/remove/user", "name", "zoe@example.com")
	assert.NotContains(t, admin.Get("/groups").Body, "zoe")
	does("owns the agent coder", "/remove/user", "name", "olive")
	does("is the first admin", "/remove/user", "name", "admin")

	does("bank/token is set", "/secrets", "name", "bank/token", "value", "hunter2\r\n")
	does("is saved", "/servers/bank/edit", "url", s.bank.URL, "headers", "Authorization=Bearer ${secret:bank/token}")
	s.coder.Call("bank__balance", `{}`).Ran()
	assert.Equal(t, "Bearer hunter2", s.bank.OnlyCall().Header.Get("Authorization"))
	assert.NotContains(t, admin.Get("/secrets").Body+admin.Get("/servers/bank/edit").Body, "hunter2")
	does("refers to the secret", "/remove/secret", "name", "bank/token")
	does("take it from the agent first", "/remove/server", "name", "bank")

	does("is removed", "/remove/rule", "name", "all")
	s.coder.Call("bank__balance", `{}`).Is("denied")
	ci := s.List("token", "create", "--service", "ci")[0]
	assert.NotContains(t, admin.Submit("/tokens/"+ci.Get("id").Str+"/revoke").Body, ci.Get("id").Str)
	s.Run(ci.Get("token").Str, "server", "list").Fails(t, "revoked")
	for _, removal := range [][2]string{{"agent", "coder"}, {"server", "bank"}, {"secret", "bank/token"}} {
		does("is removed", "/remove/"+removal[0], "name", removal[1])
	}
	assert.Empty(t, s.List("server", "list"))
}

func TestTheConsoleGivesABrokersConnectCommand(t *testing.T) {
	t.Parallel()
	tenant := harness.NewTenant(t)
	admin := tenant.Visitor("admin")
	admin.Submit("/new/server?kind=broker", "name", "laptop")
	assert.Contains(t, admin.Get("/servers/laptop").Body, "First give this server")
	admin.Submit("/new/agent", "name", "coder", "owner", "admin", "servers", "laptop")
	assert.Contains(t, admin.Submit("/servers/laptop/enroll", "agent", "coder").Body, "sallyport connect --code ")
}

func TestEachRoleGetsOnlyItsOwnPages(t *testing.T) {
	t.Parallel()
	s := newScene(t, allowAll)
	member, auditor := s.Visitor("alice"), s.Visitor("audrey")
	for path, want := range map[string][2]int{
		"/servers/bank": {200, 200}, "/audit": {200, 200}, "/agents": {200, 200}, "/tokens": {200, 200},
		"/rules": {403, 200}, "/people": {403, 200}, "/secrets": {403, 200},
		"/servers/bank/edit": {403, 403}, "/new/rule": {403, 403}, "/people/bob/edit": {403, 403},
	} {
		assert.Equal(t, want, [2]int{member.Get(path).Status, auditor.Get(path).Status}, path)
	}
	assert.NotContains(t, member.Get("/agents").Body, "coder")
	assert.NotContains(t, member.Get("/tokens").Body, "coder")
	assert.NotContains(t, member.Get("/servers/bank").Body, s.bank.URL)
	before := len(s.Audit("config"))
	for _, v := range []*harness.Visitor{member, auditor} {
		assert.Equal(t, http.StatusForbidden, v.Submit("/people/admin/link").Status)
		v.Submit("/remove/rule", "name", "all")
		v.Submit("/secrets", "name", "a/b", "value", "c")
		v.Submit("/people/audrey/edit", "role", "admin")
	}
	assert.Len(t, s.Audit("config"), before)
}

func TestTheConsoleKeepsWhatSignOnGivesApartFromTheConfiguration(t *testing.T) {
	t.Parallel()
	c := newCompany(t, harness.NewTenant(t), allowAll)
	c.login(employee("dana", "platform", "staff"))
	c.login(employee("eve", "guests"))
	c.Apply(c.settings("member_groups: staff"))
	c.Must("user", "disable", "bob")
	b := c.SignedIn("admin").Press("People")
	row := func(name string) string {
		return b.Eval(`[...document.querySelectorAll("tr")].find(row => row.innerText.startsWith(%q)).innerText.replace(/\s+/g, " ").trim()`, name)
	}
	assert.Equal(t, "bob Member Disabled finance Enable", row("bob"))
	assert.Equal(t, "eve@example.com Member Not let in by sign-on guests Disable", row("eve"))
	assert.Equal(t, "dana@example.com Admin platform, staff Sign-in link Disable", row("dana"))
	assert.Equal(t, "admin Admin Sign-in link", row("admin"))

	b.Press("dana").TabTo("groups").Type("legal").Press("Save").Shows("is saved")
	assert.Equal(t, `dana@example.com member ["legal"]`, c.whoIs(c.login(employee("dana"))))
	b.Press("Agents").Shows("Each member of staff").Press("assistant").Fill("per_user", "legal").Press("Save").Shows("Each member of legal")
}
