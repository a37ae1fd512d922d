//go:build interop

package interop_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
)

// withFile returns a command line that runs a program with one more file under /etc, which only that program sees.
func withFile(t *testing.T, path, text string) []string {
	line := []string{"bwrap", "--dev-bind", "/", "/", "--tmpfs", "/etc"}
	entries, err := filepath.Glob("/etc/*")
	require.NoError(t, err)
	for _, entry := range entries {
		if entry != filepath.Dir(path) {
			line = append(line, "--ro-bind-try", entry, entry)
		}
	}
	return append(line, "--ro-bind", harness.WriteFile(t, filepath.Join(harness.Dir(t), "settings"), text), path)
}

// The files and the keys are those of docs/company.md.
func TestManagedSettingsRequireTheHooks(t *testing.T) {
	forEachClient(t, func(d *desk) {
		d.tenant.Apply(`
users: [{name: admin, groups: [staff]}]
servers: [{name: own-tools, broker: true}]
agents: [{name: assistant, per_user: staff, servers: [own-tools]}]
rules: [{name: looks, server: own-tools, when: 'shell.readOnly && paths.all(p, p.inProject())', effect: allow}]`)
		d.own("connect", "--hooks", "--code", d.tenant.Enroll("assistant", "own-tools"))
		d.own("broker", "start")
		settings := d.own("client", "hooks", d.name)
		switch d.name {
		case "claude-code":
			d.wrapper = withFile(d.t, "/etc/claude-code/managed-settings.json", strings.Replace(settings, "{", `{"allowManagedHooksOnly": true,`, 1))
			harness.WriteFile(d.t, filepath.Join(d.home, ".claude", "settings.json"), `{"disableAllHooks": true}`)
		case "codex":
			d.wrapper = withFile(d.t, "/etc/codex/requirements.toml", "allow_managed_hooks_only = true\n[features]\nhooks = true\n"+settings)
		case "gemini":
			d.wrapper = withFile(d.t, "/etc/gemini-cli/settings.json", settings)
		}
		kept := harness.WriteFile(d.t, filepath.Join(d.project, "kept.txt"), "precious")
		tools := ownToolsOf[d.name]
		args := tools.unattended
		if d.name == "codex" {
			args = []string{"exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", "Go."}
		}
		d.converseWith(args, func() {
			look, remove := tools.shell("cat kept.txt"), tools.shell("rm kept.txt")
			assert.Contains(d.t, d.model.Call(look.tool, look.arguments), "precious")
			assert.Contains(d.t, d.model.Call(remove.tool, remove.arguments), "Sallyport refused")
		})
		_, err := os.Stat(kept)
		assert.NoError(d.t, err)
	})
}
