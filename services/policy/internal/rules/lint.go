package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/suggest"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/pkg/toolschema"
	"github.com/sallyport-mcp/sallyport/services/internal/alias"
)

// serverPattern is what a server's name, or a glob over such names, is made of.
var serverPattern = regexp.MustCompile(`^[A-Za-z0-9_.*?-]+$`)

// Finding is something wrong with a rule.
type Finding struct {
	// Field is where, such as ".when".
	Field   string
	Message string
	// Warning is set if the rule can be saved all the same.
	Warning bool
}

// Linter checks rules against the servers and tools that there are.
type Linter struct {
	// People may be nil.
	People *People

	servers []string
	tools   map[string][]*registryv1.Tool
	schemas map[*registryv1.Tool]*toolschema.Schema
}

// NewLinter takes every server's name, and the tools of the pinned servers that rules can match.
func NewLinter(servers []string, tools []*registryv1.Tool) *Linter {
	linter := &Linter{servers: servers, tools: map[string][]*registryv1.Tool{}, schemas: map[*registryv1.Tool]*toolschema.Schema{}}
	for _, tool := range tools {
		linter.tools[tool.Server] = append(linter.tools[tool.Server], tool)
	}
	return linter
}

// Lint returns all that is wrong with a rule.
func (l *Linter) Lint(rule *policyv1.Rule) []Finding {
	c := &ruleCheck{Linter: l, rule: rule}
	c.checkEffect()
	compiled := c.compilePredicate()
	c.checkServers()
	named := c.checkTools()
	if compiled != nil && len(compiled.arguments) > 0 && len(named) > 0 {
		c.checkArguments(compiled, named)
		c.checkTypes(compiled, named)
	}
	if compiled != nil && l.People != nil {
		c.checkPeople(compiled)
	}
	return c.findings
}

// ruleCheck gathers one rule's findings.
type ruleCheck struct {
	*Linter
	rule     *policyv1.Rule
	findings []Finding
}

func (c *ruleCheck) refuse(field, format string, args ...any) {
	c.findings = append(c.findings, Finding{Field: field, Message: fmt.Sprintf(format, args...)})
}

func (c *ruleCheck) warn(field, format string, args ...any) {
	c.findings = append(c.findings, Finding{Field: field, Message: fmt.Sprintf(format, args...), Warning: true})
}

// oneServer reports whether the rule is for just one server. Another rule may be meant for servers that are still to come.
func (c *ruleCheck) oneServer() bool { return len(c.rule.Server) == 1 && literal(c.rule.Server[0]) }

// whose words the servers that the rule is for.
func (c *ruleCheck) whose() string {
	if len(c.rule.Server) == 0 {
		return "any server"
	}
	return strings.Join(c.rule.Server, " or ")
}

func (c *ruleCheck) checkEffect() {
	rule := c.rule
	if rule.Fallback && rule.Effect == terms.Allow {
		c.refuse(".fallback", "a fallback rule cannot allow: use needs_approval or deny")
	}
	if rule.Effect != terms.NeedsApproval && (len(rule.Approvers) > 0 || rule.ExcludeOwner || rule.ExpiresIn != nil) {
		c.refuse(".effect", "approvers, exclude_owner and expires_in are for the effect needs_approval")
	}
	if rule.Effect == terms.Deny && rule.Limit != nil {
		c.refuse(".limit", "a limit bounds the calls that run, so it is for the effect allow or needs_approval")
	}
	if rule.Effect != terms.NeedsApproval && rule.Remember != nil {
		c.refuse(".remember", "remember is for the effect needs_approval")
	}
}

// compilePredicate returns nil if the rule has no sound predicate.
func (c *ruleCheck) compilePredicate() *predicate {
	if c.rule.When == nil {
		return nil
	}
	compiled, err := compile(*c.rule.When)
	if err != nil {
		c.refuse(".when", "%s", err)
		return nil
	}
	return compiled
}

func (c *ruleCheck) checkServers() {
	for i, server := range c.rule.Server {
		field := fmt.Sprintf(".server[%d]", i)
		switch {
		case !serverPattern.MatchString(server):
			c.refuse(field, "%+q can match no server: a name has only ASCII letters, digits, dots, hyphens and underscores", server)
		case server == "*" || slices.ContainsFunc(c.servers, newGlob([]string{server}).match):
		case !literal(server):
			c.warn(field, "%+q matches no server, so it does nothing yet", server)
		case slices.ContainsFunc(c.servers, func(known string) bool { return strings.EqualFold(known, server) }):
			c.refuse(field, "names are case-sensitive, and there is no server named %q; %s", server, suggest.Instead(server, c.servers))
		default:
			c.warn(field, "there is no server named %q, so the rule does nothing there; %s", server, suggest.Instead(server, c.servers))
		}
	}
}

