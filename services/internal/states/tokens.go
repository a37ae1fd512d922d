package states

import identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"

// TokenBound says what a token is confined to, beyond whom it stands for.
func TokenBound(token *identityv1.Token) string {
	switch {
	case token.Server != "":
		return "server " + token.Server
	case token.Client != "":
		return "client " + token.Client
	case token.Collector:
		return "reading the log"
	case token.Scope != "":
		return "scope " + token.Scope
	}
	return token.Run
}
