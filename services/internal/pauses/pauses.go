// Package pauses says which calls a pause covers, and what it is called. Policy, the gateway and the pages all go by it.
package pauses

import (
	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

// Over returns the first pause that covers a caller's calls to a server, or nil.
func Over(all []*policyv1.Pause, caller *commonv1.Caller, server string) *policyv1.Pause {
	for _, pause := range all {
		ofAgent := caller.GetKind() == terms.Agent && pause.Agent == caller.Name
		if pause.Agent == "" && pause.Server == "" || ofAgent && pause.Agent != "" || pause.Server == server && server != "" {
			return pause
		}
	}
	return nil
}

// Subject is how the log names what is paused. The SQL function audit.pauses_over reads the same form.
func Subject(pause *policyv1.Pause, tenant string) string {
	switch {
	case pause.Agent != "":
		return terms.Agent + ":" + pause.Agent
	case pause.Server != "":
		return "server:" + pause.Server
	}
	return "tenant:" + tenant
}

// What names what is paused, as in "the agent coder".
func What(pause *policyv1.Pause) string {
	switch {
	case pause.Agent != "":
		return "the agent " + pause.Agent
	case pause.Server != "":
		return "the server " + pause.Server
	}
	return "the whole tenant"
}

// Command returns the one that lifts a pause.
func Command(pause *policyv1.Pause) string {
	switch {
	case pause.Agent != "":
		return "sallyport unpause --agent " + pause.Agent
	case pause.Server != "":
		return "sallyport unpause --server " + pause.Server
	}
	return "sallyport unpause"
}

// Refusal is for a model, so it leaves the reason out.
func Refusal(pause *policyv1.Pause) string {
	return What(pause) + " is paused, until an admin lifts that"
}
