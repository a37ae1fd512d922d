package cli

import (
	"context"
	"io"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/archives"
)

func archiveCommand() *cobra.Command {
	var before timeFlag
	var name, tenant string
	cut := &auditv1.CutRequest{}
	cmd := command("archive", "Move the sealed rows before a time out of the database, into a file", func(ctx context.Context, r remote) error {
		client := gatewayv1connect.NewArchiveServiceClient(r.api)
		export := func(file io.Writer) error {
			stream, err := client.ExportArchive(ctx, &gatewayv1.ExportArchiveRequest{Tenant: tenant, Before: before.value})
			if err != nil {
				return err
			}
			defer stream.Close()
			_, err = copyPieces(file, stream.Receive)
			return err
		}
		return archives.Move(name, export, func(archive *auditv1.Archive) error {
			cut.Archive = archive
			res, err := client.CutLog(ctx, &gatewayv1.CutLogRequest{Tenant: tenant, Cut: cut})
			if err == nil {
				showArchived(r.out, name, archive, res.Cut)
			}
			return err
		})
	})
	flags := cmd.Flags()
	flags.Var(&before, "before", "rows before this time: 2026-03-01, or how long ago, such as 90d")
	flags.StringVar(&name, "out", "", "the `FILE` to write, which must not exist")
	flags.StringVar(&tenant, "tenant", terms.DefaultTenant, "whose log")
	flags.BoolVar(&cut.Shrink, "shrink", false, "give the space back to the file system; every tenant's calls wait meanwhile")
	_ = cmd.MarkFlagRequired("before") // it is defined just above
	_ = cmd.MarkFlagRequired("out")    // so is this
	return cmd
}

func showArchived(out *output, name string, archive *auditv1.Archive, cut *auditv1.CutResponse) {
	if archive.File == "" {
		out.result(cut, "No row before that time is left to archive, so there is no file.")
		return
	}
	out.result(cut, "Rows %d to %d are in %s. Removed %s, and kept %d that later calls may need.",
		archive.After+1, archive.Through, name, english.Plural(int(cut.Removed), "row", ""), cut.Staying)
}
