package evidence

import (
	"cmp"
	"context"
	"time"

	"connectrpc.com/connect/v2"

	"google.golang.org/protobuf/types/known/timestamppb"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
)

type exportStream = gatewayv1connect.EvidenceServiceExportRecordsServerStream

// ExportRecords holds one page at a time. It ends where the log ended when it began.
func (s Service) ExportRecords(ctx context.Context, req *gatewayv1.ExportRecordsRequest, stream exportStream) error {
	if part := sealedPart(ctx, req); part != nil {
		cursor, err := s.exportSealed(ctx, part, func(data []byte) error { return stream.Send(&gatewayv1.ExportRecordsResponse{Data: data}) })
		if err != nil {
			return err
		}
		return stream.Send(&gatewayv1.ExportRecordsResponse{Last: true, Cursor: cursor})
	}
	if req.After > 0 {
		return connect.NewError(connect.CodeInvalidArgument, "a cursor goes with JSON Lines and no filter, and is not for members")
	}
	filter := cmp.Or(req.Filter, &auditv1.ListRecordsRequest{})
	filter.PageToken, filter.PageSize, filter.OneRowACall = "", 0, false
	if filter.Until == nil {
		latest, err := s.Peers.Log.ListRecords(ctx, &auditv1.ListRecordsRequest{NewestFirst: true, PageSize: 1})
		if err != nil {
			return err
		}
		for _, row := range latest.Records {
			filter.Until = timestamppb.New(row.At.AsTime().Add(time.Microsecond))
		}
	}
	for {
		page, err := s.Peers.Log.ListRecords(ctx, filter)
		if err != nil {
			return err
		}
		piece := &gatewayv1.ExportRecordsResponse{Last: page.NextPageToken == ""}
		if req.Format == "csv" {
			piece.Data = asCSV(page.Records, filter.PageToken == "")
		} else {
			piece.Data = asLines(page.Records)
		}
		if err := stream.Send(piece); err != nil || piece.Last {
			return err
		}
		filter.PageToken = page.NextPageToken
	}
}

func asLines(records []*auditv1.Record) (lines []byte) {
	for _, record := range records {
		lines = append(lines, printable.Line(string(rawjson.Compact(postgres.JSON(record))))+"\n"...)
	}
	return lines
}
