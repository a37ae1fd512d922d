package e2e_test

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/provider"
	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
)

// personal is an office with two servers that are declared per_user: hub takes a login, and the sandboxed notes a key.
type personal struct {
	scene
	t      *testing.T
	issuer *provider.Provider
	hub    *harness.Fixture
}

const personalServers = `
servers:
  - {<hub>, oauth: {}, per_user: true}
  - {<notes>, env: {NOTES_KEY: "${secret:own/key}"}, per_user: true, spare: true}
`

func newPersonal(t *testing.T) personal {
	p := personal{scene: newScene(t, allowAll), t: t, issuer: provider.Start(t)}
	p.hub = p.Remote("hub", toolserver.Stateless)
	p.hub.Serve(p.issuer.Protect(toolserver.New(toolserver.Stateless, p.hub.Dir), nil))
	p.Launched("notes", toolserver.Stateless)
	assert.Contains(t, p.TryApply(personalServers+`agents: [{name: assistant, per_user: finance, servers: [hub, notes]}]`).Stderr, "their own login")
	assert.Contains(t, p.logIn("admin").OK(t), "pinned")
	assert.Contains(t, p.giveKey("admin").OK(t), "pinned")
	return p
}

func (p personal) atIssuer(person string) {
	p.issuer.Set(func() { p.issuer.Person = provider.Claims{"sub": person} })
}

func (p personal) logIn(person string) harness.Output {
	p.atIssuer(person)
	return p.Command(p.User(person), "server", "login", "hub").RunWithBrowser(p.t, func(page string) { harness.Get(p.t, page) })
}

func (p personal) giveKey(person string) harness.Output {
	command := p.Command(p.User(person), "server", "login", "notes")
	command.Stdin = "key-of-" + person + "\r\n"
	return command.Run(p.t)
}

// follow has a person open the link that their agent was given, and log in at the issuer.
func (p personal) follow(v *harness.Visitor, person, link string) {
	p.atIssuer(person)
	done := v.FollowElsewhere(v.Post(strings.TrimPrefix(link, p.URL), "csrf", v.FormKey()))
	require.Equal(p.t, "/logins", done.Header.Get("Location"), done.Body)
}

// account returns whose access token a call brought.
func account(t *testing.T, call toolserver.Request) string {
	signed, err := jose.ParseSignedCompact(strings.TrimPrefix(call.Header.Get("Authorization"), "Bearer "), []jose.SignatureAlgorithm{jose.ES256})
	require.NoError(t, err)
	return gjson.GetBytes(signed.UnsafePayloadWithoutVerification(), "sub").Str
}

func TestTheFirstCallGivesALinkThatOnlyItsPersonCanFinish(t *testing.T) {
	t.Parallel()
	p := newPersonal(t)
	agent, alice, bob := p.assistantOf("alice"), p.Visitor("alice"), p.Visitor("bob")
	link := agent.Call("hub__balance", `{}`).Is("denied", "own login of alice", p.URL+"/logins/hub").Decision("url")
	page := strings.TrimPrefix(link, p.URL)
	assert.Contains(t, p.Stranger().Get(page).Header.Get("Location"), "/sign-in?")
	assert.Equal(t, http.StatusForbidden, bob.Get(page).Status)
	assert.Equal(t, http.StatusForbidden, bob.Post(page, "csrf", bob.FormKey()).Status)
	assert.Equal(t, http.StatusForbidden, newScene(t, allowAll).Visitor("alice").Get(page).Status, "her namesake in another tenant")

	// Bob sends her the issuer's page of his own attempt, so that her account would become his login.
	his := bob.Post("/logins/hub", "csrf", bob.FormKey())
	alice.Post(page, "csrf", alice.FormKey())
	assert.Contains(t, alice.FollowElsewhere(his).Body, "another attempt")

	p.follow(alice, "alice", link)
	agent.Call("hub__balance", `{}`).Ran()
	assert.Equal(t, "alice", account(t, p.hub.OnlyCall()))
	p.assistantOf("bob").Call("hub__balance", `{}`).Is("denied", "own login of bob")

	link = agent.Call("notes__environment", `{}`).Is("denied").Decision("url")
	assert.Contains(t, alice.Submit(strings.TrimPrefix(link, p.URL), "key", "key", "value", "typed-by-alice").Body, "You are logged in")
	assert.Contains(t, agent.Call("notes__environment", `{}`).Ran(), "NOTES_KEY=typed-by-alice")
	assert.NotContains(t, p.Logs()+fmt.Sprint(p.Audit("")), "typed-by-alice")

	p.issuer.RevokeAccess()
	p.issuer.RevokeRefresh()
	agent.Call("hub__balance", `{}`)
	agent.Call("hub__balance", `{}`).Is("denied", "/logins/hub")
	assert.Regexp(t, `hub +alice +oauth +lapsed`, p.Must("server", "logins"))
	assert.Empty(t, p.Run(p.User("bob"), "server", "logins", "--json").OK(t))
	p.Run(p.User("bob"), "server", "logout", "notes", "--user", "alice").Fails(t, "only an admin")
	p.Run(p.User("bob"), "server", "logout", "bank").Fails(t, "for admins")
	p.Run(p.User("alice"), "server", "logout", "notes").OK(t)
	agent.Call("notes__environment", `{}`).Is("denied", "/logins/notes")
}

func TestAClientThatOpensLinksGoesOnOnceItsPersonHasLoggedIn(t *testing.T) {
	t.Parallel()
	p := newPersonal(t)
	for person, revision := range map[string]string{"alice": toolserver.Stateless, "bob": toolserver.Stateful} {
		v := p.Visitor(person)
		client := p.SDK(p.assistantOf(person).Token, "/mcp", revision, opening(func(link string) { p.follow(v, person, link) }))
		client.Call("hub__balance", `{}`).Ran()
	}
}

