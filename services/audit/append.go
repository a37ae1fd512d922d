package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"
	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgconn"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/pkg/auditlog"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
)

// GetVersion returns the caller's authority version.
func (s *Service) GetVersion(ctx context.Context, _ *auditv1.GetVersionRequest) (*auditv1.GetVersionResponse, error) {
	res := &auditv1.GetVersionResponse{}
	holder := cmp.Or(rpc.Caller(ctx).GetRun(), rpc.Label(ctx))
	err := s.pool.QueryRow(ctx, "SELECT version FROM audit.version($1, $2)", rpc.Tenant(ctx), holder).Scan(&res.Version)
	return res, err
}

// Append returns nil only once the record is durable, or is known to be left out. After an error it may or may not be in the log.
func (s *Service) Append(ctx context.Context, req *auditv1.AppendRequest) (*auditv1.AppendResponse, error) {
	if req.GetRecord().GetKind() == "" || rpc.Tenant(ctx) == "" || req.Record.Id != "" && uuid.Validate(req.Record.Id) != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, "a record needs a tenant and a kind, and its id must be a UUID")
	}
	versions, err := s.commit(ctx, []*auditv1.Entry{{Record: auditlog.Prepare(ctx, req.Record), IfVersion: req.IfVersion}})
	if err != nil {
		return nil, err
	}
	if versions[0] == paused {
		return nil, auditlog.ErrPaused
	}
	return &auditv1.AppendResponse{Version: versions[0]}, nil
}

// AppendBatch returns nil only once the fate of each entry is known. After an error, any of them may be in the log.
func (s *Service) AppendBatch(ctx context.Context, req *auditv1.AppendBatchRequest) (*auditv1.AppendBatchResponse, error) {
	fates, err := s.appendTogether(ctx, req.Entries)
	if !faultOfRow(err) {
		return &auditv1.AppendBatchResponse{Fates: fates}, err
	}
	res := &auditv1.AppendBatchResponse{}
	for _, entry := range req.Entries {
		fate, err := s.appendAlone(ctx, entry)
		if err != nil {
			return nil, err
		}
		res.Fates = append(res.Fates, fate)
	}
	return res, nil
}

func (s *Service) appendAlone(ctx context.Context, entry *auditv1.Entry) (auditv1.Fate, error) {
	fates, err := s.appendTogether(ctx, []*auditv1.Entry{entry})
	switch {
	case err == nil:
		return fates[0], nil
	case sqlState(err) == uniqueViolation:
		return auditv1.Fate_FATE_DURABLE, nil
	case faultOfRow(err):
		slog.ErrorContext(ctx, "the database refused an audit record", "sqlstate", sqlState(err))
		return auditv1.Fate_FATE_REFUSED, nil
	}
	return auditv1.Fate_FATE_UNSPECIFIED, err
}

// noVersion is a condition that never holds.
const noVersion = -1

func (s *Service) appendTogether(ctx context.Context, entries []*auditv1.Entry) ([]auditv1.Fate, error) {
	entries = slices.Clone(entries)
	for i, entry := range entries {
		if entry.IfRecorded == "" {
			continue
		}
		recorded, err := s.store.HasRecord(ctx, entry.IfRecorded)
		if err != nil {
			return nil, fmt.Errorf("looking for an earlier record: %w", err)
		}
		if !recorded {
			entries[i] = &auditv1.Entry{Record: entry.Record, IfVersion: noVersion}
		}
	}
	versions, err := s.commit(ctx, entries)
	if err != nil {
		return nil, err
	}
	fates := make([]auditv1.Fate, len(entries))
	for i, entry := range entries {
		fates[i] = auditv1.Fate_FATE_DURABLE
		if versions[i] == paused || entry.IfVersion != 0 && entry.IfVersion != versions[i] {
			fates[i] = auditv1.Fate_FATE_LEFT_OUT
		}
	}
	return fates, nil
}

const uniqueViolation = "23505"

func sqlState(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Code
	}
	return ""
}

// faultOfRow reports whether an error is about a row's data, a constraint or a size, and not about the database.
func faultOfRow(err error) bool {
	state := sqlState(err)
	return strings.HasPrefix(state, "22") || strings.HasPrefix(state, "23") || strings.HasPrefix(state, "54")
}
