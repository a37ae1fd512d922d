package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1/workflowv1connect"
)

// office is a scene in which each member of finance has their own assistant.
func office(t *testing.T, rules string) scene {
	s := newScene(t, rules)
	s.Apply(`agents: [{name: assistant, per_user: finance, servers: [bank]}]`)
	return s
}

func TestAClientWithOnlyTheURLSignsInRefreshesAndIsShutOut(t *testing.T) {
	t.Parallel()
	s := office(t, allowAll)
	app := s.App("Notes")
	metadata := s.URL + "/.well-known/oauth-protected-resource" + app.Path
	assert.Equal(t, `Bearer realm="sallyport", resource_metadata="`+metadata+`"`, harness.Get(t, s.URL+app.Path).Header.Get("WWW-Authenticate"))
	assert.Equal(t, s.URL, gjson.Get(harness.Get(t, metadata).Body, "authorization_servers.0").Str)

	// The way through the sign-in page keeps the request, and names the tenant.
	alice := s.Stranger()
	signIn, err := url.Parse(alice.Get(app.Page()).Header.Get("Location"))
	require.NoError(t, err)
	assert.Equal(t, s.Name, signIn.Query().Get("tenant"))
	page := alice.Post("/sign-in/link", "code", s.LinkCode("alice"), "next", signIn.Query().Get("next")).Header.Get("Location")
	assert.Regexp(t, `(?s)Notes.*127\.0\.0\.1:9.*alice.*assistant, with bank`, alice.Get(page).Body)
	back := alice.Allow(page, "assistant").Query()
	assert.Equal(t, []string{"a~b c", s.URL}, []string{back.Get("state"), back.Get("iss")})

	first := app.Exchange(back.Get("code"))
	session := s.Connect(first.Get("access_token").Str, app.Path, toolserver.Stateful)
	balance(session).Ran()
	row := s.Decided("allowed")[0]
	assert.Equal(t, "agent:assistant alice user:alice", fmt.Sprint(row.Caller, " ", row.Person, " ", row.TokenIssuer))

	s.ExpireAccessTokens()
	assert.Equal(t, http.StatusUnauthorized, balance(session).Status)
	second := app.Refresh(first)
	session.Token = second.Get("access_token").Str
	balance(session).Ran()
	for _, secret := range []string{back.Get("code"), session.Token, second.Get("refresh_token").Str} {
		assert.NotContains(t, s.Logs()+fmt.Sprint(s.Audit(""), s.bank.Received()), secret)
	}

	assert.Contains(t, s.Must("user", "disable", "alice"), "client Notes (127.0.0.1:9)")
	assert.Equal(t, http.StatusUnauthorized, balance(session).Status)
	s.Must("user", "enable", "alice")
	assert.Equal(t, "invalid_grant", app.Refresh(second).Get("error").Str)
}

func TestAClientsTokensStandForTheAgentAtOneResourceAndNeverVote(t *testing.T) {
	t.Parallel()
	s, other := office(t, holdAll), office(t, allowAll)
	app, alice := s.App("Notes"), s.Visitor("alice")
	code := alice.Allow(app.Page(), "assistant").Query().Get("code")
	tokens := app.SignIn(alice, "assistant")
	access, refresh := tokens.Get("access_token").Str, tokens.Get("refresh_token").Str
	ref := s.pay().Held()
	for _, secret := range []string{code, access, refresh} {
		s.Ask(secret, workflowv1connect.ApprovalServiceApproveProcedure, refBody(ref)).Fails("unauthenticated")
		s.Ask(secret, gatewayv1connect.ConsentServiceAnswerConsentProcedure, `{}`).Fails("unauthenticated")
	}
	for name, client := range map[string]*harness.Client{
		"a code": s.Connect(code, app.Path, toolserver.Stateless), "a refresh token": s.Connect(refresh, app.Path, toolserver.Stateless),
		"at another tenant": s.Connect(access, "/t/"+other.Name+"/mcp", toolserver.Stateless),
	} {
		assert.Equal(t, http.StatusUnauthorized, balance(client).Status, name)
	}
	assert.Equal(t, "invalid_grant", app.Refresh(tokens, "refresh_token", access).Get("error").Str)
	assert.Contains(t, other.Visitor("alice").Get(app.Page()).Body, "you are signed in to "+other.Name)

	app.Path += "/bank"
	narrow := app.SignIn(alice, "assistant")
	app.With(narrow).Call("balance", `{}`).Held()
	assert.Equal(t, "invalid_target", app.Refresh(narrow, "resource", s.URL+"/t/"+s.Name+"/mcp").Get("error").Str)
	assert.Equal(t, http.StatusUnauthorized, balance(s.Connect(narrow.Get("access_token").Str, "/t/"+s.Name+"/mcp", toolserver.Stateless)).Status)
	assert.Empty(t, other.bank.Calls())
}

