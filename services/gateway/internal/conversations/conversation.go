// Package conversations is the gateway's side of conversations. Values pass it in the clear, and go on only as keyed digests.
package conversations

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/peers"
	"github.com/sallyport-mcp/sallyport/services/internal/conversation"
	"github.com/sallyport-mcp/sallyport/services/internal/values"
)

// Conversation is one of a caller's, by its name. Its methods act for that caller.
type Conversation struct {
	Peers  *peers.Peers
	Caller *commonv1.Caller
	Name   string
}

// Ref is how the log names it.
func (c Conversation) Ref() string { return conversation.Ref(c.Caller, c.Name) }

// Key is its own, so that a digest tells nothing of another conversation's values.
func (c Conversation) Key() values.Key { return c.Peers.ValuesKey.MAC([]byte(c.Ref())) }

// Marks returns those that a call would meet now.
func (c Conversation) Marks(ctx context.Context) ([]string, error) {
	res, err := c.Peers.Memory.ReadMarks(rpc.WithCaller(ctx, c.Caller), &workflowv1.ReadMarksRequest{Name: c.Name})
	if err != nil {
		return nil, fmt.Errorf("reading the conversation's marks: %w", err)
	}
	return res.Marks.GetAll(), nil
}

// Mark returns once the marks of a tool are durable.
func (c Conversation) Mark(ctx context.Context, marks []string, server, tool string) error {
	req := &workflowv1.AddMarksRequest{Name: c.Name, Marks: marks, Server: server, Tool: tool}
	if _, err := c.Peers.Memory.AddMarks(rpc.WithCaller(ctx, c.Caller), req); err != nil {
		return fmt.Errorf("marking the conversation: %w", err)
	}
	return nil
}

// Learn notes values, which may be nil, and returns how many of the known ones found no room.
func (c Conversation) Learn(ctx context.Context, learnt *commonv1.Values, origin string) (dropped int32, _ error) {
	if learnt == nil {
		return 0, nil
	}
	res, err := c.Peers.Memory.AddValues(rpc.WithCaller(ctx, c.Caller), &workflowv1.AddValuesRequest{Name: c.Name, Values: learnt, Origin: origin})
	if err != nil {
		return 0, fmt.Errorf("noting the conversation's values: %w", err)
	}
	return res.Dropped, nil
}

// noteTime bounds how long a reply or a reader waits for values to be noted.
const noteTime = 5 * time.Second

// Note is Learn for a call's values. It holds up no reply for a failure, which only leaves them unknown.
func (c Conversation) Note(ctx context.Context, learnt *commonv1.Values, origin string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), noteTime)
	defer cancel()
	if _, err := c.Learn(ctx, learnt, origin); err != nil {
		slog.WarnContext(ctx, "a conversation's values were lost", "error", err)
	}
}

// NoteLater is Note in the background. Whatever this gateway then reads of the conversation waits for it.
func (c Conversation) NoteLater(ctx context.Context, learnt *commonv1.Values, origin string) {
	c.Peers.Learning.Add(c.backlogKey()+"/"+origin, learnt, func(batch []*commonv1.Values) {
		all := &commonv1.Values{}
		for _, each := range batch {
			proto.Merge(all, each)
		}
		c.Note(ctx, all, origin)
	})
}

func (c Conversation) backlogKey() string { return c.Caller.Tenant + "/" + c.Ref() }

// maxRounds bounds how often a call is judged. In the last round, what has not been looked up is unknown.
const maxRounds = 5

// Judge has policy judge a call by the facts as they stand, and returns the values that rules asked about.
type Judge func() ([]*policyv1.AskedValue, error)

// Judge runs judge until its last verdict rests on no guess, and returns the unknown values that enforced rules asked about.
//
// Policy keeps no conversation. It takes each value that it has no word of to be known, and says which those were.
// If they all are, that verdict stands, so an honest call is judged once. Otherwise it is judged again, with the answers.
func (c Conversation) Judge(ctx context.Context, facts *policyv1.ConversationFacts, judge Judge) ([]*commonv1.UnknownValue, error) {
	recalled := map[string]*workflowv1.Recollection{}
	for round := 1; ; round++ {
		facts.AssumeKnown = round < maxRounds
		asked, err := judge()
		if err != nil || len(asked) == 0 {
			return nil, err
		}
		guessed := slices.DeleteFunc(Normal(asked), func(value string) bool { _, told := facts.Known[value]; return told })
		found, err := c.lookUp(ctx, guessed)
		if err != nil {
			return nil, err
		}
		maps.Copy(recalled, found)
		if facts.Known == nil {
			facts.Known = map[string]bool{}
		}
		wrong := false
		for value, recollection := range found {
			facts.Known[value] = recollection.Known && facts.AssumeKnown
			wrong = wrong || !recollection.Known
		}
		if !wrong || !facts.AssumeKnown {
			return unknownAmong(asked, facts.Known, recalled), nil
		}
	}
}

// Normal returns the normal forms of some values.
func Normal(asked []*policyv1.AskedValue) []string {
	normal := make([]string, len(asked))
	for i, each := range asked {
		normal[i] = each.Value
	}
	return normal
}

// lookUp finds nothing in a conversation with no caller, which is an imagined one.
func (c Conversation) lookUp(ctx context.Context, normal []string) (map[string]*workflowv1.Recollection, error) {
	found := map[string]*workflowv1.Recollection{}
	for _, value := range normal {
		found[value] = &workflowv1.Recollection{}
	}
	if c.Caller == nil || len(normal) == 0 {
		return found, nil
	}
	c.Peers.Learning.Await(ctx, c.backlogKey())
	res, err := c.Peers.Memory.LookUp(rpc.WithCaller(ctx, c.Caller), &workflowv1.LookUpRequest{Name: c.Name, Digests: c.Key().Digests(normal)})
	if err != nil {
		return nil, fmt.Errorf("asking the conversation about values: %w", err)
	}
	for i, recollection := range res.Values {
		found[normal[i]] = recollection
	}
	return found, nil
}

func unknownAmong(
	asked []*policyv1.AskedValue, known map[string]bool, recalled map[string]*workflowv1.Recollection,
) (unknown []*commonv1.UnknownValue) {
	for _, each := range asked {
		if !each.Shadow && !known[each.Value] {
			origin := recalled[each.Value]
			unknown = append(unknown, &commonv1.UnknownValue{Value: each.Written, Origin: origin.GetOrigin(), SeenAt: origin.GetSeenAt()})
		}
	}
	return unknown
}
