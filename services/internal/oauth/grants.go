package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/sallyport-mcp/sallyport/pkg/authcode"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
)

// Login is the tokens for one server, and all that it takes to get the next ones.
type Login struct {
	TokenURL, Resource, ClientID string
	RevocationURL                string `json:",omitempty"`
	// Registered is set for a client that the authorization server made on request. Only then is its secret kept here.
	Registered   bool
	ClientSecret string
	Style        oauth2.AuthStyle
	Scopes       []string

	AccessToken, RefreshToken string
	// Lifetime is that of the access token when it was issued, or zero if nobody said.
	Lifetime time.Duration

	// Keys stand in place of all else, for a server that takes a person's own values and no OAuth.
	Keys map[string][]byte `json:",omitempty"`
}

// DueIn is how soon after its issue the access token is renewed: early, so that no call sets out with one that is about to end.
func (l Login) DueIn() time.Duration { return l.Lifetime - min(l.Lifetime/2, time.Minute) }

// Attempt is a login that waits for a person's consent.
type Attempt struct {
	Login
	State, Verifier, Redirect, Issuer string
	IssuerAnnounced                   bool
}

// Start returns the page at which a person consents.
func (c Client) Start(ctx context.Context, redirect string) (string, *Attempt, error) {
	login, server, err := c.Discover(ctx)
	if err != nil {
		return "", nil, err
	}
	if !slices.Contains(server.CodeChallengeMethodsSupported, "S256") {
		return "", nil, fmt.Errorf("%s does not offer PKCE with S256", server.Issuer)
	}
	for _, endpoint := range []string{server.AuthorizationEndpoint, server.TokenEndpoint} {
		if err := c.Guard.CheckURL(ctx, endpoint); err != nil {
			return "", nil, fmt.Errorf("an endpoint of %s: %w", server.Issuer, err)
		}
	}
	if slices.Contains(server.ScopesSupported, "offline_access") && !slices.Contains(login.Scopes, "offline_access") {
		login.Scopes = append(slices.Clip(login.Scopes), "offline_access")
	}
	if login.ClientID == "" {
		if err := c.register(ctx, login, server, redirect); err != nil {
			return "", nil, err
		}
	}
	attempt := &Attempt{*login, rand.Text(), oauth2.GenerateVerifier(), redirect, server.Issuer, server.AuthorizationResponseIssParameterSupported}
	config := oauth2.Config{ClientID: login.ClientID, Endpoint: oauth2.Endpoint{AuthURL: server.AuthorizationEndpoint}, RedirectURL: redirect, Scopes: login.Scopes}
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(attempt.Verifier), oauth2.SetAuthURLParam("resource", login.Resource)}
	for name, value := range c.Server.Oauth.Params {
		options = append(options, oauth2.SetAuthURLParam(name, value))
	}
	return config.AuthCodeURL(attempt.State, options...), attempt, nil
}

// register asks for a client (RFC 7591).
func (c Client) register(ctx context.Context, login *Login, server *oauthex.AuthServerMeta, redirect string) error {
	if server.RegistrationEndpoint == "" {
		return fmt.Errorf("%s registers no clients on request; make one there with the redirect URI %s, name it as client_id under oauth, "+
			"and on the command line keep the port with --port", server.Issuer, redirect)
	}
	kind := "native"
	if strings.HasPrefix(redirect, "https:") {
		kind = "web"
	}
	client, err := oauthex.RegisterClient(ctx, server.RegistrationEndpoint, &oauthex.ClientRegistrationMetadata{
		ClientName: "Sallyport", ApplicationType: kind, RedirectURIs: []string{redirect}, TokenEndpointAuthMethod: "none",
		GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"}, Scope: strings.Join(login.Scopes, " "),
	}, c.Guard.Client())
	if err != nil {
		return err
	}
	login.Registered, login.ClientID, login.ClientSecret = true, client.ClientID, client.ClientSecret
	login.Style = authcode.Style(client.ClientSecret, client.TokenEndpointAuthMethod)
	return nil
}

