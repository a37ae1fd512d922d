package authserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
)

// request is an authorization request that has been checked. Scopes mean nothing here: the rules judge each call.
type request struct {
	client
	redirect, state, challenge string
	resource                   resource
}

// resource is an MCP endpoint, with what its URL names. Each part may be empty.
type resource struct{ url, tenant, agent, server string }

var (
	endpointPath = regexp.MustCompile(`^(?:/t/([^/]+)(?:/a/([^/]+))?)?/mcp(?:/([^/?#]+))?$`)
	s256         = regexp.MustCompile(`^[A-Za-z0-9_-]{43}$`)
)

// readResource takes the deployment's own URL, like none, for any of its endpoints (RFC 8707).
func (s Server) readResource(given string) (resource, error) {
	given = strings.TrimSuffix(given, "/")
	if given == "" || given == s.Issuer {
		return resource{}, nil
	}
	path, own := strings.CutPrefix(given, s.Issuer)
	parts := endpointPath.FindStringSubmatch(path)
	if !own || parts == nil {
		return resource{}, fmt.Errorf("the resource is no MCP endpoint of this Sallyport, such as %s/mcp", s.Issuer)
	}
	return resource{given, parts[1], parts[2], parts[3]}, nil
}

func (s Server) readRequest(ctx context.Context, rawQuery string) (asked request, err error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil || query.Get("client_id") == "" {
		return asked, errors.New("it names no client_id")
	}
	for name, values := range query {
		if len(values) > 1 {
			return asked, fmt.Errorf("it gives %s twice", printable.Short(name, 40))
		}
	}
	asked = request{redirect: query.Get("redirect_uri"), state: query.Get("state"), challenge: query.Get("code_challenge")}
	asked.client, err = s.findClient(ctx, query.Get("client_id"))
	if err != nil {
		return asked, err
	}
	switch {
	case checkRedirect(asked.redirect) != nil || op.ValidateAuthReqRedirectURI(asked.client, asked.redirect, oidc.ResponseTypeCode) != nil:
		return asked, errors.New("its redirect_uri is not one that the client has registered")
	case op.ValidateAuthReqResponseType(asked.client, oidc.ResponseType(query.Get("response_type"))) != nil:
		return asked, errors.New("its response_type must be code")
	case query.Get("code_challenge_method") != string(oidc.CodeChallengeMethodS256) || !s256.MatchString(asked.challenge):
		return asked, errors.New("it needs PKCE, with a code_challenge and the code_challenge_method S256")
	}
	asked.resource, err = s.readResource(query.Get("resource"))
	return asked, err
}

// check returns a request with the agents that the caller may give it. A fault is shown to the person, and sent to no redirect URI:
// anybody can register one.
func (s Server) check(ctx context.Context, rawQuery string) (request, *identityv1.ListOfferedAgentsResponse, error) {
	asked, err := s.readRequest(ctx, rawQuery)
	if err != nil {
		return asked, nil, connect.Errorf(connect.CodeInvalidArgument, "the client's request is refused: %s", err)
	}
	at := asked.resource
	if cmp.Or(at.tenant, rpc.Tenant(ctx)) != rpc.Tenant(ctx) {
		return asked, nil, connect.Errorf(connect.CodePermissionDenied,
			"the client asks for the tenant %s, and you are signed in to %s; sign out, and start again", at.tenant, rpc.Tenant(ctx))
	}
	offered, err := s.Tokens.ListOfferedAgents(ctx, &identityv1.ListOfferedAgentsRequest{})
	if err != nil {
		return asked, nil, err
	}
	offered.Agents = slices.DeleteFunc(offered.Agents, func(agent *identityv1.OfferedAgent) bool {
		return at.agent != "" && agent.Name != at.agent || at.server != "" && !slices.Contains(agent.Servers, at.server)
	})
	return asked, offered, nil
}

// destination is where the code goes, as a person can judge it.
func (r request) destination() (shown string, local bool) {
	address, loopback := op.HTTPLoopbackOrLocalhost(r.redirect)
	if address == nil {
		scheme, _, _ := strings.Cut(r.redirect, ":")
		return scheme + ":", true
	}
	return address.Host, loopback
}

// ReadConsent stores nothing.
func (s Server) ReadConsent(ctx context.Context, req *gatewayv1.ReadConsentRequest) (*gatewayv1.ReadConsentResponse, error) {
	asked, offered, err := s.check(ctx, req.Query)
	if err != nil {
		return nil, err
	}
	res := &gatewayv1.ReadConsentResponse{
		ClientName: asked.name(), Publisher: asked.publisher, Agents: offered.Agents, Server: asked.resource.server, Lifetime: offered.Lifetime,
	}
	res.Destination, res.Local = asked.destination()
	return res, nil
}

// answer is what the browser takes back to the client.
type answer struct {
	Code   string `schema:"code,omitempty"`
	Error  string `schema:"error,omitempty"`
	State  string `schema:"state,omitempty"`
	Issuer string `schema:"iss"`
}

// AnswerConsent checks the request again, since the page has only carried it.
func (s Server) AnswerConsent(ctx context.Context, req *gatewayv1.AnswerConsentRequest) (*gatewayv1.AnswerConsentResponse, error) {
	asked, offered, err := s.check(ctx, req.Query)
	if err != nil {
		return nil, err
	}
	answered := answer{State: asked.state, Issuer: s.Issuer}
	switch {
	case req.Agent == "":
		answered.Error = "access_denied"
	case !slices.ContainsFunc(offered.Agents, func(agent *identityv1.OfferedAgent) bool { return agent.Name == req.Agent }):
		return nil, connect.Errorf(connect.CodePermissionDenied, "you have no agent named %q for this client", printable.Short(req.Agent, 64))
	default:
		destination, _ := asked.destination()
		res, err := s.Tokens.Authorize(ctx, &identityv1.AuthorizeRequest{
			Agent: req.Agent, ClientId: asked.id, Client: asked.name() + " (" + printable.Short(cmp.Or(asked.publisher, destination), 260) + ")",
			Resource: asked.resource.url, RedirectUri: asked.redirect, Challenge: asked.challenge,
		})
		if err != nil {
			return nil, err
		}
		answered.Code = res.Code
	}
	back, err := op.AuthResponseURL(asked.redirect, oidc.ResponseTypeCode, oidc.ResponseModeQuery, answered, oidc.NewEncoder())
	return &gatewayv1.AnswerConsentResponse{Url: back}, err
}
