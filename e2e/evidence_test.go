package e2e_test

import (
	"encoding/csv"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1/auditv1connect"
)

func TestAStoryTellsWhoAllowedACallAsThingsThenStood(t *testing.T) {
	t.Parallel()
	s := newScene(t, `[{name: ask, effect: deny}]`)
	s.Run(s.Token("service", "ci"), "apply", "-f", s.File(`rules: [{name: ask, when: args.amount > 7, effect: needs_approval, approvers: [{group: finance, count: 2}]}]`)).OK(t)
	ref := s.coder.Call("bank__transfer", `{"amount":8}`).Held()
	s.Approve(ref, "alice", "both")
	s.coder.Resume(ref).Ran()
	s.coder.Call("bank__transfer", `{"amount":9}`).Held()
	s.Apply(`
users: [{name: both, groups: [sales]}]
rules: [{name: ask, effect: allow}]`)

	call := s.Decided("allowed")[0].Id
	for _, id := range []string{call, strings.ToUpper(call), ref, s.Outcomes(1)[0].Id, s.Audit("vote")[0].Id} {
		story := s.List("audit", "show", id)[0]
		assert.Equal(t, `["`+call+`","agent:coder",["alice","both"]]`, story.Get("story.record.[id,caller,authorized_by]").Raw)
		assert.Equal(t, `[["ask@2","service:ci"]]`, story.Get("story.rules.#.[label,author]").Raw)
		assert.Equal(t, "args.amount > 7", story.Get("story.rules.0.text.@fromstr.when").Str)
		assert.Equal(t, `[["alice",["finance"]],["both",["finance","legal"]]]`, story.Get(`story.events.#(kind=="vote")#.[person,groups]`).Raw)
		assert.Equal(t, `["held","allowed"]`, story.Get(`story.events.#(kind=="call")#.decision`).Raw)
		assert.Equal(t, `["executed"]`, story.Get(`story.events.#(kind=="outcome")#.event`).Raw)
		assert.Equal(t, `[true,["olive"]]`, story.Get("certificate.[proof_holds,grantors]").Raw)
	}
	told := s.Must("audit", "show", call)
	for _, words := range []string{"alice,both (approver)", "written by service:ci", "args.amount > 7", "then in finance,legal", "proof holds", "answered at"} {
		assert.Contains(t, told, words)
	}

	assert.NotContains(t, s.Run(s.User("olive"), "audit", "show", call).OK(t), "written by", "a member cannot read rules")
	stranger := harness.NewTenant(t)
	for _, id := range []string{call, ref} {
		s.Run(s.User("lena"), "audit", "show", id).Fails(t, "no row")
		s.Run(stranger.Admin, "audit", "show", id).Fails(t, "no row")
	}
}

func TestAFileOfArgumentsIsCheckedAgainstACall(t *testing.T) {
	t.Parallel()
	s := newScene(t, allowAll)
	s.coder.Call("bank__transfer", `{"to":"café","amount":9007199254740993}`).Ran()
	call := s.Decided("allowed")[0].Id
	check := func(person, text string) harness.Output {
		return s.Run(s.User(person), "audit", "show", call, "--arguments", harness.WriteFile(t, filepath.Join(harness.Dir(t), "args.json"), text))
	}
	assert.Contains(t, check("audrey", "\ufeff{\r\n \"amount\": 9007199254740993,\r\n \"to\": \"caf\\u00e9\"\r\n}\r\n").OK(t), "holds this call's arguments")
	check("audrey", `{"to":"café","amount":9007199254740992}`).Fails(t, "does not hold")
	check("audrey", `{"to":"x","to":"café","amount":9007199254740993}`).Fails(t, "duplicate key")
	check("audrey", `[]`).Fails(t, "JSON object")
	check("audrey", ``).Fails(t, "invalid JSON")
	check("olive", `{}`).Fails(t, "may not ")
	assert.Equal(t, []string{`["audrey","they match"]`, `["audrey","they differ"]`}, harness.Column(s.List("audit", "list", "--kind", "audit"), "[person,reason]"))
}

func TestAnExportHasEveryRowAndNoFormula(t *testing.T) {
	t.Parallel()
	s := newScene(t, threeWays)
	s.coder.Call("bank__balance", `{}`).Ran()
	s.Outcomes(1)
	client := s.Connect(s.coder.Token, "/mcp", toolserver.Stateful)
	names := []string{"=1+1", " @SUM(A1)", "-2;+3", "a,\"b\"\n\u202e"}
	for _, name := range names {
		client.Call(name, `{}`).Is("denied")
	}
	// More rows than a page holds.
	var users []string
	for i := range 600 {
		users = append(users, fmt.Sprintf("{name: u%d}", i))
	}
	s.Apply("users: [" + strings.Join(users, ",") + "]")

	listed := harness.Column(s.List("audit", "list"), "id")
	assert.ElementsMatch(t, listed, harness.Column(harness.Objects(t, s.Must("audit", "export")), "id"))
	assert.Equal(t, listed, harness.Column(harness.Objects(t, s.Must("audit", "export", "--since", "1d")), "id"))
	table, err := csv.NewReader(strings.NewReader(s.Must("audit", "export", "--format", "csv") + "\n")).ReadAll()
	require.NoError(t, err)
	require.Len(t, table, len(listed)+1)
	var tools []string
	for _, row := range table {
		if row[slices.Index(table[0], "decision")] == "denied" {
			tools = append(tools, row[slices.Index(table[0], "tool")])
		}
	}
	assert.Equal(t, []string{"'=1+1", "' @SUM(A1)", "'-2;'+3", `a,"b"\u000a\u202e`}, tools)

	slices.Reverse(listed)
	assert.Equal(t, listed, harness.Column(s.List("audit", "list", "--newest-first"), "id"))
	assert.Len(t, harness.Objects(t, s.Must("audit", "export", "--decision", "denied", "--caller", "agent:coder")), len(names))
	assert.Empty(t, s.Run(s.User("lena"), "audit", "export").OK(t), "a member exports only the rows that name them")
	assert.Contains(t, s.Must("audit", "verify"), "sound")
}

func TestDecisionsAreCountedOverTime(t *testing.T) {
	t.Parallel()
	s := newScene(t, threeWays)
	s.coder.Call("bank__balance", `{}`).Ran()
	s.coder.Call("bank__balance", `{}`).Ran()
	s.coder.Call("bank__echo", `{}`).Is("denied")
	s.pay().Held()
	count := func(person, request string) gjson.Result {
		res, err := s.TryAPI(s.User(person), auditv1connect.AuditLogServiceCountDecisionsProcedure, request)
		require.NoError(t, err)
		return gjson.Parse(res.Body)
	}
	day := count("audrey", `{}`).Get("counts").Array()
	require.Len(t, day, 24)
	assert.Equal(t, `["2","1","1"]`, day[23].Get("[allowed,denied,held]").Raw)
	assert.Equal(t, `[]`, day[22].Get("[allowed,denied,held]").Raw)
	assert.Equal(t, `[{"denied":"1"}]`, count("olive", `{"filter":{"tool":"echo"},"interval":"86400s"}`).Get("counts.#.{allowed,denied,held}").Raw)
	assert.Equal(t, `[]`, count("lena", `{}`).Get("counts.#.allowed").Raw)
	assert.Contains(t, count("admin", `{"interval":"1s"}`).Get("message").Str, "1000 intervals")
}
