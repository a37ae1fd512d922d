package conversations

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"connectrpc.com/connect/v2"
	"github.com/dustin/go-humanize/english"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1/identityv1connect"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1/workflowv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/suggest"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/peers"
	"github.com/sallyport-mcp/sallyport/services/internal/conversation"
	"github.com/sallyport-mcp/sallyport/services/internal/values"
)

// Service is the public API. Who may see and clear a conversation is workflow's to say.
type Service struct{ Peers *peers.Peers }

// ListConversations returns a page.
func (s Service) ListConversations(
	ctx context.Context, req *gatewayv1.ListConversationsRequest,
) (*gatewayv1.ListConversationsResponse, error) {
	res, err := s.search(ctx, &workflowv1.FindConversationsRequest{Agent: req.Agent, PageToken: req.PageToken})
	return &gatewayv1.ListConversationsResponse{Conversations: res.GetConversations(), NextPageToken: res.GetNextPageToken()}, err
}

// search waits for the tenant's values that are being noted, so that none is left out, or outlasts a clearing.
func (s Service) search(ctx context.Context, req *workflowv1.FindConversationsRequest) (*workflowv1.FindConversationsResponse, error) {
	s.Peers.Learning.Await(ctx, rpc.Tenant(ctx)+"/")
	return s.Peers.Memory.FindConversations(ctx, req)
}

// GetConversation returns one.
func (s Service) GetConversation(ctx context.Context, req *gatewayv1.GetConversationRequest) (*gatewayv1.GetConversationResponse, error) {
	shown, _, err := s.Find(ctx, req.Id, req.Agent)
	return &gatewayv1.GetConversationResponse{Conversation: shown}, err
}

// Find returns the one conversation of an id or a ref that the caller may see.
func (s Service) Find(ctx context.Context, id, agent string) (*workflowv1.Conversation, Conversation, error) {
	res, err := s.search(ctx, &workflowv1.FindConversationsRequest{Id: id, Agent: agent})
	if err != nil {
		return nil, Conversation{}, err
	}
	switch len(res.Conversations) {
	case 0:
		return nil, Conversation{}, connect.Errorf(connect.CodeNotFound,
			"no conversation %q of yours has been marked or told anything; see: sallyport conversation list", printable.Short(id, 128))
	case 1:
		return res.Conversations[0], Conversation{s.Peers, res.Callers[0], res.Names[0]}, nil
	}
	var refs []string
	for _, each := range res.Conversations {
		refs = append(refs, fmt.Sprintf("%s (%s, for %s)", each.Ref, each.Caller, each.Owner))
	}
	return nil, Conversation{}, connect.Errorf(connect.CodeInvalidArgument,
		"several conversations have that id; name the agent too, or give one of these in its place: %s", printable.List(refs, 5))
}

// ClearConversation is the only way in which a mark ever goes.
func (s Service) ClearConversation(
	ctx context.Context, req *gatewayv1.ClearConversationRequest,
) (*gatewayv1.ClearConversationResponse, error) {
	before, _, err := s.Find(ctx, req.Id, req.Agent)
	if err != nil {
		return nil, err
	}
	res, err := s.Peers.Memory.Clear(ctx, &workflowv1.ClearRequest{Ref: before.Ref})
	if err != nil {
		return nil, err
	}
	after, _, err := s.Find(ctx, before.Ref, "")
	return &gatewayv1.ClearConversationResponse{Conversation: after, Cleared: res.Cleared}, err
}

