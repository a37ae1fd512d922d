package runs

import (
	"cmp"
	"context"

	"connectrpc.com/connect/v2"

	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	mockv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/mock/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/ids"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/toolref"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/outlook"
)

// StartRun copies the mocks first and mints the token last, so stopping halfway grants nothing.
func (r Runs) StartRun(ctx context.Context, req *gatewayv1.StartRunRequest) (*gatewayv1.StartRunResponse, error) {
	workflow, tools, err := r.source(ctx, req)
	if err != nil {
		return nil, err
	}
	if req.Dry && len(workflow.Mocks) == 0 {
		return nil, connect.NewError(connect.CodeFailedPrecondition, "the workflow has no mocks, so its calls would be real; give it mocks first")
	}
	if !workflow.Draft && !req.Dry {
		workflow.Mocks, workflow.Live = nil, nil
	}
	problems, err := r.CheckMocks(ctx, "graph", workflow, tools)
	if err = cmp.Or(err, rpc.Refuse(problems)); err != nil {
		return nil, err
	}
	id, dry := ids.New("run"), len(workflow.Mocks) > 0
	if dry {
		if _, err := r.Peers.Mock.Copy(ctx, &mockv1.CopyRequest{Run: id, Mocks: workflow.Mocks}); err != nil {
			return nil, err
		}
	}
	created, err := r.Peers.Progress.CreateRun(ctx, &workflowv1.CreateRunRequest{Id: id, Workflow: workflow, Bindable: Bindable(tools)})
	if err != nil {
		return nil, err
	}
	session := created.Run.Sessions[0]
	token, err := r.mint(ctx, created.Run, session)
	return &gatewayv1.StartRunResponse{RunId: id, Session: session, Token: token, Dry: dry}, err
}

// source returns what a run copies, and the tools that it may bind. Tags narrow a graph's designer, not a saved workflow's initiator.
func (r Runs) source(ctx context.Context, req *gatewayv1.StartRunRequest) (*workflowv1.Workflow, []*registryv1.Tool, error) {
	if own := req.GetGraph(); own != nil {
		if !own.Draft && !req.Dry && len(own.Mocks) > 0 {
			return nil, nil, connect.NewError(connect.CodeInvalidArgument, "the graph has mocks and is not a draft, so its calls would be real; set draft, or leave the mocks out")
		}
		tools, err := r.listable(ctx, Servers(own))
		return own, tools, err
	}
	res, err := r.GetWorkflow(ctx, &gatewayv1.GetWorkflowRequest{Name: req.GetWorkflow()})
	if err != nil {
		return nil, nil, err
	}
	tools, err := r.Peers.Tools(ctx, &registryv1.ListToolsRequest{Servers: Servers(res.Saved.Workflow)})
	return res.Saved.Workflow, tools, err
}

func (r Runs) mint(ctx context.Context, run *workflowv1.Run, session string) (string, error) {
	res, err := r.Peers.Identity.CreateSessionToken(ctx, &identityv1.CreateSessionTokenRequest{Run: run.Id, Session: session, Initiator: run.Initiator})
	return res.GetToken(), err
}

// AddSession adds a session and mints its token.
func (r Runs) AddSession(ctx context.Context, req *gatewayv1.AddSessionRequest) (*gatewayv1.AddSessionResponse, error) {
	session := ids.New("ses")
	res, err := r.Peers.Progress.ChangeRun(ctx, &workflowv1.ChangeRunRequest{Run: req.RunId, Change: &workflowv1.ChangeRunRequest_AddSession{AddSession: session}})
	if err != nil {
		return nil, err
	}
	token, err := r.mint(ctx, res.Run, session)
	return &gatewayv1.AddSessionResponse{RunId: req.RunId, Session: session, Token: token}, err
}

// SaveTask edits a run's graph, with the tools that the caller can list.
func (r Runs) SaveTask(ctx context.Context, req *gatewayv1.SaveTaskRequest) (*gatewayv1.SaveTaskResponse, error) {
	tools, err := r.listable(ctx, toolref.Servers(req.Task.Tools))
	if err != nil {
		return nil, err
	}
	edit := &workflowv1.TaskEdit{Task: req.Task, Bindable: Bindable(tools)}
	res, err := r.Peers.Progress.ChangeRun(ctx, &workflowv1.ChangeRunRequest{Run: req.RunId, Change: &workflowv1.ChangeRunRequest_SaveTask{SaveTask: edit}})
	return &gatewayv1.SaveTaskResponse{Task: named(res.GetRun(), req.Task.Name)}, err
}

// AssignTask gives a task to a session.
func (r Runs) AssignTask(ctx context.Context, req *gatewayv1.AssignTaskRequest) (*gatewayv1.AssignTaskResponse, error) {
	assignment := &workflowv1.Assignment{Task: req.Task, Session: req.Session}
	res, err := r.Peers.Progress.ChangeRun(ctx, &workflowv1.ChangeRunRequest{Run: req.RunId, Change: &workflowv1.ChangeRunRequest_Assign{Assign: assignment}})
	return &gatewayv1.AssignTaskResponse{Task: named(res.GetRun(), req.Task)}, err
}

// CancelRun ends a run.
func (r Runs) CancelRun(ctx context.Context, req *gatewayv1.CancelRunRequest) (*gatewayv1.CancelRunResponse, error) {
	res, err := r.Peers.Progress.ChangeRun(ctx, &workflowv1.ChangeRunRequest{Run: req.RunId, Change: &workflowv1.ChangeRunRequest_Cancel{Cancel: req.Reason}})
	return &gatewayv1.CancelRunResponse{Run: res.GetRun()}, err
}

// GetRun returns a run.
func (r Runs) GetRun(ctx context.Context, req *gatewayv1.GetRunRequest) (*gatewayv1.GetRunResponse, error) {
	res, err := r.Peers.Progress.ReadRun(ctx, &workflowv1.ReadRunRequest{Run: req.RunId})
	outlook.Tasks(ctx, r.Peers, res.GetRun())
	return &gatewayv1.GetRunResponse{Run: res.GetRun()}, err
}

// ListRuns returns a page of runs.
func (r Runs) ListRuns(ctx context.Context, req *gatewayv1.ListRunsRequest) (*gatewayv1.ListRunsResponse, error) {
	res, err := r.Peers.Progress.FindRuns(ctx, &workflowv1.FindRunsRequest{Workflow: req.Workflow, PageToken: req.PageToken})
	return &gatewayv1.ListRunsResponse{Runs: res.GetRuns(), NextPageToken: res.GetNextPageToken()}, err
}

func named(run *workflowv1.Run, name string) *workflowv1.RunTask {
	for _, task := range run.GetTasks() {
		if task.Definition.Name == name {
			return task
		}
	}
	return nil
}
