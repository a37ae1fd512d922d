package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

// The subqueries are scalar, so that the planner looks up each row of a page and never hashes the whole log.
const (
	// ticketStep is a row that the row of its call tells too. Only a ticket has the digest of a call's arguments.
	ticketStep = `kind = 'approval' AND (
		SELECT r.body ->> 'arguments_digest' IS NOT NULL AND r.body ->> 'dry_run' IS NULL
		   AND r.body ->> 'event' IN ('pending', 'approved', 'executing', 'executed')
		FROM audit.records r WHERE r.id = links.id) IS TRUE`
	// earlierTry is a held call that was tried again before some time.
	earlierTry = `decision = 'held' AND (
		SELECT true FROM audit.links later
		WHERE later.tenant = links.tenant AND later.topic = links.topic AND later.topic <> ''
		  AND later.kind = 'call' AND later.position > links.position AND later.at < coalesce(?::timestamptz, 'infinity')
		LIMIT 1) IS TRUE`
)

// oneRowACall leaves out the rows that a call's own row and its ending stand for.
func (s selection) oneRowACall(filter *auditv1.ListRecordsRequest) selection {
	if filter.Kind != "" || filter.Decision != "" {
		return s
	}
	return s.where("kind <> 'outcome'").where("NOT ("+ticketStep+")").where("NOT ("+earlierTry+")", postgres.Time(filter.Until))
}

// endings finds what came of the calls among some rows. Whoever sees a call may see that, as in its story.
func (s *Service) endings(ctx context.Context, rows []*auditv1.Record) (map[string]*auditv1.Record, error) {
	topics := map[string]string{}
	for _, row := range rows {
		switch row.Decision {
		case terms.Allowed:
			topics[row.Id] = row.Id
		case terms.Held:
			topics[row.Id] = row.ApprovalRef
		}
	}
	if len(topics) == 0 {
		return nil, nil
	}
	candidates := about(ctx, slices.Collect(maps.Values(topics))...).where("kind IN ('outcome', 'approval')")
	// Ordering by topic keeps the planner to that index.
	found, _, err := s.read(ctx, candidates, "topic, position", math.MaxInt32)
	if err != nil {
		return nil, fmt.Errorf("reading how calls ended: %w", err)
	}
	paired, _, err := s.read(ctx, outcomesOf(ctx, slices.Collect(maps.Keys(topics))), "topic", math.MaxInt32)
	if err != nil {
		return nil, fmt.Errorf("reading how calls ended: %w", err)
	}
	latest := map[string]*auditv1.Record{}
	for _, row := range slices.Concat(found, paired) {
		latest[cmp.Or(row.CallId, row.ApprovalRef)] = row
	}
	endings := map[string]*auditv1.Record{}
	for id, topic := range topics {
		if ending := latest[topic]; ending != nil {
			endings[id] = ending
		}
	}
	return endings, nil
}
