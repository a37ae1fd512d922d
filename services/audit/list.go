package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

const maxIntervals = 1000

// selection is a condition on links. It is put together from what is asked, so that each shape gets a plan of its own.
type selection struct {
	conditions []string
	values     []any
}

// where returns a narrower selection. Each ? in the condition stands for the next value.
func (s selection) where(condition string, values ...any) selection {
	for _, value := range values {
		s.values = append(slices.Clip(s.values), value)
		condition = strings.Replace(condition, "?", "$"+strconv.Itoa(len(s.values)), 1)
	}
	s.conditions = append(slices.Clip(s.conditions), condition)
	return s
}

func (s selection) String() string { return "audit.links WHERE " + strings.Join(s.conditions, " AND ") }

func ofTenant(ctx context.Context) selection { return selection{}.where("tenant = ?", rpc.Tenant(ctx)) }

const (
	// names says one thing twice. The planner takes a name that it has not seen to be in one row of 200, and would walk the whole log for it.
	names = "people @> ARRAY[?::text] AND people && ARRAY[?::text]"
	// doneTo is a change to one of some subjects, or to a token whose reason says that it is theirs.
	doneTo = `kind IN ('config', 'token') AND (
		SELECT r.body ->> 'subject' = ANY(?) OR r.body ->> 'reason' = ? FROM audit.records r WHERE r.id = links.id)`
)

func (s selection) naming(person string) selection { return s.where(names, person, person) }

// ofPerson selects what a person did or stood behind, and what was done to them.
func (s selection) ofPerson(name string) selection {
	label := terms.User + ":" + name
	return s.where("("+names+" OR "+doneTo+")", name, name, []string{label, "sign-in-link:" + name}, "for "+label)
}

// ofAgent selects what an agent did, and what was done to it.
func (s selection) ofAgent(name string) selection {
	label := terms.Agent + ":" + name
	return s.where("(caller = ? OR "+doneTo+")", label, []string{label}, "for "+label)
}

// ofTool takes a tool's own name, which may have a slash, or its name as rows print it or as agents see it.
func (s selection) ofTool(name string) selection {
	server, tool, qualified := strings.Cut(name, "/")
	if !qualified {
		server, tool, qualified = strings.Cut(name, "__")
	}
	if !qualified {
		return s.where("tool = ?", name)
	}
	return s.where("(tool = ? OR server = ? AND tool = ?)", name, server, tool)
}

// visible selects what the caller may see of the rows that a filter asks for.
func visible(ctx context.Context, filter *auditv1.ListRecordsRequest) selection {
	rows := ofTenant(ctx)
	if caller := rpc.Caller(ctx); caller.Role == terms.Member {
		rows = rows.naming(caller.Name)
	}
	if filter.GetUser() != "" {
		rows = rows.ofPerson(filter.User)
	}
	if filter.GetAgent() != "" {
		rows = rows.ofAgent(filter.Agent)
	}
	if filter.GetTool() != "" {
		rows = rows.ofTool(filter.Tool)
	}
	for _, asked := range [][2]string{
		{"kind = ?", filter.GetKind()}, {"decision = ?", filter.GetDecision()}, {"caller = ?", filter.GetCaller()}, {"server = ?", filter.GetServer()},
		{"run = ? AND run <> ''", filter.GetRun()},
		{"(at, id) IN (SELECT r.at, r.id FROM audit.entries r WHERE r.body ->> 'conversation' = ?)", filter.GetConversation()},
	} {
		if asked[1] != "" {
			rows = rows.where(asked[0], asked[1])
		}
	}
	if filter.GetSince() != nil {
		rows = rows.where("at >= ?", filter.Since.AsTime())
	}
	if filter.GetUntil() != nil {
		rows = rows.where("at < ?", filter.Until.AsTime())
	}
	return rows
}

// Orders of a list.
const (
	oldestFirst = "at, position"
	newestFirst = "at DESC, position DESC"
)

// read returns the first records of a selection. It also returns a token for the next page, if there is one.
func (s *Service) read(ctx context.Context, selected selection, order string, most int) (records []*auditv1.Record, next string, err error) {
	query := fmt.Sprintf("SELECT id, at, position, (SELECT body FROM audit.records r WHERE r.id = links.id) FROM %s ORDER BY %s LIMIT %d", selected, order, most+1)
	// The statement is not prepared, because a rare value and a common one need different plans.
	rows, _ := s.pool.Query(ctx, query, append([]any{pgx.QueryExecModeCacheDescribe}, selected.values...)...) // the error comes again with the rows
	var (
		id       string
		at       time.Time
		position int64
		body     []byte
		last     string
	)
	_, err = pgx.ForEachRow(rows, []any{&id, &at, &position, &body}, func() error {
		if len(records) == most {
			next = last
			return nil
		}
		records = append(records, parseRecord(id, at, body))
		last = fmt.Sprintf("%d.%d", at.UnixMicro(), position)
		return nil
	})
	return records, next, err
}

