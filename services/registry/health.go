package registry

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"
	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/health"
	"github.com/sallyport-mcp/sallyport/services/registry/internal/store"
)

// NoteBroker keeps a broker's latest report, under its token.
func (s *Service) NoteBroker(ctx context.Context, req *registryv1.NoteBrokerRequest) (*registryv1.NoteBrokerResponse, error) {
	return &registryv1.NoteBrokerResponse{}, s.store.SaveBrokerReport(ctx, store.SaveBrokerReportParams{
		Tenant: rpc.Tenant(ctx), Server: req.Server, TokenID: rpc.Caller(ctx).TokenId,
		ValidSeconds: req.ValidFor.AsDuration().Seconds(), StartFailed: req.StartFailed,
	})
}

// addHealth goes by the best report on a server that has several brokers.
func (s *Service) addHealth(ctx context.Context, summary *registryv1.ServerSummary, server *registryv1.PinnedServer) error {
	if !server.Definition.Broker {
		summary.Health, summary.HealthAt = health.Working, server.StartFailedAt
		if server.StartFailedAt != nil {
			summary.Health = health.Failing
		}
		return nil
	}
	report, err := s.store.GetBestBrokerReport(ctx, store.GetBestBrokerReportParams{Tenant: rpc.Tenant(ctx), Server: summary.Name})
	switch {
	case postgres.Missing(err):
		summary.Health = health.Unknown
		return nil
	case err != nil:
		return fmt.Errorf("reading the reports of the brokers of %s: %w", summary.Name, err)
	case !report.Running:
		summary.Health = health.Offline
	case report.StartFailed:
		summary.Health = health.Failing
	default:
		summary.Health = health.Working
	}
	summary.HealthAt = timestamppb.New(report.ReportedAt)
	return nil
}

// noteStarted forgets a server's failure to start.
func (s *Service) noteStarted(ctx context.Context, req *registryv1.ObserveRequest) error {
	return s.store.ClearStartFailure(ctx, store.ClearStartFailureParams{
		Tenant: rpc.Tenant(ctx), Name: req.Server, DefinitionDigest: req.DefinitionDigest,
	})
}

// noteStartFailure passes over a member's at a server that takes their own login, which may be all that is wrong.
func (s *Service) noteStartFailure(ctx context.Context, req *registryv1.ObserveRequest) error {
	server, err := findServer(ctx, s.store, req.Server)
	if err == nil && server.Definition.PerUser && !slices.Contains(rpc.Caller(ctx).PersonGroups, terms.Admins) {
		return nil
	}
	return s.store.SetStartFailure(ctx, store.SetStartFailureParams{
		Tenant: rpc.Tenant(ctx), Name: req.Server, DefinitionDigest: req.DefinitionDigest, StartFailure: []byte(req.StartFailure),
	})
}

// CountDrifted returns how many servers have drifted, in every tenant.
func CountDrifted(ctx context.Context, pool *pgxpool.Pool) (int64, error) {
	return store.New(pool).CountDrifted(ctx)
}
