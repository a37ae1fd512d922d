package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1/workflowv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/buildinfo"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/broker"
	"github.com/sallyport-mcp/sallyport/services/cmd/sallyport/internal/deployment"
	"github.com/sallyport-mcp/sallyport/services/internal/pauses"
)

// finding is one line of status.
type finding struct {
	// Project is the path of a project's configuration file, or empty for what all of them share.
	Project string `json:"project,omitempty"`
	What    string `json:"what"`
	OK      bool   `json:"ok"`
	Detail  string `json:"detail"`
	// Remedy is a command. A line that is OK can have one too.
	Remedy string `json:"remedy,omitempty"`
}

func fine(what, detail string) finding { return finding{What: what, OK: true, Detail: detail} }

func faulty(what, detail, remedy string) finding {
	return finding{What: what, Detail: oneLine(detail), Remedy: remedy}
}

// survey is one run of status. It starts nothing and changes nothing.
type survey struct {
	// The api is nil while the gateway cannot be asked.
	remote
	gateway  string
	broker   broker.Status
	upgraded []*gatewayv1.Upgrade
	faults   int
}

func statusCommand() *cobra.Command {
	const short = "Show how the gateway, the broker and each project stand, and what mends each fault"
	return localCommand("status", short, func(ctx context.Context, out *output, _ []string) error {
		all, err := projects()
		if err != nil {
			return err
		}
		s := &survey{}
		s.out = out
		if s.broker, err = brokerHome().Status(ctx); err != nil {
			return err
		}
		if _, err := currentLogin(); err != nil && !setUpByInit() && len(s.broker.Servers) == 0 {
			return errors.New("nothing is set up on this machine; in a project, run: sallyport init")
		}
		s.show("", s.checkGateway(ctx))
		s.show("", slices.Concat(s.checkBroker(), s.checkInbox(ctx), s.checkOtherServers(all))...)
		for _, record := range all {
			if !out.json {
				out.text("\n" + record.title())
			}
			s.show(record.Config, s.checkProject(ctx, record)...)
		}
		if s.faults > 0 {
			return fmt.Errorf("%s to mend", english.Plural(s.faults, "thing", ""))
		}
		return nil
	})
}

func (s *survey) show(project string, findings ...finding) {
	for _, found := range findings {
		found.Project = project
		mark := "ok"
		if !found.OK {
			mark = "FAULT"
			s.faults++
		}
		if s.out.json {
			s.out.say(found, "")
			continue
		}
		s.out.cells(mark, found.What, found.Detail)
		if found.Remedy != "" {
			s.out.cells(" ", " ", "run: "+found.Remedy)
		}
	}
}

func (s *survey) checkGateway(ctx context.Context) finding {
	const what = "gateway"
	gateway, own := ownGateway()
	current, err := currentLogin()
	if own && deployment.Find(gateway.Data) == nil && (err != nil || current == ownLogin(current.URL)) {
		return faulty(what, "not running; the next call starts it", "sallyport start")
	}
	if err != nil && !own {
		return fine(what, "you are not logged in, so only the broker asks it")
	} else if err != nil {
		return faulty(what, "you are not logged in", "sallyport login "+address()+" < "+shellWord(deployment.Find(gateway.Data).TokenFile))
	}
	me, err := current.caller(ctx)
	if err != nil {
		return faulty(what, Explain(err), "sallyport login "+current.URL)
	}
	s.api, _ = current.dial() // it has just been dialled
	s.gateway = current.URL
	if reason := whyNotReady(ctx, current.URL); reason != "" {
		return faulty(what, reason, "sallyport doctor")
	}
	return fine(what, current.URL+", as "+me.Name)
}

// whyNotReady returns what /readyz says against serving calls, or "".
func whyNotReady(ctx context.Context, gateway string) string {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(gateway, "/")+"/readyz", nil)
	if err != nil {
		return err.Error()
	}
	res, err := gatewayAt(gateway).Do(req)
	if err != nil {
		return err.Error()
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusServiceUnavailable {
		return ""
	}
	reason, _ := io.ReadAll(io.LimitReader(res.Body, 500))
	return cmp.Or(strings.TrimSpace(string(reason)), res.Status)
}

