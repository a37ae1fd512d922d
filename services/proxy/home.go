package proxy

import (
	"context"
	"errors"
	"log/slog"

	"connectrpc.com/connect/v2"

	proxyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1"
	"github.com/sallyport-mcp/sallyport/services/proxy/internal/homes"
)

// RemoveHome deletes the files of a removed server, or of people who have left.
func (s *Service) RemoveHome(ctx context.Context, req *proxyv1.RemoveHomeRequest) (*proxyv1.RemoveHomeResponse, error) {
	err := s.removeHomes(req)
	if errors.Is(err, homes.ErrBadName) {
		return nil, connect.NewError(connect.CodeInvalidArgument, err.Error())
	} else if err != nil {
		slog.ErrorContext(ctx, "deleting a server's home failed", "error", err)
		return nil, connect.NewError(connect.CodeFailedPrecondition, "the proxy's log has the cause")
	}
	return &proxyv1.RemoveHomeResponse{}, nil
}

func (s *Service) removeHomes(req *proxyv1.RemoveHomeRequest) error {
	if len(req.PersonIds) > 0 {
		return homes.RemovePeople(s.config.Homes, req.Tenant, req.PersonIds)
	}
	named, err := homes.Of(s.config.Homes, req.Tenant, req.Server)
	if err != nil {
		return err
	}
	return named.RemoveThrough(req.Generation)
}

// makeHome returns a target's home. Its errors are in the proxy's own words.
func (s *Service) makeHome(ctx context.Context, tenant string, target *proxyv1.Target) (string, error) {
	server := target.Definition
	named, err := homes.Of(s.config.Homes, tenant, server.Name)
	if err == nil && server.PerUser {
		named, err = named.For(target.PersonId)
	}
	if err != nil {
		return "", err
	}
	home, made, err := named.Make(server.Generation)
	if err != nil {
		slog.ErrorContext(ctx, "making a server's home failed", "error", err)
		return "", errors.New("the server's home could not be made; the proxy's log has the cause")
	}
	if !made || server.Generation == 0 {
		return home, nil
	}
	// This proxy may have been down at the removal.
	if err := named.RemoveThrough(server.Generation - 1); err != nil {
		slog.WarnContext(ctx, "deleting the home of a removed server failed", "error", err)
	}
	return home, nil
}
