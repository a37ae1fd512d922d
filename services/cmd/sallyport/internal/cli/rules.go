package cli

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1/policyv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/calllimit"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

func ruleCommand() *cobra.Command {
	return group("rule", "Show, try out, confirm and remove rules", ruleExplainCommand(), ruleTestCommand(),
		ruleConfirmCommand(), removeCommand("rule", "Remove a rule"),
		command("suspended", "List the rules that await confirmation, such as after a new pin", func(ctx context.Context, r remote) error {
			res, err := r.review().ListSuspensions(ctx, &gatewayv1.ListSuspensionsRequest{})
			r.out.columns("No rule is suspended.", "RULE", "TOOL", "MEANWHILE")
			for _, reach := range res.GetSuspensions() {
				r.out.row(reach, reach.Rule, qualified(reach.Server, reach.Tool), reach.Effect)
			}
			return r.out.done(err)
		}),
		ruleListCommand())
}

func ruleListCommand() *cobra.Command {
	var wide bool
	cmd := command("list", "List the rules in force", func(ctx context.Context, r remote) error {
		res, err := policyv1connect.NewRuleServiceClient(r.api).ListRules(ctx, &policyv1.ListRulesRequest{})
		r.out.columns("No rules, so every call is refused. Add some with: sallyport apply", "NAME", "VERSION", "EFFECT", "SERVER", "TOOL", "WHEN")
		shortened := false
		fit := func(text string, width int) string {
			if wide || utf8.RuneCountInString(text) <= width {
				return text
			}
			shortened = true
			return string([]rune(text)[:width-1]) + "…"
		}
		for _, saved := range res.GetRules() {
			rule := saved.Rule
			servers, tools := fit(cmp.Or(joined(rule.Server), "*"), 16), fit(cmp.Or(joined(rule.Tool), "*"), 20)
			r.out.row(saved, rule.Name, strconv.Itoa(int(saved.Version)), describeEffect(rule)+ofTeam(saved), servers, tools, fit(rule.GetWhen(), 28))
		}
		if shortened && !r.out.json {
			r.out.text("\nFor all of each rule: sallyport rule list --wide")
		}
		suspended, _ := r.review().ListSuspensions(ctx, &gatewayv1.ListSuspensionsRequest{}) // the list stands without this
		if len(suspended.GetSuspensions()) > 0 {
			r.out.note("warning: some rules await confirmation; see: sallyport rule suspended")
		}
		return r.out.done(err)
	})
	cmd.Flags().BoolVar(&wide, "wide", false, "shorten nothing")
	return cmd
}

func ofTeam(saved *policyv1.SavedRule) string {
	if saved.Team == "" {
		return ""
	}
	return " (team " + saved.Team + ")"
}

func describeEffect(rule *policyv1.Rule) string {
	var marks []string
	if rule.Fallback {
		marks = append(marks, "fallback")
	}
	if rule.Mode == terms.Shadow {
		marks = append(marks, terms.Shadow)
	}
	if rule.Limit != nil {
		marks = append(marks, calllimit.Describe(rule.Limit))
	}
	if marks == nil {
		return rule.Effect
	}
	return rule.Effect + " (" + strings.Join(marks, ", ") + ")"
}
