// Package rules matches a call against a tenant's rules. It is pure: no database, no clock.
package rules

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/quorum"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/pkg/toolschema"
)

const defaultExpiry = time.Hour

// Rule is a saved rule, ready to match.
type Rule struct {
	*policyv1.SavedRule

	servers, tools glob
	// predicate compiles on first use, so that a change to one of a thousand rules does not stall a call.
	predicate func() (*predicate, error)
}

// Label is NAME@VERSION.
func (r *Rule) Label() string { return r.Rule.Name + "@" + strconv.Itoa(int(r.Version)) }

// Set is a tenant's rules at one version.
type Set struct {
	// Labels and Pauses are those of the same version.
	Labels *Labels
	Pauses []*policyv1.Pause

	rules  []*Rule
	byTool *lru.Cache[[3]string, [2]layer]
	// all has the shadow rules too, if there are any. Nothing that is enforced, or told to an agent, comes from it.
	all *Set
}

// NewSet prepares rules.
func NewSet(saved []*policyv1.SavedRule) *Set {
	var rules []*Rule
	for _, entry := range saved {
		rules = append(rules, newRule(entry))
	}
	set := newSet(slices.DeleteFunc(slices.Clone(rules), (*Rule).shadow))
	if len(set.rules) < len(rules) {
		set.all = newSet(rules)
	}
	return set
}

func newRule(saved *policyv1.SavedRule) *Rule {
	rule := &Rule{SavedRule: saved, servers: newGlob(saved.Rule.Server), tools: newGlob(saved.Rule.Tool)}
	if saved.Rule.When != nil {
		rule.predicate = sync.OnceValues(func() (*predicate, error) { return compile(*saved.Rule.When) })
	}
	return rule
}

func newSet(rules []*Rule) *Set {
	byTool, _ := lru.New[[3]string, [2]layer](16384) // only a size below one fails
	return &Set{rules: rules, byTool: byTool}
}

// OfServer returns the rules whose server patterns match a server.
func OfServer(saved []*policyv1.SavedRule, server string) (found []*policyv1.SavedRule) {
	for _, entry := range saved {
		if newGlob(entry.Rule.Server).match(server) {
			found = append(found, entry)
		}
	}
	return found
}

// Input is what a rule can see of a call.
type Input struct {
	Tool *registryv1.Tool
	// Arguments is an object, as rawjson.Read gives it.
	Arguments any
	// Paths, if set, are those that the call's broker has found on its machine.
	Paths *commonv1.Paths
	// Conversation is nil for one that has no marks and knows nothing.
	Conversation *Conversation
	// Schema, if set, is the tool's input schema.
	Schema           *toolschema.Schema
	Agent, Run, Task string
	Now              time.Time
	// Person is behind the call, and holds Groups. If it is empty, an outlook takes them for anybody.
	Person string
	Groups []string
	// bounded is set if Arguments holds those that bounds fix, and open names all others that a call may have.
	bounded bool
	open    []string
}

// Ruling is the strictest effect among the rules that match, and the rules that have it.
type Ruling struct {
	Effect string
	Reason string
	Rules  []*Rule
	// Limits are those of every rule that matches, whichever effect wins.
	Limits []*policyv1.RuleLimit
}

// Decision is what the effect makes of a call.
func (r Ruling) Decision() string {
	return map[string]string{terms.Allow: terms.Allowed, terms.NeedsApproval: terms.Held, terms.Deny: terms.Denied}[r.Effect]
}

// Judge rules on a call. No match is a denial, and so is an error in any predicate that applies.
func (s *Set) Judge(ctx context.Context, input Input) Ruling {
	company, team := s.judgeLayers(ctx, input)
	return s.join(company, team, input)
}

func (s *Set) join(company, team Ruling, input Input) Ruling {
	if company.Effect == "" && team.Effect == "" {
		return Ruling{Effect: terms.Deny, Reason: "no rule allows this call" + s.conditions(input)}
	}
	return stricter(company, team, input)
}

func (r *Rule) holds(ctx context.Context, input Input) (bool, error) {
	if r.suspension(input) != "" {
		return r.Rule.Effect != terms.Allow, nil
	}
	if r.predicate == nil {
		return true, nil
	}
	compiled, err := r.predicate()
	if err != nil {
		return false, err
	}
	return compiled.evalAsServerMay(ctx, input, r.Rule.Effect)
}

// conditions tells a model under what conditions the tool would have been allowed.
func (s *Set) conditions(input Input) string {
	allows := slices.DeleteFunc(s.naming(input.Tool), func(rule *Rule) bool { return rule.Rule.Effect != terms.Allow })
	if len(allows) == 0 {
		return ""
	}
	return "; the tool is allowed only by " + describe(allows, input)
}

func describe(rules []*Rule, input Input) string {
	described := make([]string, len(rules))
	for i, rule := range rules {
		described[i] = "rule " + rule.Rule.Name
		if why := rule.suspension(input); why != "" {
			described[i] += " (suspended since " + why + ", until an admin runs: sallyport rule confirm " + rule.Rule.Name + ")"
		} else if rule.Rule.When != nil {
			described[i] += " (when " + condition(rule) + ")"
		}
	}
	return printable.List(described, 5)
}

func condition(rule *Rule) string {
	return printable.Short(strings.Join(strings.Fields(rule.Rule.GetWhen()), " "), 200)
}

// Quorums returns what each rule of a needs_approval ruling asks for.
func (r Ruling) Quorums() []*commonv1.Quorum {
	quorums := make([]*commonv1.Quorum, len(r.Rules))
	for i, rule := range r.Rules {
		quorums[i] = quorum.New(rule.Rule.Name, rule.Rule.Approvers, rule.Rule.ExcludeOwner)
	}
	return quorums
}

// ExpiresIn returns the shortest time that any rule of a needs_approval ruling gives a ticket.
func (r Ruling) ExpiresIn() time.Duration {
	shortest := time.Duration(math.MaxInt64)
	for _, rule := range r.Rules {
		shortest = min(shortest, cmp.Or(rule.Rule.ExpiresIn.AsDuration(), defaultExpiry))
	}
	return shortest
}
