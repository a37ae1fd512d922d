package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1/auditv1connect"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/pkg/auditchain"
	"github.com/sallyport-mcp/sallyport/pkg/textfile"
)

func checkpointCommand() *cobra.Command {
	return command("checkpoint", "Seal what is committed, and print a checkpoint to keep elsewhere", func(ctx context.Context, r remote) error {
		res, err := auditv1connect.NewAuditLogServiceClient(r.api).GetCheckpoint(ctx, &auditv1.GetCheckpointRequest{})
		if err == nil {
			r.out.object(res.Checkpoint)
		}
		return err
	})
}

func verifyCommand() *cobra.Command {
	var checkpoint string
	cmd := &cobra.Command{
		Use:   "verify [FILE]...",
		Short: "Check the log's seals and each call's proof; given archives and exports, or - for standard input, it needs no server",
		RunE: func(cmd *cobra.Command, args []string) error {
			kept, err := readCheckpoint(checkpoint)
			if err != nil {
				return err
			}
			export, err := openExport(cmd.Context(), args)
			if err != nil {
				return err
			}
			defer export.Close()
			out := newOutput(cmd)
			return errors.Join(verify(out, export, kept), out.flush())
		},
	}
	cmd.Flags().StringVar(&checkpoint, "checkpoint", "", "also hold the log to the checkpoint in this `FILE`")
	return cmd
}

func readCheckpoint(name string) (*auditv1.Checkpoint, error) {
	if name == "" {
		return nil, nil
	}
	text, err := textfile.Read(name, 1<<20)
	if err != nil {
		return nil, err
	}
	kept := new(auditv1.Checkpoint)
	if protojson.Unmarshal(text, kept) != nil {
		return nil, fmt.Errorf("%s is not one checkpoint, as printed by: sallyport audit checkpoint", name)
	}
	return kept, nil
}

// openExport returns the files that are named, in the order of their chain, or else the deployment's log as it streams in.
func openExport(ctx context.Context, names []string) (io.ReadCloser, error) {
	export, filling := io.Pipe()
	if len(names) > 0 {
		if err := sortParts(names); err != nil {
			return nil, err
		}
		go func() { filling.CloseWithError(joinFiles(filling, names)) }()
		return export, nil
	}
	api, err := dial()
	if err != nil {
		return nil, err
	}
	go func() {
		_, err := remote{api: api}.export(ctx, &gatewayv1.ExportRecordsRequest{}, filling)
		filling.CloseWithError(err)
	}()
	return export, nil
}

func joinFiles(to io.Writer, names []string) (err error) {
	for _, name := range names {
		file := os.Stdin
		if name != "-" {
			file, err = os.Open(name)
		}
		if err != nil {
			return err
		}
		_, err = io.Copy(to, io.MultiReader(textfile.NewReader(file), strings.NewReader("\n")))
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}

func verify(out *output, export io.Reader, kept *auditv1.Checkpoint) error {
	summary, err := auditchain.Verify(export, kept, func(fault *auditv1.Fault) {
		out.result(fault, "%s", strings.TrimSuffix(fault.Message+" (id "+fault.Id+")", " (id )"))
	})
	switch {
	case err != nil:
		return err
	case summary.Faults > 0:
		return fmt.Errorf("the log is not as it was sealed: %s in %d rows", english.Plural(int(summary.Faults), "fault", ""), summary.Rows)
	}
	out.result(summary, "The log is sound: %s, and %s of calls.", english.Plural(int(summary.Rows), "row", ""), english.Plural(int(summary.Proofs), "proof", ""))
	if start := summary.Anchor; start.GetArchived() {
		out.note("The rows up to %d have been archived. To check those too, also name the archives.", start.Position)
	} else if start != nil {
		out.note("This is a part of it: the rows after %d.", start.Position)
	}
	if kept == nil {
		out.note("A log whose end was cut off would pass too. To rule that out, give --checkpoint.")
	} else if !out.json {
		out.text(fmt.Sprintf("Its rows up to %d are those of the checkpoint of %s.", kept.Position, when(kept.At)))
	}
	return nil
}