// Finish takes the query that the browser came back with.
func (c Client) Finish(ctx context.Context, attempt *Attempt, query string) (*Login, error) {
	code, err := authcode.Read(query, attempt.State, attempt.Issuer, attempt.IssuerAnnounced)
	if err != nil {
		return nil, err
	}
	return c.request(ctx, attempt.Login, url.Values{"grant_type": {"authorization_code"}, "code": {code}, "code_verifier": {attempt.Verifier}, "redirect_uri": {attempt.Redirect}})
}

// ErrLapsed means that only a person's new login helps.
var ErrLapsed = errors.New("the login has lapsed")

// Renew gets the next access token. With client credentials, there need be no earlier login.
func (c Client) Renew(ctx context.Context, login *Login) (_ *Login, err error) {
	if !serverdef.NeedsLogin(c.Server) {
		if login, _, err = c.Discover(ctx); err != nil {
			return nil, err
		}
		params := url.Values{}
		if len(login.Scopes) > 0 {
			params.Set("scope", strings.Join(login.Scopes, " "))
		}
		return c.request(ctx, *login, params)
	}
	if login.RefreshToken == "" {
		return nil, ErrLapsed
	}
	next, err := c.request(ctx, *login, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {login.RefreshToken}})
	// Atlassian, among others, says unauthorized_client of a refresh token that is dead.
	dead := errors.Is(err, authcode.Refusal("invalid_grant")) || errors.Is(err, authcode.Refusal("unauthorized_client"))
	if dead || login.Registered && errors.Is(err, authcode.Refusal("invalid_client")) {
		return nil, ErrLapsed
	}
	return next, err
}

// request serves every grant, because the library's own refresh cannot name the resource (RFC 8707).
func (c Client) request(ctx context.Context, login Login, params url.Values) (*Login, error) {
	params.Set("resource", login.Resource)
	config := clientcredentials.Config{
		ClientID: login.ClientID, ClientSecret: cmp.Or(login.ClientSecret, c.Secret), TokenURL: login.TokenURL, AuthStyle: login.Style, EndpointParams: params,
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, c.Guard.Client()))
	if err != nil {
		return nil, authcode.Explain(err)
	}
	login.AccessToken, login.RefreshToken, login.Lifetime = token.AccessToken, cmp.Or(token.RefreshToken, login.RefreshToken), 0
	if !token.Expiry.IsZero() {
		login.Lifetime = max(time.Until(token.Expiry), time.Millisecond)
	}
	return &login, nil
}

// Revoke asks a login's issuer to end its tokens (RFC 7009).
func (c Client) Revoke(ctx context.Context, login *Login) error {
	if login.RevocationURL == "" {
		return errors.New("that offers no way to; the person can withdraw their consent there")
	}
	var failures []error
	for _, token := range [][2]string{{"refresh_token", login.RefreshToken}, {"access_token", login.AccessToken}} {
		if token[1] != "" {
			failures = append(failures, c.revoke(ctx, login, url.Values{"token_type_hint": {token[0]}, "token": {token[1]}}))
		}
	}
	// The first is the one that lasts. Many issuers end the access token with it, and then refuse the second request.
	return failures[0]
}

func (c Client) revoke(ctx context.Context, login *Login, form url.Values) error {
	secret := cmp.Or(login.ClientSecret, c.Secret)
	if login.Style != oauth2.AuthStyleInHeader {
		form.Set("client_id", login.ClientID)
		if secret != "" {
			form.Set("client_secret", secret)
		}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, login.RevocationURL, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if login.Style == oauth2.AuthStyleInHeader {
		req.SetBasicAuth(url.QueryEscape(login.ClientID), url.QueryEscape(secret))
	}
	res, err := c.Guard.Client().Do(req)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered HTTP %d", res.StatusCode)
	}
	return nil
}
