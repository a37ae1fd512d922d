package audit

import (
	"bytes"
	"context"
	"crypto/ed25519"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"connectrpc.com/connect/v2"
	"github.com/jackc/pgx/v5"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/pkg/auditchain"
	"github.com/sallyport-mcp/sallyport/pkg/auditlog"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/audit/internal/store"
)

//go:embed staying.sql
var stayingRows string

// removalBatch is how many positions one transaction clears.
const removalBatch = 5000

// smallLog is a size, in bytes, that is rewritten in about a second.
const smallLog = 64 << 20

const logTables = "audit.entries, audit.links, audit.templates"

var (
	errOvertaken = connect.NewError(connect.CodeAborted, "somebody else has archived this log meanwhile, so this archive removed nothing")
	errNotShrunk = connect.NewError(connect.CodeResourceExhausted,
		"the rows are removed, but the log could not be shrunk, which needs room for a copy of what remains; Sallyport's log has the cause")
	errUnsound = connect.NewError(connect.CodeFailedPrecondition,
		"the log is not as it was sealed, so nothing is removed; see: sallyport audit verify")
)

// Cut commits the anchor before it removes a row. Rows that a crash leaves behind go with the next Cut, even one with no archive.
func (s *Service) Cut(ctx context.Context, req *auditv1.CutRequest) (*auditv1.CutResponse, error) {
	if req.Archive.GetThrough() > req.Archive.GetAfter() {
		err := s.anchor(ctx, req.Archive)
		if errors.Is(err, errOvertaken) {
			err = s.findOwnCut(ctx, req.Archive)
		}
		if err != nil {
			return nil, err
		}
	}
	// The cut's own row must be in the chain first, or the sealer could find no row to go on from.
	if err := s.catchUp(ctx); err != nil {
		return nil, err
	}
	res, err := s.removeArchived(ctx)
	if err != nil {
		return nil, fmt.Errorf("removing the archived rows: %w", err)
	}
	if res.Removed == 0 && !req.Shrink {
		return res, nil
	}
	if err := s.vacuum(ctx, req.Shrink); err != nil {
		slog.WarnContext(ctx, "freeing the space of the archived rows failed", "error", err)
		if req.Shrink {
			return nil, errNotShrunk
		}
	}
	return res, nil
}

// findOwnCut returns nil if what overtook an archive is an earlier try of itself, whose answer was lost.
func (s *Service) findOwnCut(ctx context.Context, archive *auditv1.Archive) error {
	own := store.HasCutParams{Tenant: rpc.Tenant(ctx), Position: archive.Through, Hash: base64.StdEncoding.EncodeToString(archive.Hash)}
	made, err := s.store.HasCut(ctx, own)
	if err == nil && !made {
		return errOvertaken
	}
	return err
}

// vacuum leaves the freed space for later rows. Only a rewrite gives it to the file system, and calls wait for that,
// so unasked it rewrites only a small log, and only tables that nobody is using.
func (s *Service) vacuum(ctx context.Context, shrink bool) error {
	if shrink {
		_, err := s.pool.Exec(ctx, "VACUUM FULL "+logTables)
		return err
	}
	if _, err := s.pool.Exec(ctx, "VACUUM "+logTables); err != nil {
		return err
	}
	var size int64
	err := s.pool.QueryRow(ctx, "SELECT pg_total_relation_size('audit.entries') + pg_total_relation_size('audit.links')").Scan(&size)
	if err == nil && size < smallLog {
		_, err = s.pool.Exec(ctx, "VACUUM (FULL, SKIP_LOCKED) "+logTables)
	}
	return err
}

