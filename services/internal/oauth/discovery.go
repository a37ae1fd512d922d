// Package oauth is a client of remote servers' authorization servers, as the MCP specification describes one.
//
// A server chooses the URLs that discovery yields, so each goes through a guard. A client's secret goes
// only to the authorization server that the definition names.
package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/authcode"
	"github.com/sallyport-mcp/sallyport/pkg/netguard"
)

const resourceMetadataPath = "/.well-known/oauth-protected-resource"

// Client speaks for one server's definition.
type Client struct {
	Server *registryv1.Server
	// Secret is the value of the definition's client_secret.
	Secret string
	Guard  *netguard.Guard
	// Header is what the server itself is always sent, and MoreScopes are asked for beside the usual ones. Both may be nil.
	Header     http.Header
	MoreScopes []string
}

// Discover returns a login that has no tokens yet, and its authorization server.
func (c Client) Discover(ctx context.Context) (*Login, *oauthex.AuthServerMeta, error) {
	settings := c.Server.Oauth
	resource, err := c.protectedResource(ctx)
	if err != nil {
		return nil, nil, err
	}
	login := &Login{Resource: resource.Resource, ClientID: settings.ClientId, Scopes: resource.ScopesSupported}
	if len(settings.Scopes) > 0 {
		login.Scopes = settings.Scopes
	}
	for _, scope := range c.MoreScopes {
		if !slices.Contains(login.Scopes, scope) {
			login.Scopes = append(slices.Clip(login.Scopes), scope)
		}
	}
	server := &oauthex.AuthServerMeta{TokenEndpoint: settings.TokenUrl}
	if settings.TokenUrl == "" {
		server, err = c.authorizationServer(ctx, resource.AuthorizationServers[0])
		if err != nil {
			return nil, nil, err
		}
	}
	login.RevocationURL = server.RevocationEndpoint
	login.TokenURL, login.Style = server.TokenEndpoint, authcode.Style(c.Secret, server.TokenEndpointAuthMethodsSupported...)
	return login, server, nil
}

// authorizationServer returns the metadata of the definition's issuer, or else of the one that the server has named.
// Either way, the metadata must name that issuer.
func (c Client) authorizationServer(ctx context.Context, named string) (*oauthex.AuthServerMeta, error) {
	named = strings.TrimSuffix(named, "/")
	issuer := cmp.Or(strings.TrimSuffix(c.Server.Oauth.Issuer, "/"), named)
	server, err := auth.GetAuthServerMetadata(ctx, issuer, c.Guard.Client())
	// An issuer's metadata may be served only from where the server says. That is the server's word, so no secret goes by it.
	if server == nil && issuer != named && c.Secret == "" {
		server, _ = oauthex.GetAuthServerMeta(ctx, named+"/.well-known/oauth-authorization-server", issuer, c.Guard.Client()) // err says more
	}
	switch {
	case server != nil:
		return server, nil
	case err != nil:
		return nil, fmt.Errorf("%w; if the metadata names another issuer, and you trust that, write it as issuer under oauth", err)
	}
	return nil, fmt.Errorf("%s publishes no OAuth metadata; name the right issuer under oauth", issuer)
}

// protectedResource returns what the server says of itself (RFC 9728), with the scopes of its challenge if that has any.
// One that says nothing is its own authorization server, as in revision 2025-03-26.
func (c Client) protectedResource(ctx context.Context) (*oauthex.ProtectedResourceMetadata, error) {
	challenge, err := c.knock(ctx)
	if err != nil {
		return nil, err
	}
	address, _ := url.Parse(c.Server.Url) // the challenge has come from it
	origin := address.Scheme + "://" + address.Host
	own := origin + address.EscapedPath()
	found := &oauthex.ProtectedResourceMetadata{Resource: own, AuthorizationServers: []string{origin}}
	places := []string{origin + resourceMetadataPath + strings.TrimSuffix(address.EscapedPath(), "/"), origin + resourceMetadataPath}
	named := challenge["resource_metadata"]
	if named != "" {
		places = []string{named}
	}
search:
	for _, place := range places {
		// A server that claimed to be another would be given that one's token.
		for _, resource := range slices.Compact([]string{origin + "/", origin, c.Server.Url, own, strings.TrimSuffix(own, "/")}) {
			var metadata *oauthex.ProtectedResourceMetadata
			if metadata, err = oauthex.GetProtectedResourceMetadata(ctx, place, resource, c.Guard.Client()); err == nil && len(metadata.AuthorizationServers) > 0 {
				found = metadata
				break search
			}
		}
	}
	if err != nil && named != "" {
		return nil, err
	}
	if scopes := strings.Fields(challenge["scope"]); len(scopes) > 0 {
		found.ScopesSupported = scopes
	}
	return found, nil
}

// knock returns the challenge with which the server answers a request that has no token.
func (c Client) knock(ctx context.Context) (map[string]string, error) {
	status, challenge, err := c.knockWith(ctx, http.MethodPost, `{"jsonrpc":"2.0","id":0,"method":"ping"}`)
	if status == http.StatusNotFound || status == http.StatusMethodNotAllowed {
		_, challenge, err = c.knockWith(ctx, http.MethodGet, "") // as the HTTP+SSE transport begins
	}
	return challenge, err
}

func (c Client) knockWith(ctx context.Context, method, body string) (status int, challenge map[string]string, _ error) {
	req, err := http.NewRequestWithContext(ctx, method, c.Server.Url, strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	maps.Copy(req.Header, c.Header)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	client := c.Guard.Client()
	if len(c.Header) > 0 {
		client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	res, err := client.Do(req)
	if err != nil {
		return 0, nil, errors.Unwrap(err) // without the URL, whose query can hold a credential
	}
	defer res.Body.Close()
	return res.StatusCode, Challenge(res), nil
}

// Challenge returns the parameters with which an answer asks for a bearer token, or nil.
func Challenge(res *http.Response) map[string]string {
	challenges, _ := oauthex.ParseWWWAuthenticate(res.Header.Values("WWW-Authenticate")) // one that cannot be read says nothing
	for _, challenge := range challenges {
		if challenge.Scheme == "bearer" {
			return challenge.Params
		}
	}
	return nil
}
