package audit

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/types/known/timestamppb"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/pkg/auditchain"
	"github.com/sallyport-mcp/sallyport/pkg/ids"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/audit/internal/store"
)

const (
	sealInterval = 500 * time.Millisecond
	// sealBatch is how many records one transaction seals.
	sealBatch = 2000
)

// Seal links what has been committed into the chains, until ctx ends. Any number of replicas may run it.
func (s *Service) Seal(ctx context.Context) {
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(sealInterval):
		}
		err := s.catchUp(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			slog.ErrorContext(ctx, "sealing the audit log failed", "error", err)
		}
		failing = err != nil
	}
}

// catchUp returns nil once every record that was committed before it began is sealed. It waits for no writer.
func (s *Service) catchUp(ctx context.Context) error {
	if waiting, err := s.store.ListUnsealed(ctx, 1); err != nil || len(waiting) == 0 {
		return err
	}
	select {
	case s.sealing <- struct{}{}:
		defer func() { <-s.sealing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for more := true; more; {
		err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) (err error) {
			// A replica that is cut off while it holds the lock must not stop the others.
			if _, err := tx.Exec(ctx, "SET LOCAL idle_in_transaction_session_timeout = '10s'; SELECT FROM audit.sealer FOR UPDATE"); err != nil {
				return err
			}
			more, err = s.sealSome(ctx, store.New(tx))
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Lag returns for how many seconds the oldest record that is not sealed has waited.
func (s *Service) Lag(ctx context.Context) (int64, error) {
	waiting, err := s.store.ListUnsealed(ctx, 1)
	if len(waiting) == 0 {
		return 0, err
	}
	return int64(time.Since(waiting[0].At).Seconds()), nil
}

func (s *Service) sealSome(ctx context.Context, queries *store.Queries) (more bool, err error) {
	rows, err := queries.ListUnsealed(ctx, sealBatch)
	if err != nil || len(rows) == 0 {
		return false, err
	}
	seqs, byTenant := make([]int64, len(rows)), map[string][]store.AuditRecord{}
	for i, row := range rows {
		seqs[i], byTenant[row.Tenant] = row.Seq, append(byTenant[row.Tenant], row)
	}
	links := make([]store.AddLinksParams, 0, len(rows))
	for tenant, rows := range byTenant {
		head, err := queries.GetHead(ctx, tenant)
		if err != nil && !postgres.Missing(err) {
			return false, err
		}
		start := auditchain.Head(head)
		end := start
		for _, row := range rows {
			fields := auditchain.Fields(row.Body, row.At)
			link := describe(row, fields)
			link.Previous = postgres.Array(end.Hash)
			end = auditchain.Head{Position: end.Position + 1, Hash: auditchain.Hash(end.Hash, auditchain.Content(fields))}
			link.Position, link.Hash = end.Position, end.Hash
			links = append(links, store.AddLinksParams(link))
			if err := queueNotices(ctx, queries, link, fields); err != nil {
				return false, err
			}
		}
		links[len(links)-1].Signature = ed25519.Sign(s.signer, auditchain.Stretch(start, end))
	}
	if _, err := queries.AddLinks(ctx, links); err != nil {
		return false, err
	}
	return len(rows) == sealBatch, queries.MarkSealed(ctx, seqs)
}

// describe returns a record's link, but for its place in the chain.
func describe(row store.AuditRecord, fields rawjson.Object) store.AuditLink {
	link := store.AuditLink{
		Seq: row.Seq, At: row.At, ID: row.ID, Tenant: row.Tenant, Kind: fields.String("kind"), Decision: fields.String("decision"),
		Caller: fields.String("caller"), Server: fields.String("server"), Tool: fields.String("tool"), Run: fields.String("run"), People: []string{},
	}
	_ = json.Unmarshal(fields["authorized_by"], &link.People) // most records have none
	if person := fields.String("person"); person != "" && !slices.Contains(link.People, person) {
		link.People = append(link.People, person)
	}
	switch subject := fields.String("subject"); {
	case link.Kind == terms.KindOutcome && row.ID == ids.Paired(fields.String("call_id")):
		// It is found by its id, and needs no place in the index of topics.
	case link.Kind == terms.KindGrant:
		link.Topic = fields.String("grant")
	case link.Kind == terms.KindConfig && strings.HasPrefix(subject, "rule:"):
		link.Topic = subject
	default:
		// A call under several task approvals names them all, and belongs to the story of none.
		link.Topic, _, _ = strings.Cut(cmp.Or(fields.String("call_id"), fields.String("approval_ref")), ",")
	}
	return link
}

// GetCheckpoint signs where the tenant's chain ends.
func (s *Service) GetCheckpoint(ctx context.Context, _ *auditv1.GetCheckpointRequest) (*auditv1.GetCheckpointResponse, error) {
	if err := s.catchUp(ctx); err != nil {
		return nil, err
	}
	head, err := s.store.GetHead(ctx, rpc.Tenant(ctx))
	if err != nil && !postgres.Missing(err) {
		return nil, err
	}
	checkpoint := &auditv1.Checkpoint{
		Tenant: rpc.Tenant(ctx), Position: head.Position, Hash: head.Hash, At: timestamppb.Now(), Key: s.signer.Public().(ed25519.PublicKey), Root: s.root.Raw,
	}
	checkpoint.Signature = ed25519.Sign(s.signer, auditchain.Statement(checkpoint))
	return &auditv1.GetCheckpointResponse{Checkpoint: checkpoint}, nil
}

// ReadSealed also compares each link with its record, since a link that misdescribes a record hides it from lists.
func (s *Service) ReadSealed(ctx context.Context, req *auditv1.ReadSealedRequest) (*auditv1.ReadSealedResponse, error) {
	rows, err := s.store.ReadSealed(ctx, store.ReadSealedParams{Tenant: rpc.Tenant(ctx), After: req.After, Through: req.Through, Most: pageSize})
	if err != nil {
		return nil, fmt.Errorf("reading the chain: %w", err)
	}
	cut, err := latestCut(ctx, s.store)
	res := &auditv1.ReadSealedResponse{Archived: cut.GetPosition()}
	for _, row := range rows {
		link := row.AuditLink
		sealed := &auditv1.SealedRow{Seal: &auditv1.Seal{Position: link.Position, Previous: link.Previous, Hash: link.Hash, Signature: link.Signature}}
		res.Rows = append(res.Rows, sealed)
		if row.RecordSeq == nil {
			sealed.Content, sealed.Seal.Fault = rawjson.Object{}.Set("id", link.ID).Bytes(), auditchain.Removed
			continue
		}
		fields := auditchain.Fields(row.Body, *row.RecordAt)
		sealed.Content = auditchain.Content(fields)
		if fields["proof"] != nil {
			sealed.Certificate = fields.String("certificate")
		}
		due := describe(store.AuditRecord{ID: link.ID, Seq: *row.RecordSeq, Tenant: *row.RecordTenant, At: *row.RecordAt}, fields)
		due.Position, due.Previous, due.Hash, due.Signature = link.Position, link.Previous, link.Hash, link.Signature
		if due.Kind == terms.KindOutcome && due.Topic == "" && link.Topic == fields.String("call_id") {
			// An earlier release files every outcome under its call.
			due.Topic = link.Topic
		}
		if due.Seq != link.Seq {
			sealed.Seal.Fault = auditchain.Reordered
		} else if !reflect.DeepEqual(due, link) || fields.String("tenant") != link.Tenant {
			sealed.Seal.Fault = auditchain.Misfiled
		}
	}
	return res, err
}
