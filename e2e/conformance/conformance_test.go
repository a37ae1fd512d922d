//go:build conformance

// Package conformance_test runs the official MCP conformance suite through /mcp/SERVER, in front of the Go SDK's fixture.
package conformance_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func TestEveryRequiredScenarioPasses(t *testing.T) {
	fixture := filepath.Join(t.TempDir(), "everything-server")
	built, err := exec.Command("go", "build", "-o", fixture, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server").CombinedOutput()
	require.NoError(t, err, "%s", built)

	for revision, scenarios := range map[string]int{toolserver.Stateful: 30, toolserver.Stateless: 37} {
		t.Run(revision, func(t *testing.T) {
			tenant := harness.NewTenant(t)
			tenant.Apply(`
servers: [{name: fixture, url: "` + serve(t, fixture, revision) + `", expose: [resources, prompts, sampling, roots]}]
agents: [{name: suite, owner: admin, servers: [fixture]}]
rules: [{name: all, effect: allow}]`)
			suite := exec.CommandContext(t.Context(), "node", "node_modules/.bin/conformance", "server",
				"--url", withToken(t, tenant.URL, tenant.Token("agent", "suite"))+"/mcp/fixture", "--requirements", revision)
			report, err := suite.CombinedOutput()
			t.Logf("%s", report)
			require.NoError(t, err)
			// The summary marks each scenario, and then once more, indented, those that the revision does not require.
			require.Equal(t, scenarios, strings.Count(string(report), "\n✓ ")-strings.Count(string(report), "\n  ✓ "))
		})
	}
}

// serve starts the fixture, and has it add the tool that one scenario would otherwise add after the pin.
func serve(t *testing.T, program, revision string) string {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	server := exec.CommandContext(t.Context(), program, "-http="+free.Addr().String(), fmt.Sprintf("-stateless=%t", revision == toolserver.Stateless))
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })

	address := "http://" + free.Addr().String()
	var session *mcp.ClientSession
	harness.Until(t, "the fixture answers", func() bool {
		session, err = mcp.NewClient(&mcp.Implementation{Name: "set-up"}, nil).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: address}, nil)
		return err == nil
	})
	defer session.Close()
	_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "test_trigger_tool_change"})
	require.NoError(t, err)
	return address
}

// withToken adds the one header that the suite cannot send, and leaves the rest of a request as it is, its Host too.
func withToken(t *testing.T, gateway, token string) string {
	target, err := url.Parse(gateway)
	require.NoError(t, err)
	front := httptest.NewServer(&httputil.ReverseProxy{FlushInterval: -1, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Host = r.In.Host
		r.Out.Header.Set("Authorization", "Bearer "+token)
	}})
	t.Cleanup(func() {
		front.CloseClientConnections()
		front.Close()
	})
	return front.URL
}

func TestTheAuthorizationServerPassesItsScenarios(t *testing.T) {
	tenant := harness.NewTenant(t)
	tenant.Apply(`agents: [{name: suite, owner: admin}]`)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	_, port, _ := net.SplitHostPort(free.Addr().String()) // a listener's address has one
	registered := tenant.Post("/oauth/register", "application/json", `{"redirect_uris":["http://127.0.0.1/callback"]}`)

	suite := exec.CommandContext(t.Context(), "node", "node_modules/.bin/conformance", "authorization", "--url", tenant.URL,
		"--client-id="+gjson.Get(registered.Body, "client_id").Str, "--resource", tenant.URL+"/mcp", "--port", port)
	printed, err := suite.StdoutPipe()
	require.NoError(t, err)
	suite.Stderr = suite.Stdout
	require.NoError(t, suite.Start())
	var report strings.Builder
	for lines := bufio.NewScanner(printed); lines.Scan(); {
		fmt.Fprintln(&report, lines.Text())
		if page := consentPage.FindString(lines.Text()); page != "" {
			harness.Get(t, tenant.Visitor("admin").Allow(page, "suite").String())
		}
	}
	t.Log(report.String())
	require.NoError(t, suite.Wait())
	require.Equal(t, 2, strings.Count(report.String(), "\n✓ "))
	require.Len(t, tenant.List("token", "list", "--agent", "suite"), 1, "the grant was skipped")
}

var consentPage = regexp.MustCompile(`http://\S+/oauth/authorize\?\S+`)
