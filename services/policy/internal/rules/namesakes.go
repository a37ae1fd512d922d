package rules

import (
	"slices"
	"strings"

	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/scopes"
)

// Favours reports whether a rule can give a server, an agent or a user, written KIND:NAME, something because of its name.
// That is an allow for a server by name, or any predicate that spells the name out, since a denial can make an exception.
func Favours(rule *policyv1.Rule, item string) bool {
	kind, name, _ := strings.Cut(item, ":")
	if kind == "server" && rule.Effect == terms.Allow && slices.Contains(rule.Server, name) {
		return true
	}
	if !strings.Contains(rule.GetWhen(), name) {
		return false
	}
	compiled, err := compile(rule.GetWhen())
	variable := map[string]string{"server": "server", terms.Agent: "agent", terms.User: personName}[kind]
	return err == nil && slices.Contains(compiled.identifiers, variable) && slices.Contains(compiled.texts, name)
}

// namesake returns a call's server, agent or person, as KIND:NAME, if the rule was written for an earlier one of that name.
func (r *Rule) namesake(input Input) string {
	for _, item := range r.Outlived {
		switch item {
		case scopes.Item("server", input.Tool.Server), scopes.Item(terms.Agent, input.Agent), scopes.Item(terms.User, input.Person):
			return item
		}
	}
	return ""
}

// namesakesAt returns all that namesake could for calls to a tool.
func (r *Rule) namesakesAt(tool *registryv1.Tool) []string {
	return slices.DeleteFunc(slices.Clone(r.Outlived), func(item string) bool {
		return strings.HasPrefix(item, "server:") && item != scopes.Item("server", tool.Server)
	})
}

// InWords turns KIND:NAME into "KIND NAME".
func InWords(item string) string { return strings.Replace(item, ":", " ", 1) }