func (s *survey) checkBroker() []finding {
	const what = "broker"
	switch {
	case !s.broker.Running && setUpByInit():
		return []finding{faulty(what, "not running; the next call starts it", "sallyport start")}
	case !s.broker.Running && len(s.broker.Servers) > 0:
		return []finding{faulty(what, "not running", "sallyport broker start")}
	case !s.broker.Running:
		return nil
	case s.broker.Version != buildinfo.Version():
		return []finding{faulty(what, "runs version "+s.broker.Version+", and this is "+buildinfo.Version(), restartCommand())}
	}
	return []finding{fine(what, fmt.Sprint("running, as process ", s.broker.PID))}
}

func restartCommand() string {
	if setUpByInit() {
		return "sallyport broker stop; sallyport down; sallyport start"
	}
	return "sallyport broker stop; sallyport broker start"
}

// checkInbox also notes the upgrades that wait.
func (s *survey) checkInbox(ctx context.Context) (found []finding) {
	if s.api == nil {
		return nil
	}
	req := &workflowv1.ListApprovalsRequest{States: []string{terms.Pending}}
	waiting, err := workflowv1connect.NewApprovalServiceClient(s.api).ListApprovals(ctx, req)
	if err == nil {
		s.upgraded, err = s.upgrades(ctx)
	}
	if connect.CodeOf(err) == connect.CodePermissionDenied {
		return []finding{fine("inbox", "this token has none")}
	} else if err != nil {
		return []finding{faulty("inbox", Explain(err), "sallyport logs")}
	}
	for _, pause := range s.pauses(ctx) {
		found = append(found, faulty("pause", describePause(pause), pauses.Command(pause)))
	}
	inbox := fine("inbox", "nothing waits for you")
	if count := len(waiting.Approvals) + len(s.upgraded); count > 0 {
		inbox.Detail, inbox.Remedy = english.Plural(count, "request waits", "requests wait")+" for you", "sallyport approval watch"
	}
	suspended, _ := s.review().ListSuspensions(ctx, &gatewayv1.ListSuspensionsRequest{}) // only an admin may ask
	for _, reach := range suspended.GetSuspensions() {
		next := faulty("rule "+reach.Rule, "suspended, since a tool has changed", "sallyport rule confirm "+shellWord(reach.Rule))
		if !slices.Contains(found, next) {
			found = append(found, next)
		}
	}
	return append(found, inbox)
}

// checkOtherServers is for the broker's servers that no project's init has connected.
func (s *survey) checkOtherServers(all []*project) (found []finding) {
	for _, server := range s.broker.Servers {
		if !slices.ContainsFunc(all, func(record *project) bool { return slices.Contains(record.Defined, server.Name) }) {
			again := fmt.Sprintf("sallyport enroll --agent %s --server %s", cmp.Or(server.Agent, "NAME"), server.Name)
			found = append(found, s.checkServer(server.Name, server.Name, again))
		}
	}
	return found
}

// checkServer takes the command that connects the server again.
func (s *survey) checkServer(what, name, again string) finding {
	at := slices.IndexFunc(s.broker.Servers, func(server broker.ServerStatus) bool { return server.Name == name })
	if at < 0 {
		return faulty(what, "the broker does not have it", again)
	}
	server := s.broker.Servers[at]
	upgrade := slices.IndexFunc(s.upgraded, func(upgrade *gatewayv1.Upgrade) bool { return upgrade.Server == name })
	switch {
	case server.Drifted && upgrade >= 0:
		return faulty(what, "refuses every call: "+s.upgraded[upgrade].Summary, "sallyport approval approve "+s.upgraded[upgrade].Ref)
	case server.Unusable:
		return faulty(what, "must be connected again", again)
	case server.Problem != "" && (s.api != nil || !setUpByInit()):
		return faulty(what, server.Problem, "")
	case server.Sandboxed:
		return fine(what, "gated, in a sandbox")
	}
	// While the gateway is down, its own line says so for every server.
	return fine(what, "gated")
}
