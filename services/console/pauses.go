package console

import (
	"strings"

	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/console/internal/view"
)

// readPauses is for the banner on every page. A page is still drawn if they cannot be read, and says so.
func (v *visit) readPauses() {
	res, err := v.rules.ListPauses(v.ctx, &policyv1.ListPausesRequest{})
	v.Pauses, v.PausesUnread = res.GetPauses(), err != nil
}

func pausePage(v *visit) error {
	agents, err := v.directory.ListAgents(v.ctx, &identityv1.ListAgentsRequest{})
	if err != nil {
		return err
	}
	servers, err := v.servers.ListServers(v.ctx, &registryv1.ListServersRequest{})
	if err != nil {
		return err
	}
	return v.show(view.Pause(names(agents.Agents), names(servers.Servers)))
}

// pauseSubject reads a form's agent:NAME, server:NAME or tenant:NAME.
func (v *visit) pauseSubject() (agent, server *string, _ error) {
	switch kind, name, _ := strings.Cut(v.field("subject"), ":"); kind {
	case terms.Agent:
		return &name, nil, nil
	case "server":
		return nil, &name, nil
	case "tenant":
		return nil, nil, nil
	}
	return nil, nil, invalid("choose what to pause")
}

func pause(v *visit) error {
	agent, server, err := v.pauseSubject()
	if err == nil {
		_, err = v.pausing.Pause(v.ctx, &gatewayv1.PauseRequest{Agent: agent, Server: server, Reason: v.field("reason")})
	}
	return v.finish(err, "/pause", "The pause is in force.")
}

func unpause(v *visit) error {
	agent, server, err := v.pauseSubject()
	if err == nil {
		_, err = v.pausing.Unpause(v.ctx, &gatewayv1.UnpauseRequest{Agent: agent, Server: server})
	}
	return v.finish(err, "/pause", "The pause is lifted.")
}
