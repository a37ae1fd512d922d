package e2e_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/provider"
	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
)

// visitor signs a person on to the console.
func (c company) visitor(person provider.Claims) *harness.Visitor {
	c.provider.Set(func() { c.provider.Person = person })
	v := c.Stranger()
	done := v.FollowElsewhere(v.Get("/sign-on/" + c.Name))
	require.Equal(c.t, http.StatusSeeOther, done.Status, done.Body)
	return v
}

// The settings are those of the recipes in docs/sign-on.md.
func TestEachProvidersPeopleUseTheConsoleTheCommandLineAndAClient(t *testing.T) {
	t.Parallel()
	const group = "5b1e2c9a-7c1d-4f0e-9a51-0c2b6d1f8e33"
	for name, habit := range map[string]struct {
		habits   provider.Habits
		settings string
		person   provider.Claims
	}{
		"Okta": {provider.Okta, "scopes: [email, profile, groups]", provider.Claims{"sub": "00u1", "email": "Sean.O'Brien@example.com", "groups": []string{"Everyone", "staff"}}},
		"Entra": {provider.Entra, "user_claim: preferred_username, subject_claim: oid, rename_groups: {" + group + ": staff}",
			provider.Claims{"sub": "pairwise", "oid": "1", "preferred_username": "sean.o'brien@example.com", "groups": []string{group}}},
		"Google":   {provider.Google, "groups_claim: hd, rename_groups: {example.com: staff}, member_groups: staff", provider.Claims{"sub": "1", "email": "sean.o'brien@example.com", "hd": "example.com"}},
		"Keycloak": {provider.Keycloak, "rename_groups: {/staff: staff}", provider.Claims{"sub": "1", "email": "sean.o'brien@example.com", "groups": []string{"/staff"}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := companyWith(t, harness.NewTenant(t), allowAll, habit.habits)
			c.Apply(c.settings(habit.settings))
			assert.Contains(t, c.whoIs(c.login(habit.person)), "sean.o'brien@example.com member")
			app := c.App("Notes")
			tokens := app.Refresh(app.SignIn(c.visitor(habit.person), "assistant"))
			balance(app.With(tokens)).Ran()
			assert.Equal(t, "sean.o'brien@example.com", c.Decided("allowed")[0].Person)
			assert.Contains(t, c.Visitor("admin").Get("/people/sean.o'brien@example.com/edit").Body, "sean.o&#39;brien")

			c.Must("user", "disable", "sean.o'brien@example.com")
			assert.Equal(t, http.StatusUnauthorized, balance(app.With(tokens)).Status)
		})
	}
}

func TestGroupsThatCannotBeReadAreNamedAsTheCause(t *testing.T) {
	t.Parallel()
	c := newCompany(t, harness.NewTenant(t), allowAll)
	c.Apply(c.settings("member_groups: staff"))
	c.refuses(employee("kim", "/staff"), "rename_groups: /staff")
	c.refuses(provider.Claims{"sub": "1", "email": "kim@example.com", "_claim_names": provider.Claims{"groups": "src1"},
		"_claim_sources": provider.Claims{"src1": provider.Claims{"endpoint": c.provider.URL + "/groups"}}}, "too many groups")
}

func TestOktasAndEntrasOwnAccessTokensCanBeAccepted(t *testing.T) {
	t.Parallel()
	c := newCompany(t, harness.NewTenant(t), allowAll)
	kim := employee("kim", "staff")
	c.login(kim)
	okta := provider.Claims{"sub": "kim@example.com", "uid": kim["sub"]}
	assert.Contains(t, balance(c.client(kim, okta)).Body, "belongs to another account")
	c.Apply(c.settings("mcp_subject_claim: uid"))
	balance(c.client(kim, okta)).Ran()

	c.Apply(c.settings("mcp_audience: sallyport"))
	balance(c.client(kim, provider.Claims{"aud": "sallyport", "scp": "mcp"})).Ran()
	assert.Contains(t, balance(c.client(kim, provider.Claims{"aud": "sallyport"})).Body, "it is an ID token")
	issuer := func() string {
		return gjson.Get(harness.Get(t, c.URL+"/.well-known/oauth-protected-resource"+c.mcp).Body, "authorization_servers.0").Str
	}
	assert.Equal(t, c.provider.URL, issuer())
	c.Apply(c.settings("mcp_audience: sallyport, mcp_sign_in: sallyport"))
	assert.Equal(t, c.URL, issuer())
}

func TestAnotherProviderEndsTheClientsThatTheFirstLetIn(t *testing.T) {
	t.Parallel()
	c := newCompany(t, harness.NewTenant(t), allowAll)
	c.Apply(`users: [{name: kim@example.com, groups: [staff]}]`)
	app := c.App("Notes")
	kim := c.visitor(employee("kim"))
	assert.Contains(t, kim.Get(app.Page()).Body, "lasts 7d")
	client := app.With(app.SignIn(kim, "assistant"))
	balance(client).Ran()
	c.provider = provider.Start(t)
	c.Apply(c.settings(""))
	assert.Equal(t, http.StatusUnauthorized, balance(client).Status)
}

func TestAServersLoginBearsWithTheHabitsOfRealIssuers(t *testing.T) {
	t.Parallel()
	g := guardedScene(t, harness.NewTenant(t))
	serve := func(overrides map[string]any) {
		g.bank.Serve(g.provider.Protect(toolserver.New(toolserver.Stateless, g.bank.Dir), overrides))
	}

	// Google's issuer is named with a slash at its end, and GitHub's URL has one that its metadata lacks.
	serve(map[string]any{"authorization_servers": []string{g.provider.URL + "/"}})
	g.bank.URL += "/"
	g.define("params: {access_type: offline}").OK(t)
	g.Command(g.Admin, "server", "login", "bank").RunWithBrowser(t, func(page string) {
		asked, err := url.Parse(page)
		require.NoError(t, err)
		assert.Equal(t, "offline", asked.Query().Get("access_type"))
		harness.Get(t, page)
	}).OK(t)
	g.pay().Ran()
	g.define("params: {state: fixed}").Fails(t, "sets this parameter itself")

	// Atlassian's metadata names another issuer, and it calls a dead refresh token an unauthorized client.
	other := strings.Replace(g.provider.URL, "127.0.0.1", "localhost", 1) + "/edge"
	g.provider.Set(func() { g.provider.Metadata, g.provider.Habits = map[string]any{"issuer": other}, provider.Atlassian })
	serve(nil)
	g.define("").OK(t)
	g.login().Fails(t, other, "issuer under oauth")
	g.define(fmt.Sprintf("issuer: %q", other)).OK(t)
	g.login().OK(t)
	g.pay().Ran()
	g.provider.RevokeAccess()
	g.provider.RevokeRefresh()
	g.pay()
	g.pay().Is("denied", "has lapsed")
}
