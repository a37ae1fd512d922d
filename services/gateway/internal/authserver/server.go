// Package authserver is the OAuth authorization server at which MCP clients sign in. A person signs in to the console, by
// whatever means, and lets a client act as one of their agents. Identity keeps the tokens.
//
// It defends against a code that is sent elsewhere or stolen (registered redirect URIs, PKCE, the issuer's name in every answer),
// against a token that is shown at another resource, against a copied refresh token, and against strangers who would fill
// a table or have an address fetched: nothing is stored, fetched or redirected before a person has signed in.
package authserver

import (
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"github.com/rs/cors"
	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1/identityv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/netguard"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/seal"
)

const (
	metadataPath = "/.well-known/oauth-authorization-server"
	// authorizePath is a page of the console.
	authorizePath = "/oauth/authorize"
	registerPath  = "/oauth/register"
	tokenPath     = "/oauth/token" //nolint:gosec // it is a path
	revokePath    = "/oauth/revoke"

	// maxBody bounds a request, and a client's metadata document.
	maxBody = 16 << 10
)

// Server implements ConsentService, and serves the endpoints that clients call.
type Server struct {
	Tokens identityv1connect.ClientTokenServiceClient
	// Issuer is the public URL.
	Issuer string
	// Key seals the ids of registered clients.
	Key     seal.Key
	Private netguard.Tenants
	// NoDocuments is for a gateway that cannot reach the internet. Clients then register themselves.
	NoDocuments bool
}

// Routes returns the handlers by their patterns. None reads a cookie, so a client that runs in a web page may call them.
func (s Server) Routes() map[string]http.Handler {
	endpoints := op.Endpoints{Token: op.NewEndpoint(tokenPath), Revocation: op.NewEndpoint(revokePath)}
	tokens := op.RegisterServer(tokenServer{tokens: s.Tokens}, endpoints, op.WithServerCORSOptions(nil))
	routes := map[string]http.Handler{}
	for path, route := range map[string]struct {
		method  string
		handler http.Handler
	}{
		metadataPath: {http.MethodGet, http.HandlerFunc(s.metadata)},
		registerPath: {http.MethodPost, http.HandlerFunc(s.register)},
		tokenPath:    {http.MethodPost, tokens},
		revokePath:   {http.MethodPost, tokens},
	} {
		handler := cors.AllowAll().Handler(uncached(http.MaxBytesHandler(route.handler, maxBody)))
		routes[route.method+" "+path], routes[http.MethodOptions+" "+path] = handler, cors.AllowAll().Handler(http.NotFoundHandler())
	}
	return routes
}

func uncached(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func (s Server) metadata(w http.ResponseWriter, _ *http.Request) {
	metadata, _ := rawjson.ParseObject(rawjson.Marshal(oauthex.AuthServerMeta{ // a struct is an object
		Issuer: s.Issuer, AuthorizationEndpoint: s.Issuer + authorizePath, TokenEndpoint: s.Issuer + tokenPath,
		RegistrationEndpoint: s.Issuer + registerPath, RevocationEndpoint: s.Issuer + revokePath,
		ResponseTypesSupported: []string{"code"}, ResponseModesSupported: []string{"query"}, GrantTypesSupported: grantTypes,
		TokenEndpointAuthMethodsSupported: []string{"none"}, RevocationEndpointAuthMethodsSupported: []string{"none"},
		CodeChallengeMethodsSupported: []string{"S256"}, ClientIDMetadataDocumentSupported: !s.NoDocuments,
		AuthorizationResponseIssParameterSupported: true,
	}))
	delete(metadata, "jwks_uri") // tokens are opaque, and clients refuse an empty URL
	writeJSON(w, http.StatusOK, metadata)
}

var grantTypes = []string{"authorization_code", "refresh_token"}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(rawjson.Marshal(value)) // the client has gone
}
