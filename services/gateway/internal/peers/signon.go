package peers

import (
	"context"
	"strings"

	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
)

// SignOn returns a tenant's settings, or nil.
func (p *Peers) SignOn(ctx context.Context, tenant string) (*identityv1.SignOn, error) {
	res, err := p.Federation.GetSignOn(ctx, &identityv1.GetSignOnRequest{Tenant: tenant})
	return res.GetSignOn(), err
}

// At joins an Authorization header to where it was shown, since an access token means something only there.
// The result serves wherever the header does. Its parts are on lines of their own, which no header has.
func At(authorization string, resource *identityv1.Resource) string {
	return strings.Join(append([]string{authorization, resource.Tenant, resource.Agent}, resource.Audiences...), "\n")
}

// Place reverses At. The resource is nil for a bare header.
func Place(authorization string) (string, *identityv1.Resource) {
	if parts := strings.Split(authorization, "\n"); len(parts) > 3 {
		return parts[0], &identityv1.Resource{Tenant: parts[1], Agent: parts[2], Audiences: parts[3:]}
	}
	return authorization, nil
}
