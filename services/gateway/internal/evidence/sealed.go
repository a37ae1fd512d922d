package evidence

import (
	"context"
	"maps"
	"slices"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	cav1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/ca/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/pkg/auditchain"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

var errArchivedMeanwhile = connect.NewError(connect.CodeAborted, "a part of the log was archived while it was being read; try again")

// sealedPart returns the part of the chain that an export asks for, or nil if it asks for something else.
func sealedPart(ctx context.Context, req *gatewayv1.ExportRecordsRequest) *auditv1.GetPartRequest {
	since, filtered := req.Filter.GetSince(), proto.Size(req.Filter) > 0
	switch {
	case req.Format == "csv" || rpc.Caller(ctx).Role == terms.Member:
		return nil
	case req.After > 0 && !filtered:
		return &auditv1.GetPartRequest{Part: &auditv1.GetPartRequest_After{After: req.After}}
	case !filtered:
		return &auditv1.GetPartRequest{}
	case req.After == 0 && proto.Equal(req.Filter, &auditv1.ListRecordsRequest{Since: since}):
		return &auditv1.GetPartRequest{Part: &auditv1.GetPartRequest_Since{Since: since}}
	}
	return nil
}

// exportSealed sends a part of the chain, and returns the position at which that ends.
func (s Service) exportSealed(ctx context.Context, asked *auditv1.GetPartRequest, send func([]byte) error) (int64, error) {
	part, err := s.Peers.Audit.GetPart(ctx, asked)
	if err != nil {
		return 0, err
	}
	next := &auditv1.ReadSealedRequest{Through: part.Through}
	if !part.Anchor.GetArchived() {
		next.After = part.Anchor.GetPosition()
	}
	for anchor := part.Anchor; next.After < next.Through; anchor = nil {
		page, err := s.Peers.Audit.ReadSealed(ctx, next)
		switch {
		case err != nil:
			return 0, err
		case page.Archived != part.Archived && page.Archived > next.After:
			return 0, errArchivedMeanwhile
		case len(page.Rows) == 0:
			return part.Through, nil
		}
		// Each page has the keys that it needs, so that checking it takes no memory of earlier ones.
		first := page.Rows[0].Seal
		first.Key, first.Root, first.Anchor = part.Key, part.Root, anchor
		lines, err := s.withCertificates(ctx, page.Rows)
		if err != nil {
			return 0, err
		}
		if err := send(lines); err != nil {
			return 0, err
		}
		next.After = page.Rows[len(page.Rows)-1].Seal.Position
	}
	return part.Through, nil
}

// withCertificates writes a page's lines, and gives each certificate to the first row that needs it.
func (s Service) withCertificates(ctx context.Context, rows []*auditv1.SealedRow) (lines []byte, _ error) {
	serials := map[string]bool{}
	for _, row := range rows {
		serials[row.Certificate] = true
	}
	found, err := s.Peers.CA.GetCertificates(ctx, &cav1.GetCertificatesRequest{Serials: slices.Collect(maps.Keys(serials))})
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		row.Seal.Certificate = found.Certificates[row.Certificate]
		delete(found.Certificates, row.Certificate)
		lines = append(lines, auditchain.Line(row)...)
	}
	return lines, nil
}
