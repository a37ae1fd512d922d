package pipeline

import (
	"context"
	"net/url"
	"slices"
	"strings"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/mcpreply"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/peers"
	"github.com/sallyport-mcp/sallyport/services/internal/flight"
	"github.com/sallyport-mcp/sallyport/services/internal/words"
)

// loginPrefix starts the state of a request that was answered with the link to a login. The server's name follows.
const loginPrefix = "login_"

// loginURL carries no secret. Its page needs a sign-in, and refuses anybody but the person whom it names.
func (p *Pipeline) loginURL(ctx context.Context, server string) string {
	caller := rpc.Caller(ctx)
	return p.PublicURL + "/logins/" + server + "?" + url.Values{"tenant": {caller.Tenant}, "for": {caller.Person}}.Encode()
}

// askToLogIn stops a call whose person has no login of their own at its server. If their client can show them the link
// and they log in meanwhile, the call starts again.
func (p *Pipeline) askToLogIn(ctx context.Context, j *judged) (*commonv1.Reply, error) {
	if limited := p.throttle(ctx, j); limited != nil {
		return limited, nil
	}
	person, server := j.seen.Caller.Person, j.definition().Name
	row := j.row(denied)
	row.Policy, row.Reason = "", person+" has no current login of their own at "+server
	p.recordStopped(ctx, j, row)

	link := p.loginURL(ctx, server)
	prompt := linkPrompt(loginPrefix+j.id, link, words.LoginPrompt(person, server))
	switch {
	case j.linkShown || !mcpreply.Takes(j.Client.Declared, prompt):
	case j.Client.Ask == nil:
		return mcpreply.InputRequired(flight.Questions{linkKey: prompt}, loginPrefix+server), nil
	case showLink(ctx, j.Client, loginPrefix+j.id, prompt, func(ctx context.Context) bool { return p.awaitLogin(ctx, j.Credential, server) }):
		j.linkShown = true
		return nil, errAgain
	}
	return words.LoginNeeded(person, server, link), nil
}

// afterLoginLink takes a stateless client's repeat of a call whose person was shown the link.
func (p *Pipeline) afterLoginLink(ctx context.Context, req Request) (*commonv1.Reply, error) {
	if mcpreply.Action(req.Client.Responses[linkKey]) == "accept" {
		p.awaitLogin(ctx, req.Credential, strings.TrimPrefix(req.Client.State, loginPrefix))
	}
	req.Client.State, req.Client.Responses = "", nil
	c := p.newCall(ctx, req)
	c.linkShown = true
	return p.take(ctx, c)
}

// awaitLogin waits as long as a client will, and reports whether the caller's person has logged in.
func (p *Pipeline) awaitLogin(ctx context.Context, credential, server string) (active bool) {
	ctx, cancel := context.WithTimeout(ctx, flight.Patience)
	defer cancel()
	defer context.AfterFunc(p.serving, cancel)()
	p.Peers.Follow(ctx, credential, func(ctx context.Context) error {
		res, err := p.Peers.Registry.FindLogins(ctx, &registryv1.FindLoginsRequest{Person: rpc.Caller(ctx).Person})
		active = slices.Contains(res.GetServers(), server)
		if active {
			return peers.ErrEnough
		}
		return err
	})
	return active
}
