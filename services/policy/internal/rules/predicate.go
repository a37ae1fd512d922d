package rules

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"

	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/pathtree"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/services/internal/callpaths"
)

const (
	// costLimit is in CEL's units: about one for each operation, or each ten characters searched.
	costLimit = 2_000_000
	timeLimit = 2 * time.Second

	personName   = "person.name"
	personGroups = "person.groups"
)

var environment = sync.OnceValues(func() (*cel.Env, error) {
	object := cel.MapType(cel.StringType, cel.DynType)
	options := []cel.EnvOption{
		cel.Variable("args", object),
		cel.Variable("annotations", object),
		cel.Variable("server", cel.StringType),
		cel.Variable("tool", cel.StringType),
		cel.Variable("agent", cel.StringType),
		cel.Variable(personName, cel.StringType),
		cel.Variable(personGroups, cel.ListType(cel.StringType)),
		cel.Variable("run", cel.StringType),
		cel.Variable("task", cel.StringType),
		cel.Variable("now", cel.TimestampType),
		cel.Function("under", cel.MemberOverload("string_under_string", []*cel.Type{cel.StringType, cel.StringType}, cel.BoolType, cel.BinaryBinding(under))),
		cel.CrossTypeNumericComparisons(true),
		cel.OptionalTypes(),
		cel.EnableMacroCallTracking(), // so that a clause can be written out again
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()),
		ext.Strings(),
	}
	return cel.NewEnv(slices.Concat(options, factOptions(), conversationOptions())...)
})

var (
	errRelative = errors.New("under() needs absolute paths, and was given one that is not")
	errCostly   = errors.New("it went over its cost limit")
)

// under reports whether a path, once cleaned, is a directory or lies within it. It does not follow links.
func under(file, directory ref.Val) ref.Val {
	inner, outer := string(file.(types.String)), string(directory.(types.String))
	if !path.IsAbs(inner) || !path.IsAbs(outer) || strings.ContainsRune(inner, 0) {
		return types.WrapErr(errRelative)
	}
	return types.Bool(pathtree.Within(path.Clean(inner), path.Clean(outer)))
}

type predicate struct {
	program cel.Program
	// partial is the program for variables that are not all known.
	partial func() (cel.Program, error)
	source  string
	// arguments holds the top-level arguments that it names.
	arguments []string
	// marks holds those that it looks for by name.
	marks []string
	// identifiers and texts hold the variables and the string constants in it.
	identifiers, texts []string
	// guarded is set if it may be meant for tools that lack some of those.
	guarded     bool
	comparisons []comparison
	mentions    []mention
	// readsTool is set if it reads arguments or annotations, whose meaning a change to the tool can alter.
	readsTool bool
	loops     loops
	spelt     spellings
}

// locatedError is a fault at a place in a predicate.
type locatedError struct {
	message string
	at      common.Location
}

func (e locatedError) Error() string {
	if e.at.Line() > 1 {
		return fmt.Sprintf("%s, at character %d of the predicate's line %d", e.message, e.at.Column()+1, e.at.Line())
	}
	return fmt.Sprintf("%s, at character %d of the predicate", e.message, e.at.Column()+1)
}

// Check returns what is wrong with a predicate, or nil. A fault of the whole is placed at its start.
func Check(source string) *policyv1.PredicateFault {
	_, err := compile(source)
	if located, ok := errors.AsType[locatedError](err); ok {
		return &policyv1.PredicateFault{Message: located.message, Line: int32(max(located.at.Line(), 1)), Column: int32(max(located.at.Column()+1, 1))}
	} else if err != nil {
		return &policyv1.PredicateFault{Message: err.Error(), Line: 1, Column: 1}
	}
	return nil
}

