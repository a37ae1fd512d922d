package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
)

func (s scene) assistantOf(person string) *harness.Client {
	return s.Connect(s.Must("token", "create", "--agent", "assistant", "--owner", person), "/mcp", toolserver.Stateless)
}

const personRules = `
  - {name: lawyers, tool: balance, when: '"legal" in person.groups', effect: allow}
  - {name: bobs, tool: echo, when: 'person.name == "bob"', effect: allow}`

func TestRulesKnowThePersonBehindACall(t *testing.T) {
	t.Parallel()
	s := office(t, personRules)
	both, bob := s.assistantOf("both"), s.assistantOf("bob")
	balance(both).Ran()
	assert.Contains(t, balance(bob).Is("denied").Text(), "may call: bank__echo.")
	bob.Call("bank__echo", `{}`).Ran()
	s.Apply(`users: [{name: both, groups: [finance]}]`)
	balance(both).Is("denied")

	explain := func(flags ...string) harness.Output {
		return s.Run(s.Admin, append([]string{"rule", "explain", "bank/balance"}, flags...)...)
	}
	assert.Regexp(t, "^allowed", explain("--person", "lena").OK(t))
	assert.Regexp(t, "^allowed", explain("--agent", "assistant", "--group", "finance", "--group", "legal").OK(t))
	assert.Regexp(t, "^denied: only the members of finance", explain("--agent", "assistant", "--person", "lena").OK(t))
	assert.Regexp(t, "^denied: no rule", explain("--agent", "coder").OK(t))
	explain("--person", "nobody").Fails(t, "nobody active")

	config := s.File("users: [{name: lena, groups: [legal]}]\nagents: [{name: hers, owner: lena}]\nrules:" + personRules)
	tests := harness.WriteFile(t, filepath.Join(filepath.Dir(config), "tests.yaml"), `tests:
  - {tool: bank/balance, agent: hers, expect: allowed}
  - {tool: bank/balance, groups: [legal], expect: allowed}
  - {tool: bank/balance, person: lena, expect: allowed}
  - {tool: bank/balance, person: bob, groups: [sales], expect: denied}
  - {person: bob, groups: [sales], steps: [{tool: bank/echo, expect: allowed}]}`)
	s.Must("rule", "test", tests)
	harness.WriteFile(t, tests, `tests: [{tool: bank/balance, person: lina, expect: denied}]`)
	s.Run(s.Admin, "rule", "test", tests).Fails(t, `no person named "lina"`)

	s.Must("user", "remove", "bob")
	s.Apply(`users: [{name: bob, groups: [finance]}]`)
	s.assistantOf("bob").Call("bank__echo", `{}`).Is("denied", "earlier user bob")
}

func TestOneRuleClosesMembersOwnGraphs(t *testing.T) {
	t.Parallel()
	s := newScene(t, `[{name: all, effect: allow}, {name: closed, when: 'run != "" && !("legal" in person.groups)', effect: deny}]`)
	for person, outcome := range map[string]string{"alice": "denied", "lena": ""} {
		started := s.Ask(s.User(person), gatewayv1connect.RunServiceStartRunProcedure, `{"graph":{"name":"own","tasks":[{"name":"look","tools":["bank/balance"]}]}}`)
		session := s.SessionOf(started.OK())
		session.Start("look")
		assert.Equal(t, outcome, session.Call("bank__balance", `{}`).Decision("outcome"))
	}
	balance(s.coder).Ran()
}

func TestAMemberSeesAndRevokesOnlyTheirOwnTokens(t *testing.T) {
	t.Parallel()
	s := office(t, allowAll)
	app, alice := s.App("Notes"), s.User("alice")
	hers, his := app.With(app.SignIn(s.Visitor("alice"), "assistant")), app.With(app.SignIn(s.Visitor("bob"), "assistant"))
	own := harness.Objects(t, s.Run(alice, "token", "list", "--json").OK(t))
	assert.Equal(t, []string{"alice", "alice", "alice"}, harness.Column(own, "person"))
	assert.Regexp(t, `agent:assistant +alice +client Notes`, s.Run(alice, "token", "list", "--agent", "assistant").OK(t))
	s.Run(alice, "token", "list", "--user", "bob").Fails(t, "only their own")

	bobs := s.List("token", "list", "--user", "bob", "--kind", "agent")[0].Get("id").Str
	for _, token := range []string{alice, s.User("audrey")} {
		s.Run(token, "token", "revoke", bobs).Fails(t, "no token")
	}
	page := s.Visitor("alice").Submit("/tokens/" + own[2].Get("id").Str + "/revoke").Body
	assert.Contains(t, page, "The token is revoked")
	assert.NotContains(t, page, "bob")
	assert.Equal(t, 401, balance(hers).Status)
	balance(his).Ran()
}

