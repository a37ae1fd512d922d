// Package words holds what Sallyport tells a model of its calls, at the gateway and at a broker.
// Each text says what became of the call, and what to do next. None quotes an argument, unless in a server's own words.
package words

import (
	"fmt"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	proxyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/mcpreply"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

// maxNamed is how many tools a refusal names.
const maxNamed = 50

// Denial is a refusal by a policy.
type Denial struct {
	Policy, Reason string
	// Callable names the tools that could pass, if Listed is set.
	Callable []string
	Listed   bool
	// InRun is set for a session, which can often help itself by starting a task or waiting for an approval.
	InRun bool
	// UpgradeURL is the page of the server's request, if it has drifted.
	UpgradeURL string
}

// Reply returns the denial as a tool's result.
func (d Denial) Reply() *commonv1.Reply {
	text := fmt.Sprintf("Sallyport refused this call, and it did not run. The %s policy says: %s.", d.Policy, d.Reason)
	tools := "Tools that you may call: " + printable.List(d.Callable, maxNamed) + "."
	advised := d.InRun || d.UpgradeURL != ""
	if d.UpgradeURL != "" {
		text += " Tell the user that the server's changed tools wait for an admin at " + d.UpgradeURL + " and call again once they are accepted."
	}
	switch none := len(d.Callable) == 0; {
	case !d.Listed:
	case advised && none:
		text += " There is no tool that you may call at present."
	case advised:
		text += " " + tools
	case none:
		text += " There is no tool that you may call at present. Tell the user what you need."
	default:
		text += " Change the call or tell the user; the same call gets the same answer. " + tools
	}
	return mcpreply.Decision{Outcome: terms.Denied}.Reply(text)
}

// Failed tells of an allowed call that got no result.
func Failed(failure *proxyv1.Failure) *commonv1.Reply {
	return mcpreply.Decision{Outcome: terms.Failed}.Reply(mcpreply.FailureText(failure))
}

// FailedAt is Failed for a call to a server, which spent the ticket under ref unless that is empty.
func FailedAt(server *registryv1.Server, ref string, failure *proxyv1.Failure) *commonv1.Reply {
	text := mcpreply.FailureText(failure)
	switch {
	case ref != "":
		text += " A new call needs a new approval."
		return mcpreply.Decision{Outcome: terms.ExecutionFailed, ApprovalRef: ref}.Reply(text + serverSaid(failure))
	case failure.Drifted:
		return mcpreply.Refused(serverdef.Drift(server))
	case failure.StartFailure != "" && server.PerUser:
		text += " If it refused your person's own login, they can replace that with: sallyport server login " + server.Name
	case failure.StartFailure != "":
		text += " An admin can see why with: sallyport server show " + server.Name
	}
	return mcpreply.Decision{Outcome: terms.Failed}.Reply(text + serverSaid(failure))
}

// serverSaid goes last, so that nothing of Sallyport's follows the server's own words.
func serverSaid(failure *proxyv1.Failure) string {
	if failure.ServerSaid == "" {
		return ""
	}
	return "\nThe server said: " + failure.ServerSaid
}

// NotStarted tells of a broker's server that did not start.
func NotStarted(failure *proxyv1.Failure) *commonv1.Reply {
	text := "Nothing ran, because the server did not start (" + failure.Reason + "). The user can see why with: sallyport broker status"
	return mcpreply.Decision{Outcome: terms.Failed}.Reply(text + serverSaid(failure))
}

// CancelledByCaller is the failure of a call whose client left.
func CancelledByCaller() *proxyv1.Failure { return &proxyv1.Failure{Reason: "the caller cancelled it"} }

// CancelledByPause is the failure of a call that was running when it was paused.
func CancelledByPause() *proxyv1.Failure {
	return &proxyv1.Failure{Reason: "a pause cancelled it while it ran"}
}

// Withdrawn is the failure of a call whose authority ended while it ran.
func Withdrawn(cause error) *proxyv1.Failure {
	return &proxyv1.Failure{Reason: "it was stopped while it waited for an answer, because " + rpc.Message(cause)}
}

// StateLost is the failure of the first call after a kept server was lost in some way.
func StateLost(how string) *proxyv1.Failure {
	reason := "the server that was kept for these calls " + how + ", and its state is gone; the next call starts it afresh"
	return &proxyv1.Failure{Unsent: true, Reason: reason}
}

// ResultNotKept stands in for a ticket's result that was too large to store.
func ResultNotKept() *commonv1.Reply {
	text := "This call has run. Its result was too large to keep, and cannot be given again."
	return &commonv1.Reply{Result: mcpreply.Text(text).Set("isError", true).Bytes()}
}

// ForBroker is what a model would see of a permit, if a client other than a broker had the broker's token.
const ForBroker = "This answer is for a broker, which runs the call."

// Introduction starts the instructions at /mcp.
const Introduction = "Sallyport checks every tool call. A call that is refused, or held for a person's approval, says what to do next."
