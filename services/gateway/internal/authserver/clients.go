package authserver

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/sallyport-mcp/sallyport/pkg/netguard"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
)

const (
	maxName = 80
	// maxRedirectBytes bounds a client's redirect URIs together, since its id carries them.
	maxRedirectBytes = 1000
)

// metadata is all that counts of what a client says of itself.
type metadata struct {
	Name      string   `json:"client_name,omitempty"`
	Redirects []string `json:"redirect_uris"`
}

// client is a public client. Of op.Client it has what the library asks of one that is given no ID token.
type client struct {
	op.Client
	metadata
	id string
	// publisher is the host of its metadata document, if it has one.
	publisher string
}

func (c client) GetID() string                     { return c.id }
func (c client) RedirectURIs() []string            { return c.Redirects }
func (client) ApplicationType() op.ApplicationType { return op.ApplicationTypeNative }
func (client) AuthMethod() oidc.AuthMethod         { return oidc.AuthMethodNone }
func (client) ResponseTypes() []oidc.ResponseType  { return []oidc.ResponseType{oidc.ResponseTypeCode} }
func (client) DevMode() bool                       { return false }
func (client) GrantTypes() []oidc.GrantType {
	return []oidc.GrantType{oidc.GrantTypeCode, oidc.GrantTypeRefreshToken}
}

func (c client) name() string {
	return cmp.Or(printable.Short(strings.TrimSpace(c.Name), maxName), "An unnamed client")
}

// A browser would run or read these itself, and hand them to no program.
var browserSchemes = []string{"javascript", "vbscript", "data", "blob", "file", "filesystem", "about", "view-source", "ftp", "ws", "wss"}

// checkRedirect admits HTTPS, HTTP to the person's own machine, and a scheme that an application has taken for itself.
func checkRedirect(uri string) error {
	address, err := url.Parse(uri)
	switch {
	case err != nil || address.Scheme == "" || strings.Contains(uri, "#") || printable.Line(uri) != uri:
		return errors.New("a redirect URI must be an absolute URL with no fragment")
	case slices.Contains(browserSchemes, address.Scheme):
		return fmt.Errorf("a redirect URI cannot have the scheme %s", address.Scheme)
	case address.Scheme != "http" && address.Scheme != "https":
		return nil
	}
	if err := netguard.Secure(address); err != nil {
		return fmt.Errorf("a redirect URI %w", err)
	}
	return nil
}

// register keeps nothing (RFC 7591): the client's id is its metadata, sealed. So no number of registrations costs any room.
func (s Server) register(w http.ResponseWriter, r *http.Request) {
	refuse := func(code, description string) {
		writeJSON(w, http.StatusBadRequest, oauthex.ClientRegistrationError{ErrorCode: code, ErrorDescription: description})
	}
	var asked metadata
	if json.NewDecoder(r.Body).Decode(&asked) != nil {
		refuse("invalid_client_metadata", fmt.Sprintf("the body must be a JSON object of at most %d KiB", maxBody>>10))
		return
	}
	if size := len(strings.Join(asked.Redirects, " ")); size == 0 || size > maxRedirectBytes {
		refuse("invalid_redirect_uri", fmt.Sprintf("give redirect_uris, of at most %d bytes in all", maxRedirectBytes))
		return
	}
	for _, uri := range asked.Redirects {
		if err := checkRedirect(uri); err != nil {
			refuse("invalid_redirect_uri", err.Error())
			return
		}
	}
	asked.Name = printable.Short(asked.Name, maxName)
	writeJSON(w, http.StatusCreated, map[string]any{
		"client_id": base64.RawURLEncoding.EncodeToString(s.Key.Seal(rawjson.Marshal(asked))), "client_id_issued_at": time.Now().Unix(),
		"client_name": asked.Name, "redirect_uris": asked.Redirects,
		"token_endpoint_auth_method": "none", "grant_types": grantTypes, "response_types": []string{"code"},
	})
}

// findClient reads a client's metadata from its id or, if that is a URL, from the document there.
func (s Server) findClient(ctx context.Context, id string) (client, error) {
	if strings.Contains(id, "://") && !s.NoDocuments {
		return s.fetchClient(ctx, id)
	}
	found := client{id: id}
	sealed, _ := base64.RawURLEncoding.DecodeString(id) // anything else does not open
	plain, err := s.Key.Open(sealed)
	if err != nil {
		return found, errors.New("the client is not registered here; have it forget its sign-in, and start again")
	}
	return found, json.Unmarshal(plain, &found.metadata)
}

// fetchClient goes through the tenant's address guard, follows no redirect, and quotes nothing that it reads.
func (s Server) fetchClient(ctx context.Context, id string) (client, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, id, nil)
	if err != nil || strings.Trim(req.URL.Path, "/") == "" || strings.Contains(id, "#") {
		return client{}, errors.New("a client_id that is a URL must have a path, and no fragment")
	}
	req.Header.Set("Accept", "application/json")
	web := s.Private.For(rpc.Tenant(ctx)).Client()
	web.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	res, err := web.Do(req)
	if err != nil {
		return client{}, fmt.Errorf("the client's metadata document could not be fetched (%w); "+
			"a gateway that cannot reach the internet needs --no-client-documents", errors.Unwrap(err))
	}
	defer res.Body.Close()
	var document struct {
		metadata
		ID string `json:"client_id"`
	}
	if res.StatusCode != http.StatusOK || json.NewDecoder(http.MaxBytesReader(nil, res.Body, maxBody)).Decode(&document) != nil {
		return client{}, fmt.Errorf("the client_id does not lead straight to a JSON document of at most %d KiB", maxBody>>10)
	}
	if document.ID != id {
		return client{}, errors.New("the client's metadata document names another client_id than its own URL")
	}
	return client{metadata: document.metadata, id: id, publisher: req.URL.Host}, nil
}
