package e2e_test

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/provider"
	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
)

// company is a scene whose people sign on. Those in staff each have their own assistant.
type company struct {
	scene
	t        *testing.T
	provider *provider.Provider
	mcp      string
}

func newCompany(t *testing.T, tenant *harness.Tenant, rules string) company {
	return companyWith(t, tenant, rules, provider.Habits{})
}

func companyWith(t *testing.T, tenant *harness.Tenant, rules string, habits provider.Habits) company {
	c := company{remoteScene(tenant, rules), t, provider.Start(t), "/t/" + tenant.Name + "/mcp"}
	c.provider.Set(func() { c.provider.Habits = habits })
	secret := rand.Text()
	c.provider.AddClient("sallyport", secret, c.URL+"/sign-on/"+c.Name+"/callback")
	c.SetSecret("sso/client", secret)
	c.Apply(c.settings("") + `agents: [{name: assistant, per_user: staff, servers: [bank]}]`)
	return c
}

func (c company) settings(more string) string {
	return `sign_on: {issuer: ` + c.provider.URL + `, client_id: sallyport, client_secret: "${secret:sso/client}", admin_groups: platform, ` + more + "}\n"
}

func employee(name string, groups ...string) provider.Claims {
	return provider.Claims{"sub": "id-of-" + name, "email": name + "@example.com", "groups": append([]string{}, groups...)}
}

// tryLogin runs `sallyport login` for a person, and returns the token that it saved.
func (c company) tryLogin(person provider.Claims) (harness.Output, string) {
	c.provider.Set(func() { c.provider.Person = person })
	home := harness.Dir(c.t)
	command := harness.Command{Args: []string{"login", c.URL, "--tenant", c.Name}, Env: []string{"SALLYPORT_HOME=" + home}}
	out := command.RunWithBrowser(c.t, func(page string) { harness.Get(c.t, page) })
	saved, _ := os.ReadFile(filepath.Join(home, "login.json")) // a failure saves none
	return out, gjson.GetBytes(saved, "token").Str
}

func (c company) login(person provider.Claims) string {
	out, token := c.tryLogin(person)
	out.OK(c.t)
	return token
}

func (c company) refuses(person provider.Claims, words ...string) {
	c.t.Helper()
	out, _ := c.tryLogin(person)
	out.Fails(c.t, words...)
}

func (c company) whoIs(token string) string {
	caller := gjson.Parse(c.Run(token, "whoami", "--json").OK(c.t))
	return fmt.Sprint(caller.Get("name").Str, " ", caller.Get("role").Str, " ", caller.Get("groups").Raw)
}

// client returns an MCP client with an access token for the tenant's endpoint.
func (c company) client(claims ...provider.Claims) *harness.Client {
	return c.Connect(c.provider.Sign(append([]provider.Claims{{"aud": c.URL + c.mcp}}, claims...)...), c.mcp, toolserver.Stateless)
}

func balance(client *harness.Client) harness.Reply { return client.Call("bank__balance", `{}`) }

func TestPeopleSignOnWithTheGroupsThatTheProviderClaims(t *testing.T) {
	t.Parallel()
	c := newCompany(t, harness.NewTenant(t), allowAll)
	kim := c.login(employee("kim", "finance", "role:admin", "Not A Name"))
	assert.Equal(t, `kim@example.com member ["finance"]`, c.whoIs(kim))
	c.login(employee("kim", "platform"))
	assert.Equal(t, `kim@example.com admin ["platform","role:admin"]`, c.whoIs(kim), "the newest sign-in holds for every session")

	c.Apply(`users: [{name: Lee@example.com, groups: [legal]}]`)
	assert.Equal(t, `Lee@example.com member ["legal","staff"]`, c.whoIs(c.login(employee("lee", "staff"))))

	// A provider may tell of a person only at its UserInfo endpoint.
	c.provider.Set(func() {
		c.provider.IDToken, c.provider.Metadata = provider.Claims{"email": nil, "groups": nil}, nil
	})
	sam := c.login(employee("sam", "sales"))
	assert.Equal(t, `sam@example.com member ["sales"]`, c.whoIs(sam))

	c.Apply(c.settings("member_groups: staff"))
	c.Run(sam, "whoami").Fails(t, "revoked")
	c.refuses(employee("max", "sales"), "no group that this tenant lets in")
	assert.NotContains(t, c.Must("user", "list"), "max@")

	// Pruning keeps those who signed on, and the client's secret.
	c.Apply(c.settings(""), "--prune")
	assert.Contains(t, c.whoIs(kim), "admin")
	assert.Equal(t, `Lee@example.com member ["staff"]`, c.whoIs(c.login(employee("lee", "staff"))))
	c.Apply(`users: [{name: admin}]`, "--prune")
	c.Run(kim, "whoami").Fails(t, "revoked")
}

