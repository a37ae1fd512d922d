//go:build python

// Package python_test runs deploy/python, a client that protoc generates from the protos, against a real deployment.
package python_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
	"github.com/sallyport-mcp/sallyport/pkg/child"
)

const (
	python    = "../../.tools/python/bin/python"
	client    = "../../deploy/python/payout.py"
	generated = "../../deploy/python/gen"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// publishPayout applies the payout example to a new tenant, no longer as a draft, with a fixture for its bank.
func publishPayout(t *testing.T) (*harness.Tenant, *harness.Fixture) {
	t.Helper()
	example, err := os.ReadFile("../../deploy/payout/sallyport.yaml")
	require.NoError(t, err)
	tenant := harness.NewTenant(t)
	bank := tenant.Remote("bank", toolserver.Stateless)
	publish := strings.NewReplacer("draft: true", "", "tools_file: bank/tools.json", "", "https://bank.example/mcp", bank.URL)
	tenant.Apply(publish.Replace(string(example)))
	return tenant, bank
}

// startClient starts the client as olive. The function that it returns waits for the client's output and exit.
func startClient(t *testing.T, tenant *harness.Tenant, approverTokens ...string) func() (string, error) {
	t.Helper()
	require.DirExists(t, generated, "run: make test-python")
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	var out strings.Builder
	cmd := exec.CommandContext(ctx, python, client)
	cmd.Stdout, cmd.Stderr = &out, &out
	cmd.Env = []string{
		"PYTHONPATH=" + generated,
		"SALLYPORT_URL=" + tenant.URL,
		"SALLYPORT_TOKEN=" + tenant.User("olive"),
		"APPROVER_TOKENS=" + strings.Join(approverTokens, " "),
	}
	exited, err := child.Start(cmd, syscall.SIGKILL)
	require.NoError(t, err, "run: make test-python")
	return func() (string, error) {
		err := <-exited
		return out.String(), err
	}
}

func TestThePythonClientPaysOnceTwoPeopleApprove(t *testing.T) {
	t.Parallel()
	tenant, bank := publishPayout(t)
	wait := startClient(t, tenant, tenant.User("alice"), tenant.User("bob"))
	out, err := wait()
	require.NoError(t, err, out)

	assert.Subset(t, strings.Split(out, "\n"), []string{"bank__balance: 120", "bank__transfer: sent", "the run is completed"})
	calls := bank.Calls()
	require.Len(t, calls, 2)
	assert.Equal(t, "balance", calls[0].Param("name").Str)
	assert.Equal(t, "transfer", calls[1].Param("name").Str)
	assert.JSONEq(t, `{"to": "acme", "amount": 400}`, calls[1].Param("arguments").Raw)

	authority := map[string][]string{}
	for _, row := range tenant.Decided("allowed") {
		authority[row.GetTool()] = row.GetAuthorizedBy()
	}
	assert.Equal(t, map[string][]string{"balance": {"olive"}, "transfer": {"alice", "bob"}}, authority)
}

func TestThePythonClientPaysNothingAfterADenial(t *testing.T) {
	t.Parallel()
	tenant, bank := publishPayout(t)
	wait := startClient(t, tenant)
	var pending []string
	harness.Until(t, "the client has asked for an approval", func() bool {
		pending = harness.Column(tenant.List("approval", "list", "--state", "pending"), "ref")
		return len(pending) > 0
	})
	tenant.Run(tenant.User("alice"), "approval", "deny", pending[0], "--reason", "It has been paid.").OK(t)
	out, err := wait()
	require.EqualError(t, err, "exit status 1", out)

	assert.Contains(t, out, "the approval is denied\n")
	assert.Equal(t, "balance", bank.OnlyCall().Param("name").Str)
	assert.Equal(t, []string{"cancelled"}, harness.Column(tenant.List("run", "list"), "state"))
}
