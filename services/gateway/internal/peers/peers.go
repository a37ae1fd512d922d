// Package peers holds the gateway's clients of the other services.
package peers

import (
	"context"
	"fmt"
	"strings"

	"connectrpc.com/connect/v2"

	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1/auditv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/ca/v1/cav1connect"
	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1/identityv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/mock/v1/mockv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1/policyv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1/proxyv1connect"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1/registryv1connect"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1/workflowv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/seal"
	"github.com/sallyport-mcp/sallyport/pkg/wake"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/backlog"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/counters"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/journal"
)

// Peers is the star's spokes.
type Peers struct {
	Identity    identityv1connect.IdentityServiceClient
	Federation  identityv1connect.FederationServiceClient
	Registry    registryv1connect.RegistryServiceClient
	Authority   workflowv1connect.AuthorityServiceClient
	Tickets     workflowv1connect.TicketServiceClient
	Asking      workflowv1connect.AskingServiceClient
	Memory      workflowv1connect.MemoryServiceClient
	Definitions workflowv1connect.DefinitionServiceClient
	Progress    workflowv1connect.ProgressServiceClient
	Mock        mockv1connect.MockServiceClient
	Log         auditv1connect.AuditLogServiceClient
	Channels    auditv1connect.ChannelServiceClient
	Notices     auditv1connect.NoticeServiceClient
	CA          cav1connect.CertificateAuthorityServiceClient
	Policy      policyv1connect.PolicyServiceClient
	Audit       auditv1connect.AuditServiceClient
	// Journal is the way to Audit for records.
	Journal *journal.Journal
	// Bell reaches the gateway's other replicas.
	Bell *wake.Bell
	// Counters are the counts of calls, which the replicas share.
	Counters counters.Redis
	// ValuesKey keys the digests of conversations' values.
	ValuesKey seal.Key
	// Learning holds the values that are being noted after their reply. See conversations.Conversation.NoteLater.
	Learning backlog.Backlog[*commonv1.Values]
	// Proxy is nil in a deployment that has none.
	Proxy proxyv1connect.ProxyServiceClient

	clients  map[string]*connect.Client
	watches  configurationWatches
	renewals renewals
}

// everyCall holds the RPCs that even a call on a cached snapshot makes.
var everyCall = []string{
	cav1connect.CertificateAuthorityServiceProveProcedure,
	policyv1connect.PolicyServiceDecideProcedure,
	auditv1connect.AuditServiceAppendBatchProcedure,
}

// New takes a transport for each service, by the service's name. Only the proxy may be left out.
func New(transports map[string]connect.Transport, bell *wake.Bell) *Peers {
	clients := map[string]*connect.Client{}
	for name, transport := range transports {
		clients[name] = rpc.NewClient(rpc.Direct(transport, everyCall...))
	}
	p := &Peers{
		Identity:    identityv1connect.NewIdentityServiceClient(clients["identity"]),
		Federation:  identityv1connect.NewFederationServiceClient(clients["identity"]),
		Registry:    registryv1connect.NewRegistryServiceClient(clients["registry"]),
		Authority:   workflowv1connect.NewAuthorityServiceClient(clients["workflow"]),
		Tickets:     workflowv1connect.NewTicketServiceClient(clients["workflow"]),
		Definitions: workflowv1connect.NewDefinitionServiceClient(clients["workflow"]),
		Progress:    workflowv1connect.NewProgressServiceClient(clients["workflow"]),
		Mock:        mockv1connect.NewMockServiceClient(clients["mock"]),
		Channels:    auditv1connect.NewChannelServiceClient(clients["audit"]),
		Notices:     auditv1connect.NewNoticeServiceClient(clients["audit"]),
		Log:         auditv1connect.NewAuditLogServiceClient(clients["audit"]),
		CA:          cav1connect.NewCertificateAuthorityServiceClient(clients["ca"]),
		Policy:      policyv1connect.NewPolicyServiceClient(clients["policy"]),
		Audit:       auditv1connect.NewAuditServiceClient(clients["audit"]),
		Asking:      workflowv1connect.NewAskingServiceClient(clients["workflow"]),
		Memory:      workflowv1connect.NewMemoryServiceClient(clients["workflow"]),
		Bell:        bell,
		clients:     clients,
	}
	p.Journal = journal.New(p.Audit)
	if client := clients["proxy"]; client != nil {
		p.Proxy = proxyv1connect.NewProxyServiceClient(client)
	}
	return p
}

// Client returns the client of a service, or nil if there is no such peer.
func (p *Peers) Client(service string) *connect.Client { return p.clients[service] }

// ErrNoProxy is the error for whatever needs the proxy where there is none.
var ErrNoProxy = connect.NewError(connect.CodeFailedPrecondition,
	"Sallyport was started with --no-proxy, so it launches and dials no server")

// ErrNoToken is the error for a request without a bearer token.
var ErrNoToken = connect.NewError(connect.CodeUnauthenticated, "send a token in the header Authorization: Bearer TOKEN")

// Identify returns a context that acts for whomever an Authorization header stands for.
func (p *Peers) Identify(ctx context.Context, authorization string) (context.Context, error) {
	return p.identify(ctx, authorization, false)
}

// IdentifyOrCode is Identify for the requests with which a broker connects.
func (p *Peers) IdentifyOrCode(ctx context.Context, authorization string) (context.Context, error) {
	return p.identify(ctx, authorization, true)
}

func (p *Peers) identify(ctx context.Context, credential string, orCode bool) (context.Context, error) {
	authorization, resource := Place(credential)
	scheme, token, _ := strings.Cut(authorization, " ")
	token = strings.TrimSpace(token)
	if !strings.EqualFold(scheme, "Bearer") || token == "" {
		return nil, ErrNoToken
	}
	res, err := p.Identity.Authenticate(ctx, &identityv1.AuthenticateRequest{Token: []byte(token), Resource: resource, OrCode: orCode})
	if err != nil {
		return nil, err
	}
	res.Caller.TokenExpiresAt = res.ExpiresAt
	p.renewals.note(res.Caller, credential)
	return rpc.WithCaller(ctx, res.Caller), nil
}

// Tools returns every page of a list of pinned tools.
func (p *Peers) Tools(ctx context.Context, req *registryv1.ListToolsRequest) (tools []*registryv1.Tool, err error) {
	for {
		page, err := p.Registry.ListTools(ctx, req)
		tools = append(tools, page.GetTools()...)
		if err != nil || page.NextPageToken == "" {
			return tools, err
		}
		req.PageToken = page.NextPageToken
	}
}

// Voters returns those who voted on some approvals and are still active, with the groups that they hold now.
func (p *Peers) Voters(ctx context.Context, approvals ...*workflowv1.Approval) ([]*identityv1.User, error) {
	req := &identityv1.GetUsersRequest{}
	for _, approval := range approvals {
		for _, vote := range approval.Votes {
			req.Names = append(req.Names, vote.User)
		}
	}
	if len(req.Names) == 0 {
		return nil, nil
	}
	res, err := p.Identity.GetUsers(ctx, req)
	if err != nil {
		return nil, fmt.Errorf("reading the voters: %w", err)
	}
	return res.Users, nil
}
