package rules

import (
	"context"
	"slices"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"

	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

// outlook is what can be said of a rule before a call's arguments are known.
type outlook int

const (
	never outlook = iota
	sometimes
	always
	// fails is a predicate that gives an error, and so a denial, whatever the arguments.
	fails
)

// Callable reports whether some arguments could get a call to the input's tool allowed or held.
// The input's arguments count as unknown, and so does the task of a run.
func (s *Set) Callable(ctx context.Context, input Input) bool {
	layers := s.layers(input.Tool)
	companyOpens, companyShuts := layers[0].outlook(ctx, input)
	teamOpens, teamShuts := layers[1].outlook(ctx, input)
	return (companyOpens || teamOpens) && !companyShuts && !teamShuts
}

// outlook reports whether the layer could allow or hold some call, and whether it denies every one.
func (l layer) outlook(ctx context.Context, input Input) (opens, shuts bool) {
	for _, fallback := range []bool{false, true} {
		for _, rule := range l {
			if rule.Rule.Fallback != fallback {
				continue
			}
			switch outlook, denies := rule.outlook(ctx, input), rule.Rule.Effect == terms.Deny; {
			case outlook == fails, outlook == always && denies:
				return false, true
			case outlook != never && !denies:
				opens = true
			}
		}
		if opens {
			return true, false
		}
	}
	return false, false
}

// MayHold returns the rules that could hold a call to the input's tool, for some arguments.
func (s *Set) MayHold(ctx context.Context, input Input) Ruling {
	layers := s.layers(input.Tool)
	return Ruling{Effect: terms.NeedsApproval, Rules: slices.Concat(layers[0].mayHold(ctx, input), layers[1].mayHold(ctx, input))}
}

func (l layer) mayHold(ctx context.Context, input Input) (possible []*Rule) {
	for _, fallback := range []bool{false, true} {
		settled := false
		for _, rule := range l {
			if rule.Rule.Fallback != fallback {
				continue
			}
			outlook := rule.outlook(ctx, input)
			settled = settled || outlook == always
			if outlook != never && rule.Rule.Effect == terms.NeedsApproval {
				possible = append(possible, rule)
			}
		}
		if settled {
			break
		}
	}
	return possible
}

// LightestHolds returns the least that can hold a call to the input's tool: the rules that match whatever the arguments or,
// if there are none, each rule that may match, alone.
func (s *Set) LightestHolds(ctx context.Context, input Input) (alone []Ruling) {
	certain := Ruling{Effect: terms.NeedsApproval}
	for _, each := range s.layers(input.Tool) {
		possible := each.mayHold(ctx, input)
		for _, rule := range possible {
			// A fallback gives way to any other rule that matches.
			if rule.outlook(ctx, input) == always && rule.Rule.Fallback == possible[0].Rule.Fallback {
				certain.Rules = append(certain.Rules, rule)
			}
			alone = append(alone, Ruling{Effect: terms.NeedsApproval, Rules: []*Rule{rule}})
		}
	}
	if len(certain.Rules) > 0 {
		return []Ruling{certain}
	}
	return alone
}

func (r *Rule) outlook(ctx context.Context, input Input) outlook {
	switch suspended := r.suspension(input) != ""; {
	case suspended && r.Rule.Effect == terms.Allow:
		return never
	case suspended || r.predicate == nil:
		return always
	}
	compiled, err := r.predicate()
	if err != nil {
		return fails
	}
	return compiled.outlook(ctx, input)
}

func (p *predicate) outlook(ctx context.Context, input Input) outlook {
	unknown := input.unknownArguments()
	for _, name := range fromArguments {
		unknown = append(unknown, cel.AttributePattern(name))
	}
	unknown = append(unknown, cel.AttributePattern(conversationVariable), cel.AttributePattern(marksVariable))
	if input.Run != "" {
		unknown = append(unknown, cel.AttributePattern("task"))
	}
	if input.Person == "" {
		unknown = append(unknown, cel.AttributePattern(personName), cel.AttributePattern(personGroups))
	}
	if len(input.Tool.Definition) == 0 {
		unknown = append(unknown, cel.AttributePattern("annotations"))
	}
	known, err := cel.PartialVars(&variables{input: input, values: &exact{}}, unknown...)
	if err != nil {
		return fails
	}
	program, err := p.partial()
	if err != nil {
		return fails
	}
	switch result, _, err := program.ContextEval(ctx, known); {
	case types.IsUnknown(result):
		return sometimes
	case err != nil:
		return fails
	case result == types.True:
		return always
	}
	return never
}
