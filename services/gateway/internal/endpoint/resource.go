package endpoint

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/peers"
)

// MetadataPath comes before an endpoint's path to give that of its metadata (RFC 9728).
const MetadataPath = "/.well-known/oauth-protected-resource"

// Patterns returns the paths of the endpoint. The tenant and the agent in them matter only to a client that signs in:
// a token that was issued names both.
func Patterns() (patterns []string) {
	for _, prefix := range []string{"", "/t/{tenant}", "/t/{tenant}/a/{agent}"} {
		for _, path := range []string{"/mcp", "/mcp/{$}", "/mcp/{server}", "/mcp/{server}/{$}"} {
			patterns = append(patterns, prefix+path)
		}
	}
	return patterns
}

// resource returns what a request's path is as an OAuth resource. A token is good there if it is for that URL or a wider one.
func (e *Endpoint) resource(r *http.Request) *identityv1.Resource {
	tenant, agent := printable.Line(r.PathValue("tenant")), printable.Line(r.PathValue("agent"))
	at := &identityv1.Resource{Tenant: cmp.Or(tenant, terms.DefaultTenant), Agent: agent}
	paths := []string{strings.TrimPrefix(r.URL.EscapedPath(), MetadataPath)}
	if agent != "" {
		paths = append(paths, "/t/"+tenant+"/a/"+agent+"/mcp")
	}
	paths = append(paths, "/t/"+at.Tenant+"/mcp")
	if at.Tenant == terms.DefaultTenant {
		paths = append(paths, "/mcp")
	}
	for _, path := range paths {
		at.Audiences = append(at.Audiences, e.Pipeline.PublicURL+path)
	}
	return at
}

// credential returns a request's Authorization header and, if that holds an access token, where it is shown.
func (e *Endpoint) credential(r *http.Request) string {
	authorization := r.Header.Get("Authorization")
	// A provider's is a JWT, which has two dots.
	if strings.Count(authorization, ".") != 2 && !strings.Contains(authorization, terms.AccessTokenPrefix) {
		return authorization
	}
	return peers.At(authorization, e.resource(r))
}

// authorizationServer returns where a tenant's clients sign in, and the scopes that they ask for there.
// A tenant that does not exist looks like one with no sign-on.
func (e *Endpoint) authorizationServer(ctx context.Context, tenant string) (issuer string, scopes []string, _ error) {
	res, err := e.Peers.Federation.GetSignOn(ctx, &identityv1.GetSignOnRequest{Tenant: tenant})
	switch settings := res.GetSignOn(); {
	case !res.GetClientsAtProvider():
		return e.Pipeline.PublicURL, nil, err
	case len(settings.McpScopes) > 0:
		return settings.Issuer, settings.McpScopes, nil
	default:
		return settings.Issuer, settings.Scopes, nil
	}
}

// challenge tells a client how to get a token.
func (e *Endpoint) challenge(r *http.Request) string {
	challenge := `Bearer realm="sallyport"`
	if r.Header.Get("Authorization") != "" {
		challenge += `, error="invalid_token"`
	}
	challenge += fmt.Sprintf(`, resource_metadata=%q`, e.Pipeline.PublicURL+MetadataPath+r.URL.EscapedPath())
	_, scopes, _ := e.authorizationServer(r.Context(), e.resource(r).Tenant) // the request is refused either way
	if len(scopes) > 0 {
		challenge += fmt.Sprintf(`, scope=%q`, strings.Join(scopes, " "))
	}
	return challenge
}

// Metadata serves MetadataPath before each of the Patterns.
func (e *Endpoint) Metadata(w http.ResponseWriter, r *http.Request) {
	at := e.resource(r)
	issuer, scopes, err := e.authorizationServer(r.Context(), at.Tenant)
	if err != nil {
		http.Error(w, "Sallyport cannot read the tenant's settings; try again shortly", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(rawjson.Marshal(oauthex.ProtectedResourceMetadata{
		Resource: at.Audiences[0], ResourceName: "Sallyport", AuthorizationServers: []string{issuer},
		ScopesSupported: scopes, BearerMethodsSupported: []string{"header"},
	}))
}