func TestAMemberEnrolsTheirOwnBrokerWhichPinsNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t, `[{name: all, effect: allow}, {name: pay, tool: transfer, effect: needs_approval, approvers: [{group: finance}]}]`)
	s.Apply(`
servers: [{name: laptop, broker: true}]
agents: [{name: assistant, per_user: finance, servers: [laptop]}, {name: coder, owner: olive, servers: [laptop]}]`)
	enroll := func(person string, flags ...string) harness.Output {
		return s.Run(s.User(person), append([]string{"enroll", "--server", "laptop", "--json"}, flags...)...)
	}
	enroll("olive", "--agent", "coder").Fails(t, "only their own")
	enroll("alice", "--agent", "assistant", "--owner", "bob").Fails(t, "only their own")
	enroll("lena", "--agent", "assistant").Fails(t, "not in finance")

	code := harness.Objects(t, enroll("alice", "--agent", "assistant").OK(t))[0].Get("code").Str
	server := []string{"--", harness.Program("toolserver"), "-dir", harness.Dir(t)}
	hers := s.Machine()
	connect := func(more ...string) harness.Output {
		return hers.Run(append([]string{"connect", "--code", code}, append(server, more...)...)...)
	}
	connect().Fails(t, "an admin must first pin")
	s.Machine().Run(append([]string{"connect", "--code", s.Enroll("assistant", "laptop", "--owner", "bob")}, server...)...).OK(t)
	connect("-flood").Fails(t, "not those pinned")
	connect().OK(t)
	hers.Start()
	client := hers.WrapDeclaring("laptop", toolserver.Stateless, `{}`)
	client.Call("balance", `{}`).Ran()
	assert.Equal(t, "alice", s.Decided("allowed")[0].Person)
	ref := client.Call("transfer", payment).Held()
	s.Run(hers.Token("laptop"), "approval", "approve", ref).Fails(t, "may not")

	// Her server changes. Only her calls stop.
	hers.Kill()
	saved, err := os.ReadFile(hers.Entry("laptop"))
	require.NoError(t, err)
	harness.WriteFile(t, hers.Entry("laptop"), strings.Replace(string(saved), `"-dir"`, `"-flood","-dir"`, 1))
	hers.Start()
	assert.NotEmpty(t, hers.WrapDeclaring("laptop", toolserver.Stateless, `{}`).Call("balance", `{}`).Decision("outcome"))
	assert.Equal(t, "pinned", s.List("server", "show", "laptop")[0].Get("summary.state").Str)

	assert.Regexp(t, `broker:assistant +alice +server laptop`, s.Run(s.User("alice"), "token", "list", "--server", "laptop").OK(t))
	s.Apply(`users: [{name: alice}]`)
	s.Ask(hers.Token("laptop"), gatewayv1connect.BrokerServiceGetEnrolmentProcedure, `{}`).Fails("unauthenticated")
}

func TestAMembersHooksJudgeInAnyDirectory(t *testing.T) {
	t.Parallel()
	s := newScene(t, `[{name: files, tool: read, when: 'paths.all(p, p.inProject())', effect: allow}]`)
	s.Apply("servers: [{name: own-tools, broker: true}]\nagents: [{name: assistant, per_user: finance, servers: [own-tools]}]")
	s.Machine().Run("connect", "--hooks", "--code", s.Enroll("assistant", "own-tools", "--owner", "bob")).OK(t)

	hers, home := s.Machine(), harness.Home()
	code := harness.Objects(t, s.Run(s.User("alice"), "enroll", "--agent", "assistant", "--server", "own-tools", "--json").OK(t))[0].Get("code").Str
	hers.Run("connect", "--hooks", "--code", code).OK(t)
	hers.Start()
	reads := func(dir, file string) int {
		hook := hers.Command("hook", "claude-code")
		hook.Stdin = `{"hook_event_name":"PreToolUse","cwd":"` + dir + `","tool_name":"Read","tool_input":{"file_path":"` + file + `"}}`
		return hook.Run(t).Code
	}
	assert.Equal(t, 0, reads(home+"/one", home+"/one/README.md"))
	assert.Equal(t, 0, reads(home+"/two", home+"/two/README.md"))
	assert.Equal(t, 2, reads(home+"/one", home+"/two/README.md"))
	assert.Equal(t, 2, reads(home, home+"/.ssh/id_ed25519"), "a home is no project")
	assert.Equal(t, "alice", s.Decided("allowed")[0].Person)
	assert.Contains(t, hers.Run("client", "hooks", "codex", "--program", "/usr/bin/sallyport").OK(t), "/usr/bin/sallyport hook codex --wait 9m || exit 2")
}
