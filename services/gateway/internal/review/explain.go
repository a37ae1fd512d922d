package review

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"connectrpc.com/connect/v2"

	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1/identityv1connect"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1/registryv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/suggest"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/conversations"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/counters"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/peers"
	"github.com/sallyport-mcp/sallyport/services/internal/values"
)

// ExplainCall hands the policy service the pinned tool, as a real call would.
func (s Service) ExplainCall(ctx context.Context, req *gatewayv1.ExplainCallRequest) (*gatewayv1.ExplainCallResponse, error) {
	found, err := s.Peers.Registry.Resolve(ctx, &registryv1.ResolveRequest{Server: req.Trial.Server, Name: req.Trial.Tool})
	if err != nil {
		return nil, err
	}
	if found.Tool == nil {
		tools, err := s.Peers.Tools(ctx, &registryv1.ListToolsRequest{Servers: []string{req.Trial.Server}, NamesOnly: true})
		if err != nil {
			return nil, err
		}
		if len(tools) == 0 {
			return nil, connect.Errorf(connect.CodeNotFound, "there is no server named %q with pinned tools; see: sallyport server list", req.Trial.Server)
		}
		return nil, connect.Errorf(connect.CodeNotFound, "%s has no tool named %q; %s", req.Trial.Server, req.Trial.Tool, suggest.Instead(req.Trial.Tool, changeset.Names(tools)))
	}
	explanation, err := s.explain(ctx, &policyv1.ExplainRequest{Trial: req.Trial, Server: found.Server, Tool: found.Tool, Drafts: req.Drafts})
	if err != nil {
		return nil, err
	}
	call := &imagined{peers: s.Peers, trial: req.Trial, explanation: explanation}
	if err := call.checkAgent(ctx); err != nil {
		return nil, err
	}
	// A real call meets these only once it is allowed.
	for _, check := range []func(context.Context) error{call.checkQuotas, call.checkServer, call.checkLimits} {
		if call.explanation.Decision != terms.Allowed {
			break
		}
		if err := check(ctx); err != nil {
			return nil, err
		}
	}
	return &gatewayv1.ExplainCallResponse{Explanation: call.explanation}, nil
}

// explain tries the call in the conversation that its trial names or describes.
func (s Service) explain(ctx context.Context, req *policyv1.ExplainRequest) (*policyv1.Explanation, error) {
	trial, within := req.Trial, conversations.Conversation{}
	req.Conversation = &policyv1.ConversationFacts{Marks: trial.Marks, Known: map[string]bool{}}
	for _, value := range trial.Known {
		req.Conversation.Known[values.Normal(value)] = true
	}
	if trial.Conversation != "" {
		// Asking whether a value is known tests a guess at the person's words.
		if rpc.Caller(ctx).Role != terms.Admin {
			return nil, connect.NewError(connect.CodePermissionDenied, "only an admin tries a call in a real conversation; give marks and known values")
		}
		var err error
		_, within, err = conversations.Service{Peers: s.Peers}.Find(ctx, trial.Conversation, trial.Agent)
		if err != nil {
			return nil, err
		}
		marks, err := within.Marks(ctx)
		if err != nil {
			return nil, err
		}
		req.Conversation.Marks = slices.Concat(marks, trial.Marks)
		if within.Caller.Kind == terms.Agent {
			trial.Agent = within.Caller.Name
		}
		trial.Person = within.Caller.Person
	}
	if err := s.findPerson(ctx, trial); err != nil {
		return nil, err
	}
	var res *policyv1.ExplainResponse
	unknown, err := within.Judge(ctx, req.Conversation, func() (_ []*policyv1.AskedValue, err error) {
		res, err = s.Peers.Policy.Explain(ctx, req)
		return res.GetAsked(), err
	})
	if err != nil {
		return nil, err
	}
	res.Explanation.Unknown = unknown
	return res.Explanation, nil
}

// findPerson fills in the person behind a trial and their groups, where it leaves those out.
func (s Service) findPerson(ctx context.Context, trial *policyv1.Trial) error {
	named := trial.Person != ""
	if !named && trial.Agent != "" {
		listed, err := s.agents(ctx)
		if err != nil {
			return err
		}
		if at := slices.Index(changeset.Names(listed.Agents), trial.Agent); at >= 0 {
			trial.Person = listed.Agents[at].Owner
			if group := listed.Agents[at].PerUser; group != "" && len(trial.Groups) == 0 {
				trial.Groups = []string{group}
			}
		}
	}
	if trial.Person == "" || len(trial.Groups) > 0 {
		return nil
	}
	found, err := s.Peers.Identity.GetUsers(ctx, &identityv1.GetUsersRequest{Names: []string{trial.Person}})
	switch {
	case err != nil:
		return err
	case len(found.Users) > 0:
		trial.Groups = found.Users[0].Groups
	case named:
		return connect.Errorf(connect.CodeNotFound, "nobody active is named %q; for somebody imagined, give their groups too", trial.Person)
	}
	return nil
}

