package evidence

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/protobuf/types/known/timestamppb"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1/identityv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/archives"
)

// cutTime bounds checking and removing one archive's rows.
const cutTime = 6 * time.Hour

var failedArchives = promauto.NewGauge(prometheus.GaugeOpts{
	Name: "sallyport_failed_archives", Help: "Logs that the retention could not archive when it last tried.",
})

func (s Service) tenants(ctx context.Context) (names []string, _ error) {
	res, err := identityv1connect.NewTenantServiceClient(s.Peers.Client("identity")).ListTenants(ctx, &identityv1.ListTenantsRequest{})
	for _, tenant := range res.GetTenants() {
		names = append(names, tenant.Name)
	}
	return names, err
}

// within returns a context in which the operator acts in a tenant. In another's log, they are not one of its users.
func (s Service) within(ctx context.Context, tenant string) (context.Context, error) {
	if tenant == rpc.Tenant(ctx) {
		return ctx, nil
	}
	names, err := s.tenants(ctx)
	if err == nil && !slices.Contains(names, tenant) {
		err = connect.Errorf(connect.CodeNotFound, "there is no tenant named %q", tenant)
	}
	return rpc.WithCaller(ctx, &commonv1.Caller{Tenant: tenant, Kind: "operator", Name: rpc.Caller(ctx).Name}), err
}

func olderThan(before *timestamppb.Timestamp) *auditv1.GetPartRequest {
	return &auditv1.GetPartRequest{Part: &auditv1.GetPartRequest_Before{Before: before}}
}

// ExportArchive sends no line if nothing is that old.
func (s Service) ExportArchive(
	ctx context.Context, req *gatewayv1.ExportArchiveRequest, stream gatewayv1connect.ArchiveServiceExportArchiveServerStream,
) error {
	ctx, err := s.within(ctx, req.Tenant)
	if err != nil {
		return err
	}
	_, err = s.exportSealed(ctx, olderThan(req.Before), func(data []byte) error { return stream.Send(&gatewayv1.ExportArchiveResponse{Data: data}) })
	if err != nil {
		return err
	}
	return stream.Send(&gatewayv1.ExportArchiveResponse{Last: true})
}

// CutLog takes the operator's word that the file is safe.
func (s Service) CutLog(ctx context.Context, req *gatewayv1.CutLogRequest) (*gatewayv1.CutLogResponse, error) {
	ctx, err := s.within(ctx, req.Tenant)
	if err != nil {
		return nil, err
	}
	cut, err := s.cut(ctx, req.Cut)
	return &gatewayv1.CutLogResponse{Cut: cut}, err
}

func (s Service) cut(ctx context.Context, req *auditv1.CutRequest) (*auditv1.CutResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, cutTime)
	defer cancel()
	return s.Peers.Audit.Cut(ctx, req)
}

// Retain archives into a directory what has grown older than an age, until ctx ends. It looks once a day, or more often for a short age.
func (s Service) Retain(ctx context.Context, dir string, age time.Duration) {
	operator := rpc.WithCaller(ctx, &commonv1.Caller{Tenant: terms.DefaultTenant, Kind: terms.User, Role: terms.Admin})
	for wait := min(age, time.Minute); ; wait = min(age, 24*time.Hour) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		failures := 0
		tenants, err := s.tenants(operator)
		if err != nil {
			failures++
			slog.ErrorContext(ctx, "archiving the audit logs failed", "error", err)
		}
		for _, tenant := range tenants {
			if err := s.archive(rpc.AsSystem(ctx, tenant), dir, time.Now().Add(-age)); err != nil && ctx.Err() == nil {
				failures++
				slog.ErrorContext(ctx, "archiving an audit log failed", "tenant", tenant, "error", err)
			}
		}
		failedArchives.Set(float64(failures))
	}
}

// archive names its file by the time, so a tenant's files sort in the order of its chain.
func (s Service) archive(ctx context.Context, dir string, before time.Time) error {
	name := filepath.Join(dir, rpc.Tenant(ctx)+"."+before.UTC().Format("20060102T150405Z")+".jsonl")
	export := func(file io.Writer) error {
		_, err := s.exportSealed(ctx, olderThan(timestamppb.New(before)), func(data []byte) error {
			_, err := file.Write(data)
			return err
		})
		return err
	}
	cut := func(archive *auditv1.Archive) error {
		_, err := s.cut(ctx, &auditv1.CutRequest{Archive: archive})
		return err
	}
	files, err := os.ReadDir(dir)
	failures := []error{err}
	for _, file := range files {
		if earlier, pending := strings.CutSuffix(file.Name(), archives.Pending); pending && strings.HasPrefix(earlier, rpc.Tenant(ctx)+".") {
			failures = append(failures, archives.Finish(filepath.Join(dir, earlier), cut))
		}
	}
	return errors.Join(append(failures, archives.Move(name, export, cut))...)
}
