package rules

import (
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"

	"github.com/sallyport-mcp/sallyport/pkg/suggest"
)

// People is who there is, for a linter to find a misspelt name or group.
type People struct {
	Names, Groups []string
	// Open is set if sign-on can bring more.
	Open bool
}

// mention is a constant that a predicate compares with personName, or looks for in personGroups.
type mention struct{ variable, text string }

// mentionsIn recognizes "G" in person.groups, person.name in ["N"], and person.name == "N" either way round.
func mentionsIn(expr ast.Expr) (found []mention) {
	note := func(variable, constant ast.Expr) {
		text, isText := constant.AsLiteral().(types.String)
		if name := variable.AsIdent(); isText && (name == personName || name == personGroups) {
			found = append(found, mention{name, string(text)})
		}
	}
	switch operands := expr.AsCall().Args(); expr.AsCall().FunctionName() {
	case operators.In:
		note(operands[1], operands[0])
		for _, element := range operands[1].AsList().Elements() {
			note(operands[0], element)
		}
	case operators.Equals, operators.NotEquals:
		note(operands[0], operands[1])
		note(operands[1], operands[0])
	}
	return found
}

// checkPeople warns of a name or a group that nobody has. If more can come, it takes one that differs only in case.
func (c *ruleCheck) checkPeople(compiled *predicate) {
	for _, each := range compiled.mentions {
		what, known := "is named", c.People.Names
		if each.variable == personGroups {
			what, known = "is in the group", c.People.Groups
		}
		lookalike := slices.ContainsFunc(known, func(name string) bool { return strings.EqualFold(name, each.text) })
		if each.text != "" && !slices.Contains(known, each.text) && (lookalike || !c.People.Open) {
			c.warn(".when", "nobody %s %q; %s", what, each.text, suggest.Instead(each.text, known))
		}
	}
}
