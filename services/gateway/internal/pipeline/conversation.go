package pipeline

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/toolref"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/conversations"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/steps"
	"github.com/sallyport-mcp/sallyport/services/internal/values"
)

// maxLessons bounds the results whose values are known to have been noted.
const maxLessons = 4096

func (p *Pipeline) conversationOf(ctx context.Context, name string) conversations.Conversation {
	return conversations.Conversation{Peers: p.Peers, Caller: rpc.Caller(ctx), Name: name}
}

// mark makes a tool's marks durable before its call commits. A call that then fails to commit has marked for nothing: the safe side.
func (p *Pipeline) mark(ctx context.Context, j *judged) error {
	marks, own := j.verdict.Labelling.GetMarks(), j.seen.Standing.GetMarks().GetOwn()
	if !slices.ContainsFunc(marks, func(mark string) bool { return !slices.Contains(own, mark) }) {
		return nil
	}
	if j.seen.Provisional() {
		return errAgain
	}
	_, err := steps.Do(ctx, "mark", func(ctx context.Context) (struct{}, error) {
		return struct{}{}, p.conversationOf(ctx, j.Conversation).Mark(ctx, marks, j.seen.Tool.Server, j.seen.Tool.Name)
	})
	return err
}

// learnApproved makes known the values that rules asked about in a call that people have approved. A remembered approval does not.
func (p *Pipeline) learnApproved(ctx context.Context, c *committed) {
	if c.claim == nil {
		return
	}
	enforced := slices.DeleteFunc(slices.Clone(c.verdict.Asked), func(asked *policyv1.AskedValue) bool { return asked.Shadow || asked.Team })
	p.learn(ctx, c.Conversation, values.Found{Known: conversations.Normal(enforced)}, "")
}

// lesson stands for some values, noted under one snapshot. Clearing a conversation ends its snapshots, and so these too.
type lesson struct {
	standing *workflowv1.GetStandingResponse
	values   [sha256.Size]byte
}

// learnFrom notes the values in a labelled tool's reply, while the reply goes out. Among replicas, those that it vouches for are
// noted first, since the next call may reach another. Values that were noted under this very snapshot are not noted again.
func (p *Pipeline) learnFrom(ctx context.Context, c *committed, reply *commonv1.Reply) {
	found, origin := valuesIn(reply, c.verdict.Labelling), toolref.Join(c.seen.Tool.Server, c.seen.Tool.Name)
	if found.IsEmpty() {
		return
	}
	taught := lesson{c.seen.Standing, sha256.Sum256(rawjson.Marshal(found))}
	if p.lessons.Contains(taught) {
		return
	}
	if len(found.Known) > 0 && !p.Alone {
		p.learn(ctx, c.Conversation, found, origin)
	} else {
		learner := p.conversationOf(ctx, c.Conversation)
		learner.NoteLater(ctx, found.Digests(learner.Key()), origin)
	}
	p.lessons.Add(taught, struct{}{})
}

func valuesIn(reply *commonv1.Reply, labelling *commonv1.Labelling) values.Found {
	if !values.Wanted(labelling) {
		return values.Found{}
	}
	return values.InReply(reply, labelling.Vouches)
}

func (p *Pipeline) learn(ctx context.Context, name string, found values.Found, origin string) {
	if !found.IsEmpty() {
		learner := p.conversationOf(ctx, name)
		learner.Note(ctx, found.Digests(learner.Key()), origin)
	}
}

// collect does for a ticket's stored result what its call did, in whichever conversation is about to be given it.
func (p *Pipeline) collect(ctx context.Context, origin Origin, ticket *workflowv1.Ticket) error {
	approval := ticket.Approval
	found, err := p.Peers.Registry.Resolve(ctx, &registryv1.ResolveRequest{Server: approval.Server, Name: approval.Tool})
	if err != nil {
		return fmt.Errorf("resolving a stored result's tool: %w", err)
	}
	tool := cmp.Or(found.Tool, &registryv1.Tool{Server: approval.Server, Name: approval.Tool})
	res, err := p.Peers.Policy.GetLabelling(ctx, &policyv1.GetLabellingRequest{Tool: tool})
	if err != nil {
		return fmt.Errorf("reading a stored result's labels: %w", err)
	}
	if marks := res.Labelling.GetMarks(); len(marks) > 0 {
		if err := p.conversationOf(ctx, origin.Conversation).Mark(ctx, marks, tool.Server, tool.Name); err != nil {
			return err
		}
	}
	p.learn(ctx, origin.Conversation, valuesIn(ticket.Reply, res.Labelling), toolref.Of(approval))
	return nil
}

// NoteUnderPermit takes a broker's word of the values in a permitted call's result.
func (p *Pipeline) NoteUnderPermit(ctx context.Context, sealed []byte, learnt *commonv1.Values) error {
	permit, err := p.openPermit(ctx, sealed)
	if err != nil || learnt == nil {
		return err
	}
	if !permit.Vouches {
		learnt.Known = nil
	}
	_, err = p.conversationOf(ctx, permit.Conversation).Learn(ctx, learnt, toolref.Join(rpc.Caller(ctx).Broker, permit.Tool))
	return err
}
