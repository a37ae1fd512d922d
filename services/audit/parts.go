package audit

import (
	"context"
	"crypto/ed25519"
	"fmt"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/pkg/auditchain"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/audit/internal/store"
)

// latestCut returns the anchor that the last archive left, or nil. Its signature is for the reader to check.
func latestCut(ctx context.Context, queries *store.Queries) (*auditv1.Anchor, error) {
	row, err := queries.GetCut(ctx, rpc.Tenant(ctx))
	if postgres.Missing(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the log's latest cut: %w", err)
	}
	anchor, err := postgres.Message[auditv1.Anchor](row.Anchor)
	if err != nil {
		return nil, fmt.Errorf("reading the log's latest cut: %w", err)
	}
	// So neither an export's anchor nor another tenant's can pass for a cut.
	anchor.Tenant, anchor.Position, anchor.Archived = rpc.Tenant(ctx), row.Position, true
	return anchor, nil
}

// GetPart seals what is committed first, so a part that runs to the end has all that came before the request.
func (s *Service) GetPart(ctx context.Context, req *auditv1.GetPartRequest) (*auditv1.GetPartResponse, error) {
	end, err := s.GetCheckpoint(ctx, nil)
	if err != nil {
		return nil, err
	}
	cut, err := latestCut(ctx, s.store)
	if err != nil {
		return nil, err
	}
	head := end.Checkpoint
	res := &auditv1.GetPartResponse{Anchor: cut, Through: head.Position, Archived: cut.GetPosition(), Key: head.Key, Root: head.Root}
	after := res.Archived
	switch part := req.Part.(type) {
	case nil:
		return res, nil
	case *auditv1.GetPartRequest_After:
		after, err = part.After, checkCursor(part.After, res)
	case *auditv1.GetPartRequest_Since:
		after, err = s.lastBefore(ctx, part.Since, res)
	case *auditv1.GetPartRequest_Before:
		res.Through, err = s.lastSignedBefore(ctx, part.Before, cut, res)
	}
	if err != nil {
		return nil, err
	}
	res.Anchor, err = s.anchorAt(ctx, after, cut)
	return res, err
}

func checkCursor(cursor int64, whole *auditv1.GetPartResponse) error {
	switch {
	case cursor < whole.Archived:
		return connect.Errorf(connect.CodeFailedPrecondition,
			"the rows up to %d have been archived; take those after %d from the archives, and go on after %[1]d", whole.Archived, cursor)
	case cursor > whole.Through:
		return connect.Errorf(connect.CodeFailedPrecondition,
			"the log ends at row %d, before the cursor %d: it is another log, or was restored from a backup, or was cut short. "+
				"Keep what you have, and start a new file with no cursor", whole.Through, cursor)
	}
	return nil
}

func (s *Service) lastBefore(ctx context.Context, at *timestamppb.Timestamp, whole *auditv1.GetPartResponse) (int64, error) {
	asked := store.GetLastBeforeParams{Tenant: rpc.Tenant(ctx), At: at.AsTime(), After: whole.Archived, Head: whole.Through}
	position, err := s.store.GetLastBefore(ctx, asked)
	if err != nil {
		return 0, fmt.Errorf("finding a time in the log: %w", err)
	}
	return min(position, whole.Through), nil
}

func (s *Service) lastSignedBefore(
	ctx context.Context, at *timestamppb.Timestamp, cut *auditv1.Anchor, whole *auditv1.GetPartResponse,
) (int64, error) {
	position, err := s.lastBefore(ctx, at, whole)
	if err != nil {
		return 0, err
	}
	signed, err := s.lastSigned(ctx, position, cut)
	return signed.Position, err
}

// lastSigned returns the end of the last stretch up to a position. A cut is at the end of one.
func (s *Service) lastSigned(ctx context.Context, through int64, cut *auditv1.Anchor) (auditchain.Head, error) {
	signed, err := s.store.GetLastSigned(ctx, store.GetLastSignedParams{Tenant: rpc.Tenant(ctx), After: cut.GetPosition(), Through: through})
	if postgres.Missing(err) {
		return auditchain.Head{Position: cut.GetPosition(), Hash: cut.GetHash()}, nil
	} else if err != nil {
		return auditchain.Head{}, fmt.Errorf("finding a signed row: %w", err)
	}
	return auditchain.Head(signed), nil
}

// anchorAt signs where an export begins. It vouches for no row: the stretches' own signatures do.
func (s *Service) anchorAt(ctx context.Context, position int64, cut *auditv1.Anchor) (*auditv1.Anchor, error) {
	if position == 0 {
		return nil, nil
	}
	signed, err := s.lastSigned(ctx, position, cut)
	if err != nil {
		return nil, err
	}
	anchor := &auditv1.Anchor{Tenant: rpc.Tenant(ctx), Position: position, Hash: signed.Hash, SignedPosition: signed.Position, SignedHash: signed.Hash}
	if position > signed.Position {
		anchor.Hash, err = s.store.GetLinkHash(ctx, store.GetLinkHashParams{Tenant: anchor.Tenant, Position: position})
		if err != nil {
			return nil, fmt.Errorf("reading row %d of the log: %w", position, err)
		}
	}
	anchor.Signature = ed25519.Sign(s.signer, auditchain.Anchoring(anchor))
	return anchor, nil
}
