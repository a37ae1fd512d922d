package audit

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"connectrpc.com/connect/v2"
	"github.com/google/uuid"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

// maxTries is how many of a ticket's calls a story tells. An agent that polls is held once for each try.
const maxTries = 10

var errNoRow = connect.NewError(connect.CodeNotFound, "the log has no row with that id and no approval with that reference, "+
	"or it has been archived, or is not yours to see; ids are in: sallyport audit list")

// Trace reads nothing but the log, so all that it tells is under seal.
func (s *Service) Trace(ctx context.Context, req *auditv1.TraceRequest) (*auditv1.TraceResponse, error) {
	if err := s.catchUp(ctx); err != nil {
		return nil, err
	}
	t := &tracer{Service: s}
	asked := visible(ctx, nil).where("topic = ? AND topic <> ''", printable.Short(req.Id, 100))
	if id, err := uuid.Parse(req.Id); err == nil {
		asked = withID(visible(ctx, nil), id.String())
	}
	found := t.find(ctx, asked, oldestFirst, 1)
	if len(found) == 0 {
		return nil, cmp.Or(t.err, error(errNoRow))
	}
	story := t.story(ctx, found[0])
	return &auditv1.TraceResponse{Story: story}, t.err
}

// tracer keeps its first error, and finds nothing after it.
type tracer struct {
	*Service
	err error
}

func (t *tracer) find(ctx context.Context, rows selection, order string, most int) (records []*auditv1.Record) {
	if t.err == nil {
		records, _, t.err = t.read(ctx, rows, order, most)
	}
	return records
}

func about(ctx context.Context, topics ...string) selection {
	return ofTenant(ctx).where("topic = ANY(?) AND topic <> ''", topics)
}

// outcomesOf selects the outcomes whose ids are paired with those of some calls. Any other has its call as its topic.
func outcomesOf(ctx context.Context, calls []string) selection {
	return ofTenant(ctx).where("(at, id) IN (SELECT e.at, e.id FROM unnest(?::uuid[]) c JOIN audit.entries e ON e.id = audit.paired(c))", calls)
}

func (t *tracer) story(ctx context.Context, asked *auditv1.Record) *auditv1.Story {
	record := asked
	if uuid.Validate(asked.CallId) == nil {
		for _, call := range t.find(ctx, withID(ofTenant(ctx), asked.CallId), oldestFirst, 1) {
			record = call
		}
	}
	refs := strings.Split(record.ApprovalRef, ",")
	events := t.find(ctx, about(ctx, refs...).where("kind <> 'call'"), oldestFirst, pageSize)
	// Only a ticket is for one call, and has its digest.
	if slices.ContainsFunc(events, func(row *auditv1.Record) bool { return row.Kind == terms.KindApproval && row.ArgumentsDigest != "" }) {
		tries := t.find(ctx, about(ctx, refs...).where("kind = 'call'"), newestFirst, maxTries)
		events = append(events, tries...)
		if record.Kind != terms.KindCall && len(tries) > 0 {
			record = tries[max(0, slices.IndexFunc(tries, func(row *auditv1.Record) bool { return row.Decision == terms.Allowed }))]
		}
	}
	events = append(events, asked, record)
	var calls []string
	for _, row := range events {
		if row.Kind == terms.KindCall {
			calls = append(calls, row.Id)
		}
	}
	events = append(events, t.find(ctx, outcomesOf(ctx, calls), oldestFirst, pageSize)...)
	// A grant rests on its own approvals, also when the call has a ticket as well.
	for _, row := range t.find(ctx, about(ctx, append(calls, record.Grant)...), oldestFirst, pageSize) {
		if events = append(events, row); row.Kind == terms.KindGrant && row.Event == "granted" && row.ApprovalRef != record.ApprovalRef {
			events = append(events, t.find(ctx, about(ctx, strings.Split(row.ApprovalRef, ",")...).where("kind <> 'call'"), oldestFirst, pageSize)...)
		}
	}
	slices.SortFunc(events, func(a, b *auditv1.Record) int {
		return cmp.Or(a.At.AsTime().Compare(b.At.AsTime()), cmp.Compare(a.Id, b.Id))
	})
	story := &auditv1.Story{Record: record, Events: slices.CompactFunc(events, func(a, b *auditv1.Record) bool { return a.Id == b.Id })}
	if rpc.Caller(ctx).Role != terms.Member {
		for _, label := range record.Rules {
			story.Rules = append(story.Rules, t.rule(ctx, label))
		}
	}
	return story
}

// rule finds the row that saved NAME@VERSION. Each save of a name is its next version, also after a removal.
func (t *tracer) rule(ctx context.Context, label string) *auditv1.RuleVersion {
	name, number, _ := strings.Cut(label, "@")
	version, _ := strconv.Atoi(number) // zero finds nothing
	saves := about(ctx, "rule:"+name).where("(SELECT body ->> 'event' FROM audit.records r WHERE r.id = links.id) = ANY(?)", []string{terms.Created, terms.Updated})
	found := t.find(ctx, saves, oldestFirst, max(version, 0))
	if version < 1 || len(found) < version {
		return &auditv1.RuleVersion{Label: label}
	}
	saved := found[version-1]
	return &auditv1.RuleVersion{Label: label, Author: saved.Caller, SavedAt: saved.At, Text: saved.Detail}
}