func TestTwoPeopleNeverMeetEachOthersCredentials(t *testing.T) {
	t.Parallel()
	p := newPersonal(t)
	agents := map[string]*harness.Client{}
	for _, person := range []string{"alice", "bob"} {
		p.logIn(person).OK(t)
		p.giveKey(person).OK(t)
		agents[person] = p.assistantOf(person)
		agents[person].Call("notes__write_file", `{"path":"$HOME/whose","text":"`+person+`"}`).Ran()
	}
	type call struct {
		person, tool, arguments string
		flight                  *harness.Flight
	}
	var calls []call
	for i := range *together {
		person := []string{"alice", "bob"}[i%2]
		for tool, arguments := range map[string]string{
			"hub__echo": `{"person":"` + person + `"}`, "notes__shell": `{"script":"echo $NOTES_KEY $(cat ~/whose) $(ls ~/..)"}`,
		} {
			calls = append(calls, call{person, tool, arguments, agents[person].Go(agents[person].ToolCall(tool, arguments))})
		}
	}
	for _, each := range calls {
		reply := each.flight.Wait()
		if strings.Contains(reply.Text(), "no sandbox came free") {
			reply = agents[each.person].Call(each.tool, each.arguments)
		}
		if said := reply.Ran(); each.tool == "notes__shell" {
			require.Regexp(t, "^key-of-"+each.person+" "+each.person+` \S*\n$`, said)
		}
	}
	require.Len(t, p.hub.Calls(), *together)
	for _, received := range p.hub.Calls() {
		require.Equal(t, received.Arg("person").Str, account(t, received))
	}
	// Each now has a spare waiting.
	for range 3 {
		for person, agent := range agents {
			assert.Equal(t, "key-of-"+person+"\n", agent.Call("notes__shell", `{"script":"echo $NOTES_KEY"}`).Ran())
		}
	}
}

func TestDisablingAPersonEndsTheirLoginsAtTheIssuerTooAndTheirHomes(t *testing.T) {
	t.Parallel()
	p := newPersonal(t)
	homes := func() []string {
		found, _ := filepath.Glob(filepath.Join(p.Data, "homes", p.Name, "notes*", "whose")) // the pattern is sound
		return found
	}
	for _, person := range []string{"alice", "bob"} {
		p.logIn(person).OK(t)
		p.giveKey(person).OK(t)
		p.assistantOf(person).Call("notes__write_file", `{"path":"$HOME/whose","text":"`+person+`"}`).Ran()
	}
	require.Len(t, homes(), 2)
	assert.Contains(t, p.Must("user", "disable", "alice", "--dry-run"), "the login of alice to hub")
	assert.Empty(t, p.issuer.Revoked())
	p.Must("user", "disable", "alice")
	assert.Equal(t, []string{"alice"}, p.issuer.Revoked())
	assert.Len(t, homes(), 1)
	p.Must("user", "enable", "alice")
	p.assistantOf("alice").Call("hub__balance", `{}`).Is("denied", "own login")

	p.issuer.Set(func() { p.issuer.Down = true })
	assert.Contains(t, p.Run(p.Admin, "user", "remove", "bob").Stderr, "was not revoked at its issuer")
	p.Apply(`users: [{name: bob, groups: [finance]}]`)
	p.assistantOf("bob").Call("notes__balance", `{}`).Is("denied", "own login")
	assert.Empty(t, homes())
	assert.Equal(t, []string{"admin", "admin"}, harness.Column(p.List("server", "logins"), "person"))
}

func TestAPersonsOwnToolsAreNoDriftAndTheirKeyGoesOnlyWhereItWasMeant(t *testing.T) {
	t.Parallel()
	s := office(t, allowAll)
	s.Remote("bank", toolserver.Stateless).Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		server := toolserver.New(toolserver.Stateless, s.bank.Dir)
		if r.Header.Get("X-Key") == "reader" {
			server.Tools = server.Tools[2:4]
		}
		server.ServeHTTP(w, r)
	}))
	const keyed = `servers: [{<bank>, per_user: true, headers: {X-Key: "${secret:own/key}"}}]`
	s.Apply(keyed)
	s.Visitor("alice").Submit("/logins/bank", "key", "key", "value", "reader")
	alice := s.assistantOf("alice")
	balance(alice).Ran()
	assert.Equal(t, "pinned", s.List("server", "list")[0].Get("state").Str)

	moved := s.Remote("bank", toolserver.Stateless)
	assert.Contains(t, s.Apply(keyed), "each person's own login")
	balance(alice).Is("denied", "own login")
	assert.Len(t, moved.Calls(), 1, "the two share a journal, and the second has had no call")

	for server, words := range map[string]string{
		`<bank>, per_user: true`: "takes either oauth", `<bank>, headers: {X-Key: "${secret:own/key}"}`: "per_user: true",
		`name: odd, per_user: true, url: "https://example.com/${secret:own/key}"`: "only into env or headers",
	} {
		s.TryApply(`servers: [{`+server+`}]`).Fails(t, words)
	}
}

var together = flag.Int("together", 100, "how many calls to each server two people make at once; 1000 takes a minute")

// opening returns the options of a client that opens each link which it is shown.
func opening(open func(link string)) mcp.ClientOptions {
	return mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{URL: &mcp.URLElicitationCapabilities{}}},
		ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			open(req.Params.URL)
			return &mcp.ElicitResult{Action: "accept"}, nil
		},
	}
}
