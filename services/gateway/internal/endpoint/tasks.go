package endpoint

import (
	"context"
	"encoding/json"

	"buf.build/go/protovalidate"
	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/mcpreply"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/pipeline"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/runs"
	"github.com/sallyport-mcp/sallyport/services/internal/states"
)

// taskTool makes a built-in tool of a TaskService RPC. Its arguments are the request's fields, under the same rules.
func taskTool[T any, Req interface {
	*T
	proto.Message
}, Res any](
	name string, method func(runs.Runs, context.Context, Req) (Res, error), word func(context.Context, *Endpoint, Res) *commonv1.Reply,
) *builtin {
	run := func(ctx context.Context, e *Endpoint, _ pipeline.Origin, arguments rawjson.Object) *commonv1.Reply {
		if calls := arguments["calls"]; calls != nil {
			arguments.Set("calls", string(calls))
		}
		req := Req(new(T))
		if err := protojson.Unmarshal(arguments.Bytes(), req); err != nil {
			return pipeline.Refusal(ctx, connect.NewError(connect.CodeInvalidArgument, "the arguments do not fit the tool's schema"))
		}
		if err := protovalidate.Validate(req); err != nil {
			return pipeline.Refusal(ctx, connect.NewError(connect.CodeInvalidArgument, err.Error()))
		}
		res, err := method(runs.Runs{Peers: e.Peers}, ctx, req)
		if err != nil {
			return pipeline.Refusal(ctx, err)
		}
		return word(ctx, e, res)
	}
	return define(&builtin{name: name, kinds: []string{terms.Run}, run: run})
}

// taskView is a task as a model sees it. It shows none of an approval's terms.
type taskView struct {
	Name        string   `json:"name"`
	Description string   `json:"description,omitempty"`
	State       string   `json:"state"`
	Runnable    bool     `json:"runnable,omitempty"`
	AssignedTo  string   `json:"assigned_to,omitempty"`
	After       []string `json:"after,omitempty"`
	Tools       []string `json:"tools,omitempty"`
	Approval    string   `json:"approval,omitempty"`
	CoveredBy   []string `json:"covered_by,omitempty"`
	Waiting     string   `json:"tools_refused_because,omitempty"`
	EndReason   string   `json:"end_reason,omitempty"`
}

func viewTask(ctx context.Context, task *workflowv1.RunTask) taskView {
	view := taskView{
		Name: task.Definition.Name, Description: task.Definition.Description, State: task.State, Runnable: task.Runnable,
		After: task.Definition.After, Tools: task.Definition.Tools, Approval: task.Definition.Approval,
		CoveredBy: task.CoveredBy, Waiting: task.Waiting, EndReason: task.EndReason,
	}
	if task.Session == rpc.Caller(ctx).Id {
		view.AssignedTo = "this session"
	} else if task.Session != "" {
		view.AssignedTo, view.Runnable = "another session", false
	}
	return view
}

func structured(value any) *commonv1.Reply {
	raw := rawjson.Marshal(value)
	return &commonv1.Reply{Result: mcpreply.Text(string(raw)).Set("structuredContent", json.RawMessage(raw)).Bytes()}
}

func wordTasks(ctx context.Context, _ *Endpoint, res *gatewayv1.ListTasksResponse) *commonv1.Reply {
	run := res.Run
	tasks := make([]taskView, len(run.Tasks))
	for i, task := range run.Tasks {
		tasks[i] = viewTask(ctx, task)
	}
	return structured(map[string]any{
		"run_id": run.Id, "workflow": run.Workflow, "description": run.Description, "state": run.State, "tasks": tasks,
	})
}

func wordStart(ctx context.Context, _ *Endpoint, res *gatewayv1.StartTaskResponse) *commonv1.Reply {
	return structured(map[string]any{"task": viewTask(ctx, res.Task)})
}

func wordFinish(ctx context.Context, e *Endpoint, res *gatewayv1.FinishTaskResponse) *commonv1.Reply {
	e.Peers.Changed(ctx) // the servers that were kept for the task end with it
	answer := map[string]any{"task": viewTask(ctx, res.Task), "runnable": append([]string{}, res.Runnable...), "run_state": res.RunState}
	if len(res.Unsent) > 0 {
		answer["warning"] = states.Unsent(res.Unsent, res.Task.Definition.Name) + " Tell the user that this was not done."
	}
	return structured(answer)
}

func wordRequest(_ context.Context, e *Endpoint, res *gatewayv1.RequestApprovalResponse) *commonv1.Reply {
	return e.Pipeline.ApprovalReply(res.Approval)
}
