package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1/auditv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/endings"
	"github.com/sallyport-mcp/sallyport/services/internal/states"
)

func auditCommand() *cobra.Command {
	return group("audit", "Read the audit log", auditListCommand(), auditShowCommand(), auditExportCommand(), checkpointCommand(), verifyCommand(),
		archiveCommand())
}

func auditListCommand() *cobra.Command {
	var filter func() *auditv1.ListRecordsRequest
	var everyRow, follow bool
	cmd := command("list", "List the log, oldest first, with one line for a call", func(ctx context.Context, r remote) error {
		req := filter()
		r.out.columns("No rows.", recordColumns...)
		if follow {
			return r.followLog(ctx, req, everyRow || r.out.json || req.Kind != "")
		}
		req.OneRowACall = !everyRow && !r.out.json
		return r.out.done(r.eachRecord(ctx, req, r.out.record))
	})
	filter = filterFlags(cmd.Flags())
	cmd.Flags().BoolVar(&everyRow, "every-row", false, "also list outcomes and each step of a ticket, as --json does")
	cmd.Flags().BoolVar(&follow, "follow", false, "go on listing rows as they come, from ten minutes ago unless --since is given")
	cmd.MarkFlagsMutuallyExclusive("follow", "until")
	cmd.MarkFlagsMutuallyExclusive("follow", "newest-first")
	return cmd
}

func (r remote) eachRecord(ctx context.Context, req *auditv1.ListRecordsRequest, visit func(*auditv1.Record, endings.Ending)) error {
	return everyPage(func(page string) (string, error) {
		req.PageToken = page
		res, err := auditv1connect.NewAuditLogServiceClient(r.api).ListRecords(ctx, req)
		for _, row := range res.GetRecords() {
			var ending endings.Ending
			if req.OneRowACall {
				ending = endings.Of(row, res.Endings[row.Id])
			}
			visit(row, ending)
		}
		return res.GetNextPageToken(), err
	})
}

var recordColumns = []string{"TIME", "ID", "KIND", "WHAT", "CALLER", "ON", "AUTHORIZED BY", "REASON"}

func (o *output) record(row *auditv1.Record, ending endings.Ending) {
	o.row(row, when(row.At), row.Id, row.Kind, happened(row, ending), row.Caller,
		cmp.Or(row.Subject, qualified(row.Server, row.Tool), row.Task), authorizedBy(row), ending.After(row.Reason)+shadowNote(row))
}

// happened words a row, such as "allowed, not sent".
func happened(row *auditv1.Record, ending endings.Ending) string {
	what := cmp.Or(row.Decision, states.OfRecord(row))
	if states.OnTerms(row) {
		what += " further calls"
	}
	if ending.Term != "" {
		what += ", " + states.Words(ending.Term)
	}
	return what + ifDryRun(row.GetDryRun())
}

func ifDryRun(dry bool) string {
	if dry {
		return " (dry run)"
	}
	return ""
}

// filterFlags defines the flags that choose rows, and returns how to read them once they are parsed.
func filterFlags(flags *pflag.FlagSet) func() *auditv1.ListRecordsRequest {
	req := &auditv1.ListRecordsRequest{}
	var since, until timeFlag
	flags.Var(&since, "since", "from this time: 2026-03-01, 2026-03-01T09:00:00Z, or how long ago, such as 2h")
	flags.Var(&until, "until", "before this time")
	flags.StringVar(&req.User, "user", "", "what this person did, stood behind or authorized, and what was done to them")
	flags.StringVar(&req.Agent, "agent", "", "what this agent did, and what was done to it")
	flags.StringVar(&req.Server, "server", "", "about this server")
	flags.StringVar(&req.Tool, "tool", "", "about this tool, by its own name or as SERVER/TOOL")
	flags.StringVar(&req.Run, "run", "", "about this run")
	flags.StringVar(&req.Kind, "kind", "",
		"of this kind: call, outcome, question, vote, approval, grant, run, token, conversation, pause, config or audit")
	flags.StringVar(&req.Conversation, "conversation", "", "of the conversation with this `REF`, as conversation show prints it")
	flags.StringVar(&req.Decision, "decision", "", "calls with this decision: allowed, denied or held")
	flags.StringVar(&req.Caller, "caller", "", "where this `KIND:NAME` acted, such as agent:coder")
	flags.BoolVar(&req.NewestFirst, "newest-first", false, "start with the latest row")
	return func() *auditv1.ListRecordsRequest {
		req.Since, req.Until = since.value, until.value
		return req
	}
}

func shadowNote(row *auditv1.Record) string {
	if len(row.ShadowRules) == 0 {
		return ""
	}
	return " [shadow " + joined(row.ShadowRules) + ": would be " + row.ShadowDecision + "]"
}

// authorizedBy is blank for a call that was not allowed, although its row names whose grant it presented.
func authorizedBy(row *auditv1.Record) string {
	if len(row.AuthorizedBy) == 0 || row.Kind == terms.KindCall && row.Decision != terms.Allowed {
		return ""
	}
	return joined(row.AuthorizedBy) + " (" + row.Authority + ")"
}
