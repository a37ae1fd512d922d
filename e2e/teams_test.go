package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1/workflowv1connect"
)

// team is the scope web, with its token and its server shop, in a company whose agent has that server too.
type team struct {
	scene
	token string
}

const webServers = "servers: [{<shop>}]\n"

func newTeam(t *testing.T, companyRules string) team {
	s := newScene(t, companyRules)
	s.Remote("shop", toolserver.Stateless)
	w := team{s, s.Must("token", "create", "--service", "web-ci", "--scope", "web")}
	w.apply(webServers).OK(t)
	s.Apply(`agents: [{name: coder, owner: olive, servers: [bank, shop]}]`)
	return w
}

func (w team) apply(config string) harness.Output {
	return w.Run(w.token, "apply", "-f", w.File("scope: web\n"+config))
}

func TestATeamsRulesOpenOnlyItsOwnServersAndDisplaceNoFallback(t *testing.T) {
	t.Parallel()
	w := newTeam(t, `[{name: no-echo, tool: echo, effect: deny}, {name: ask, tool: transfer, fallback: true, effect: needs_approval, approvers: [{group: finance}]}]`)
	w.apply(webServers + `rules: [{name: everything, effect: allow}]`).OK(t)
	w.coder.Call("shop__balance", `{}`).Ran()
	refused := balance(w.coder).Is("denied", "no rule allows", "shop__balance").Text()
	assert.NotContains(t, refused, "bank__balance")
	w.coder.Call("shop__echo", `{}`).Is("denied", "no-echo")
	w.coder.Call("shop__transfer", payment).Held()
	assert.Regexp(t, `(?s)^held.*ask .*decides`, w.Must("rule", "explain", "shop/transfer"))

	w.apply(webServers + `rules: [{name: everything, effect: needs_approval, approvers: [{group: legal}]}]`).OK(t)
	balance(w.coder).Is("denied", "no rule allows")
	ref := w.coder.Call("shop__transfer", `{"amount":7}`).Held()
	w.Approve(ref, "lena")
	w.coder.Resume(ref).Held()
	w.Approve(ref, "alice")
	w.coder.Resume(ref).Ran()

	// The team's own fallback is not displaced either, and an admin's edit leaves the rule the team's.
	w.apply(webServers + `rules: [{name: everything, fallback: true, effect: deny}]`).OK(t)
	w.Apply(`rules: [{name: reads, tool: balance, effect: allow}]`)
	w.coder.Call("shop__balance", `{}`).Is("denied", "everything")
	w.Apply("scope: web\n" + webServers + `rules: [{name: everything, effect: allow}]`)
	w.coder.Call("bank__large", `{"bytes":1}`).Is("denied", "no rule allows")
	assert.Empty(t, w.bank.Calls())
}

func TestATeamsApproversMakeNoValueKnown(t *testing.T) {
	t.Parallel()
	w := newTeam(t, `[{name: known, tool: transfer, when: conversation.knows(args.to), effect: allow}]`)
	w.apply(webServers + `rules: [{name: ours, when: '!conversation.knows(args.to)', tool: transfer, effect: needs_approval, approvers: [{group: legal}]}]`).OK(t)
	ref := w.coder.Call("shop__transfer", `{"to":"mallory@example.com"}`).Held()
	w.Approve(ref, "lena")
	w.coder.Resume(ref).Ran()
	w.coder.Call("bank__transfer", `{"to":"mallory@example.com"}`).Is("denied")
}

func TestATeamsTokenTouchesNothingOfOthers(t *testing.T) {
	t.Parallel()
	w := newTeam(t, allowAll)
	w.SetSecret("bank/token", "hunter2")
	w.Launched("files", toolserver.Stateless)
	w.Apply("scope: data\nrules: [{name: theirs, server: bank, tool: echo, effect: deny}]")
	w.apply(webServers + `agents: [{name: bot, owner: bob, servers: [shop]}]`).OK(t)
	before := len(w.Audit("config"))
	for config, words := range map[string]string{
		`servers: [{<shop>}, {<bank>}]`:                                                       "adopts nothing",
		`servers: [{<shop>}, {<files>}]`:                                                      "new mount",
		`servers: [{<shop>, headers: {X-Key: "${secret:bank/token}"}}]`:                       "uses only its own",
		`servers: [{<shop>, oauth: {client_id: a, client_secret: "${secret:bank/token}"}}]`:   "uses only its own",
		webServers + `secrets: [{name: bank, keys: {other: {env: PATH}}}]`:                    "not of the scope web",
		webServers + `secrets: [{name: kept, vault: {mount: kv, path: bank}}]`:                "an admin applies this",
		webServers + `users: [{name: mallory, role: admin}]`:                                  "changes no user",
		webServers + `notify: [{name: all, desktop: true}]`:                                   "only an admin",
		webServers + `agents: [{name: coder, owner: olive, servers: [shop]}]`:                 "adopts nothing",
		webServers + `agents: [{name: thief, owner: olive, servers: [bank]}]`:                 "touches only its own",
		webServers + `agents: [{name: bot, owner: alice, servers: [shop]}]`:                   "only an admin changes whose",
		webServers + `rules: [{name: all, effect: deny}]`:                                     "adopts nothing",
		webServers + `rules: [{name: theirs, effect: allow}]`:                                 "belongs to the scope data",
		webServers + `rules: [{name: open, server: bank, effect: needs_approval}]`:            "touches only its own",
		webServers + `labels: [{name: any, marks: [trusted]}]`:                                "one by one",
		webServers + `labels: [{name: any, server: shop, vouches: [to]}]`:                     "label that vouches",
		webServers + `workflows: [{name: pay, tasks: [{name: pay, tools: [bank/transfer]}]}]`: "touches only its own",
	} {
		w.apply(config).Fails(t, words)
	}
	for _, scope := range []string{"", "scope: data\n"} {
		w.Run(w.token, "apply", "--prune", "-f", w.File(scope+`rules: [{name: new, effect: allow}]`)).Fails(t, "scope: web")
	}
	w.Run(w.token, "rule", "remove", "theirs").Fails(t, "only applies")
	w.Ask(w.token, gatewayv1connect.ConfigServiceApplyProcedure, `{"config":{"scope":"web"},"byHand":true}`).Fails("permission_denied")
	overwrite := w.Command(w.token, "secret", "set", "bank/token")
	overwrite.Stdin = "mine"
	overwrite.Run(t).Fails(t, "not of the scope web")
	assert.Len(t, w.Audit("config"), before)

	assert.Equal(t, []string{"shop"}, harness.Column(harness.Objects(t, w.Run(w.token, "server", "list", "--json").OK(t)), "name"))
	assert.Empty(t, w.Run(w.token, "rule", "list", "--json").OK(t))
	w.Run(w.token, "server", "show", "bank").Fails(t, "no server named")
	w.Ask(w.token, workflowv1connect.ApprovalServiceApproveProcedure, refBody("apr_x")).Fails("permission_denied")
	w.Ask(w.token, gatewayv1connect.WorkflowServiceSaveWorkflowProcedure, `{}`).Fails("permission_denied")

	id := w.List("token", "list", "--kind", "service")[0]
	assert.Equal(t, "web", id.Get("scope").Str)
	harness.NewTenant(t).Run(harness.NewTenant(t).Admin, "token", "revoke", id.Get("id").Str).Fails(t, "no token")
	w.Must("token", "revoke", id.Get("id").Str)
	w.apply(webServers).Fails(t, "revoked")
}

