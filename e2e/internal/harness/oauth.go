package harness

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
)

// App is an MCP client that signs in at Sallyport, one request at a time.
type App struct {
	ID, Redirect, Verifier string
	// Path is the endpoint that it asks for.
	Path string

	tenant *Tenant
}

// Post sends a body that needs no token.
func (n *Tenant) Post(path, contentType, body string) Response {
	n.t.Helper()
	req, err := http.NewRequest(http.MethodPost, n.URL+path, strings.NewReader(body))
	require.NoError(n.t, err)
	req.Header.Set("Content-Type", contentType)
	res, err := send(req)
	require.NoError(n.t, err)
	return res
}

// App registers a client for the tenant's endpoint.
func (n *Tenant) App(name string) *App {
	n.t.Helper()
	app := &App{Redirect: "http://127.0.0.1:9/back", Verifier: oauth2.GenerateVerifier(), Path: "/t/" + n.Name + "/mcp", tenant: n}
	res := n.Post("/oauth/register", "application/json", toolserver.JSON(map[string]any{"client_name": name, "redirect_uris": []string{app.Redirect}}))
	require.Equal(n.t, http.StatusCreated, res.Status, res.Body)
	app.ID = gjson.Get(res.Body, "client_id").Str
	return app
}

// encode writes a form with some names given other values, in pairs. An empty one is left out.
func encode(form url.Values, pairs []string) string {
	for pair := range slices.Chunk(pairs, 2) {
		form.Set(pair[0], pair[1])
		if pair[1] == "" {
			form.Del(pair[0])
		}
	}
	return form.Encode()
}

// Page returns the path of its authorization request.
func (a *App) Page(pairs ...string) string {
	return "/oauth/authorize?" + encode(url.Values{
		"client_id": {a.ID}, "redirect_uri": {a.Redirect}, "response_type": {"code"}, "state": {"a~b c"}, "resource": {a.tenant.URL + a.Path},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(a.Verifier)}, "code_challenge_method": {"S256"},
	}, pairs)
}

// Allow answers a consent page, which may be given with the deployment's URL, and returns where the browser is sent.
func (v *Visitor) Allow(page, agent string) *url.URL {
	v.tenant.t.Helper()
	res := v.Post(strings.TrimPrefix(page, v.tenant.URL), "csrf", v.FormKey(), "answer", "allow", "agent", agent)
	require.Equal(v.tenant.t, http.StatusSeeOther, res.Status, res.Body)
	back, err := url.Parse(res.Header.Get("Location"))
	require.NoError(v.tenant.t, err)
	return back
}

// Cookie returns the visitor's Cookie header.
func (v *Visitor) Cookie() string {
	address, _ := url.Parse(v.tenant.URL) // requests go there
	var pairs []string
	for _, cookie := range v.client.Jar.Cookies(address) {
		pairs = append(pairs, cookie.String())
	}
	return strings.Join(pairs, "; ")
}

// Ask sends a form to the token or the revocation endpoint.
func (a *App) Ask(endpoint string, pairs ...string) gjson.Result {
	a.tenant.t.Helper()
	form := encode(url.Values{"client_id": {a.ID}, "resource": {a.tenant.URL + a.Path}}, pairs)
	return gjson.Parse(a.tenant.Post("/oauth/"+endpoint, "application/x-www-form-urlencoded", form).Body)
}

// Exchange spends a code.
func (a *App) Exchange(code string, pairs ...string) gjson.Result {
	a.tenant.t.Helper()
	usual := []string{"grant_type", "authorization_code", "code", code, "redirect_uri", a.Redirect, "code_verifier", a.Verifier}
	return a.Ask("token", append(usual, pairs...)...)
}

// Refresh spends the refresh token of an earlier answer.
func (a *App) Refresh(tokens gjson.Result, pairs ...string) gjson.Result {
	a.tenant.t.Helper()
	return a.Ask("token", append([]string{"grant_type", "refresh_token", "refresh_token", tokens.Get("refresh_token").Str}, pairs...)...)
}

// SignIn has a visitor let the client act as an agent, and returns its tokens.
func (a *App) SignIn(v *Visitor, agent string) gjson.Result {
	a.tenant.t.Helper()
	tokens := a.Exchange(v.Allow(a.Page(), agent).Query().Get("code"))
	require.True(a.tenant.t, tokens.Get("access_token").Exists(), tokens.Raw)
	return tokens
}

// With returns the MCP client that has some tokens.
func (a *App) With(tokens gjson.Result) *Client {
	return a.tenant.Connect(tokens.Get("access_token").Str, a.Path, toolserver.Stateless)
}

// ExpireAccessTokens makes the tenant's clients refresh, as an hour would.
func (n *Tenant) ExpireAccessTokens() {
	n.t.Helper()
	_, err := n.SQL(n.t).Exec(n.t.Context(), `UPDATE identity.client_secrets s SET expires_at = now() FROM identity.tokens t
		WHERE t.id = s.token_id AND t.tenant = $1 AND s.kind = 'access'`, n.Name)
	require.NoError(n.t, err)
	// A gateway trusts an expiry that it has read, until authority changes.
	n.Must("token", "revoke", n.List("token", "create", "--service", "clock")[0].Get("id").Str)
}

// FollowElsewhere takes a redirect to another site, and returns the page of the console that this sends the browser back to.
func (v *Visitor) FollowElsewhere(res Response) Response {
	t := v.tenant.t
	t.Helper()
	require.Equal(t, http.StatusSeeOther, res.Status, res.Body)
	elsewhere, err := v.client.Get(res.Header.Get("Location"))
	require.NoError(t, err)
	require.NoError(t, elsewhere.Body.Close())
	return v.Get(strings.TrimPrefix(elsewhere.Header.Get("Location"), v.tenant.URL))
}