func TestASignOnMustBeThePersonsOwn(t *testing.T) {
	t.Parallel()
	c := newCompany(t, harness.NewTenant(t), allowAll)
	c.login(employee("kim"))
	c.refuses(provider.Claims{"sub": "newcomer", "email": "KIM@example.com"}, "belongs to another account")
	c.refuses(provider.Claims{"sub": "newcomer", "email": "lee@example.com", "email_verified": false}, "not verified")
	c.refuses(provider.Claims{"sub": "newcomer", "email": "admin"}, "nobody signs on as them")
	for words, claims := range map[string]provider.Claims{
		"another attempt": {"nonce": "other"}, "another client": {"azp": "other"}, "audience": {"aud": "other"},
		"expired": {"exp": 1}, "no current JWT": {"iss": "https://other.example"},
		"somebody else": {"sub": "id-of-lee", "groups": nil}, "in the future": {"iat": time.Now().Add(time.Hour).Unix()},
	} {
		c.provider.Set(func() { c.provider.IDToken = claims })
		c.refuses(employee("kim"), words)
	}
	c.provider.Set(func() { c.provider.IDToken = nil })

	c.Must("user", "disable", "kim@example.com")
	c.refuses(employee("kim"), "is disabled")
	c.refuses(provider.Claims{"sub": "id-of-kim", "email": "renamed@example.com"}, "kim@example.com is disabled")
	c.Must("user", "enable", "kim@example.com")
	c.login(provider.Claims{"sub": "newcomer", "email": "kim@example.com"})
}

func TestAnotherProviderInheritsNoSessionAndNoAccount(t *testing.T) {
	t.Parallel()
	c := newCompany(t, harness.NewTenant(t), allowAll)
	kim, issued := c.login(employee("kim", "platform")), c.User("kim@example.com")
	first := c.settings("")

	c.provider = provider.Start(t)
	c.provider.AddClient("sallyport", "second", c.URL+"/sign-on/"+c.Name+"/callback")
	c.SetSecret("sso/client", "second")
	c.Apply(c.settings(""))
	c.Run(kim, "whoami").Fails(t, "revoked")
	assert.NotContains(t, c.whoIs(issued), "admin")
	assert.Contains(t, c.whoIs(c.login(provider.Claims{"sub": "id-of-kim", "email": "lee@example.com"})), "lee@example.com")

	c.Apply(first)
	c.Run(kim, "whoami").Fails(t, "revoked")
}

func TestOnlyASignInThroughTheProviderVotes(t *testing.T) {
	t.Parallel()
	c := newCompany(t, harness.NewTenant(t), holdAll)
	kim, ref := c.login(employee("kim", "finance")), c.pay().Held()
	for _, verb := range []string{"approve", "deny"} {
		for _, token := range []string{c.User("alice"), c.User("kim@example.com")} {
			c.Run(token, "approval", verb, ref).Fails(t, "single sign-on", "sallyport login")
		}
		c.Run(c.client(employee("kim", "finance", "staff")).Token, "approval", verb, ref).Fails(t, "unknown")
	}
	c.Run(kim, "approval", "approve", ref).OK(t)
	c.coder.Resume(ref).Ran()
	assert.Equal(t, c.provider.URL, c.Audit("vote")[0].TokenIssuer)

	ci := c.Token("service", "ci")
	c.Run(ci, "apply", "-f", c.File(c.settings(""))).OK(t)
	c.Run(ci, "apply", "-f", c.File(c.settings("tokens_vote: true"))).Fails(t, "only an admin")
	c.Run(ci, "apply", "--prune", "-f", c.File(`users: [{name: admin}]`)).Fails(t, "only an admin")
	c.Apply(c.settings("tokens_vote: true"))
	c.Approve(c.pay().Held(), "alice")
}