func TestACodeOrARefreshTokenIsGoodOnceAndOnlyForItsClient(t *testing.T) {
	t.Parallel()
	s := office(t, allowAll)
	app, alice := s.App("Notes"), s.Visitor("alice")
	code := alice.Allow(app.Page(), "assistant").Query().Get("code")
	for _, wrong := range [][]string{
		{"code_verifier", strings.Repeat("x", 43)}, {"code_verifier", ""}, {"redirect_uri", app.Redirect + "2"}, {"client_id", s.App("Notes").ID},
	} {
		assert.Equal(t, "invalid_grant", app.Exchange(code, wrong...).Get("error").Str, wrong[0])
	}
	tokens := app.Exchange(code)
	balance(app.With(tokens)).Ran()
	assert.Equal(t, "invalid_grant", app.Exchange(code).Get("error").Str)
	assert.Equal(t, http.StatusUnauthorized, balance(app.With(tokens)).Status, "a code that comes back ends its consent")

	tokens = app.SignIn(alice, "assistant")
	var refreshing sync.WaitGroup
	var winners atomic.Int32
	for range 8 {
		refreshing.Go(func() {
			if app.Refresh(tokens).Get("access_token").Exists() {
				winners.Add(1)
			}
		})
	}
	refreshing.Wait()
	assert.EqualValues(t, 1, winners.Load())
	assert.Equal(t, http.StatusUnauthorized, balance(app.With(tokens)).Status, "so does a refresh token")
	assert.Contains(t, fmt.Sprint(s.Audit("token")), "was used twice")

	tokens = app.SignIn(alice, "assistant")
	app.Ask("revoke", "token", tokens.Get("refresh_token").Str, "client_id", "another")
	balance(app.With(tokens)).Ran()
	app.Ask("revoke", "token", tokens.Get("refresh_token").Str)
	assert.Equal(t, http.StatusUnauthorized, balance(app.With(tokens)).Status)
}

func TestAConsentIsForASoundRequestAndAnAgentOfThePersonsOwn(t *testing.T) {
	t.Parallel()
	s := office(t, allowAll)
	app, olive := s.App(`<img src=x>`), s.Visitor("olive")
	assert.NotContains(t, olive.Get(app.Page()).Body, "<img src=x>")
	for _, wrong := range [][3]string{
		{"redirect_uri", "https://elsewhere.example/back", "not one that the client has registered"},
		{"redirect_uri", "http://user@127.0.0.1:9/back", "not one that the client has registered"},
		{"client_id", app.ID[1:], "not registered here"}, {"response_type", "token", "must be code"},
		{"code_challenge", "", "needs PKCE"}, {"code_challenge_method", "plain", "needs PKCE"},
		{"resource", "https://elsewhere.example/mcp", "no MCP endpoint of this"}, {"resource", s.URL + "0/mcp", "no MCP endpoint of this"},
	} {
		page := app.Page(wrong[0], wrong[1])
		for _, res := range []harness.Response{olive.Get(page), olive.Post(page, "csrf", olive.FormKey(), "answer", "allow", "agent", "assistant")} {
			assert.Equal(t, http.StatusBadRequest, res.Status, wrong[1])
			assert.Contains(t, res.Body, wrong[2])
		}
	}
	assert.Equal(t, "127.0.0.1:50123", olive.Allow(app.Page("redirect_uri", "http://127.0.0.1:50123/back"), "assistant").Host, "any port is its own")

	// olive owns coder, whose tokens only an admin hands out.
	assert.Equal(t, http.StatusForbidden, olive.Post(app.Page(), "csrf", olive.FormKey(), "answer", "allow", "agent", "coder").Status)
	assert.Equal(t, http.StatusForbidden, olive.Post(app.Page(), "answer", "allow", "agent", "assistant").Status, "with no form key")
	refused := olive.Post(app.Page("answer", "allow", "agent", "assistant"), "csrf", olive.FormKey()).Header.Get("Location")
	assert.Contains(t, refused, "error=access_denied")
	assert.NotContains(t, refused, "code=")
	assert.Contains(t, s.Visitor("lena").Get(app.Page()).Body, "You have no agent")

	s.Apply(`agents: [{name: mine, owner: admin, servers: [bank]}]`)
	mine, bobs := app.SignIn(s.Visitor("admin"), "mine"), app.SignIn(s.Visitor("bob"), "assistant")
	balance(app.With(mine)).Ran()
	s.Apply("users: [{name: bob}]\nagents: [{name: mine, owner: alice, servers: [bank]}]")
	for _, tokens := range []gjson.Result{mine, bobs} {
		assert.Equal(t, http.StatusUnauthorized, balance(app.With(tokens)).Status, "the agent is no longer the person's")
		assert.Equal(t, "invalid_grant", app.Refresh(tokens).Get("error").Str)
	}
}

