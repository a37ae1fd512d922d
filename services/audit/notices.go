package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"time"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/audit/internal/store"
)

// lease is well above the time that the gateway gives one try.
const lease = 30 * time.Second

// queueNotices queues a record for the channels that want it, if it tells of something that waits for a person.
func queueNotices(ctx context.Context, queries *store.Queries, link store.AuditLink, fields rawjson.Object) error {
	notice := store.QueueNoticesParams{Tenant: link.Tenant, Record: link.ID, At: link.At, Event: link.Kind, Groups: []string{}}
	switch link.Kind + " " + fields.String("event") {
	case terms.KindApproval + " " + terms.Pending:
		if fields.String("detail") != "" {
			// These are a ticket's terms for further calls, and people have been told of the ticket.
			return nil
		}
		_ = json.Unmarshal(fields["groups"], &notice.Groups) // without groups it is for the channels that name none
	case terms.KindQuestion + " asked":
	case terms.KindConfig + " " + terms.Drifted, terms.KindConfig + " " + terms.Extended:
		notice.Event = terms.Drift
	default:
		return nil
	}
	return queries.QueueNotices(ctx, notice)
}

// Lease gives out one notice for each channel at a time, so a receiver that hangs holds up no other.
func (s *Service) Lease(ctx context.Context, req *auditv1.LeaseRequest) (*auditv1.LeaseResponse, error) {
	channels, err := s.store.LeaseChannels(ctx, store.LeaseChannelsParams{Lease: lease, Most: req.Most})
	res := &auditv1.LeaseResponse{}
	for _, leased := range channels {
		next, err := s.store.NextNotice(ctx, store.NextNoticeParams{Tenant: leased.Tenant, Channel: leased.Name})
		if postgres.Missing(err) {
			continue
		}
		channel, channelErr := postgres.Message[auditv1.Channel](leased.Body)
		if err := cmp.Or(err, channelErr); err != nil {
			return nil, err
		}
		record := parseRecord(next.Record, next.At, next.Body)
		record.Tenant = leased.Tenant
		res.Notices = append(res.Notices, &auditv1.Notice{Channel: channel, Event: next.Event, Record: record})
	}
	return res, err
}

// Settle doubles the pause after each failure, up to about a minute, and gives up on notices that are a day old.
func (s *Service) Settle(ctx context.Context, req *auditv1.SettleRequest) (*auditv1.SettleResponse, error) {
	tenant := rpc.Tenant(ctx)
	if req.Error == "" {
		return &auditv1.SettleResponse{}, s.store.NoteSent(ctx, store.NoteSentParams{Tenant: tenant, Channel: req.Channel, Record: req.Record})
	}
	dropped, err := s.store.DropOldNotices(ctx, store.DropOldNoticesParams{Tenant: tenant, Channel: req.Channel})
	if err != nil {
		return nil, err
	}
	if dropped > 0 {
		slog.ErrorContext(ctx, "gave up on notices after a day", "tenant", tenant, "channel", req.Channel, "notices", dropped)
	}
	return &auditv1.SettleResponse{}, s.store.NoteFailure(ctx, store.NoteFailureParams{
		Tenant: tenant, Channel: req.Channel, Record: req.Record, Error: printable.Short(req.Error, 500), Pause: min(req.RetryAfter.AsDuration(), time.Hour),
	})
}

// CountNotices returns how many notices wait to be sent, in every tenant.
func (s *Service) CountNotices(ctx context.Context) (int64, error) { return s.store.CountNotices(ctx) }