func (s Service) agents(ctx context.Context) (*identityv1.ListAgentsResponse, error) {
	return identityv1connect.NewDirectoryServiceClient(s.Peers.Client("identity")).ListAgents(ctx, &identityv1.ListAgentsRequest{})
}

// imagined is a call that the rules have judged, on its way through what else can refuse a real one.
type imagined struct {
	peers       *peers.Peers
	trial       *policyv1.Trial
	explanation *policyv1.Explanation
	// agentID is empty if the trial does not say which one agent calls.
	agentID string
}

// overrule denies the call, and keeps what each rule made of it.
func (c *imagined) overrule(policy, reason string) {
	for _, result := range c.explanation.Rules {
		result.Decisive = false
	}
	c.explanation = &policyv1.Explanation{
		Decision: terms.Denied, Policy: policy, Reason: reason, Rules: c.explanation.Rules, Limits: c.explanation.Limits,
	}
}

// checkAgent overrules the rules for an agent whose calls would not get as far as them.
func (c *imagined) checkAgent(ctx context.Context) error {
	name := c.trial.Agent
	if name == "" {
		return nil
	}
	listed, err := Service{Peers: c.peers}.agents(ctx)
	if err != nil {
		return err
	}
	names := changeset.Names(listed.Agents)
	at := slices.Index(names, name)
	if at < 0 {
		return connect.Errorf(connect.CodeNotFound, "there is no agent named %q; %s", name, suggest.Instead(name, names))
	}
	c.agentID = listed.Ids[name]
	reason := ""
	switch agent := listed.Agents[at]; {
	case slices.Contains(listed.Inactive, name):
		reason = fmt.Sprintf("%s cannot call, because its owner %s is disabled or is no longer let in", name, agent.Owner)
	case agent.Owner != "" && agent.Owner != c.trial.Person:
		reason = fmt.Sprintf("%s acts for %s, and not for %s", name, agent.Owner, c.trial.Person)
	case agent.PerUser != "" && !slices.Contains(c.trial.Groups, agent.PerUser):
		reason = fmt.Sprintf("only the members of %s have the agent %s", agent.PerUser, name)
	case !slices.Contains(agent.Servers, c.trial.Server):
		reason = name + " is not enrolled for " + c.trial.Server
	default:
		return nil
	}
	c.explanation = &policyv1.Explanation{Decision: terms.Denied, Policy: terms.PolicyBinding, Reason: reason}
	return nil
}

// checkServer finds a server that no call can be sent to.
func (c *imagined) checkServer(ctx context.Context) error {
	listed, err := registryv1connect.NewServerServiceClient(c.peers.Client("registry")).ListServers(ctx, &registryv1.ListServersRequest{})
	for _, server := range listed.GetServers() {
		switch {
		case server.Name != c.trial.Server:
		case server.State == "logged_out":
			c.overrule(terms.PolicyReach, fmt.Sprintf("%s takes no calls until an admin has run: sallyport server login %[1]s", server.Name))
		case c.peers.Proxy == nil && server.Kind != terms.Broker:
			c.overrule(terms.PolicyReach, rpc.Message(peers.ErrNoProxy))
		}
	}
	return err
}

// checkQuotas, like checkLimits, knows only the present.
func (c *imagined) checkQuotas(ctx context.Context) error {
	if c.trial.Now != nil {
		return nil
	}
	for _, quota := range counters.Quotas(rpc.Tenant(ctx), c.agentID, rpc.Caller(ctx).Quota) {
		reached, err := c.peers.Counters.Reached(ctx, quota)
		if err != nil {
			c.overrule(policyLimits, countsUnread)
		} else if reached {
			c.overrule(policyLimits, quota.String()+" is reached")
		}
	}
	return nil
}

func (c *imagined) checkLimits(ctx context.Context) error {
	if c.trial.Now != nil {
		return nil
	}
	refusal, err := c.peers.Counters.PeekLimits(ctx, rpc.Tenant(ctx), cmp.Or(c.trial.Run, c.agentID), c.explanation.Limits)
	if err != nil {
		refusal = countsUnread
	}
	if refusal != "" {
		c.overrule(policyLimits, refusal)
	}
	return nil
}

const (
	policyLimits = "limits"
	countsUnread = "the counts of calls cannot be read from Redis, and a call that must be counted is refused meanwhile"
)
