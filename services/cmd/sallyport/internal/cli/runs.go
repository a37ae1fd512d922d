package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
	mockv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/mock/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/services/internal/endings"
	"github.com/sallyport-mcp/sallyport/services/internal/states"
)

func runCommand() *cobra.Command {
	return group("run", "Start and follow runs of workflows",
		runStartCommand(),
		runListCommand(),
		command("show ID", "Show a run and its tasks", func(ctx context.Context, r remote) error {
			res, err := gatewayv1connect.NewRunServiceClient(r.api).GetRun(ctx, &gatewayv1.GetRunRequest{RunId: r.args[0]})
			if err == nil {
				showRun(r.out, res.Run)
			}
			return err
		}),
		command("transcript ID", "List a run's calls, mocked and real; --json adds mocked calls' arguments and results", func(ctx context.Context, r remote) error {
			r.out.columns("The run has made no calls.", "TIME", "TASK", "TOOL", "DECISION", "OUTCOME", "MOCKED", "AUTHORIZED BY", "REASON")
			return r.out.done(everyPage(func(page string) (string, error) {
				res, err := gatewayv1connect.NewRunServiceClient(r.api).ListTranscript(ctx, &gatewayv1.ListTranscriptRequest{RunId: r.args[0], PageToken: page})
				for _, call := range res.GetCalls() {
					ending := endings.OfLine(call)
					r.out.row(call, when(call.At), call.Task, qualified(call.Server, call.Tool), call.Decision, ending.Term,
						badge(call), joined(call.AuthorizedBy), ending.After(call.Reason))
				}
				return res.GetNextPageToken(), err
			}))
		}),
		runCancelCommand(),
		command("add-session ID", "Print the token of one more session", func(ctx context.Context, r remote) error {
			res, err := gatewayv1connect.NewRunServiceClient(r.api).AddSession(ctx, &gatewayv1.AddSessionRequest{RunId: r.args[0]})
			if err == nil {
				showSession(r.out, res)
			}
			return err
		}),
		command("assign ID TASK SESSION", "Keep a task for a session, or hand a running one over", func(ctx context.Context, r remote) error {
			res, err := gatewayv1connect.NewRunServiceClient(r.api).AssignTask(ctx, &gatewayv1.AssignTaskRequest{RunId: r.args[0], Task: r.args[1], Session: r.args[2]})
			if err == nil {
				r.out.result(res.Task, "%s is assigned to %s", r.args[1], cmp.Or(r.args[2], "no session"))
			}
			return err
		}))
}

func runStartCommand() *cobra.Command {
	var dry bool
	cmd := command("start WORKFLOW", "Start a run on your authority, and print its first session's token", func(ctx context.Context, r remote) error {
		client := gatewayv1connect.NewRunServiceClient(r.api)
		res, err := client.StartRun(ctx, &gatewayv1.StartRunRequest{Source: &gatewayv1.StartRunRequest_Workflow{Workflow: r.args[0]}, Dry: dry})
		if err != nil {
			return err
		}
		if dry && !res.Dry {
			_, err := client.CancelRun(ctx, &gatewayv1.CancelRunRequest{RunId: res.RunId, Reason: "it was meant to be a dry run"})
			return errors.Join(errors.New("this gateway is too old for --dry"), err)
		}
		if showSession(r.out, res); !r.out.json {
			r.out.field("Calls", map[bool]string{true: "go to mocks", false: "are real"}[res.Dry])
		}
		return nil
	})
	cmd.Flags().BoolVar(&dry, "dry", false, "run a published workflow on its mocks")
	return cmd
}

func runListCommand() *cobra.Command {
	req := &gatewayv1.ListRunsRequest{}
	cmd := command("list", "List the runs that you may see, newest first", func(ctx context.Context, r remote) error {
		r.out.columns("No runs. Start one with: sallyport run start WORKFLOW", "ID", "WORKFLOW", "STATE", "MOCKS", "INITIATOR", "STARTED")
		return r.out.done(everyPage(func(page string) (string, error) {
			req.PageToken = page
			res, err := gatewayv1connect.NewRunServiceClient(r.api).ListRuns(ctx, req)
			for _, run := range res.GetRuns() {
				r.out.row(run, run.Id, run.Workflow, runState(run), strconv.Itoa(len(run.Mocked)), run.Initiator, relative(run.CreatedAt))
			}
			return res.GetNextPageToken(), err
		}))
	})
	cmd.Flags().StringVar(&req.Workflow, "workflow", "", "only this workflow's")
	return cmd
}

func runCancelCommand() *cobra.Command {
	var reason string
	cmd := command("cancel ID", "End a run, with its grants and approvals", func(ctx context.Context, r remote) error {
		res, err := gatewayv1connect.NewRunServiceClient(r.api).CancelRun(ctx, &gatewayv1.CancelRunRequest{RunId: r.args[0], Reason: reason})
		if err == nil {
			r.out.result(res.Run, "%s is cancelled", res.Run.Id)
		}
		return err
	})
	cmd.Flags().StringVar(&reason, "reason", "", "why; it is recorded")
	return cmd
}

type session interface {
	proto.Message
	GetRunId() string
	GetSession() string
	GetToken() string
}

func showSession(out *output, res session) {
	if out.json {
		out.object(res)
		return
	}
	out.field("Run", res.GetRunId())
	out.field("Session", res.GetSession())
	out.field("Token", res.GetToken())
	out.field("MCP URL", address()+"/mcp")
}

func runState(run *workflowv1.Run) string {
	if len(run.Unsent) == 0 {
		return run.State
	}
	return run.State + " (" + states.NeverRan(len(run.Unsent)) + ")"
}

func showRun(out *output, run *workflowv1.Run) {
	if out.json {
		out.object(run)
		return
	}
	out.field("Run", run.Id+" of "+run.Workflow)
	out.field("State", runState(run))
	out.field("Started", when(run.CreatedAt)+" by "+run.Initiator)
	out.field("Ended", when(run.EndedAt))
	out.field("Cancelled by", strings.TrimSuffix(run.CancelledBy+": "+run.CancelReason, ": "))
	out.field("Mocked", joined(run.Mocked))
	out.field("Live", joined(run.Live))
	out.field("Sessions", joined(run.Sessions))
	out.text("")
	out.cells("TASK", "STATE", "AFTER", "TOOLS", "SESSION", "APPROVALS", "NOTE")
	for _, task := range run.Tasks {
		out.cells(task.Definition.Name, endings.OfTask(task), joined(task.Definition.After), joined(task.Definition.Tools), task.Session,
			joined(task.CoveredBy), states.Note(run, task))
	}
}

func badge(call *mockv1.Call) string {
	switch {
	case call.Response > 0:
		return fmt.Sprintf("Mocked (response %d)", call.Response)
	case call.Mocked:
		return "Mocked"
	}
	return ""
}