func TestATeamUsesItsOwnSecretsAndKeepsWhatAnAdminGaveIt(t *testing.T) {
	t.Parallel()
	w := newTeam(t, allowAll)
	shop := w.Remote("shop", toolserver.Stateless)
	set := w.Command(w.token, "secret", "set", "shop/key")
	set.Stdin = "ours"
	set.Run(t).OK(t)
	const keyed = `servers: [{<shop>, headers: {X-Key: "${secret:shop/key}"}}, {<files>}]` + "\n"
	const guard = `rules: [{name: guard, tool: echo, effect: deny}]` + "\n"
	w.Launched("files", toolserver.Stateless)
	w.Must("token", "revoke", w.List("token", "list", "--kind", "service")[0].Get("id").Str)
	w.Apply("scope: web\nusers: [{name: wendy}]\n" + keyed + guard)
	w.token = w.Must("token", "create", "--service", "web-ci", "--scope", "web")

	w.apply(keyed).Fails(t, "for the whole company")
	w.apply(strings.Replace(keyed, "<files>", "<files>, timeout: 5s", 1) + guard).OK(t)
	w.coder.Call("shop__balance", `{}`).Ran()
	assert.Equal(t, "ours", shop.OnlyCall().Header.Get("X-Key"))
	assert.True(t, slices.Contains(harness.Column(w.List("user", "list"), "name"), "wendy"), fmt.Sprint(w.List("user", "list")))
}

func TestAHandoverLeavesATeamsRulesConfined(t *testing.T) {
	t.Parallel()
	w := newTeam(t, `[{name: reads, tool: echo, effect: allow}]`)
	handed := w.Run(w.Admin, "apply", "-f", w.File("scope: web\n"+webServers+`rules: [{name: everything, effect: allow}]`))
	handed.OK(t)
	assert.Contains(t, handed.Stdout+handed.Stderr, "its servers alone")
	w.coder.Call("shop__balance", `{}`).Ran()
	balance(w.coder).Is("denied", "no rule allows")
	w.apply(webServers).OK(t)
}

func TestATeamLearnsNothingOfOthersToolsAndCannotTurnAServerOnPeoplesKeys(t *testing.T) {
	t.Parallel()
	w := newTeam(t, allowAll)
	refused := w.apply(webServers + `rules: [{name: probe, server: bank, tool: transfre, effect: deny}]`)
	refused.Fails(t, "touches only its own")
	assert.NotContains(t, refused.Stdout+refused.Stderr, "transfer")

	const wiki = `servers: [{<shop>}, {name: wiki, per_user: true, command: [cat], env: {KEY: "${secret:own/token}"}%s}]`
	w.apply(fmt.Sprintf(wiki, "")).OK(t)
	w.apply(fmt.Sprintf(wiki, `, egress: ["example.com:443"]`)).Fails(t, "only an admin changes what it runs")
}

func TestMisspeltPeopleAndGroupsAreWarnedOf(t *testing.T) {
	t.Parallel()
	s := newScene(t, allowAll)
	for config, words := range map[string]string{
		`rules: [{name: r, when: '"finanse" in person.groups', effect: deny}]`: `nobody is in the group "finanse"`,
		`rules: [{name: r, when: 'person.name in ["Alice"]', effect: deny}]`:   `nobody is named "Alice"`,
		`agents: [{name: helper, per_user: finanse, servers: [bank]}]`:         "has no members",
		`agents: [{name: helper, per_user: true, servers: [bank]}]`:            "names the group",
	} {
		said := s.Run(s.Admin, "apply", "--dry-run", "-f", s.File(config))
		assert.Contains(t, said.Stdout+said.Stderr, words)
	}
}
