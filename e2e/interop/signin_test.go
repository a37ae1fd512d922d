//go:build interop

package interop_test

import (
	"bufio"
	"context"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
)

var consentPage = regexp.MustCompile(`http://[^\s\x1b\a]+/oauth/authorize\?[^\s\x1b\a]+`)

// signIn runs the client's own command for that, and plays its person's browser.
func (d *desk) signIn(person *harness.Visitor, args ...string) {
	ctx, cancel := context.WithTimeout(d.t.Context(), harness.Patience)
	defer cancel()
	cmd := d.command(ctx, args)
	// It asks for a terminal.
	line := "'" + strings.Join(cmd.Args, "' '") + "'"
	terminal := exec.CommandContext(ctx, "script", "--quiet", "--return", "--command", "stty cols 4000; "+line, "/dev/null")
	terminal.Env, terminal.Dir = slices.Concat(cmd.Env, []string{"BROWSER=true"}), cmd.Dir
	keys, err := terminal.StdinPipe()
	require.NoError(d.t, err)
	defer keys.Close()
	printed, err := terminal.StdoutPipe()
	require.NoError(d.t, err)
	require.NoError(d.t, terminal.Start())
	opened := false
	for lines := bufio.NewScanner(printed); lines.Scan(); {
		d.t.Log(lines.Text())
		if page := consentPage.FindString(lines.Text()); page != "" && !opened {
			opened = true
			harness.Get(d.t, person.Allow(page, "assistant").String())
		}
	}
	require.NoError(d.t, terminal.Wait())
}

// These clients' metadata documents are on the internet, so here they register themselves.
func TestARealClientSignsInWithOnlyTheURL(t *testing.T) {
	t.Parallel()
	deployment := harness.Start(t, harness.Options{Args: []string{"--no-client-documents"}})
	for _, client := range realClients[:2] {
		t.Run(client.name, func(t *testing.T) {
			t.Parallel()
			d := deskAt(t, client, deployment.Tenant(t))
			bank := d.tenant.Remote("bank", toolserver.Stateful)
			d.tenant.Apply(`
users: [{name: kim, groups: [staff]}]
servers: [{<bank>}]
agents: [{name: assistant, per_user: staff, servers: [bank]}]
rules: [{name: all, effect: allow}]`)
			url, kim := d.tenant.URL+"/mcp", d.tenant.Visitor("kim")
			if client.program == "claude" {
				d.client("mcp", "add", "--transport", "http", "sallyport", url)
				d.signIn(kim, "mcp", "login", "sallyport")
			} else {
				d.signIn(kim, "mcp", "add", "sallyport", "--url", url)
			}
			d.converse("sallyport", func() {
				assert.Contains(t, d.model.Call("described", `{}`), "found")
				d.tenant.ExpireAccessTokens()
				assert.Contains(t, d.model.Call("described", `{}`), "found")
				d.tenant.Must("user", "disable", "kim")
				assert.NotContains(t, d.model.Call("described", `{}`), "found")
			})
			assert.Len(t, bank.Calls(), 2)
			assert.Equal(t, "kim", d.tenant.Decided("allowed")[1].Person)
			assert.Len(t, d.tenant.List("token", "list", "--agent", "assistant"), 1, "it has refreshed, and not signed in again")
		})
	}
}
