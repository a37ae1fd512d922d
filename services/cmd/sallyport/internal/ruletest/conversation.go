package ruletest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/mcpreply"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/resultfilter"
	"github.com/sallyport-mcp/sallyport/services/internal/values"
	"github.com/sallyport-mcp/sallyport/services/policy"
)

// conversation is one test's. It learns as the gateway's do, by the same code, and keeps its values in the clear.
type conversation struct {
	rules  policy.Offline
	config *gatewayv1.Config
	tools  []*registryv1.Tool

	facts policyv1.ConversationFacts
	// last explains the latest call.
	last *policyv1.Explanation
}

// play returns the first expectation that is missed, or else what is wrong with the test itself.
func (c *conversation) play(ctx context.Context, path string, test *policyv1.RuleTest) (miss, problem *commonv1.Problem) {
	if err := checkShape(test); err != nil {
		return nil, &commonv1.Problem{Path: path, Message: err.Error()}
	}
	c.learn(values.Said(test.Say))
	if test.Tool != "" {
		return c.call(ctx, path, test)
	}
	for i, step := range test.Steps {
		step.Agent, step.Run, step.Task = cmp.Or(step.Agent, test.Agent), cmp.Or(step.Run, test.Run), cmp.Or(step.Task, test.Task)
		step.Now, step.Person = cmp.Or(step.Now, test.Now), cmp.Or(step.Person, test.Person)
		if step.Groups == nil {
			step.Groups = test.Groups
		}
		stepPath := fmt.Sprintf("%s.steps[%d]", path, i)
		if step.Tool == "" && (step.Say == "" || step.Expect != "") || step.Steps != nil {
			return nil, &commonv1.Problem{Path: stepPath, Message: "a step needs a tool, or only say"}
		}
		c.learn(values.Said(step.Say))
		if step.Tool == "" {
			continue
		}
		if miss, problem = c.call(ctx, stepPath, step); miss != nil || problem != nil {
			return miss, problem
		}
	}
	return nil, nil
}

func checkShape(test *policyv1.RuleTest) error {
	expects := func(step *policyv1.RuleTest) bool { return step.Expect != "" }
	switch {
	case (test.Tool == "") == (test.Steps == nil):
		return errors.New("a test needs either a tool or steps")
	case test.Steps != nil && test.Expect+test.Rule+test.Args+test.Result != "":
		return errors.New("with steps, each of them has its own args, result, expect and rule")
	case !expects(test) && !slices.ContainsFunc(test.Steps, expects):
		return errors.New("a test needs expect: allowed, held or denied")
	}
	return nil
}

func (c *conversation) call(ctx context.Context, path string, step *policyv1.RuleTest) (miss, problem *commonv1.Problem) {
	trial, tool, err := prepare(step, c.config, c.tools)
	if err != nil {
		return nil, &commonv1.Problem{Path: path, Message: err.Error()}
	}
	judged := c.rules.ExplainIn(ctx, &c.facts, trial, tool)
	c.last = judged.Explanation
	if missed := compare(step, c.last); missed != "" {
		return &commonv1.Problem{Path: path, Message: missed}, nil
	}
	approved := c.last.Decision == terms.Held && step.Approve
	if c.last.Decision != terms.Allowed && !approved {
		if step.Expect != "" {
			return nil, nil
		}
		// The steps after it would be tried in a conversation that is not the one that was meant.
		return &commonv1.Problem{Path: path, Message: fmt.Sprintf("it is %s, and expects nothing: %s", c.last.Decision, c.last.Reason)}, nil
	}
	for _, asked := range judged.Asked {
		if approved && !asked.Shadow {
			c.learn([]string{asked.Value})
		}
	}
	c.facts.Marks = append(c.facts.Marks, c.last.Labelling.GetMarks()...)
	reply := resultfilter.Apply(resultfilter.Call{Labelling: c.last.Labelling}, replyOf(step.Result))
	c.learn(values.InReply(reply, c.last.Labelling.GetVouches()).Known)
	return nil, nil
}

// replyOf takes JSON, of which a string is the result's text.
func replyOf(result string) *commonv1.Reply {
	var text string
	if result == "" || json.Unmarshal([]byte(result), &text) == nil {
		return &commonv1.Reply{Result: mcpreply.Text(text).Bytes()}
	}
	return &commonv1.Reply{Result: mcpreply.Text("").Set("structuredContent", json.RawMessage(result)).Bytes()}
}

func (c *conversation) learn(normal []string) {
	if c.facts.Known == nil {
		c.facts.Known = map[string]bool{}
	}
	for _, value := range normal {
		c.facts.Known[value] = true
	}
}
