// Package terms holds the fixed words that the API, the database and the audit log share.
package terms

// Kinds of caller.
const (
	User    = "user"
	Agent   = "agent"
	Run     = "run"
	Service = "service"
)

// A broker's token makes its holder an agent with one server. A code is good only for getting such a token.
const (
	Broker = "broker"
	Code   = "code"
)

// PermitKey is the member of a result's _meta that tells a broker to run the call.
const PermitKey = "sallyport/permit"

// RelayHeader marks a request that a broker passes on from a client on standard streams, which has no Mcp-Param headers to send.
const RelayHeader = "Sallyport-Relayed"

// Roles of a user.
const (
	Admin   = "admin"
	Member  = "member"
	Auditor = "auditor"
)

// Origins of a token. All but Issued make a user's token a session.
const (
	Issued     = "issued"
	ByLink     = "link"
	ByPassword = "password"
	BySignOn   = "sign-on"
	// ByOAuth is an agent's token for which an MCP client has signed in.
	ByOAuth = "oauth"
	// SelfService is a code that a member has made, or the broker's token from one. It pins nothing.
	SelfService = "self-service"
)

// AccessTokenPrefix starts the access token of a client that has signed in at Sallyport.
const AccessTokenPrefix = "sallyport_access_"

// SignInLink is a one-time link between Sallyport's address and the code.
const SignInLink = "/sign-in/link?code="

// Admins is the group that every admin holds. No configured group can have this name.
const Admins = "role:admin"

// DefaultTenant is the first tenant. Its admins are the deployment's operators.
const DefaultTenant = "default"

// System stands in the audit log where nobody acted, as when a deadline passes.
const System = "system"

// Effects of a rule.
const (
	Allow         = "allow"
	NeedsApproval = "needs_approval"
	Deny          = "deny"
)

// Decisions on a call. Denied is also a state of an approval.
const (
	Allowed = "allowed"
	Denied  = "denied"
	Held    = "held"
)

// Kinds of approval: for one call, for the list of calls that some tasks make, or for further calls like a ticket's.
const (
	Ticket       = "ticket"
	TaskApproval = "task"
	Remembered   = "remembered"
)

// States of a task or a run, beside Pending and Failed.
const (
	InProgress = "in_progress"
	Completed  = "completed"
	Skipped    = "skipped"
	Cancelled  = "cancelled"
)

// DecisionKey is the member of a result's _meta that says why a call did not run.
const DecisionKey = "sallyport/decision"

// Mocked is the outcome of a call that a mock answered.
const Mocked = "mocked"

// States of an approval.
const (
	Pending         = "pending"
	Approved        = "approved"
	Executing       = "executing"
	Executed        = "executed"
	Expired         = "expired"
	Revoked         = "revoked"
	ExecutionFailed = "execution_failed"
)

// Failed is the outcome of an allowed call that got no reply.
const Failed = "failed"

// Kinds of authority.
const (
	Owner     = "owner"
	Initiator = "initiator"
	Approver  = "approver"
)

// Kinds of audit record.
const (
	KindCall     = "call"
	KindOutcome  = "outcome"
	KindQuestion = "question"
	KindVote     = "vote"
	KindApproval = "approval"
	KindGrant    = "grant"
	KindRun      = "run"
	KindToken    = "token"
	// KindConversation is a mark, a clearing, or the person's words.
	KindConversation = "conversation"
	KindPause        = "pause"
	KindConfig       = "config"
	KindAudit        = "audit"
)

// Drift is the event that people are told of beside KindApproval and KindQuestion.
const Drift = "drift"

// What a change did.
const (
	Created = "created"
	Updated = "updated"
	Removed = "removed"
	Drifted = "drifted"
	// Extended is a server's adding tools within a session.
	Extended = "extended"
)

// ChangedInSession is a change to a tool that a running session has shown, and a fresh one does not.
const ChangedInSession = "changed in a session"

// Policies of the chain, and the check of the arguments that comes before it.
const (
	PolicyArguments    = "arguments"
	PolicyBinding      = "binding"
	PolicyPause        = "pause"
	PolicyReach        = "reach"
	PolicyCertificate  = "certificate"
	PolicyApprovedCall = "approved_call"
	PolicySchema       = "schema"
	PolicyRules        = "rules"
)

// StatelessRevision is the first MCP revision with no handshake and no sessions. Revisions compare as strings.
const StatelessRevision = "2026-07-28"

// Shadow is the mode of a rule that is recorded and not enforced.
const Shadow = "shadow"

// ResumeTool is the built-in tool that comes back for a held or a parked call.
const ResumeTool = "sallyport__resume"
