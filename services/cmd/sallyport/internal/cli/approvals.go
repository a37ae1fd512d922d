package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1/workflowv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/bounds"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/pkg/toolref"
	"github.com/sallyport-mcp/sallyport/services/internal/gist"
	"github.com/sallyport-mcp/sallyport/services/internal/states"
)

func approvalCommand() *cobra.Command {
	return group("approval", "Decide what waits for a person", approvalListCommand(), approvalWatchCommand(), approveCommand(),
		approvalArgumentsCommand(),
		command("show REF", "Show an approval, with the whole of its arguments", func(ctx context.Context, r remote) error {
			if isUpgrade(r.args[0]) {
				return showUpgrade(ctx, r, r.args[0])
			}
			res, err := workflowv1connect.NewApprovalServiceClient(r.api).GetApproval(ctx, &workflowv1.GetApprovalRequest{Ref: r.args[0]})
			if err == nil {
				showApproval(r.out, res)
			}
			return err
		}),

		decisionCommand("deny REF", "Veto an approval", deny),
		decisionCommand("revoke REF", "Withdraw an approval before it is used", revoke))
}

func decisionCommand(use, short string, decide func(ctx context.Context, r remote, ref, reason string) error) *cobra.Command {
	var reason string
	cmd := command(use, short, func(ctx context.Context, r remote) error {
		if isUpgrade(r.args[0]) {
			return errors.New("an upgrade can only be accepted; until it is, every call to its server is refused")
		}
		return decide(ctx, r, r.args[0], reason)
	})
	cmd.Flags().StringVar(&reason, "reason", "", "why; it is recorded, and the agent is told a denial's or a revocation's")
	return cmd
}

func deny(ctx context.Context, r remote, ref, reason string) error {
	res, err := workflowv1connect.NewApprovalServiceClient(r.api).Deny(ctx, &workflowv1.DenyRequest{Ref: ref, Reason: reason})
	if err == nil {
		r.out.result(res.Approval, "%s is denied. %s", ref, states.AfterDenial(res))
	}
	return err
}

func revoke(ctx context.Context, r remote, ref, reason string) error {
	res, err := workflowv1connect.NewApprovalServiceClient(r.api).Revoke(ctx, &workflowv1.RevokeRequest{Ref: ref, Reason: reason})
	if err == nil {
		r.out.result(res.Approval, "%s is revoked. %s", ref, states.AfterRevoking(res))
	}
	return err
}

func approvalListCommand() *cobra.Command {
	var all bool
	var kind string
	wanted := []string{terms.Pending, terms.Approved, terms.Executing}
	cmd := command("list", "List the open approvals that concern you, newest first", func(ctx context.Context, r remote) error {
		if all {
			wanted = nil
		}
		r.out.columns("Nothing is waiting.", "REF", "STATE", "FROM", "FOR", "NEEDS", "VOTES", "ASKED", "WHAT")
		if kind == upgradeKind {
			return r.out.done(listUpgrades(ctx, r))
		}
		// A program takes each line of JSON for an approval, so it gets upgrades only by asking for them.
		if kind == "" && !r.out.json && (all || slices.Contains(wanted, terms.Pending)) {
			if err := listUpgrades(ctx, r); err != nil {
				return err
			}
		}
		return r.out.done(everyPage(func(page string) (string, error) {
			res, err := workflowv1connect.NewApprovalServiceClient(r.api).ListApprovals(ctx, &workflowv1.ListApprovalsRequest{States: wanted, Kind: kind, PageToken: page})
			for _, a := range res.GetApprovals() {
				r.out.row(a, a.Ref, states.Words(states.Of(a)), a.Caller, subject(a), states.Needs(a), strconv.Itoa(states.Counted(a)),
					relative(a.CreatedAt), a.Summary)
			}
			return res.GetNextPageToken(), err
		}))
	})
	cmd.Flags().BoolVar(&all, "all", false, "include those that have ended")
	cmd.Flags().StringSliceVar(&wanted, "state", wanted, "list only these states")
	cmd.Flags().StringVar(&kind, "kind", "", "list only this kind: ticket, task, remembered or upgrade")
	cmd.MarkFlagsMutuallyExclusive("all", "state")
	return cmd
}

func subject(a *workflowv1.Approval) string {
	if a.Kind == terms.TaskApproval {
		live := slices.ContainsFunc(a.Calls, func(call *workflowv1.ApprovedCall) bool { return !call.Mocked })
		return "the task " + a.Task + ifMocked(len(a.Calls) > 0 && !live)
	}
	if a.Kind == terms.Remembered {
		return fmt.Sprintf("%s%s, remembered (%d of %d used, until %s)",
			qualified(a.Server, a.Tool), ifMocked(a.Mocked), a.Calls[0].Used, a.Calls[0].MaxCalls, when(states.Until(a)))
	}
	return qualified(a.Server, a.Tool) + ifMocked(a.Mocked)
}

