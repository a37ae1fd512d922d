package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/pkg/quorum"
	"github.com/sallyport-mcp/sallyport/services/cmd/sallyport/internal/configfile"
	"github.com/sallyport-mcp/sallyport/services/cmd/sallyport/internal/ruletest"
	"github.com/sallyport-mcp/sallyport/services/internal/states"
)

func ruleExplainCommand() *cobra.Command {
	trial := &policyv1.Trial{}
	var at timeFlag
	cmd := command("explain SERVER/TOOL", "Say what would happen to a call, and what each rule makes of it", func(ctx context.Context, r remote) error {
		var named bool
		if trial.Server, trial.Tool, named = strings.Cut(r.args[0], "/"); !named {
			return errors.New("write the tool as SERVER/TOOL, such as bank/transfer")
		}
		trial.Now = at.value
		res, err := r.review().ExplainCall(ctx, &gatewayv1.ExplainCallRequest{Trial: trial})
		if err != nil {
			return err
		}
		r.out.result(res.Explanation, "%s: %s", res.Explanation.Decision, res.Explanation.Reason)
		showExplanation(r.out, res.Explanation)
		remembers := func(result *policyv1.RuleResult) bool {
			return strings.Contains(result.Rule.GetWhen(), "conversation.")
		}
		if trial.Conversation == "" && trial.Marks == nil && trial.Known == nil && slices.ContainsFunc(res.Explanation.Rules, remembers) {
			r.out.note("This was tried in a new conversation. For another, give --mark and --known, or --conversation.")
		}
		knowsPerson := func(result *policyv1.RuleResult) bool { return strings.Contains(result.Rule.GetWhen(), "person.") }
		if trial.Person == "" && trial.Groups == nil && slices.ContainsFunc(res.Explanation.Rules, knowsPerson) {
			r.out.note("This was tried for the agent's owner, if it has one. For another person, give --person or --group.")
		}
		return nil
	})
	cmd.Example = `  sallyport rule explain bank/transfer --agent coder --args '{"to": "acme", "amount": 500}'`
	flags := cmd.Flags()
	flags.StringVar(&trial.Arguments, "args", "", "the arguments, as a `JSON` object")
	flags.StringVar(&trial.Agent, "agent", "", "as called by the agent `NAME`")
	flags.StringVar(&trial.Person, "person", "", "as called for the person `NAME` (default: the agent's owner)")
	flags.StringArrayVar(&trial.Groups, "group", nil, "as called for somebody in the group `NAME`; may be repeated (default: the person's own)")
	flags.StringVar(&trial.Run, "run", "", "as called in the run `ID`")
	flags.StringVar(&trial.Task, "task", "", "as called in the task `NAME`")
	flags.StringVar(&trial.Conversation, "conversation", "", "as called in the conversation `ID`, as that stands now")
	flags.StringArrayVar(&trial.Marks, "mark", nil, "as called in a conversation with the mark `NAME`; may be repeated")
	flags.StringArrayVar(&trial.Known, "known", nil, "as called in a conversation that knows `VALUE`; may be repeated")
	flags.Var(&at, "at", "as called at this time, such as 2026-03-01T09:00:00Z")
	return cmd
}

func showExplanation(out *output, explanation *policyv1.Explanation) {
	if out.json {
		return
	}
	for _, result := range explanation.Rules {
		if result.Decisive {
			result.Result += ", decides"
		}
		out.cells("  "+result.Rule.Name, describeEffect(result.Rule), result.Result, result.Why)
		for _, clause := range result.Clauses {
			out.cells(" ", " ", " ", "  "+clause.Result+": "+clause.Text)
		}
	}
	for _, value := range explanation.Unknown {
		out.text(states.Unknown(value, "the person"))
	}
	if marks := explanation.Labelling.GetMarks(); len(marks) > 0 {
		out.text("If it runs, its conversation is marked " + strings.Join(marks, ", ") + ".")
	}
	if len(explanation.Quorums) > 0 {
		out.text("Approvers: " + quorum.Describe(explanation.Quorums))
	}
	if explanation.ShadowDecision != "" {
		out.text("With the shadow rules enforced, it would be " + explanation.ShadowDecision + ".")
	}
}

func ruleTestCommand() *cobra.Command {
	return localCommand("test FILE", "Check the decisions that a file expects of a configuration's rules, with nothing running", func(ctx context.Context, out *output, args []string) error {
		suite, err := configfile.LoadRuleTests(args[0])
		if err != nil {
			return err
		}
		results, err := ruletest.Run(ctx, suite, func(warning string) { out.note("warning: %s", warning) })
		if err != nil {
			return err
		}
		failed := 0
		for _, result := range results {
			if result.Passed {
				out.say(result, "ok    %s", result.Name)
				continue
			}
			failed++
			out.say(result, "FAIL  %s: %s", result.Name, result.Failure)
			showExplanation(out, result.Explanation)
		}
		if failed > 0 {
			return fmt.Errorf("%d of %d tests failed", failed, len(results))
		}
		return nil
	})
}
