//go:build vault

package vault_test

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
)

// employee returns Vault as one person sees it, who has an address and is in a group.
func (v *vault) employee(email, group string) *vault {
	v.do(http.MethodPost, "sys/auth/userpass", `{"type":"userpass"}`)
	v.do(http.MethodPost, "auth/userpass/users/person", `{"password":"password"}`)
	login := v.do(http.MethodPost, "auth/userpass/login/person", `{"password":"password"}`).Get("auth")
	entity := login.Get("entity_id").Str
	v.do(http.MethodPost, "identity/entity/id/"+entity, `{"metadata":{"email":"`+email+`"}}`)
	v.do(http.MethodPost, "identity/group", `{"name":"`+group+`","member_entity_ids":["`+entity+`"]}`)
	return &vault{t: v.t, url: v.url, token: login.Get("client_token").Str}
}

// consent does what the script of Vault's sign-in page does: it asks for a code, and goes back with it.
func (v *vault) consent(page string) { harness.Get(v.t, v.callback(page)) }

func (v *vault) callback(page string) string {
	asked, err := url.Parse(page)
	require.NoError(v.t, err)
	given := v.do(http.MethodGet, strings.TrimPrefix(asked.RequestURI(), "/ui/vault/"), "")
	return asked.Query().Get("redirect_uri") + "?" + url.Values{"code": {given.Get("code").Str}, "state": {given.Get("state").Str}}.Encode()
}

// Vault is an OpenID provider too, and one that was not written for these tests.
func TestSigningOnThroughVault(t *testing.T) {
	t.Parallel()
	v, tenant := startVault(t), harness.NewTenant(t)
	kim := v.employee("Kim@example.com", "finance")
	v.do(http.MethodPost, "identity/oidc/scope/email", `{"template":"{\"email\":{{identity.entity.metadata.email}}}"}`)
	v.do(http.MethodPost, "identity/oidc/scope/groups", `{"template":"{\"groups\":{{identity.entity.groups.names}}}"}`)
	v.do(http.MethodPost, "identity/oidc/provider/default", `{"scopes_supported":["email","groups"]}`)
	v.do(http.MethodPost, "identity/oidc/client/sallyport", `{"assignments":["allow_all"],"redirect_uris":["`+tenant.URL+`/sign-on/`+tenant.Name+`/callback"]}`)
	client := v.do(http.MethodGet, "identity/oidc/client/sallyport", "").Get("data")

	tenant.SetSecret("sso/client", client.Get("client_secret").Str)
	tenant.Remote("bank", toolserver.Stateless)
	tenant.Apply(`
sign_on:
  issuer: ` + v.url + `/v1/identity/oidc/provider/default
  client_id: "` + client.Get("client_id").Str + `"
  client_secret: ${secret:sso/client}
  scopes: [email, groups]
servers: [{<bank>}]
agents: [{name: coder, per_user: finance, servers: [bank]}]
rules: [{name: all, effect: needs_approval, approvers: [{group: finance}]}]`)

	home := harness.Dir(t)
	harness.Command{Args: []string{"login", tenant.URL, "--tenant", tenant.Name}, Env: []string{"SALLYPORT_HOME=" + home}}.RunWithBrowser(t, kim.consent).OK(t)
	saved, err := os.ReadFile(filepath.Join(home, "login.json"))
	require.NoError(t, err)

	// Vault sees one ordinary client, and an MCP client signs in at Sallyport.
	browser, app := tenant.Stranger(), tenant.App("Notes")
	browser.Get(strings.TrimPrefix(kim.callback(browser.Get("/sign-on/"+tenant.Name).Header.Get("Location")), tenant.URL))
	coder := app.With(app.SignIn(browser, "coder"))
	ref := coder.Call("bank__balance", `{}`).Held()
	tenant.Run(gjson.GetBytes(saved, "token").Str, "approval", "approve", ref).OK(t)
	coder.Resume(ref).Ran()
	assert.Equal(t, []string{"kim@example.com"}, tenant.Decided("allowed")[0].AuthorizedBy)
}