// parseRecord cannot fail: one row that was tampered with must not close the log to its readers.
func parseRecord(id string, at time.Time, body []byte) *auditv1.Record {
	record := new(auditv1.Record)
	if (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(body, record) != nil {
		record = &auditv1.Record{Kind: terms.KindAudit, Event: "unreadable", Reason: "this row is damaged or gone; run: sallyport audit verify"}
	}
	record.Id, record.At = id, timestamppb.New(at)
	return record
}

// withID selects one row by way of its time, since links have no index on their ids.
func withID(rows selection, id string) selection {
	return rows.where("id = ? AND at = (SELECT r.at FROM audit.records r WHERE r.id = ?)", id, id)
}

// ListRecords returns a page of the log.
func (s *Service) ListRecords(ctx context.Context, req *auditv1.ListRecordsRequest) (res *auditv1.ListRecordsResponse, err error) {
	if err := s.catchUp(ctx); err != nil {
		return nil, err
	}
	rows, order, beyond := visible(ctx, req), oldestFirst, ">"
	if req.NewestFirst {
		order, beyond = newestFirst, "<"
	}
	if req.PageToken != "" {
		var micros, position int64
		if _, err := fmt.Sscanf(req.PageToken, "%d.%d", &micros, &position); err != nil {
			return nil, connect.NewError(connect.CodeInvalidArgument, "the page token is not from this log")
		}
		rows = rows.where("(at, position) "+beyond+" (?, ?)", time.UnixMicro(micros), position)
	}
	if req.OneRowACall {
		rows = rows.oneRowACall(req)
	}
	res = &auditv1.ListRecordsResponse{}
	res.Records, res.NextPageToken, err = s.read(ctx, rows, order, cmp.Or(int(req.PageSize), pageSize))
	if err == nil && req.OneRowACall {
		res.Endings, err = s.endings(ctx, res.Records)
	}
	return res, err
}

// CountDecisions counts calls by interval and decision.
func (s *Service) CountDecisions(ctx context.Context, req *auditv1.CountDecisionsRequest) (*auditv1.CountDecisionsResponse, error) {
	filter := cmp.Or(req.Filter, &auditv1.ListRecordsRequest{})
	filter.Kind, filter.Until = terms.KindCall, cmp.Or(filter.Until, timestamppb.Now())
	until := filter.Until.AsTime()
	filter.Since = cmp.Or(filter.Since, timestamppb.New(until.Add(-24*time.Hour)))
	since := filter.Since.AsTime().Truncate(time.Microsecond)
	interval := cmp.Or(req.Interval.AsDuration().Truncate(time.Second), max(time.Second, (until.Sub(since)/24).Round(time.Second)))
	whole := until.Sub(since).Truncate(time.Microsecond)
	if whole <= 0 || (whole-1)/interval >= maxIntervals {
		return nil, connect.Errorf(connect.CodeInvalidArgument, "since must be before until, and at most %d intervals before it", maxIntervals)
	}
	if err := s.catchUp(ctx); err != nil {
		return nil, err
	}
	res := &auditv1.CountDecisionsResponse{}
	for i := range (whole-1)/interval + 1 {
		res.Counts = append(res.Counts, &auditv1.DecisionCount{Start: timestamppb.New(since.Add(i * interval))})
	}
	selected := visible(ctx, filter)
	rows, _ := s.pool.Query(ctx, fmt.Sprintf( // the error comes again with the rows
		`SELECT date_bin($%d, at, $%d), count(*) FILTER (WHERE decision = 'allowed'), count(*) FILTER (WHERE decision = 'denied'),
		        count(*) FILTER (WHERE decision = 'held') FROM %s GROUP BY 1`, len(selected.values)+1, len(selected.values)+2, selected,
	), append(selected.values, interval, since)...)
	var start time.Time
	var allowed, denied, held int64
	_, err := pgx.ForEachRow(rows, []any{&start, &allowed, &denied, &held}, func() error {
		count := res.Counts[min(int(start.Sub(since)/interval), len(res.Counts)-1)]
		count.Allowed, count.Denied, count.Held = count.Allowed+allowed, count.Denied+denied, count.Held+held
		return nil
	})
	return res, err
}
