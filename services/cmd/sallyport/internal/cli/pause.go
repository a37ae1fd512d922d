package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1/policyv1connect"
	"github.com/sallyport-mcp/sallyport/services/internal/pauses"
)

// pauseCommand returns pause or unpause. A name that is given empty is sent as such and refused, so it never means the whole tenant.
func pauseCommand(use, short string, run func(context.Context, remote, *gatewayv1.PauseRequest) error) *cobra.Command {
	var agent, server string
	var cmd *cobra.Command
	req := &gatewayv1.PauseRequest{}
	cmd = command(use, short, func(ctx context.Context, r remote) error {
		if cmd.Flags().Changed("agent") {
			req.Agent = &agent
		}
		if cmd.Flags().Changed("server") {
			req.Server = &server
		}
		return run(ctx, r, req)
	})
	cmd.Flags().StringVar(&agent, "agent", "", "only the calls of the agent `NAME`")
	cmd.Flags().StringVar(&server, "server", "", "only the calls to the server `NAME`")
	cmd.Flags().StringVar(&req.Reason, "reason", "", "why, as `TEXT` for the log and for people")
	cmd.MarkFlagsMutuallyExclusive("agent", "server")
	return cmd
}

func pauseCommands() []*cobra.Command {
	return []*cobra.Command{
		pauseCommand("pause", "Stop the calls of an agent, of a server, or of the whole tenant", pause),
		pauseCommand("unpause", "Lift a pause", unpause),
	}
}

func pause(ctx context.Context, r remote, req *gatewayv1.PauseRequest) error {
	res, err := gatewayv1connect.NewPauseServiceClient(r.api).Pause(ctx, req)
	if err != nil {
		return err
	}
	r.out.result(res.Pause, "%s; to lift it: %s", describePause(res.Pause), pauses.Command(res.Pause))
	return nil
}

func unpause(ctx context.Context, r remote, req *gatewayv1.PauseRequest) error {
	asked := &gatewayv1.UnpauseRequest{Agent: req.Agent, Server: req.Server, Reason: req.Reason}
	res, err := gatewayv1connect.NewPauseServiceClient(r.api).Unpause(ctx, asked)
	if err != nil {
		return err
	}
	what := pauses.What(&policyv1.Pause{Agent: req.GetAgent(), Server: req.GetServer()})
	if res.Lifted {
		r.out.result(res, "%s is no longer paused", what)
	} else {
		r.out.result(res, "%s had no pause of its own", what)
	}
	for _, pause := range res.Remaining {
		r.out.note("%s; to lift it: %s", describePause(pause), pauses.Command(pause))
	}
	return nil
}

func describePause(pause *policyv1.Pause) string {
	text := fmt.Sprintf("%s is paused, by %s at %s", pauses.What(pause), pause.PausedBy, when(pause.PausedAt))
	if pause.Reason != "" {
		text += " (" + pause.Reason + ")"
	}
	return text
}

// pauses returns those in force. A command that only mentions them stands without.
func (r remote) pauses(ctx context.Context) []*policyv1.Pause {
	res, _ := policyv1connect.NewRuleServiceClient(r.api).ListPauses(ctx, &policyv1.ListPausesRequest{})
	return res.GetPauses()
}

// warnOfPauses follows output from which a reader could think that calls run.
func (r remote) warnOfPauses(ctx context.Context) {
	for _, pause := range r.pauses(ctx) {
		r.out.note("warning: %s", describePause(pause))
	}
}