// anchor signs where the log now begins, and records that in the log too.
func (s *Service) anchor(ctx context.Context, archive *auditv1.Archive) error {
	last, err := latestCut(ctx, s.store)
	if err != nil {
		return err
	}
	if last.GetPosition() != archive.After {
		return errOvertaken
	}
	rows, _ := s.pool.Query(ctx, stayingRows, rpc.Tenant(ctx), archive.Through) // the error comes again with the rows
	needed, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	if err != nil {
		return fmt.Errorf("finding the rows that stay: %w", err)
	}
	next, staying, err := s.checkUpTo(ctx, last, archive, needed)
	if err != nil {
		return err
	}
	next.Signature = ed25519.Sign(s.signer, auditchain.Anchoring(next))
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		if err := postgres.Lock(ctx, tx, "audit cut", next.Tenant); err != nil {
			return err
		}
		queries := store.New(tx)
		current, err := latestCut(ctx, queries)
		if err != nil {
			return err
		}
		if current.GetPosition() != archive.After {
			return errOvertaken
		}
		row := store.AddCutParams{Tenant: next.Tenant, Position: next.Position, Anchor: postgres.JSON(next), Staying: staying}
		if err := queries.AddCut(ctx, row); err != nil {
			return fmt.Errorf("saving a cut: %w", err)
		}
		reason := fmt.Sprintf("rows %d to %d, to %s", archive.After+1, archive.Through, archive.File)
		return auditlog.Append(ctx, tx, &auditv1.Record{Kind: terms.KindAudit, Event: "archived", Reason: reason, Detail: auditlog.Detail(next)})
	})
}

// checkUpTo reads the chain as far as an archive goes, so that the anchor which it returns vouches for no row that was tampered with.
// It also returns those of the needed positions that it has seen.
func (s *Service) checkUpTo(
	ctx context.Context, last *auditv1.Anchor, archive *auditv1.Archive, needed []int64,
) (next *auditv1.Anchor, staying []int64, _ error) {
	next = &auditv1.Anchor{
		Tenant: rpc.Tenant(ctx), Position: archive.Through, Hash: archive.Hash, SignedPosition: archive.Through, SignedHash: archive.Hash, Archived: true,
	}
	checker := auditchain.NewChecker(s.signer.Public().(ed25519.PublicKey), last)
	for page := (&auditv1.ReadSealedRequest{Through: archive.Through}); page.After < archive.Through; {
		res, err := s.ReadSealed(ctx, page)
		switch {
		case err != nil:
			return nil, nil, err
		case res.Archived != archive.After:
			return nil, nil, errOvertaken
		case len(res.Rows) == 0:
			return nil, nil, errUnsound
		}
		for _, row := range res.Rows {
			checker.Add(row)
			page.After = row.Seal.Position
			if _, stays := slices.BinarySearch(needed, row.Seal.Position); stays {
				next.Staying = auditchain.Stay(next.Staying, row.Seal)
				staying = append(staying, row.Seal.Position)
			}
		}
	}
	if found := checker.End(); found.Faults > 0 || !bytes.Equal(found.Hash, archive.Hash) {
		return nil, nil, errUnsound
	}
	return next, staying, nil
}

const (
	archivedLinks = `audit.links WHERE tenant = $1 AND position > $2 AND position <= $3 AND (SELECT audit.archived($1)) @> position`
	endOfBatch    = `SELECT max(position) FROM (SELECT position FROM ` + archivedLinks + ` ORDER BY position LIMIT $4) batch`
)

func (s *Service) removeArchived(ctx context.Context) (*auditv1.CutResponse, error) {
	cut, err := latestCut(ctx, s.store)
	if err != nil {
		return nil, err
	}
	tenant, res := rpc.Tenant(ctx), &auditv1.CutResponse{}
	for after := int64(0); ; {
		var through *int64
		if err := s.pool.QueryRow(ctx, endOfBatch, tenant, after, cut.GetPosition(), removalBatch).Scan(&through); err != nil {
			return nil, err
		}
		if through == nil {
			break
		}
		err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "DELETE FROM audit.entries WHERE id = ANY(ARRAY(SELECT id FROM "+archivedLinks+"))", tenant, after, through)
			if err != nil {
				return err
			}
			removed, err := tx.Exec(ctx, "DELETE FROM "+archivedLinks, tenant, after, through)
			res.Removed += removed.RowsAffected()
			return err
		})
		if err != nil {
			return nil, err
		}
		after = *through
	}
	if err := s.store.DropNoticesOfArchived(ctx, tenant); err != nil {
		return nil, err
	}
	if err := s.store.DropTemplatesOfArchived(ctx, tenant); err != nil {
		return nil, err
	}
	const count = "SELECT count(*) FROM audit.links WHERE tenant = $1 AND position <= $2"
	return res, s.pool.QueryRow(ctx, count, tenant, cut.GetPosition()).Scan(&res.Staying)
}
