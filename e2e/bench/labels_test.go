//go:build bench

package bench_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
)

const labelledRules = `
  - {name: strangers, tool: send, when: '"untrusted" in conversation.marks && !conversation.knows("bob@example.com")', effect: deny}
labels:
  - {name: outside, tool: [plain, page, news, large], marks: [untrusted]}
  - {name: payees, tool: [page, payee], vouches: [result.to], masks: [credentials]}
  - {name: masked, tool: large, masks: [credentials]}`

// labelledClient is an agent in a tenant of its own, whose server has a tool for each kind of result.
func labelledClient(t *testing.T, d *harness.Deployment, more string) *harness.Client {
	tenant := d.Tenant(t)
	prose := strings.Repeat("Some words of a page, with no address in them. ", 20)
	result := func(to, text string) string {
		return fmt.Sprintf(`{"content":[{"type":"text","text":"cheap"}],"structuredContent":{"result":{"to":%q,"text":%q}}}`, to, text)
	}
	answers := map[string]func(toolserver.Request) string{
		"payee": func(req toolserver.Request) string { return result(req.Arg("n").Raw, prose) },
		"plain": func(toolserver.Request) string { return result("nobody", prose) },
		"send":  func(toolserver.Request) string { return result("nobody", "sent") },
		"page":  func(toolserver.Request) string { return result("bob@example.com", prose+"See https://example.com/a.") },
		"news": func(req toolserver.Request) string {
			return result("nobody", prose+"See https://example.com/"+req.Arg("n").Raw)
		},
		"large": func(req toolserver.Request) string {
			return result("nobody", strings.Repeat(prose, int(req.Arg("n").Int())))
		},
	}
	tenant.Remote("bank", toolserver.Stateless, func(server *toolserver.Server) {
		server.Tools = nil
		for name, answer := range answers {
			run := func(_ context.Context, req toolserver.Request) (string, error) { return answer(req), nil }
			server.Tools = append(server.Tools, toolserver.Define(name, "", run))
		}
	})
	tenant.Apply("servers: [{lifetime: task, <bank>}]\nagents: [{name: coder, owner: admin, servers: [bank]}]\nrules:\n  - {name: all, effect: allow}" + more)
	return tenant.Agent("coder").In("bench")
}

func TestLabels(t *testing.T) {
	for _, shape := range []string{"--split=false", "--split=true"} {
		t.Run(shape, func(t *testing.T) { measureLabels(t, harness.Options{Args: []string{shape}, OneProcess: true}) })
	}
}

func measureLabels(t *testing.T, options harness.Options) {
	without, with := harness.Start(t, options), harness.Start(t, options)
	bare, labelled := labelledClient(t, without, ""), labelledClient(t, with, labelledRules)
	for _, each := range [][2]string{
		{"plain", "a result that marks"}, {"page", "one that also vouches and is masked"}, {"send", "a call whose rule asks about a value"},
		{"news", "a result with a new address each time"}, {"payee", "one that vouches for a new value each time"},
	} {
		tool := "bank__" + each[0]
		times := inTurns(alone(t, aim(without.URL+"/mcp", bare, tool)), alone(t, aim(with.URL+"/mcp", labelled, tool)))
		report(each[1], "p50 %v with no label, %v with (%+.0f%%)", times[0], times[1], 100*float64(times[1]-times[0])/float64(times[0]))
	}
	for _, megabytes := range []int{1, 8, 30} {
		timed := func(client *harness.Client) func() time.Duration {
			return func() time.Duration {
				began := time.Now()
				client.Call("bank__large", fmt.Sprintf(`{"n":%d}`, megabytes*1064)).Ran()
				return time.Since(began).Round(time.Millisecond)
			}
		}
		times := inTurns(timed(bare), timed(labelled))
		report(fmt.Sprintf("a masked result of %d MB that marks", megabytes), "%v with no label, %v with", times[0], times[1])
	}
}
