package policy

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/types/known/timestamppb"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/pkg/auditlog"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/pauses"
	"github.com/sallyport-mcp/sallyport/services/policy/internal/store"
)

// ListPauses lists the pauses in force.
func (s *Service) ListPauses(ctx context.Context, _ *policyv1.ListPausesRequest) (*policyv1.ListPausesResponse, error) {
	found, err := loadPauses(ctx, s.store)
	return &policyv1.ListPausesResponse{Pauses: found}, err
}

// GetPauses lists the pauses in force, whoever the caller is.
func (s *Service) GetPauses(ctx context.Context, _ *policyv1.GetPausesRequest) (*policyv1.GetPausesResponse, error) {
	found, err := loadPauses(ctx, s.store)
	return &policyv1.GetPausesResponse{Pauses: found}, err
}

// SetPause commits a pause with its record, by which the log refuses the calls that it covers, and with a new version of the rules.
func (s *Service) SetPause(ctx context.Context, req *policyv1.SetPauseRequest) (*policyv1.SetPauseResponse, error) {
	res, pause, tenant := &policyv1.SetPauseResponse{}, req.Pause, rpc.Tenant(ctx)
	return res, pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		queries := store.New(tx)
		// This locks the tenant's rules, so pauses and their records commit in one order.
		if err := queries.RaiseRuleSetVersion(ctx, tenant); err != nil {
			return fmt.Errorf("raising the version of the rules: %w", err)
		}
		event, changed, err := savePause(ctx, queries, req)
		if err != nil {
			return fmt.Errorf("saving a pause: %w", err)
		}
		res.Changed = changed > 0
		res.Pauses, err = loadPauses(ctx, queries)
		if err != nil || !res.Changed {
			return err
		}
		return auditlog.Append(ctx, tx, &auditv1.Record{
			Kind: terms.KindPause, Event: event, Subject: pauses.Subject(pause, tenant), Server: pause.Server, Reason: pause.Reason,
		})
	})
}

func savePause(ctx context.Context, queries *store.Queries, req *policyv1.SetPauseRequest) (event string, changed int64, err error) {
	pause, tenant := req.Pause, rpc.Tenant(ctx)
	if req.Lift {
		changed, err = queries.DeletePause(ctx, store.DeletePauseParams{Tenant: tenant, Agent: pause.Agent, Server: pause.Server})
		return "unpaused", changed, err
	}
	row := store.AddPauseParams{Tenant: tenant, Agent: pause.Agent, Server: pause.Server, Reason: pause.Reason, PausedBy: rpc.Label(ctx)}
	changed, err = queries.AddPause(ctx, row)
	return "paused", changed, err
}

func loadPauses(ctx context.Context, queries *store.Queries) (found []*policyv1.Pause, _ error) {
	rows, err := queries.ListPauses(ctx, rpc.Tenant(ctx))
	if err != nil {
		return nil, fmt.Errorf("reading the pauses: %w", err)
	}
	for _, row := range rows {
		found = append(found, &policyv1.Pause{
			Agent: row.Agent, Server: row.Server, Reason: row.Reason, PausedBy: row.PausedBy, PausedAt: timestamppb.New(row.PausedAt),
		})
	}
	return found, nil
}