// Say is recorded first, as whatever else widens what an agent may do.
func (s Service) Say(ctx context.Context, req *gatewayv1.SayRequest) (*gatewayv1.SayResponse, error) {
	told, err := s.addressed(ctx, req)
	if err != nil {
		return nil, err
	}
	if err := conversation.CheckName(told.Name); err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err.Error())
	}
	said := values.Said(req.Text)
	err = s.Peers.Journal.Append(ctx, &auditv1.Record{
		Kind: terms.KindConversation, Event: "told", Conversation: told.Ref(), Subject: "conversation:" + conversation.ID(told.Caller, told.Name),
		Run: told.Caller.Run, Reason: english.Plural(len(said), "word", "") + " of the person's",
	})
	if err != nil {
		return nil, fmt.Errorf("recording that the person spoke: %w", err)
	}
	dropped, err := told.Learn(ctx, &commonv1.Values{Known: told.Key().Digests(said)}, "")
	return &gatewayv1.SayResponse{Ref: told.Ref(), Values: int32(len(said)), Dropped: dropped}, err
}

// addressed returns the conversation that the caller speaks to, if they may.
func (s Service) addressed(ctx context.Context, req *gatewayv1.SayRequest) (Conversation, error) {
	speaker := rpc.Caller(ctx)
	if speaker.Broker != "" {
		return Conversation{s.Peers, speaker, req.Id}, nil
	}
	if (req.Agent == "") == (req.Run == "") {
		return Conversation{}, connect.NewError(connect.CodeInvalidArgument, "name either the conversation's agent or its run")
	}
	listener := s.agent
	if req.Run != "" {
		listener = s.session
	}
	caller, err := listener(ctx, req)
	if err != nil {
		return Conversation{}, err
	}
	if speaker.Role != terms.Admin && speaker.Name != caller.Person {
		return Conversation{}, connect.Errorf(connect.CodePermissionDenied, "only %s or an admin speaks for that conversation", caller.Person)
	}
	if req.Id == conversation.ID(caller, "") {
		return Conversation{s.Peers, caller, ""}, nil
	}
	return Conversation{s.Peers, caller, req.Id}, nil
}

// agent finds an agent as it acts for its owner or, if each member of a group has it, for the speaker.
func (s Service) agent(ctx context.Context, req *gatewayv1.SayRequest) (*commonv1.Caller, error) {
	listed, err := identityv1connect.NewDirectoryServiceClient(s.Peers.Client("identity")).ListAgents(ctx, &identityv1.ListAgentsRequest{})
	if err != nil {
		return nil, fmt.Errorf("listing the agents: %w", err)
	}
	names := changeset.Names(listed.Agents)
	at := slices.Index(names, req.Agent)
	if at < 0 {
		return nil, connect.Errorf(connect.CodeNotFound, "you have no agent named %q; %s", req.Agent, suggest.Instead(req.Agent, names))
	}
	person := cmp.Or(listed.Agents[at].Owner, rpc.Caller(ctx).Name)
	found, err := s.Peers.Identity.FindEnrolment(ctx, &identityv1.FindEnrolmentRequest{Agent: req.Agent, Person: person})
	if err != nil {
		return nil, fmt.Errorf("reading an agent: %w", err)
	}
	if found.Enrolment == nil {
		return nil, connect.Errorf(connect.CodeFailedPrecondition, "%s does not act for %s now", req.Agent, person)
	}
	return &commonv1.Caller{Tenant: rpc.Tenant(ctx), Kind: terms.Agent, Name: req.Agent, Id: found.Enrolment.AgentId, Person: person}, nil
}

func (s Service) session(ctx context.Context, req *gatewayv1.SayRequest) (*commonv1.Caller, error) {
	res, err := workflowv1connect.NewInspectionServiceClient(s.Peers.Client("workflow")).InspectRun(ctx, &workflowv1.InspectRunRequest{Run: req.Run})
	if err != nil {
		return nil, err
	}
	if !slices.Contains(res.Run.Sessions, req.Id) {
		return nil, connect.Errorf(connect.CodeNotFound, "the run has no session %q; see: sallyport run show", printable.Short(req.Id, 128))
	}
	return &commonv1.Caller{Tenant: rpc.Tenant(ctx), Kind: terms.Run, Name: req.Id, Id: req.Id, Person: res.Run.Initiator, Run: req.Run}, nil
}