func ifMocked(mocked bool) string {
	if mocked {
		return " (Mocked)"
	}
	return ""
}

// describeCalls words a task approval's list, with nothing left out.
func describeCalls(title string, calls []*workflowv1.ApprovedCall) string {
	lines := []string{"", title}
	for _, call := range calls {
		limit := "any number of calls"
		if call.MaxCalls > 0 {
			limit = fmt.Sprintf("at most %s (%d used)", english.Plural(int(call.MaxCalls), "call", ""), call.Used)
		}
		lines = append(lines, "  "+toolref.Of(call)+ifMocked(call.Mocked)+": "+limit)
		if call.AsksAgain != "" {
			lines = append(lines, "    "+states.Sentences(call.AsksAgain))
		}
		if call.AnyInput {
			lines = append(lines, "    with any input")
			continue
		}
		if call.ArgumentsDigest != "" {
			lines = append(lines, "    with the very arguments of the ticket")
			continue
		}
		alternatives, _ := bounds.Parse([]byte(call.Arguments), "") // they were checked when they were requested
		for i, fields := range alternatives {
			if i > 0 {
				lines = append(lines, "   or")
			}
			for _, line := range append(fields.Describe(), "no other input") {
				lines = append(lines, "    "+printable.Line(line))
			}
		}
	}
	return strings.Join(lines, "\n")
}

func showApproval(out *output, res *workflowv1.GetApprovalResponse) {
	if out.json {
		out.object(res)
		return
	}
	describeApproval(out, res)
	a := res.Approval
	if !states.TakesVotes(a) {
		return
	}
	choices := []string{"approve " + a.Ref}
	if a.Further != nil {
		choices = []string{"approve " + a.Further.Ref + "   (this call and the further ones)", "approve " + a.Ref + "   (only this call)"}
	}
	choices = append(choices, "deny "+a.Ref+" --reason TEXT")
	out.text("\nDecide with: sallyport approval " + strings.Join(choices, "\n         or: sallyport approval "))
}

func describeApproval(out *output, res *workflowv1.GetApprovalResponse) {
	a := res.Approval
	out.field("Reference", a.Ref)
	out.field("State", states.Words(states.Of(a)))
	out.field("Now", states.Why(a))
	out.field("From", a.Caller+", on behalf of "+a.Owner)
	out.field("For", subject(a))
	out.field("What", a.Summary)
	out.field("Run", a.Run)
	out.field("Covers", strings.Join(a.Tasks, ", "))
	out.field("Lasts", states.Lasts(a))
	out.field("Ticket", a.Ticket)
	out.field("Why", printable.Flat(a.Reason))
	if marks := a.Outlook.GetMarks(); len(marks) > 0 {
		out.field("Conversation", a.Outlook.Conversation+", marked "+strings.Join(marks, ", "))
	}
	for _, suspicion := range states.Suspicions(a) {
		out.field("Look at", suspicion)
	}
	out.field("Needs", states.Needs(a))
	out.field("Asked", when(a.CreatedAt))
	if a.EndedAt == nil {
		out.field("Expires", relative(states.Until(a)))
	} else {
		out.field("Ended", ending(a))
	}
	for _, vote := range a.Votes {
		verb := "denied"
		if vote.Approve {
			verb = "approved"
		}
		if vote.NotCounted != "" {
			verb += " (not counted: " + vote.NotCounted + ")"
		}
		out.field("Vote", strings.TrimSuffix(fmt.Sprintf("%s %s at %s: %s", vote.User, verb, when(vote.At), printable.Flat(vote.Reason)), ": "))
	}
	for _, earlier := range res.Earlier {
		out.field("Asked before", fmt.Sprintf("%s, %s %s", earlier.Ref, states.Words(states.Of(earlier)), ending(earlier)))
	}
	if states.TakesVotes(a) && states.MayRemember(a) {
		out.field("Remember", "further calls like it can be approved for up to "+brief(a.Remember.AsDuration())+", with --remember")
	}
	for _, remembered := range res.Remembered {
		out.field("Remembered", remembered.Ref+", "+states.Words(states.Of(remembered))+": "+states.Terms(remembered))
	}
	if a.Erased {
		out.field("Arguments", "erased, since their retention time is over")
	}
	if a.Kind != terms.Ticket {
		out.text(describeCalls("Calls", a.Calls))
	}
	if a.Further != nil {
		out.text(describeCalls("Further calls", a.Further.Calls))
	}
	if res.Arguments != "" {
		text, exact := gist.Layout([]byte(res.Arguments))
		out.text("\nArguments\n" + text)
		if !exact {
			out.text("\nAs JSON: sallyport approval arguments " + a.Ref)
		}
	}
}

func ending(a *workflowv1.Approval) string {
	if a.EndedAt == nil {
		return ""
	}
	return strings.TrimSuffix(fmt.Sprintf("%s by %s: %s", when(a.EndedAt), a.EndedBy, printable.Flat(a.EndReason)), ": ")
}
