package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
)

func TestTheOfficialFilesystemAndMemoryServers(t *testing.T) {
	t.Parallel()
	settings := harness.RegistrySettings()
	tenant := harness.Start(t, harness.Options{Env: settings}).Tenant(t)
	apply := tenant.Command(tenant.Admin, "apply", "-f", tenant.File(`
servers:
  - name: files
    command: [npx, -y, "@modelcontextprotocol/server-filesystem@2026.8.31", /]
    mounts: [{path: <dir>, writable: true}]
  - name: memory
    command: [npx, -y, "@modelcontextprotocol/server-memory@2026.8.31"]
    env: {MEMORY_FILE_PATH: /home/sandbox/memory.jsonl}
agents: [{name: coder, owner: admin, servers: [files, memory]}]
rules: `+allowAll))
	apply.Slow = true
	apply.Run(t).OK(t)
	token, unmounted := tenant.Token("agent", "coder"), harness.WriteFile(t, filepath.Join(harness.Dir(t), "private.txt"), "private")

	for client, revision := range map[string]string{"sdk": toolserver.Stateful, "auto": toolserver.Stateless} {
		t.Run(client, func(t *testing.T) {
			driver := harness.StartTypeScript(t)
			connected := driver.Do("connect", toolserver.JSON(map[string]string{"client": client, "url": tenant.URL + "/mcp", "token": token}))
			require.Equal(t, revision, connected.Result.Get("revision").Str, connected.Body)
			// Having listed them, a client holds each result to its tool's output schema.
			require.Subset(t, harness.Column(driver.Do("listTools", `{}`).Result.Get("tools").Array(), "name"), []string{"files__write_file", "memory__read_graph"})
			call := func(tool, arguments string, values ...any) harness.Reply {
				return driver.Do("callTool", fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, fmt.Sprintf(arguments, values...)))
			}

			note := filepath.Join(tenant.Dir, client+".txt")
			call("files__write_file", `{"path":%q,"content":"café"}`, note).Ran()
			written, err := os.ReadFile(note)
			require.NoError(t, err)
			assert.Equal(t, "café", string(written))
			assert.Equal(t, "café", call("files__read_text_file", `{"path":%q}`, note).Ran())
			// The server was told to serve everything, so it is the sandbox that hides this.
			assert.Regexp(t, "ENOENT|does not exist", call("files__read_text_file", `{"path":%q}`, unmounted).ToolError())

			entity := fmt.Sprintf(`{"name":%q,"entityType":"client","observations":["was here"]}`, client)
			call("memory__create_entities", `{"entities":[%s]}`, entity).Ran()
			assert.JSONEq(t, "["+entity+"]", call("memory__open_nodes", `{"names":[%q]}`, client).Result.Get("structuredContent.entities").Raw)
		})
	}
}

func TestTheOfficialEverythingServer(t *testing.T) {
	t.Parallel()
	settings := harness.RegistrySettings()
	tenant := harness.Start(t, harness.Options{Env: settings}).Tenant(t)
	apply := tenant.Command(tenant.Admin, "apply", "-f", tenant.File(serving(
		`command: [npx, -y, "@modelcontextprotocol/server-everything@2026.8.31"], expose: [resources, prompts, sampling], lifetime: task`)))
	apply.Slow = true
	installed := apply.Run(t)
	installed.OK(t)
	assert.Contains(t, installed.Stderr, "tools: ", "installing shows its progress")

	for client, revision := range map[string]string{"sdk": toolserver.Stateful, "auto": toolserver.Stateless} {
		t.Run(client, func(t *testing.T) {
			driver := harness.StartTypeScript(t)
			connected := driver.Do("connect", toolserver.JSON(map[string]any{
				"client": client, "url": tenant.URL + "/mcp/tools", "token": tenant.Token("agent", "coder"),
				"answers": map[string]any{"form": map[string]string{"name": "Ada"}, "sample": "a sampled line"},
			}))
			require.Equal(t, revision, connected.Result.Get("revision").Str, connected.Body)
			require.Contains(t, driver.Do("listTools", `{}`).Body, "get-structured-content")
			for _, step := range [][3]string{
				{"callTool", `{"name":"get-sum","arguments":{"a":2,"b":40}}`, "42"},
				{"callTool", `{"name":"get-structured-content","arguments":{"location":"Chicago"}}`, `"structuredContent"`},
				{"callTool", `{"name":"get-tiny-image"}`, "image/png"},
				{"callTool", `{"name":"trigger-elicitation-request"}`, "Ada"},
				{"callTool", `{"name":"trigger-sampling-request","arguments":{"prompt":"hi"}}`, "a sampled line"},
				{"readResource", `{"uri":"demo://resource/dynamic/text/1"}`, `"contents"`},
				{"getPrompt", `{"name":"simple-prompt"}`, `"messages"`},
			} {
				reply := driver.Do(step[0], step[1])
				assert.Contains(t, reply.Result.Raw, step[2], reply.Body)
			}
		})
	}
}
