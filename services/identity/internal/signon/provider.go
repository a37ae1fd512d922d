package signon

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/hashicorp/golang-lru/v2/expirable"
	"golang.org/x/oauth2"

	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/pkg/authcode"
	"github.com/sallyport-mcp/sallyport/pkg/netguard"
	"github.com/sallyport-mcp/sallyport/pkg/seal"
)

// keptFor is how long a provider's metadata and keys are used, and so how long a key that it withdraws is still trusted.
const keptFor = 10 * time.Minute

// Providers finds tenants' providers. A tenant chooses the issuer, so every request goes through its guard.
type Providers struct {
	guards netguard.Tenants
	known  *expirable.LRU[[2]string, *discovered]
}

// NewProviders takes the private addresses that each tenant may reach.
func NewProviders(guards netguard.Tenants) *Providers {
	return &Providers{guards, expirable.NewLRU[[2]string, *discovered](1000, nil, keptFor)}
}

type discovered struct {
	provider *oidc.Provider
	client   *http.Client
	metadata struct {
		AuthMethods []string `json:"token_endpoint_auth_methods_supported"`
		NamesItself bool     `json:"authorization_response_iss_parameter_supported"`
	}
}

// Provider is one tenant's.
type Provider struct {
	*discovered
	settings *identityv1.SignOn
}

// Find reads a provider's metadata, unless it has lately.
func (p *Providers) Find(ctx context.Context, tenant string, settings *identityv1.SignOn) (Provider, error) {
	key, guard := [2]string{tenant, settings.Issuer}, p.guards.For(tenant)
	if found, ok := p.known.Get(key); ok {
		return Provider{found, settings}, nil
	}
	found := &discovered{client: guard.Client()}
	var err error
	if found.provider, err = oidc.NewProvider(oidc.ClientContext(ctx, found.client), settings.Issuer); err != nil {
		return Provider{}, err
	}
	if err := cmp.Or(found.provider.Claims(&found.metadata), guard.CheckURL(ctx, found.provider.Endpoint().AuthURL)); err != nil {
		return Provider{}, fmt.Errorf("its authorization_endpoint: %w", err)
	}
	p.known.Add(key, found)
	return Provider{found, settings}, nil
}

// derive ties a value to an attempt. What one tenant's provider learns of it is of no use at another's.
func derive(attempt *identityv1.Attempt, purpose string) string {
	key := seal.Key(sha256.Sum256([]byte(attempt.Secret))).Derive(purpose, attempt.Tenant)
	return base64.RawURLEncoding.EncodeToString(key[:])
}

func state(attempt *identityv1.Attempt) string {
	return fmt.Sprintf("%d.%s", attempt.Port, derive(attempt, "state"))
}

func (p Provider) config(attempt *identityv1.Attempt, secret string) *oauth2.Config {
	endpoint := p.provider.Endpoint()
	endpoint.AuthStyle = authcode.Style(secret, p.metadata.AuthMethods...)
	return &oauth2.Config{ClientID: p.settings.ClientId, ClientSecret: secret, Endpoint: endpoint, RedirectURL: attempt.RedirectUri, Scopes: p.settings.Scopes}
}

// Page returns where a person signs in.
func (p Provider) Page(attempt *identityv1.Attempt) string {
	return p.config(attempt, "").AuthCodeURL(state(attempt), oidc.Nonce(derive(attempt, "nonce")), oauth2.S256ChallengeOption(derive(attempt, "verifier")))
}

// Exchange returns the person whose browser came back with a query. It checks the ID token as OpenID Connect Core 3.1.3.7 asks.
func (p Provider) Exchange(ctx context.Context, attempt *identityv1.Attempt, query, secret string) (Person, error) {
	code, err := authcode.Read(query, state(attempt), p.settings.Issuer, p.metadata.NamesItself)
	if err != nil {
		return Person{}, err
	}
	ctx = oidc.ClientContext(ctx, p.client)
	tokens, err := p.config(attempt, secret).Exchange(ctx, code, oauth2.VerifierOption(derive(attempt, "verifier")))
	if err != nil {
		return Person{}, authcode.Explain(err)
	}
	raw, _ := tokens.Extra("id_token").(string) // none fails the check
	token, claims, err := p.verify(ctx, raw, []string{p.settings.ClientId})
	switch {
	case err != nil:
		return Person{}, fmt.Errorf("the ID token is not valid: %w", err)
	case token.Nonce != derive(attempt, "nonce"), claims["azp"] != nil && claims["azp"] != p.settings.ClientId:
		return Person{}, errors.New("the ID token belongs to another attempt, or to another client")
	}
	// A provider may keep all but the subject for its UserInfo endpoint.
	if (claims[p.settings.UserClaim] == nil || claims[p.settings.GroupsClaim] == nil) && p.provider.UserInfoEndpoint() != "" {
		var more map[string]any
		info, err := p.provider.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
		if err != nil || info.Subject != token.Subject || info.Claims(&more) != nil {
			return Person{}, errors.New("the provider's UserInfo endpoint failed, or told of somebody else")
		}
		maps.DeleteFunc(claims, func(_ string, claim any) bool { return claim == nil })
		maps.Copy(more, claims)
		claims = more
	}
	person, err := Read(p.settings, claims)
	// Nothing is newer than a sign-in, so a missing claim means no groups.
	person.Groups, person.IssuedAt = append([]string{}, person.Groups...), token.IssuedAt
	return person, err
}

// Accept returns the person behind an access token, which must be a JWT for one of the audiences.
func (p Provider) Accept(ctx context.Context, raw string, audiences []string) (Person, error) {
	if p.settings.McpAudience != "" {
		audiences = append(slices.Clip(audiences), p.settings.McpAudience)
	}
	token, claims, err := p.verify(ctx, raw, audiences)
	if err != nil {
		return Person{}, err
	}
	// Entra's access tokens are for the client's id, as every provider's ID tokens are. Only an access token has scopes.
	if slices.Contains(token.Audience, p.settings.ClientId) && claims["scp"] == nil && claims["scope"] == nil {
		return Person{}, errors.New("it is an ID token")
	}
	if other := p.settings.McpSubjectClaim; other != "" {
		claims[p.settings.SubjectClaim] = claims[other]
	}
	person, err := Read(p.settings, claims)
	person.IssuedAt, person.ExpiresAt = token.IssuedAt, token.Expiry
	return person, err
}

// verify checks a JWT's signature, issuer, times and audience. Its errors quote nothing of the token.
func (p Provider) verify(ctx context.Context, raw string, audiences []string) (token *oidc.IDToken, claims map[string]any, err error) {
	token, err = p.provider.Verifier(&oidc.Config{SkipClientIDCheck: true}).Verify(ctx, raw)
	if _, expired := errors.AsType[*oidc.TokenExpiredError](err); expired {
		return nil, nil, errors.New("it has expired")
	}
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("it is no current JWT of %s, or that provider's keys cannot be fetched", p.settings.Issuer)
	case !slices.ContainsFunc(token.Audience, func(audience string) bool { return slices.Contains(audiences, audience) }):
		return nil, nil, fmt.Errorf("its audience is not %s", audiences[0])
	case token.IssuedAt.IsZero() || time.Until(token.IssuedAt) > 5*time.Minute:
		return nil, nil, errors.New("its iat is missing, or in the future")
	}
	return token, claims, token.Claims(&claims)
}
