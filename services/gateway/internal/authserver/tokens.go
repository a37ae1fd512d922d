package authserver

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1/identityv1connect"
)

// tokenServer answers the requests that the library has read at the token and the revocation endpoints.
type tokenServer struct {
	op.UnimplementedServer
	tokens identityv1connect.ClientTokenServiceClient
}

// VerifyClient takes a client at its word, as every one is public. Its code and its tokens are good under that id alone.
func (tokenServer) VerifyClient(_ context.Context, r *op.Request[op.ClientCredentials]) (op.Client, error) {
	for _, values := range r.Form {
		if !utf8.ValidString(strings.Join(values, " ") + r.Data.ClientID) {
			return nil, oidc.ErrInvalidRequest().WithDescription("the form holds bytes that are not UTF-8 text")
		}
	}
	return client{id: r.Data.ClientID}, nil
}

func (t tokenServer) CodeExchange(ctx context.Context, r *op.ClientRequest[oidc.AccessTokenRequest]) (*op.Response, error) {
	return t.exchange(ctx, r.Form.Get("resource"), &identityv1.ExchangeRequest{
		Secret: &identityv1.ExchangeRequest_Code{Code: r.Data.Code}, ClientId: r.Client.GetID(),
		RedirectUri: r.Data.RedirectURI, Challenge: oidc.NewSHACodeChallenge(r.Data.CodeVerifier),
	})
}

func (t tokenServer) RefreshToken(ctx context.Context, r *op.ClientRequest[oidc.RefreshTokenRequest]) (*op.Response, error) {
	return t.exchange(ctx, r.Form.Get("resource"), &identityv1.ExchangeRequest{
		Secret: &identityv1.ExchangeRequest_RefreshToken{RefreshToken: r.Data.RefreshToken}, ClientId: r.Client.GetID(),
	})
}

func (t tokenServer) exchange(ctx context.Context, resource string, req *identityv1.ExchangeRequest) (*op.Response, error) {
	req.Resource = strings.TrimSuffix(resource, "/")
	res, err := t.tokens.Exchange(ctx, req)
	switch {
	case err != nil:
		return nil, unavailable(ctx, err)
	case res.Refusal == string(oidc.InvalidTarget):
		return nil, oidc.ErrInvalidTarget().WithDescription("%s", res.Description)
	case res.Refusal != "":
		return nil, oidc.ErrInvalidGrant().WithDescription("%s", res.Description)
	}
	return op.NewResponse(oidc.AccessTokenResponse{
		TokenType: oidc.BearerToken, AccessToken: res.AccessToken, RefreshToken: res.RefreshToken, ExpiresIn: uint64(max(res.ExpiresIn.Seconds, 1)),
	}), nil
}

func (t tokenServer) Revocation(ctx context.Context, r *op.ClientRequest[oidc.RevocationRequest]) (*op.Response, error) {
	if _, err := t.tokens.Surrender(ctx, &identityv1.SurrenderRequest{Token: r.Data.Token, ClientId: r.Client.GetID()}); err != nil {
		return nil, unavailable(ctx, err)
	}
	return op.NewResponse(struct{}{}), nil
}

// unavailable lets a client keep its refresh token, and try again.
func unavailable(ctx context.Context, cause error) error {
	slog.ErrorContext(ctx, "a client's request for tokens failed", "error", cause)
	return op.NewStatusError(oidc.ErrServerError().WithDescription("try again shortly"), http.StatusServiceUnavailable)
}
