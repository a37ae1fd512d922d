package outlook

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/pkg/toolref"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/peers"
	"github.com/sallyport-mcp/sallyport/services/internal/states"
)

const askAgain = "The agent must request a new approval"

// Tasks gives each of a run's running tasks its outlook.
func Tasks(ctx context.Context, p *peers.Peers, run *workflowv1.Run) {
	ctx, l, done := begin(ctx, p)
	defer done()
	for _, task := range run.GetTasks() {
		if task.State == terms.InProgress {
			outlook, err := l.task(ctx, run.Id, task.Definition.Name)
			task.Outlook = l.orUnchecked(ctx, outlook, err)
		}
	}
}

func (l *look) grant(ctx context.Context, grant *workflowv1.Grant) (*workflowv1.Outlook, error) {
	switch {
	case grant.EndReason == states.GrantExpired:
		return &workflowv1.Outlook{Status: terms.Expired, Reason: "Its time ran out"}, nil
	case grant.EndedAt != nil:
		return &workflowv1.Outlook{Status: states.Ended, Reason: "It has ended: " + grant.EndReason}, nil
	case grant.Run != "":
		return l.task(ctx, grant.Run, grant.Task)
	}
	tool := grant.Tools[0]
	verdict, err := l.foresee(ctx, prospect{
		caller: grant.Agent, person: grant.Grantors[0], tool: toolref.Of(tool), digest: tool.DefinitionDigest, now: timestamppb.Now(),
	})
	if err != nil {
		return nil, err
	}
	return overTools([]judgedTool{{toolref.Of(tool), verdict}}), nil
}

// task judges a running task's tools under its own binding.
func (l *look) task(ctx context.Context, runID, name string) (*workflowv1.Outlook, error) {
	run, err := l.run(ctx, runID)
	if err != nil {
		return nil, err
	}
	task, own := run.tasks[name], run.bindings[name]
	if own == nil {
		return &workflowv1.Outlook{Status: states.Ended, Reason: "The task has just ended"}, nil
	}
	var judged []judgedTool
	undecided := false
	for _, tool := range task.Definition.Tools {
		// Beside a covered task, the chain does not count an uncovered one.
		bindings := slices.DeleteFunc(run.bound(task.Session, tool), func(other *workflowv1.Binding) bool {
			return other != own && (len(own.Approvals) > 0 || len(other.Approvals) == 0)
		})
		verdict, err := l.foresee(ctx, prospect{caller: task.Session, person: run.Run.Initiator, run: run, tool: tool, bindings: bindings})
		if err != nil {
			return nil, err
		}
		judged = append(judged, judgedTool{tool, verdict})
		undecided = undecided || slices.ContainsFunc(bindings, awaitsDecision)
	}
	outlook := overTools(judged)
	if outlook.Status == states.Blocked && own.Waiting != "" {
		outlook.Reason, outlook.NextStep = "Its calls are refused: "+states.WithoutAdvice(own.Waiting), askAgain
	}
	if undecided && outlook.NextStep == askAgain {
		outlook.NextStep = "Its approvers must decide first"
	}
	return outlook, nil
}

func awaitsDecision(binding *workflowv1.Binding) bool {
	return slices.ContainsFunc(binding.Approvals, func(a *workflowv1.Approval) bool { return a.State == terms.Pending })
}

type judgedTool struct {
	tool    string
	verdict *policyv1.DecideResponse
}

// overTools is active if any tool can be called, and then names those that cannot.
func overTools(judged []judgedTool) *workflowv1.Outlook {
	var tools []string
	var first *policyv1.DecideResponse
	for _, each := range judged {
		if each.verdict.Decision != terms.Denied {
			continue
		}
		tools = append(tools, each.tool)
		first = cmp.Or(first, each.verdict)
	}
	if first == nil {
		return &workflowv1.Outlook{Status: states.Active}
	}
	outlook := &workflowv1.Outlook{Status: states.Blocked, Reason: "Its calls are refused: " + states.WithoutAdvice(first.Reason)}
	if len(tools) < len(judged) {
		outlook.Status = states.Active
		outlook.Reason = "Calls to " + printable.List(tools, 5) + " are refused: " + states.WithoutAdvice(first.Reason)
	}
	switch first.Policy {
	case terms.PolicyCertificate, terms.PolicyApprovedCall:
		outlook.NextStep = askAgain
	case terms.PolicyPause:
		outlook.NextStep = "An admin can lift the pause"
	case terms.PolicyRules:
		outlook.NextStep = "An admin can change the rules"
	}
	return outlook
}