func TestRegistrationIsBoundedAndKeepsNothing(t *testing.T) {
	t.Parallel()
	s := office(t, allowAll)
	register := func(body string) string { return s.Post("/oauth/register", "application/json", body).Body }
	for _, uri := range []string{
		"javascript:alert(1)", "JavaScript:alert(1)", "data:text/html,x", "http://example.com/back", "https://a@example.com/", "https://example.com/#x",
		"/back", "https://example.com/" + strings.Repeat("x", 1000),
	} {
		assert.Contains(t, register(`{"redirect_uris":["`+uri+`"]}`), "invalid_redirect_uri", uri)
	}
	assert.Contains(t, register(`{"redirect_uris":["https://example.com/"],"client_name":"`+strings.Repeat("x", 1<<20)+`"}`), "at most 16 KiB")
	registered := register(`{"client_name":"Only Once","redirect_uris":["cursor://anysphere/callback"],"token_endpoint_auth_method":"client_secret_post"}`)
	assert.Equal(t, "none", gjson.Get(registered, "token_endpoint_auth_method").Str)
	assert.NotContains(t, s.Dump(t), "Only Once")
}

func TestAClientsMetadataDocumentIsFetchedThroughTheGuardForAPersonAlone(t *testing.T) {
	t.Parallel()
	var fetched atomic.Int32
	publisher := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fetched.Add(1)
		name := "Published"
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/client.json", http.StatusFound)
			return
		case "/large":
			name = strings.Repeat("x", 20<<10)
		}
		_, _ = fmt.Fprintf(w, `{"client_id":"http://%s/client.json","client_name":%q,"redirect_uris":["http://127.0.0.1/back"]}`, r.Host, name)
	}))
	t.Cleanup(publisher.Close)
	s := office(t, allowAll)
	app, alice := s.App("unused"), s.Visitor("alice")
	app.ID = publisher.URL + "/client.json"

	s.Stranger().Get(app.Page())
	assert.Contains(t, s.BareTenant(t).Visitor("admin").Get(app.Page("resource", "")).Body, "not a public address")
	assert.Zero(t, fetched.Load())

	assert.Regexp(t, `(?s)Published.*Published by.*`+strings.TrimPrefix(publisher.URL, "http://"), alice.Get(app.Page()).Body)
	balance(app.With(app.SignIn(alice, "assistant"))).Ran()
	for path, words := range map[string]string{"/other.json": "names another client_id", "/moved": "straight to", "/large": "16 KiB", "/": "must have a path"} {
		assert.Contains(t, alice.Get(app.Page("client_id", publisher.URL+path)).Body, words)
	}
}

func TestTheOfficialTypeScriptClientsSignInAtSallyport(t *testing.T) {
	t.Parallel()
	s := office(t, allowAll)
	client, cookie := harness.StartTypeScript(t), s.Visitor("alice").Cookie()
	for _, version := range []string{"sdk", "legacy", "auto"} {
		connected := client.Do("connect", fmt.Sprintf(`{"client":%q,"url":%q,"cookie":%q}`, version, s.URL+"/mcp", cookie))
		require.True(t, connected.Result.Exists(), connected.Body)
		client.Do("callTool", `{"name":"bank__balance","arguments":{}}`).Ran()
		s.ExpireAccessTokens()
		client.Do("callTool", `{"name":"bank__balance","arguments":{}}`).Ran()
	}
	assert.Len(t, s.List("token", "list", "--agent", "assistant"), 3, "each has refreshed, and not signed in again")
}

func TestABrowserIsSentOnToTheClientAfterConsent(t *testing.T) {
	t.Parallel()
	s := office(t, allowAll)
	codes := make(chan string, 4)
	back := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		codes <- r.URL.Query().Get("code")
		_, _ = w.Write([]byte("Back at the client"))
	}))
	t.Cleanup(back.Close)
	app := s.App("Notes")
	app.Redirect = back.URL + "/back"
	s.SignedIn("alice").Open(app.Page()).Trigger("Allow").Shows("Back at the client")
	balance(app.With(app.Exchange(<-codes))).Ran()
}
