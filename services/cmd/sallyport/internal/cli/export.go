package cli

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"
	"github.com/spf13/cobra"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
)

func auditExportCommand() *cobra.Command {
	var filter func() *auditv1.ListRecordsRequest
	var follow bool
	req := &gatewayv1.ExportRecordsRequest{}
	const short = "Write the log as JSON Lines or CSV; with no filter but --since or --after, JSON Lines carry the seals that verify checks"
	cmd := command("export", short, func(ctx context.Context, r remote) error {
		req.Filter, req.Format = filter(), strings.ToLower(req.Format)
		if follow {
			return r.followExport(ctx, req)
		}
		_, err := r.export(ctx, req, r.out.out)
		return err
	})
	filter = filterFlags(cmd.Flags())
	cmd.Flags().StringVar(&req.Format, "format", "jsonl", "jsonl or csv")
	cmd.Flags().Int64Var(&req.After, "after", 0, "only the rows after the one whose seal has this `POSITION`")
	cmd.Flags().BoolVar(&follow, "follow", false, "go on writing rows as they are sealed, each once")
	return cmd
}

// followExport outlasts the gateway: once it has a cursor, it stops only when it is refused.
func (r remote) followExport(ctx context.Context, req *gatewayv1.ExportRecordsRequest) error {
	lines, away := &sealedLines{to: r.out.out}, false
	return keepPolling(ctx, r.out, func() error {
		lines.unfinished = nil
		end, err := r.export(ctx, req, lines)
		if err == nil && end == 0 {
			return errors.New("--follow needs the sealed log: JSON Lines, no filter but --since or --after, and no member's token")
		}
		lines.cursor = max(lines.cursor, end)
		if lines.cursor == 0 || err != nil && !mayPass(err) {
			return err
		}
		if err != nil && !away && ctx.Err() == nil {
			r.out.note("warning: waiting to go on after row %d: %s", lines.cursor, Explain(err))
		}
		req, away = &gatewayv1.ExportRecordsRequest{After: lines.cursor}, err != nil
		return nil
	})
}

// mayPass reports whether an error is of the gateway or the way to it, and not of the request.
func mayPass(err error) bool {
	failure, remote := errors.AsType[*connect.Error](err)
	lasting := []connect.Code{connect.CodeUnauthenticated, connect.CodePermissionDenied, connect.CodeFailedPrecondition}
	return remote && !slices.Contains(lasting, failure.Code())
}

// sealedLines passes on whole lines only, and notes the position of the last.
type sealedLines struct {
	to         io.Writer
	unfinished []byte
	cursor     int64
}

func (l *sealedLines) Write(piece []byte) (int, error) {
	text := append(l.unfinished, piece...) //nolint:gocritic // the rest is put back below
	whole := text[:bytes.LastIndexByte(text, '\n')+1]
	l.unfinished = text[len(whole):]
	if _, err := l.to.Write(whole); err != nil || len(whole) == 0 {
		return len(piece), err
	}
	last := whole[bytes.LastIndexByte(whole[:len(whole)-1], '\n')+1:]
	_, seal := readSeal(last)
	l.cursor = max(l.cursor, seal.Position)
	return len(piece), nil
}

// export returns the cursor at which a sealed export ends, or zero.
func (r remote) export(ctx context.Context, req *gatewayv1.ExportRecordsRequest, to io.Writer) (cursor int64, _ error) {
	stream, err := gatewayv1connect.NewEvidenceServiceClient(r.api).ExportRecords(ctx, req)
	if err != nil {
		return 0, err
	}
	defer stream.Close()
	last, err := copyPieces(to, stream.Receive)
	return last.GetCursor(), err
}

type filePiece interface {
	GetData() []byte
	GetLast() bool
}

// copyPieces returns the last piece of a file.
func copyPieces[P filePiece](to io.Writer, receive func() (P, error)) (P, error) {
	for {
		piece, err := receive()
		if err != nil {
			return piece, err
		}
		if _, err := to.Write(piece.GetData()); err != nil || piece.GetLast() {
			return piece, err
		}
	}
}