func TestTheConsoleSignsOnOnlyTheBrowserThatBegan(t *testing.T) {
	t.Parallel()
	c, other := newCompany(t, harness.NewTenant(t), allowAll), newCompany(t, harness.NewTenant(t), allowAll)
	c.provider.Set(func() { c.provider.Person = employee("kim") })
	assert.Contains(t, harness.Get(t, c.URL+"/sign-in?tenant="+c.Name).Body, `href="/sign-on/`+c.Name)

	// open follows redirects, but not into a callback, whose URL it then returns.
	browser := func() (open func(string) (int, string)) {
		jar, _ := cookiejar.New(nil) // it never fails
		client := http.Client{Jar: jar, CheckRedirect: func(next *http.Request, _ []*http.Request) error {
			if strings.HasSuffix(next.URL.Path, "/callback") {
				return http.ErrUseLastResponse
			}
			return nil
		}}
		return func(page string) (int, string) {
			res, err := client.Get(page)
			require.NoError(t, err)
			defer res.Body.Close()
			body, err := io.ReadAll(res.Body)
			require.NoError(t, err)
			return res.StatusCode, cmp.Or(res.Header.Get("Location"), res.Request.URL.Path+string(body))
		}
	}
	kim, stranger := browser(), browser()
	refused := func(open func(string) (int, string), page, words string) {
		status, body := open(page)
		assert.Equal(t, http.StatusForbidden, status)
		assert.Contains(t, body, words)
	}
	_, callback := kim(c.URL + "/sign-on/" + c.Name + "?next=/account")
	refused(stranger, callback, "began no sign-in")
	stranger(c.URL + "/sign-on/" + c.Name)
	refused(stranger, callback, "another attempt")
	refused(kim, strings.Replace(callback, "/"+c.Name+"/", "/"+other.Name+"/", 1), "another attempt")
	_, page := kim(callback)
	assert.Regexp(t, `(?s)^/account.*kim@example\.com`, page)
	refused(kim, callback, "began no sign-in")
}

func TestSettingsOfSignOnAreCheckedWhenApplied(t *testing.T) {
	t.Parallel()
	c := newCompany(t, harness.NewTenant(t), allowAll)
	for config, words := range map[string]string{
		c.settings("member_groups: []"):                                        "is empty",
		strings.Replace(c.settings(""), "${secret:sso/client}", "pasted", 1):   "must be a reference",
		strings.Replace(c.settings(""), "sso/client", "sso/missing", 1):        "no secret sso/missing",
		strings.Replace(c.settings(""), c.provider.URL, c.provider.URL+"/", 1): "sign_on.issuer",
		`agents: [{name: both, owner: admin, per_user: staff}]`:                "owner or per_user",
		`agents: [{name: neither}]`:                                            "owner or per_user",
	} {
		c.TryApply(config).Fails(t, words)
	}
	noAdmins := strings.Replace(c.settings(""), "admin_groups", "auditor_groups", 1)
	assert.Contains(t, c.TryApply(noAdmins).Stderr, "no admin could vote")
	assert.Empty(t, c.TryApply(noAdmins+`users: [{name: kim@example.com, role: admin}]`).Stderr)
	c.BareTenant(t).TryApply(`sign_on: {client_id: x, issuer: `+c.provider.URL+`}`).Fails(t, "not a public address")
}

func TestTheEndpointIsAResourceServerOfTheTenantsProvider(t *testing.T) {
	t.Parallel()
	c, other := newCompany(t, harness.NewTenant(t), allowAll), provider.Start(t)
	c.Apply(c.settings("mcp_sign_in: provider"))
	metadata := c.URL + "/.well-known/oauth-protected-resource" + c.mcp
	assert.Equal(t, `Bearer realm="sallyport", resource_metadata="`+metadata+`", scope="openid email profile"`, harness.Get(t, c.URL+c.mcp).Header.Get("WWW-Authenticate"))
	assert.JSONEq(t, `{"resource":"`+c.URL+c.mcp+`/bank","resource_name":"Sallyport","authorization_servers":["`+c.provider.URL+`"],
		"scopes_supported":["openid","email","profile"],"bearer_methods_supported":["header"]}`, harness.Get(t, metadata+"/bank").Body)
	assert.NotContains(t, harness.Get(t, c.URL+"/.well-known/oauth-protected-resource/mcp").Body, c.provider.URL)

	kim := employee("kim", "staff")
	forged := c.Connect(other.Sign(kim, provider.Claims{"iss": c.provider.URL, "aud": c.URL + c.mcp}), c.mcp, toolserver.Stateless)
	unsigned := c.client(kim)
	unsigned.Token = base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(unsigned.Token, ".")[1] + "."
	for name, client := range map[string]*harness.Client{
		"another key": forged, "no signature": unsigned,
		"an ID token":             c.client(kim, provider.Claims{"aud": "sallyport"}),
		"for another tenant":      c.client(kim, provider.Claims{"aud": c.URL + "/mcp"}),
		"for one server":          c.client(kim, provider.Claims{"aud": c.URL + c.mcp + "/bank"}),
		"of another issuer":       c.client(kim, provider.Claims{"iss": other.URL}),
		"expired":                 c.client(kim, provider.Claims{"exp": 1}),
		"with no end":             c.client(kim, provider.Claims{"exp": nil}),
		"at another tenant's URL": c.Connect(c.client(kim).Token, "/mcp", toolserver.Stateless),
	} {
		reply := balance(client)
		assert.Equal(t, http.StatusUnauthorized, reply.Status, name)
		assert.Contains(t, reply.Header.Get("WWW-Authenticate"), `error="invalid_token"`, name)
	}
	assert.Empty(t, c.bank.Calls())

	client := c.client(kim)
	balance(client).Ran()
	c.Connect(client.Token, c.mcp+"/bank", toolserver.Stateless).Call("balance", `{}`).Ran()
	assert.NotContains(t, fmt.Sprint(c.bank.Received())+c.Dump(t)+c.Logs(), strings.Split(client.Token, ".")[2], "the token goes no further")
	c.Apply(c.settings("mcp_audience: api://sallyport"))
	balance(c.client(kim, provider.Claims{"aud": []string{"other", "api://sallyport"}})).Ran()

	brief := c.client(kim, provider.Claims{"exp": time.Now().Add(3 * time.Second).Unix()})
	harness.Until(t, "a token that was good expires", func() bool { return balance(brief).Status == http.StatusUnauthorized })
}

