package definition

import (
	"net/url"
	"slices"
	"strings"

	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/netguard"
	"github.com/sallyport-mcp/sallyport/pkg/secretref"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
)

var ownParams = []string{"client_id", "redirect_uri", "response_type", "scope", "state", "resource", "code_challenge", "code_challenge_method"}

func (c *checker) oauth(server *registryv1.Server) {
	settings := server.Oauth
	if server.Url == "" {
		c.refuse(true, ".oauth", "oauth is for a server with a url")
		return
	}
	for _, field := range [][2]string{{".url", server.Url}, {".oauth.issuer", settings.Issuer}, {".oauth.token_url", settings.TokenUrl}} {
		address, err := url.Parse(field[1])
		c.refuse(field[1] != "" && (err != nil || netguard.Secure(address) != nil || secretref.Find(field[1]) != nil),
			field[0], "with oauth, must be an https URL with no secret in it; http is for loopback addresses only")
	}
	for name := range server.Headers {
		c.refuse(strings.EqualFold(name, "Authorization"), ".headers."+name, "oauth sets this header; remove one of the two")
	}
	for name := range settings.Params {
		c.refuse(slices.Contains(ownParams, name), ".oauth.params."+name, "Sallyport sets this parameter itself")
	}
	machine, secret := !serverdef.NeedsLogin(server), settings.ClientSecret != ""
	c.references(".oauth.client_secret", settings.ClientSecret)
	c.refuse(secret && (secretref.Find(settings.ClientSecret) == nil || secretref.Expand(settings.ClientSecret, nil) != ""),
		".oauth.client_secret", "must be a reference such as ${secret:NAME/KEY}, and not the value")
	c.refuse(secretref.Find(settings.ClientId) != nil, ".oauth.client_id", "is no secret, and is written out")
	c.refuse(machine && !secret, ".oauth", "client_credentials needs a client_id and a client_secret")
	c.refuse(secret && settings.ClientId == "", ".oauth", "a client_secret needs its client_id")
	c.refuse(secret && settings.Issuer == "" && settings.TokenUrl == "", ".oauth", "a client_secret needs its issuer, or the server could choose where it is sent")
	c.refuse(settings.TokenUrl != "" && (!machine || settings.Issuer != ""), ".oauth.token_url", "is for client_credentials, in place of issuer")
}

// perUser keeps a person's value out of the URL and the command, where it could send the tenant's secrets elsewhere.
func (c *checker) perUser(server *registryv1.Server) {
	c.secrets = append(slices.Clip(c.secrets), strings.TrimSuffix(serverdef.OwnPrefix, "/"))
	keys := len(serverdef.OwnKeys(server)) > 0
	c.refuse(keys == serverdef.NeedsLogin(server) || keys && server.Oauth != nil, ".per_user",
		"takes either oauth, for each person's login, or ${secret:own/KEY} in env or headers, for each person's key")
	elsewhere := secretref.Find(server.Url + " " + strings.Join(server.Command, " ") + " " + server.GetOauth().GetClientSecret())
	c.refuse(slices.ContainsFunc(elsewhere, func(reference string) bool { return serverdef.IsOwn(server, reference) }), ".per_user",
		"a person's own key goes only into env or headers")
}
