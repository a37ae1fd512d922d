package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/pkg/textfile"
	"github.com/sallyport-mcp/sallyport/services/internal/endings"
	"github.com/sallyport-mcp/sallyport/services/internal/states"
)

func auditShowCommand() *cobra.Command {
	var file string
	cmd := command("show ID", "Tell a call's whole story, from a row's id or an approval's reference", func(ctx context.Context, r remote) error {
		api := gatewayv1connect.NewEvidenceServiceClient(r.api)
		res, err := api.GetStory(ctx, &gatewayv1.GetStoryRequest{Id: r.args[0]})
		if err != nil {
			return err
		}
		if file == "" {
			showStory(r.out, res)
			return nil
		}
		arguments, err := textfile.Read(file, rpc.MaxMessage/2)
		if err != nil {
			return err
		}
		if !utf8.Valid(arguments) {
			return fmt.Errorf("%s is not UTF-8; save it as that", file)
		}
		checked, err := api.CheckArguments(ctx, &gatewayv1.CheckArgumentsRequest{Id: r.args[0], Arguments: string(arguments)})
		if err != nil {
			return err
		}
		res.ArgumentsMatch = &checked.Match
		if showStory(r.out, res); !checked.Match {
			return fmt.Errorf("%s does not hold this call's arguments; numbers must be spelt as they were sent, so 100.0 is not 100", file)
		}
		return nil
	})
	cmd.Flags().StringVar(&file, "arguments", "", "say whether the JSON object in this `FILE` is the call's arguments, and fail if not")
	return cmd
}

func showStory(out *output, res *gatewayv1.GetStoryResponse) {
	if out.json {
		out.object(res)
		return
	}
	row := res.Story.Record
	out.field("Row", row.Id)
	out.field("Time", when(row.At))
	out.field("What", row.Kind+" "+happened(row, endings.Ending{}))
	out.field("On", cmp.Or(row.Subject, qualified(row.Server, row.Tool)))
	out.field("Caller", row.Caller)
	out.field("On behalf of", row.Person)
	if row.TokenId != "" {
		out.field("Token", row.TokenId+", issued by "+row.TokenIssuer)
	}
	out.field("Run", row.Run)
	out.field("Task", row.Task)
	out.field("Why", row.Reason)
	if len(row.ShadowRules) > 0 {
		out.field("Shadow rules", "with "+joined(row.ShadowRules)+" enforced, it would have been "+row.ShadowDecision)
	}
	out.field("Authorized by", authorizedBy(row))
	out.field("Approval", row.ApprovalRef)
	out.field("Certificate", describeCertificate(res.Certificate))
	out.field("Outcome", outcomeOf(res.Story))
	out.field("Arguments digest", row.ArgumentsDigest)
	if res.GetArgumentsMatch() {
		out.field("Arguments", "the file holds this call's arguments")
	}
	out.field("Trace", row.TraceId)
	if row.Detail != "" {
		out.text("\n" + indented(row.Detail))
	}
	for _, rule := range res.Story.Rules {
		if rule.Text == "" {
			out.text("\nRule " + rule.Label + ": the log does not have its text; run: sallyport audit verify")
		} else {
			out.text(fmt.Sprintf("\nRule %s, written by %s at %s\n%s", rule.Label, rule.Author, when(rule.SavedAt), indented(rule.Text)))
		}
	}
	if len(res.Story.Events) > 1 {
		out.text("")
		out.cells("TIME", "WHAT", "BY", "DETAIL")
		for _, event := range res.Story.Events {
			out.cells(when(event.At), event.Kind+" "+cmp.Or(event.Decision, states.OfRecord(event)), event.Caller, eventDetail(event))
		}
	}
}

func describeCertificate(certificate *gatewayv1.CallCertificate) string {
	switch {
	case certificate == nil:
		return ""
	case certificate.Problem != "":
		return certificate.Serial + ", which FAILS: " + certificate.Problem
	}
	text := fmt.Sprintf("%s, for a grant by %s, valid until %s", certificate.Serial, joined(certificate.Grantors), when(certificate.NotAfter))
	if certificate.ProofHolds {
		text += "; the call's proof holds"
	}
	return text
}

func outcomeOf(story *auditv1.Story) string {
	for _, event := range story.Events {
		if event.Kind == terms.KindOutcome && event.CallId == story.Record.Id {
			ending := states.Words(endings.OfOutcome(event).Term)
			return strings.TrimSuffix(fmt.Sprintf("%s at %s: %s", ending, when(event.At), event.Reason), ": ")
		}
	}
	if story.Record.Decision == terms.Allowed {
		return "not recorded: the call is still running, or its outcome was lost"
	}
	return ""
}

func eventDetail(event *auditv1.Record) string {
	details := []string{authorizedBy(event), event.Reason, event.Detail}
	if event.Kind == terms.KindVote {
		details[0] = fmt.Sprintf("then in %s, with a token issued by %s", joined(event.Groups), event.TokenIssuer)
	}
	return strings.Join(slices.DeleteFunc(details, func(detail string) bool { return detail == "" }), "; ")
}
