// Package ruletest holds a configuration's rules to expected decisions, with the policy service's own code and nothing running.
package ruletest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/exposed"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/suggest"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/cmd/sallyport/internal/configfile"
	"github.com/sallyport-mcp/sallyport/services/policy"
)

// Result is how one test went.
type Result struct {
	Name   string `json:"name"`
	Passed bool   `json:"passed"`
	// Failure gives the test's file and line, and what came instead.
	Failure     string                `json:"failure,omitempty"`
	Explanation *policyv1.Explanation `json:"-"`
}

var decisions = map[string]string{terms.Allow: terms.Allowed, terms.NeedsApproval: terms.Held, terms.Deny: terms.Denied}

// Run returns an error if the rules or the tests are not valid.
func Run(ctx context.Context, suite *configfile.RuleTests, warn func(string)) (results []Result, err error) {
	config := suite.Subject.Config
	tools, problems := listedTools(config.Servers)
	rules, report := policy.NewOfflineWithLabels(config.Rules, config.Labels, changeset.Names(config.Servers), tools)
	for _, warning := range report.Warnings {
		warn(suite.Subject.Locate(warning))
	}
	if problems = append(problems, report.Problems...); len(problems) > 0 {
		return nil, suite.Subject.Refuse(problems)
	}
	for i, test := range suite.Tests {
		talk := &conversation{rules: rules, config: config, tools: tools}
		miss, problem := talk.play(ctx, fmt.Sprintf("tests[%d]", i), test)
		if problem != nil {
			problems = append(problems, problem)
			continue
		}
		result := Result{Name: cmp.Or(test.Name, test.Tool, fmt.Sprint("test ", i+1)), Explanation: talk.last}
		if miss != nil {
			result.Failure = suite.Locate(miss)
		}
		result.Passed = result.Failure == ""
		results = append(results, result)
	}
	if len(problems) > 0 {
		return nil, suite.Refuse(problems)
	}
	return results, nil
}

func compare(test *policyv1.RuleTest, got *policyv1.Explanation) string {
	want := cmp.Or(decisions[test.Expect], test.Expect)
	switch decisive := func(result *policyv1.RuleResult) bool { return result.Decisive && result.Rule.Name == test.Rule }; {
	case want != "" && got.Decision != want:
		return fmt.Sprintf("expected %s, but it is %s: %s", want, got.Decision, got.Reason)
	case test.Rule != "" && !slices.ContainsFunc(got.Rules, decisive):
		return fmt.Sprintf("it is %s, but not by rule %s: %s", want, test.Rule, got.Reason)
	}
	return ""
}

// listedTools returns the tools of the servers that have a tools_file.
func listedTools(servers []*registryv1.Server) (tools []*registryv1.Tool, problems []*commonv1.Problem) {
	for i, server := range servers {
		if server.ToolsFile == "" {
			continue
		}
		definitions, err := serverdef.ListedTools(server)
		if err != nil {
			problems = append(problems, &commonv1.Problem{Path: fmt.Sprintf("servers[%d].tools_file", i), Message: err.Error()})
		}
		for _, definition := range definitions {
			var named struct{ Name string }
			_ = json.Unmarshal(definition, &named) // no test can name a tool that has no name
			tools = append(tools, &registryv1.Tool{Server: server.Name, Name: named.Name, Definition: definition})
		}
	}
	return tools, problems
}

// prepare refuses a name that the configuration does not have: its call would be denied, and a test of a denial would pass for it.
func prepare(test *policyv1.RuleTest, config *gatewayv1.Config, tools []*registryv1.Tool) (trial *policyv1.Trial, tool *registryv1.Tool, err error) {
	trial = &policyv1.Trial{Arguments: test.Args, Agent: test.Agent, Run: test.Run, Task: test.Task}
	trial.Person, trial.Groups = personOf(test, config)
	trial.Server, trial.Tool, _ = strings.Cut(test.Tool, "/")
	tools = slices.DeleteFunc(slices.Clone(tools), func(tool *registryv1.Tool) bool { return tool.Server != trial.Server || exposed.IsStandIn(trial.Tool) })
	if err := cmp.Or(
		known("server", trial.Server, changeset.Names(config.Servers)), known("tool", trial.Tool, changeset.Names(tools)),
		known("agent", test.Agent, changeset.Names(config.Agents)), known("rule", test.Rule, changeset.Names(config.Rules)),
		knownPerson(test, config),
	); err != nil {
		return nil, nil, err
	}
	if test.Now != "" {
		now, err := time.Parse(time.RFC3339, test.Now)
		if err != nil {
			return nil, nil, errors.New("now must be a time with its zone, such as 2026-03-01T09:00:00Z")
		}
		trial.Now = timestamppb.New(now)
	}
	if test.Args != "" && test.Args[0] != '{' || test.Annotations != "" && test.Annotations[0] != '{' {
		return nil, nil, errors.New("args and annotations must be mappings, as in {amount: 5}")
	}
	definition := rawjson.Object{"inputSchema": []byte(`{"type":"object"}`)}
	if at := slices.Index(changeset.Names(tools), trial.Tool); at >= 0 {
		definition, _ = rawjson.ParseObject(tools[at].Definition) // it has a name, so it is an object
	}
	if test.Annotations != "" {
		definition["annotations"] = []byte(test.Annotations)
	}
	return trial, &registryv1.Tool{Server: trial.Server, Name: trial.Tool, Definition: definition.Bytes()}, nil
}

// personOf returns the person behind a test's call, and their groups. What the test leaves out comes from the configuration.
func personOf(test *policyv1.RuleTest, config *gatewayv1.Config) (person string, groups []string) {
	person = test.Person
	if at := slices.Index(changeset.Names(config.Agents), test.Agent); at >= 0 {
		person = cmp.Or(person, config.Agents[at].Owner)
		groups = strings.Fields(config.Agents[at].PerUser)
	}
	if len(test.Groups) > 0 {
		return person, test.Groups
	}
	if at := slices.Index(changeset.Names(config.Users), person); at >= 0 {
		groups = append(groups, config.Users[at].Groups...)
		if config.Users[at].Role == terms.Admin {
			groups = append(groups, terms.Admins)
		}
	}
	return person, groups
}

// knownPerson accepts somebody who is not listed, such as a person who signs on, if the test gives their groups.
func knownPerson(test *policyv1.RuleTest, config *gatewayv1.Config) error {
	owns := slices.ContainsFunc(config.Agents, func(agent *identityv1.Agent) bool { return agent.Owner == test.Person })
	if owns || len(test.Groups) > 0 {
		return nil
	}
	if err := known("person", test.Person, changeset.Names(config.Users)); err != nil {
		return fmt.Errorf("%w (for somebody who is not under users, give their groups too)", err)
	}
	return nil
}

// known accepts any name if the configuration lists none of that kind.
func known(kind, name string, names []string) error {
	if name == "" || len(names) == 0 || slices.Contains(names, name) {
		return nil
	}
	return fmt.Errorf("there is no %s named %q; %s", kind, name, suggest.Instead(name, names))
}
