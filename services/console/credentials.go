package console

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/period"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/console/internal/view"
	"github.com/sallyport-mcp/sallyport/services/internal/pasted"
)

func tokensPage(v *visit) error {
	res, err := v.tokens.ListTokens(v.ctx, &identityv1.ListTokensRequest{
		PageToken: v.field("page"), ActiveOnly: v.field("show") != "all", WithoutRuns: v.field("show") != "all", Person: v.field("person"),
	})
	if err != nil {
		return err
	}
	return v.show(view.Tokens(res, v.r.Form))
}

// createToken answers with a page and not a redirect, because nothing may keep the token.
func createToken(v *visit) error {
	kind, name := v.field("kind"), v.field("name")
	req := &identityv1.CreateTokenRequest{}
	switch kind {
	case terms.Agent:
		req.Subject = &identityv1.CreateTokenRequest_Agent{Agent: name}
	case terms.User:
		req.Subject = &identityv1.CreateTokenRequest_User{User: name}
	case terms.Service:
		req.Subject = &identityv1.CreateTokenRequest_Service{Service: name}
	}
	if scope := v.field("scope"); scope != "" {
		req.Scope = &scope
	}
	if text := v.field("expires_in"); text != "" {
		lifetime, err := period.Parse(text)
		if err != nil {
			return invalid("the lifetime %s", err)
		}
		req.ExpiresIn = durationpb.New(lifetime)
	}
	res, err := v.tokens.CreateToken(v.ctx, req)
	if err != nil {
		return err
	}
	return v.showOnce(view.NewToken(kind, name, res.Token, v.publicURL))
}

func revokeToken(v *visit) error {
	_, err := v.tokens.RevokeToken(v.ctx, &identityv1.RevokeTokenRequest{Id: v.r.PathValue("id")})
	return v.finish(err, "/tokens", "The token is revoked.")
}

func secretsPage(v *visit) error {
	res, err := v.config.ListSecrets(v.ctx, &gatewayv1.ListSecretsRequest{})
	if err != nil {
		return err
	}
	return v.show(view.Secrets(res.Secrets))
}

func setSecret(v *visit) error {
	name, key, ok := strings.Cut(v.field("name"), "/")
	if !ok {
		return invalid("write the secret's name as NAME/KEY, such as bank/token")
	}
	value := pasted.Secret([]byte(v.r.PostForm.Get("value")))
	_, err := v.secrets.SetSecret(v.ctx, &registryv1.SetSecretRequest{Name: name, Key: key, Value: value})
	return v.finish(err, "/secrets", fmt.Sprintf("The secret %s/%s is set.", name, key))
}