// checkTools returns the pinned tools that the rule names.
func (c *ruleCheck) checkTools() []*registryv1.Tool {
	var tools []*registryv1.Tool
	servers := newGlob(c.rule.Server)
	for _, server := range c.servers {
		if servers.match(server) {
			tools = append(tools, c.tools[server]...)
		}
	}
	names := changeset.Names(tools)
	for i, name := range c.rule.Tool {
		if slices.ContainsFunc(names, newGlob([]string{name}).match) {
			continue
		}
		report, field := c.warn, fmt.Sprintf(".tool[%d]", i)
		if c.oneServer() && literal(name) && len(tools) > 0 {
			report = c.refuse
		}
		switch server, own := c.splitQualified(name, tools); {
		case server != "":
			report(field, "%+q matches no tool, since a rule knows a tool by its own name; write server: %s and tool: %+q", name, server, own)
		case len(tools) == 0: // none is pinned yet
		case !literal(name):
			report(field, "%+q matches none of the tools of %s, so it does nothing yet", name, c.whose())
		case c.oneServer():
			report(field, "%s has no tool named %q; %s", c.whose(), name, suggest.Instead(name, names))
		default:
			report(field, "no pinned tool of %s is named %q, so the rule does nothing for it; %s",
				c.whose(), name, suggest.Instead(name, distinct(names)))
		}
	}
	named := newGlob(c.rule.Tool)
	return slices.DeleteFunc(tools, func(tool *registryv1.Tool) bool { return !named.match(tool.Name) })
}

// splitQualified reads a tool's name as agents see it, SERVER__TOOL, or as the log shows it, SERVER/TOOL.
func (c *ruleCheck) splitQualified(name string, tools []*registryv1.Tool) (server, own string) {
	for _, tool := range tools {
		if alias.For(tool.Server, tool.Name) == name {
			return tool.Server, tool.Name
		}
	}
	for _, separator := range []string{"__", "/"} {
		if server, own, found := strings.Cut(name, separator); found && slices.Contains(c.servers, server) {
			return server, own
		}
	}
	return "", ""
}

// checkArguments finds the arguments that none of the rule's tools has, and those that a tool which it lists by name lacks.
func (c *ruleCheck) checkArguments(compiled *predicate, named []*registryv1.Tool) {
	for _, argument := range distinct(compiled.arguments) {
		var declared, listed []string
		lacking := 0
		for _, tool := range named {
			own, complete := c.properties(tool)
			if !complete || slices.Contains(own, argument) {
				continue
			}
			lacking++
			declared = append(declared, own...)
			if slices.Contains(c.rule.Tool, tool.Name) {
				listed = append(listed, tool.Server+"/"+tool.Name)
			}
		}
		finding := Finding{Field: ".when", Warning: true}
		switch {
		case lacking == len(named):
			finding.Warning = !c.oneServer()
			finding.Message = fmt.Sprintf("no tool of %s that the rule names has an argument %q; %s",
				c.whose(), argument, suggest.Instead(argument, distinct(declared)))
		case len(listed) > 0 && !compiled.guarded:
			finding.Message = fmt.Sprintf("there is no argument %q in %s, so a proper call fails this rule and is refused",
				argument, printable.List(listed, 5))
		default:
			continue
		}
		c.findings = append(c.findings, finding)
	}
}

// checkTypes finds the comparisons whose result no call can change.
func (c *ruleCheck) checkTypes(compiled *predicate, named []*registryv1.Tool) {
	warned := map[string]bool{}
	for _, compared := range compiled.comparisons {
		argument, declared := strings.Join(compared.path, "."), c.declaredTypes(named, compared.path)
		if len(declared) == 0 || slices.Contains(declared, compared.constantType) || warned[argument] {
			continue
		}
		warned[argument] = true
		c.warn(".when", "args.%s is of type %s, and is compared with a %s, which it can never equal or be ordered against",
			argument, strings.Join(declared, " or "), compared.constantType)
	}
}

// declaredTypes returns the types that any of some tools declares for an argument.
func (l *Linter) declaredTypes(tools []*registryv1.Tool, path []string) (declared []string) {
	for _, tool := range tools {
		if schema := l.schema(tool); schema != nil {
			declared = append(declared, schema.Types(path...)...)
		}
	}
	return distinct(declared)
}

// properties returns a tool's arguments, and whether its schema lists them all.
func (l *Linter) properties(tool *registryv1.Tool) (names []string, complete bool) {
	schema := l.schema(tool)
	if schema == nil {
		return nil, false
	}
	return schema.Properties()
}

// schema returns nil for a tool whose input schema cannot be compiled.
func (l *Linter) schema(tool *registryv1.Tool) *toolschema.Schema {
	if _, tried := l.schemas[tool]; !tried {
		l.schemas[tool], _ = toolschema.Compile(tool.Definition, toolschema.Input)
	}
	return l.schemas[tool]
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