func TestEachMemberHasTheirOwnAgent(t *testing.T) {
	t.Parallel()
	c := newCompany(t, harness.NewTenant(t), `[{name: all, effect: allow}, {name: pay, tool: transfer, effect: needs_approval, approvers: [{group: finance}]}]`)
	earlier := provider.Claims{"iat": time.Now().Add(-time.Minute).Unix()}
	kim, lee := c.client(employee("kim", "staff"), earlier), c.client(employee("lee", "staff"), earlier)
	ref := kim.Call("bank__transfer", payment).Held()
	assert.NotEqual(t, ref, lee.Call("bank__transfer", payment).Held())
	c.Apply(`rules: [{name: more, tool: echo, effect: deny}]`)
	c.Run(c.login(employee("pat", "finance")), "approval", "approve", ref).OK(t)
	lee.Resume(ref).Is("denied")
	kim.Resume(ref).Ran()
	balance(lee).Ran()
	row := c.Decided("allowed")[1]
	assert.Equal(t, "agent:assistant lee@example.com [lee@example.com]", fmt.Sprint(row.Caller, " ", row.Person, " ", row.AuthorizedBy))

	// A session outlasts a refresh.
	session := c.Connect(kim.Token, c.mcp, toolserver.Stateful)
	session.Token = c.client(employee("kim", "staff")).Token
	balance(session).Ran()

	// A client that cannot sign in is given a token.
	c.Run(c.Admin, "token", "create", "--agent", "assistant").Fails(t, "--owner")
	c.Run(c.Admin, "token", "create", "--agent", "assistant", "--owner", "alice").Fails(t, "not in staff")
	issued := c.Connect(c.Must("token", "create", "--agent", "assistant", "--owner", "lee@example.com"), "/mcp", toolserver.Stateless)
	balance(issued).Ran()

	// The newest word on a person's groups holds for their older tokens too.
	assert.Contains(t, balance(c.client(employee("lee", "sales"))).Body, "has no agent here")
	assert.Equal(t, http.StatusForbidden, balance(lee).Status)
	assert.Equal(t, http.StatusUnauthorized, balance(issued).Status)
	assert.Equal(t, http.StatusForbidden, balance(c.client(employee("kim"), provider.Claims{"groups": nil})).Status)

	c.Apply(`agents: [{name: second, per_user: staff}]`)
	assert.Contains(t, balance(kim).Body, "/t/"+c.Name+"/a/assistant/mcp")
	kim.Path = "/t/" + c.Name + "/a/assistant/mcp"
	balance(kim).Ran()

	c.Must("user", "disable", "kim@example.com")
	assert.Contains(t, balance(kim).Body, "is disabled")
	c.Must("user", "enable", "kim@example.com")
	assert.Contains(t, balance(kim).Body, "from before its person was disabled")
}

func TestTheOfficialTypeScriptClientsSignInByThemselves(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, harness.Options{Args: []string{"--allow-private=127.0.0.1/32"}})
	c := newCompany(t, d.Default(t), allowAll)
	c.Apply(c.settings("mcp_sign_in: provider"))
	c.provider.Set(func() { c.provider.Person = employee("kim", "staff") })
	client := harness.StartTypeScript(t)
	for i, version := range []string{"sdk", "legacy", "auto"} {
		connected := client.Do("connect", fmt.Sprintf(`{"client":%q,"url":%q}`, version, c.URL+"/mcp"))
		require.True(t, connected.Result.Exists(), connected.Body)
		assert.Equal(t, "120", client.Do("callTool", `{"name":"bank__balance","arguments":{}}`).Ran())
		assert.Equal(t, i+1, c.provider.Asked("authorization_code"))
		assert.Equal(t, "kim@example.com", c.Decided("allowed")[i].Person)
	}
}