func compile(source string) (*predicate, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, locatedError{strings.TrimSuffix(first.Message, " (in container '')"), first.Location}
	}
	if output := checked.OutputType(); !output.IsAssignableType(cel.BoolType) {
		return nil, fmt.Errorf("a predicate must be true or false, and this is of type %s", output)
	}
	compiled := &predicate{source: source}
	ast.PreOrderVisit(checked.NativeRep().Expr(), ast.NewExprVisitor(func(expr ast.Expr) {
		if name, ok := argumentNamed(expr); ok {
			compiled.arguments = append(compiled.arguments, name)
		}
		if name, ok := markNamed(expr); ok {
			compiled.marks = append(compiled.marks, name)
		}
		if expr.Kind() == ast.IdentKind {
			compiled.identifiers = append(compiled.identifiers, expr.AsIdent())
		}
		if text, ok := expr.AsLiteral().(types.String); ok {
			compiled.texts = append(compiled.texts, string(text))
		}
		compiled.readsTool = compiled.readsTool || expr.AsIdent() == "args" || expr.AsIdent() == "annotations" ||
			slices.Contains(fromArguments, expr.AsIdent())
		compiled.guarded = compiled.guarded || guards(expr)
		compiled.comparisons = append(compiled.comparisons, comparisonsIn(expr)...)
		compiled.mentions = append(compiled.mentions, mentionsIn(expr)...)
		compiled.loops.note(expr)
		compiled.spelt.note(expr)
		if fault := checkLiterals(expr); fault != nil && err == nil {
			err = locatedError{fault.Error(), checked.NativeRep().SourceInfo().GetStartLocation(expr.ID())}
		}
	}))
	if err != nil {
		return nil, err
	}
	compiled.partial = sync.OnceValues(func() (cel.Program, error) {
		return env.Program(checked, cel.CostLimit(costLimit), cel.EvalOptions(cel.OptPartialEval))
	})
	compiled.program, err = env.Program(checked, cel.CostLimit(costLimit), cel.InterruptCheckFrequency(100), cel.EvalOptions(cel.OptOptimize))
	return compiled, err
}

// argumentNamed recognizes args.NAME, args.?NAME, args["NAME"] and "NAME" in args.
func argumentNamed(expr ast.Expr) (string, bool) {
	if expr.Kind() == ast.SelectKind {
		return expr.AsSelect().FieldName(), expr.AsSelect().Operand().AsIdent() == "args"
	}
	operands := expr.AsCall().Args()
	switch expr.AsCall().FunctionName() {
	case operators.In:
		operands = []ast.Expr{operands[1], operands[0]}
	case operators.Index, operators.OptIndex, operators.OptSelect:
	default:
		return "", false
	}
	name, ok := operands[1].AsLiteral().(types.String)
	return string(name), ok && operands[0].AsIdent() == "args"
}

// checkLiterals finds the constants that would make a predicate wrong or fail on every call.
func checkLiterals(expr ast.Expr) error {
	// CEL compares an integer with a double by rounding the integer.
	if number, ok := expr.AsLiteral().(types.Double); ok && math.Abs(float64(number)) >= 1<<53 {
		return errors.New("a number this large compares exactly only as an integer: write it without a point or an exponent")
	}
	if call := expr.AsCall(); call.FunctionName() == "under" {
		if directory, ok := call.Args()[0].AsLiteral().(types.String); ok && !path.IsAbs(string(directory)) {
			return fmt.Errorf("under() needs an absolute directory, and %q is relative", string(directory))
		}
	}
	return checkGlobs(expr)
}

func (p *predicate) eval(ctx context.Context, input Input) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	values := &exact{pieces: pieces{loops: p.loops}}
	result, _, err := p.program.ContextEval(ctx, &variables{input: input, values: values})
	// CEL lets some errors vanish, as in a list that is searched, so these are tracked apart.
	if values.inexact {
		return false, errInexact
	}
	if values.pieces.exhausted() {
		return false, errTooMuchKept
	}
	// So is an interruption, which "|| true" would absorb: a verdict must not depend on the machine's load.
	if ctx.Err() != nil {
		return false, errCostly
	}
	if err != nil {
		return false, p.explain(err)
	}
	holds, ok := result.(types.Bool)
	if !ok {
		return false, errors.New("its result is neither true nor false")
	}
	return bool(holds), nil
}

// explain replaces CEL's messages, which can quote the values that they met.
func (p *predicate) explain(err error) error {
	for _, own := range []error{errRelative, callpaths.ErrTooMany} {
		if errors.Is(err, own) {
			return own
		}
	}
	if _, cancelled := errors.AsType[interpreter.EvalCancelledError](err); cancelled {
		return errCostly
	}
	if key, ok := strings.CutPrefix(err.Error(), "no such key: "); ok && (slices.Contains(p.arguments, key) || strings.Contains(p.source, "."+key)) {
		return fmt.Errorf("it reads %q, which is missing", key)
	}
	return errors.New("a value that it reads is missing, or is of a type or form that it does not expect")
}

func annotations(tool *registryv1.Tool) map[string]any {
	definition, _ := rawjson.ParseObject(tool.Definition) // a pinned definition is an object
	decoded, _ := rawjson.Decode(definition["annotations"])
	found, _ := decoded.(map[string]any)
	return found
}
