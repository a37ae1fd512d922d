//go:build interop

package interop_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/standin"
	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
	"github.com/sallyport-mcp/sallyport/pkg/child"
)

// clientTimeout is how long each client is told to give a call. It is far below the 45 seconds for which a resumption waits.
const clientTimeout = 8 * time.Second

var clientTimeoutMillis = strconv.FormatInt(clientTimeout.Milliseconds(), 10)

// realClient says how one client is set up and run.
type realClient struct {
	// name is Sallyport's for the client, and program is the client's command.
	name, program string
	// prepare points it at the stand-in model, and switches off all else that would use the network.
	prepare func(d *desk)
	// add has the client itself add the server "bank", with the only tools that it may use if the client has such a list.
	// It returns the file that holds the entry.
	add func(d *desk, command, tools []string) string
	// connect gives it the entry "sallyport", which leads to the gateway by URL.
	connect func(d *desk)
	// headless returns the arguments for a run with no terminal, in which the client lets the model use an entry's tools.
	headless func(entry string) []string
}

var realClients = []realClient{
	{
		name: "claude-code", program: "claude",
		prepare: func(d *desk) {
			d.setenv("ANTHROPIC_BASE_URL="+d.model.URL, "ANTHROPIC_API_KEY=none", "MCP_TOOL_TIMEOUT="+clientTimeoutMillis,
				"ENABLE_TOOL_SEARCH=false", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL=1")
		},
		add: func(d *desk, command, _ []string) string {
			d.client(append([]string{"mcp", "add", "bank", "--"}, command...)...)
			return filepath.Join(d.home, ".claude.json")
		},
		connect: func(d *desk) { d.sallyport("client", "install", "claude-code", "--http") },
		// Unlike bypassing its prompts, allowing a server's tools is open to root.
		headless: func(entry string) []string { return []string{"--print", "Go.", "--allowedTools", "mcp__" + entry} },
	},
	{
		name: "codex", program: "codex",
		prepare: func(d *desk) {
			d.setenv("STAND_IN_KEY=none")
			harness.WriteFile(d.t, filepath.Join(d.home, ".codex", "config.toml"), fmt.Sprintf(codexSettings, d.model.URL))
		},
		add: func(d *desk, command, tools []string) string {
			d.client(append([]string{"mcp", "add", "bank", "--"}, command...)...)
			const table = "[mcp_servers.bank]\n"
			return d.replace(".codex/config.toml", table, table+"enabled_tools = "+toolserver.JSON(tools)+"\n")
		},
		connect: func(d *desk) { d.sallyport("client", "install", "codex", "--http", "--user") },
		headless: func(entry string) []string {
			return []string{
				"exec", "--skip-git-repo-check",
				"-c", fmt.Sprintf("mcp_servers.%s.tool_timeout_sec=%g", entry, clientTimeout.Seconds()),
				"-c", fmt.Sprintf(`mcp_servers.%s.default_tools_approval_mode="approve"`, entry),
				"-c", fmt.Sprintf("mcp_servers.%s.required=true", entry), "Go.",
			}
		},
	},
	{
		name: "gemini", program: "gemini",
		prepare: func(d *desk) {
			d.setenv("GOOGLE_GEMINI_BASE_URL="+d.model.URL, "GEMINI_API_KEY=none", "GEMINI_CLI_TRUST_WORKSPACE=true", "GEMINI_CLI_NO_RELAUNCH=true",
				"GEMINI_CLI_HOME="+filepath.Join(d.home, "moved"))
			harness.WriteFile(d.t, filepath.Join(d.home, geminiFile), geminiSettings)
		},
		add: func(d *desk, command, tools []string) string {
			args := []string{"--scope=user", "--timeout=" + clientTimeoutMillis, "bank", command[0], "--"}
			d.client(slices.Concat([]string{"mcp", "add", "--include-tools"}, tools, args, command[1:])...)
			return filepath.Join(d.home, geminiFile)
		},
		connect: func(d *desk) {
			d.sallyport("client", "install", "gemini", "--http", "--user")
			d.replace(geminiFile, `"httpUrl"`, `"timeout": `+clientTimeoutMillis+`, "httpUrl"`)
		},
		headless: func(string) []string { return []string{"--model=gemini-2.5-flash", "--yolo", "--prompt=Go."} },
	},
}

const (
	codexSettings = `model = "stand-in"
model_provider = "stand-in"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
features = {apps = false, plugins = false}

[model_providers.stand-in]
name = "stand-in"
base_url = "%s/v1"
env_key = "STAND_IN_KEY"
`
	geminiFile     = "moved/.gemini/settings.json"
	geminiSettings = `{
  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
  "privacy": {"usageStatisticsEnabled": false},
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "tools": {"useRipgrep": false}
}`
)

// desk is one person's scratch home and project, with a client, a tenant, and a model for the client to talk to.
type desk struct {
	realClient
	t             *testing.T
	tenant        *harness.Tenant
	model         *standin.Model
	home, project string
	// env is what both the client and sallyport get. Only sallyport gets the admin's token.
	env []string
	// wrapper is a command line that runs the client, if there is one.
	wrapper []string
}

func newDesk(t *testing.T, client realClient) *desk {
	return deskAt(t, client, harness.NewTenant(t))
}

func deskAt(t *testing.T, client realClient, tenant *harness.Tenant) *desk {
	d := &desk{realClient: client, t: t, tenant: tenant, model: standin.Start(t), home: harness.Dir(t), project: harness.Dir(t)}
	d.setenv("HOME="+d.home, "TMPDIR="+harness.Dir(t), "PATH="+os.Getenv("PATH"))
	d.setenv("HTTPS_PROXY="+d.model.URL, "HTTP_PROXY="+d.model.URL, "NO_PROXY=127.0.0.1")
	d.prepare(d)
	t.Cleanup(func() { d.sallyport("broker", "stop") })
	return d
}

func (d *desk) setenv(entries ...string) { d.env = append(d.env, entries...) }

// replace edits a file of the home, as a person would by hand, and returns its path.
func (d *desk) replace(file, old, replacement string) string {
	d.t.Helper()
	path := filepath.Join(d.home, file)
	text, err := os.ReadFile(path)
	require.NoError(d.t, err)
	require.Contains(d.t, string(text), old)
	return harness.WriteFile(d.t, path, strings.Replace(string(text), old, replacement, 1))
}

// sallyport runs a command in the project, as the tenant's admin.
func (d *desk) sallyport(args ...string) {
	d.t.Helper()
	command := d.tenant.Command(d.tenant.Admin, args...)
	command.Env, command.Dir = append(command.Env, d.env...), d.project
	command.Run(d.t).OK(d.t)
}

func (d *desk) command(ctx context.Context, args []string) *exec.Cmd {
	d.t.Helper()
	program, err := filepath.Abs(filepath.Join("node_modules", ".bin", d.program))
	require.NoError(d.t, err)
	require.FileExists(d.t, program, "the clients are not installed; run: make interop")
	line := slices.Concat(d.wrapper, []string{program}, args)
	cmd := exec.CommandContext(ctx, line[0], line[1:]...)
	cmd.Env, cmd.Dir, cmd.WaitDelay = d.env, d.project, time.Second
	cmd.Stdout, cmd.Stderr = d.t.Output(), d.t.Output()
	return cmd
}

// client runs one of the client's own commands to its end.
func (d *desk) client(args ...string) {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(d.t.Context(), 3*harness.Patience)
	defer cancel()
	require.NoError(d.t, d.command(ctx, args).Run())
}

// converse runs the client for as long as a script plays its model, and requires that it then exits well.
func (d *desk) converse(entry string, script func()) {
	d.t.Helper()
	d.converseWith(d.headless(entry), script)
}

func (d *desk) converseWith(args []string, script func()) {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(d.t.Context(), 5*harness.Patience)
	cmd := d.command(ctx, args)
	// npm's launchers leave the client itself running if they alone are killed.
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	exited, err := child.Start(cmd, syscall.SIGTERM)
	require.NoError(d.t, err)
	watcher.Go(func() {
		assert.NoError(d.t, <-exited, "%s did not exit well", d.program)
		d.model.ClientExited()
	})
	script()
	d.model.Finish()
	watcher.Wait()
	assert.Empty(d.t, d.model.Elsewhere(), "%s tried to leave this machine", d.program)
}
