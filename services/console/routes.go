package console

import "github.com/sallyport-mcp/sallyport/pkg/terms"

// openRoutes need no session.
var openRoutes = map[string]handler{
	"/":                  notFound,
	"GET /sign-in":       signInPage,
	"POST /sign-in":      signInByPassword,
	"GET /sign-in/link":  linkPage,
	"POST /sign-in/link": signInByLink,
	"GET /session":       checkSession,
	"POST /resume":       resume,

	"GET /sign-on/{tenant}":          startSignOn,
	"GET /sign-on/{tenant}/callback": finishSignOn,
}

// routes need a session. What its person may see and do is the API's to say.
var routes = map[string]handler{
	"POST /sign-out": signOut,
	"GET /account":   accountPage,
	"POST /account":  setPassword,

	"GET /{$}":                    inboxPage,
	"GET /events":                 events,
	"GET /inbox/queue":            inboxQueue,
	"GET /inbox/count":            inboxCount,
	"GET /approvals":              historyPage,
	"GET /approvals/{ref}":        approvalPage,
	"GET /approvals/{ref}/status": approvalStatus,
	"POST /approvals/{ref}":       decide,
	"GET /remembered":             rememberedPage,
	"GET /questions/{id}":         questionPage,
	"GET /questions/{id}/status":  questionStatus,
	"POST /questions/{id}":        answerQuestion,
	"GET /upgrades/{name}":        upgradePage,
	"POST /upgrades/{name}":       acceptUpgrade,

	"GET /runs":                  runsPage,
	"GET /runs/{id}":             runPage("Tasks", tasksTab),
	"GET /runs/{id}/invocations": runPage("Tool Invocations", invocationsTab),
	"GET /runs/{id}/transcript":  runPage("Transcript", transcriptTab),
	"POST /runs/{id}/cancel":     cancelRun,

	"GET /conversations":              conversationsPage,
	"GET /conversations/{ref}":        conversationPage,
	"POST /conversations/{ref}/clear": clearConversation,

	"GET /servers":                serversPage,
	"GET /servers/{name}":         serverPage,
	"/new/server":                 editServer,
	"/servers/{name}/edit":        editServer,
	"POST /servers/{name}/check":  checkServer,
	"POST /servers/{name}/pin":    pinServer,
	"POST /servers/{name}/enroll": enroll,
	"POST /test-script":           testScript,
	"POST /remove/server":         remove("server", "/servers"),

	"GET /rules":                 rulesPage,
	"GET /labels":                labelsPage,
	"/explain":                   explainPage,
	"/new/rule":                  editRule,
	"/rules/{name}/edit":         editRule,
	"POST /rules/{name}/confirm": confirmRule,
	"POST /remove/rule":          remove("rule", "/rules"),

	"GET /audit":        auditPage,
	"GET /audit/export": exportLog,
	"GET /audit/{id}":   storyPage,
	"GET /certificates": certificatesPage,

	"GET /people":                 peoplePage,
	"GET /groups":                 groupsPage,
	"/new/user":                   editUser,
	"/people/{name}/edit":         editUser,
	"POST /people/{name}/link":    createLink,
	"POST /people/{name}/disable": disableUser,
	"POST /people/{name}/enable":  enableUser,
	"POST /remove/user":           remove(terms.User, "/people"),

	"GET /agents":         agentsPage,
	"/new/agent":          editAgent,
	"/agents/{name}/edit": editAgent,
	"POST /remove/agent":  remove(terms.Agent, "/agents"),

	"GET /oauth/authorize":  consentPage,
	"POST /oauth/authorize": answerConsent,

	"GET /logins":                          loginsPage,
	"GET /logins/{name}":                   loginPage,
	"POST /logins/{name}":                  logIn,
	"POST /logins/{name}/end":              logOut,
	"GET /logins/{tenant}/{name}/callback": finishLogin,

	"GET /pause":    pausePage,
	"POST /pause":   pause,
	"POST /unpause": unpause,

	"GET /tokens":              tokensPage,
	"POST /tokens":             createToken,
	"POST /tokens/{id}/revoke": revokeToken,
	"GET /secrets":             secretsPage,
	"POST /secrets":            setSecret,
	"POST /remove/secret":      remove("secret", "/secrets"),
}
