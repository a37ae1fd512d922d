package gateway

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/peers"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/planner"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/runs"
)

// Apply is Configure with nobody to tell of its progress.
func (g *Gateway) Apply(ctx context.Context, req *gatewayv1.ApplyRequest) (*gatewayv1.ApplyResponse, error) {
	return g.Configure(ctx, req, func(string) {})
}

// ApplyWithProgress is Configure for a client that shows its progress.
func (g *Gateway) ApplyWithProgress(ctx context.Context, req *gatewayv1.ApplyWithProgressRequest, stream gatewayv1connect.ConfigServiceApplyWithProgressServerStream) error {
	res, err := g.Configure(ctx, cmp.Or(req.Request, &gatewayv1.ApplyRequest{}), func(line string) {
		_ = stream.Send(&gatewayv1.ApplyWithProgressResponse{Progress: line}) // a broken stream ends ctx
	})
	if err != nil {
		return err
	}
	return stream.Send(&gatewayv1.ApplyWithProgressResponse{Result: res})
}

// Configure checks a configuration with every service before any of them commits.
// Rules commit first and agents last, so stopping halfway grants nothing, and it can be run again.
func (g *Gateway) Configure(ctx context.Context, req *gatewayv1.ApplyRequest, progress func(string)) (*gatewayv1.ApplyResponse, error) {
	config := cmp.Or(req.Config, &gatewayv1.Config{})
	scoping, prune, err := readScopes(req)
	if err != nil {
		return nil, err
	}
	if err := confineToTeam(ctx, req, scoping); err != nil {
		return nil, err
	}
	if err := g.checkSecretRemovals(ctx, req.Remove); err != nil {
		return nil, err
	}
	a := &applying{
		peers:    g.peers,
		servers:  &registryv1.ApplyRequest{Secrets: config.Secrets, Servers: config.Servers, Prune: prune, Scoping: scoping, KeepGrants: true},
		rules:    &policyv1.ApplyRequest{Rules: config.Rules, Labels: config.Labels, Prune: prune, Scoping: scoping},
		graphs:   &workflowv1.ApplyRequest{Workflows: config.Workflows, Prune: prune, Scoping: scoping},
		channels: &auditv1.ApplyChannelsRequest{Channels: config.Notify, Prune: prune, Scoping: scoping},
		people:   &identityv1.ApplyRequest{Users: config.Users, Agents: config.Agents, SignOn: config.SignOn, Prune: prune, Scoping: scoping},
	}
	a.servers.Catalogs = map[string]*registryv1.Catalog{}
	a.rules.OwnServers = changeset.Names(config.Servers)
	a.servers.Remove, a.rules.Remove, a.people.Remove = req.Remove, req.Remove, req.Remove
	a.servers.Referenced, err = a.referencedSecrets(ctx)
	if err != nil {
		return nil, err
	}
	for _, workflow := range config.Workflows {
		a.servers.Describe = append(a.servers.Describe, runs.Servers(workflow)...)
	}
	naming := slices.Clone(config.Rules)
	for _, label := range config.Labels {
		naming = append(naming, &policyv1.Rule{Server: label.Server, Tool: label.Tool})
	}
	for _, rule := range naming {
		a.servers.Describe = append(a.servers.Describe, rule.Server...)
		a.servers.DescribeAll = a.servers.DescribeAll || needsAllTools(rule)
	}
	// No server is started for a file that is known to be bad.
	uninspected, err := a.check(ctx)
	if err == nil && len(uninspected) > 0 {
		if err = a.inspect(ctx, uninspected, progress); err == nil {
			_, err = a.check(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	a.outcome.Retooling, err = a.retooling(ctx)
	if err != nil {
		return nil, err
	}
	a.versions = req.Seen.GetVersions()
	plan, err := planner.Carry(ctx, g.peers, req, a.change)
	return &gatewayv1.ApplyResponse{Changes: plan.GetChanges(), Warnings: plan.GetWarnings(), Plan: plan}, err
}

// needsAllTools reports whether checking a rule takes the tools of servers that it does not name one by one.
func needsAllTools(rule *policyv1.Rule) bool {
	byGlob := len(rule.Server) == 0 || strings.ContainsAny(strings.Join(rule.Server, ""), "*?")
	return byGlob && (len(rule.Tool) > 0 || rule.When != nil)
}

// change commits a configuration that has passed its check. That check was the dry run.
func (a *applying) change(ctx context.Context, dryRun bool) (*planner.Outcome, error) {
	if !dryRun {
		if err := a.commit(ctx); err != nil {
			return nil, err
		}
	}
	a.outcome.Report = proto.CloneOf(&a.report)
	a.outcome.Report.Warnings = slices.Concat(a.report.Warnings, a.suggestions, a.shortGroups())
	return &a.outcome, nil
}

// applying is one run of Apply: a request for each service, and what they have answered.
type applying struct {
	// withoutApps names the servers whose pins were made without MCP Apps, which an edit does not change.
	withoutApps []string

	peers    *peers.Peers
	servers  *registryv1.ApplyRequest
	rules    *policyv1.ApplyRequest
	graphs   *workflowv1.ApplyRequest
	people   *identityv1.ApplyRequest
	channels *auditv1.ApplyChannelsRequest

	// versions are those that the edited items must still have when they are saved.
	versions map[string]string

	report  commonv1.Report
	outcome planner.Outcome
	// suggestions come of starting the servers.
	suggestions []*commonv1.Problem
	groupSizes  map[string]int32
	openGroups  bool
}

func (a *applying) begin(dryRun bool) {
	a.report.Reset()
	a.channels.DryRun = dryRun
	a.servers.DryRun, a.rules.DryRun, a.graphs.DryRun, a.people.DryRun = dryRun, dryRun, dryRun, dryRun
}

// noteStanding keeps what the registry and identity say is left once the configuration is applied.
func (a *applying) noteStanding(registered *registryv1.ApplyResponse, enrolled *identityv1.ApplyResponse) {
	a.outcome.Standing = &workflowv1.ReconcileRequest{Enrolments: enrolled.GetEnrolments(), Definitions: registered.Definitions}
	a.outcome.Standing.Newcomers = namesThatAre(terms.Created, terms.User, enrolled.GetReport())
	a.outcome.Regrouping = enrolled.GetRegrouping()
}

func (a *applying) note(report *commonv1.Report) {
	proto.Merge(&a.report, cmp.Or(report, &commonv1.Report{}))
}

// check gathers every service's problems, and returns the servers whose tools are not yet known.
func (a *applying) check(ctx context.Context) ([]string, error) {
	a.begin(true)
	registered, err := a.peers.Registry.Apply(ctx, a.servers)
	if err != nil {
		return nil, err
	}
	a.note(registered.Report)
	for _, server := range a.servers.Servers {
		server.Generation = registered.Generations[server.Name]
	}
	names := slices.Sorted(maps.Keys(registered.Definitions))
	a.rules.Servers, a.rules.Tools, a.people.Servers = names, registered.Tools, names

	a.rules.Pin = registered.Pin
	if len(a.rules.Rules) > 0 && registered.Pin > 0 {
		a.rules.Repinned, _, err = planner.ReadRepinned(ctx, a.peers)
		if err != nil {
			return nil, err
		}
	}
	a.people.Secrets = registered.Secrets
	a.tellIdentityOfServers(registered.Report)
	enrolled, peopleErr := a.peers.Identity.Apply(ctx, a.people)
	a.tellPolicyOfNames(registered.Report, enrolled.GetReport())
	a.rules.Teams, a.rules.People = enrolled.GetTeams(), enrolled.GetPeople()
	a.rules.Groups, a.rules.OpenGroups = slices.Sorted(maps.Keys(enrolled.GetGroupSizes())), enrolled.GetOpenGroups()
	ruled, rulesErr := a.peers.Policy.Apply(ctx, a.rules)
	a.note(ruled.GetReport())
	a.outcome.Reruling = ruled.GetReruling()
	a.note(enrolled.GetReport())
	a.noteStanding(registered, enrolled)
	a.groupSizes, a.openGroups = enrolled.GetGroupSizes(), enrolled.GetOpenGroups()
	a.channels.Secrets, a.withoutApps = registered.Secrets, registered.WithoutApps
	told, notifyErr := a.peers.Notices.ApplyChannels(ctx, a.channels)
	a.note(told.GetReport())
	return registered.Uninspected, cmp.Or(rulesErr, notifyErr, peopleErr, a.checkWorkflows(ctx, registered), a.refusal())
}

func (a *applying) checkWorkflows(ctx context.Context, registered *registryv1.ApplyResponse) error {
	for i, workflow := range a.graphs.Workflows {
		problems, err := runs.Runs{Peers: a.peers}.CheckMocks(ctx, fmt.Sprintf("workflows[%d]", i), workflow, registered.Tools)
		if err != nil {
			return err
		}
		a.note(&commonv1.Report{Problems: problems})
	}
	a.graphs.Bindable = runs.Bindable(registered.Tools)
	a.graphs.Bindable.Uninspected = registered.Uninspected
	res, err := a.peers.Definitions.Apply(ctx, a.graphs)
	a.note(res.GetReport())
	return err
}

func (a *applying) commit(ctx context.Context) error {
	a.begin(false)
	a.rules.Versions, a.servers.Versions, a.people.Versions = a.versions, a.versions, a.versions
	ruled, err := a.peers.Policy.Apply(ctx, a.rules)
	if err := a.committed(ruled.GetReport(), err); err != nil {
		return err
	}
	registered, err := a.peers.Registry.Apply(ctx, a.servers)
	if err := a.committed(registered.GetReport(), err); err != nil {
		return err
	}
	if len(registered.Uninspected) > 0 {
		return errOvertaken
	}
	told, err := a.peers.Notices.ApplyChannels(ctx, a.channels)
	if err := a.committed(told.GetReport(), err); err != nil {
		return err
	}
	saved, err := a.peers.Definitions.Apply(ctx, a.graphs)
	if err := a.committed(saved.GetReport(), err); err != nil {
		return err
	}
	enrolled, err := a.peers.Identity.Apply(ctx, a.people)
	if err := a.committed(enrolled.GetReport(), err); err != nil {
		return err
	}
	a.noteStanding(registered, enrolled)
	a.removeHomes(ctx, registered.Removed)
	return nil
}

var errOvertaken = connect.NewError(connect.CodeAborted, "somebody else changed the configuration meanwhile, and this one is applied only in part; apply it again")

func (a *applying) committed(report *commonv1.Report, err error) error {
	if a.note(report); len(a.report.Problems) > 0 {
		return errOvertaken
	}
	return err
}

// inspect reads the tools of new and edited servers, several at a time.
func (a *applying) inspect(ctx context.Context, names []string, progress func(string)) error {
	var group errgroup.Group
	group.SetLimit(4)
	var mu sync.Mutex
	for i, server := range a.servers.Servers {
		if !slices.Contains(names, server.Name) {
			continue
		}
		group.Go(func() error {
			apps := !slices.Contains(a.withoutApps, server.Name)
			inspected, err := a.peers.Inspect(ctx, server, apps, a.servers.Secrets, func(line string) {
				mu.Lock()
				defer mu.Unlock()
				progress(server.Name + ": " + line)
			})
			if err != nil && connect.CodeOf(err) != connect.CodeFailedPrecondition {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			a.servers.Catalogs[server.Name] = inspected.GetCatalog()
			a.suggestSpare(i, inspected.GetStartTime().AsDuration())
			if err != nil {
				a.report.Problems = append(a.report.Problems, &commonv1.Problem{
					Path: fmt.Sprintf("servers[%d]", i), Message: fmt.Sprintf("the tools of %s could not be read: %s", server.Name, rpc.Message(err)),
				})
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return a.refusal()
}

// refusal returns the problems so far as an error, or nil.
func (a *applying) refusal() error { return rpc.Refuse(a.report.Problems) }

// shortGroups warns of approvals that nobody could grant, and of agents that nobody would have.
func (a *applying) shortGroups() (warnings []*commonv1.Problem) {
	check := func(list string, i int, approvers []*commonv1.Seats) {
		for j, seats := range approvers {
			if size, want := a.groupSizes[seats.Group], max(seats.GetCount(), 1); size < want && !a.openGroups {
				warnings = append(warnings, &commonv1.Problem{
					Path:    fmt.Sprintf("%s[%d].approvers[%d]", list, i, j),
					Message: fmt.Sprintf("this asks for %d of %s, which has %d", want, seats.Group, size),
				})
			}
		}
	}
	for i, rule := range a.rules.Rules {
		check("rules", i, rule.Approvers)
	}
	for i, workflow := range a.graphs.Workflows {
		check("workflows", i, workflow.Approvers)
	}
	for i, agent := range a.people.Agents {
		if agent.PerUser != "" && a.groupSizes[agent.PerUser] == 0 && !a.openGroups {
			warnings = append(warnings, &commonv1.Problem{
				Path:    fmt.Sprintf("agents[%d].per_user", i),
				Message: fmt.Sprintf("the group %s has no members, so nobody has this agent", agent.PerUser),
			})
		}
	}
	return warnings
}

// slowStart is a start that a person notices in each call.
const slowStart = 150 * time.Millisecond

func (a *applying) suggestSpare(place int, start time.Duration) {
	server := a.servers.Servers[place]
	if start < slowStart || server.Url != "" || server.Spare || serverdef.Kept(server) {
		return
	}
	a.suggestions = append(a.suggestions, &commonv1.Problem{
		Path: fmt.Sprintf("servers[%d]", place),
		Message: fmt.Sprintf("%s took %s to start, which every call will wait for; turn on spare, to start the next call's sandbox ahead",
			server.Name, start.Round(10*time.Millisecond)),
	})
}
