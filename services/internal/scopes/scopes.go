// Package scopes settles who may save or remove an item of a configuration. A file with a scope owns what it names, and applying it
// makes the scope equal to the file. A file with none acts on what no scope owns.
//
// Each service keeps the owners of its own items, and changes them in the transaction that changes the items.
package scopes

import (
	"slices"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

// The actions by which an item that exists comes into a scope, or is left with none.
const (
	adopted  = "adopted"
	released = "released"
)

// Item writes a kind and a name as KIND:NAME.
func Item(kind, name string) string { return kind + ":" + name }

// Owners holds the scope of each item that has one, by KIND:NAME.
type Owners map[string]string

// Of returns an item's scope, or "".
func (o Owners) Of(kind, name string) string { return o[Item(kind, name)] }

// Request is what every service's request to apply a configuration has.
type Request interface {
	GetScoping() *commonv1.Scoping
	GetPrune() bool
	GetDryRun() bool
}

// Drops reports whether a request removes an item that it does not name, given the item's scope or "".
func Drops(req Request, owner string) bool {
	if owner == "" {
		return req.GetPrune()
	}
	return slices.ContainsFunc(req.GetScoping().GetScopes(), func(scope *commonv1.Scope) bool { return scope.Name == owner })
}

// Ledger is the owners of one service's items, during one change.
type Ledger struct {
	set *changeset.Set
	req Request
	// team is the scope that the caller's token is confined to, if any.
	team string
	// stored is who owned each item before the change, and wanted whom the request gives it to.
	stored, wanted Owners
	// changed holds the new owners. "" stands for none.
	changed Owners
}

func newLedger(set *changeset.Set, req Request, stored Owners) *Ledger {
	ledger := &Ledger{set: set, req: req, stored: stored, wanted: Owners{}, changed: Owners{}}
	for _, scope := range req.GetScoping().GetScopes() {
		for _, item := range scope.Items {
			ledger.wanted[item] = scope.Name
		}
	}
	return ledger
}

// Claim is for each item that the request names. It is a problem if the item belongs to a scope that is not being applied.
func (l *Ledger) Claim(path, kind, name string, exists bool) {
	owner, wanted := l.stored.Of(kind, name), l.wanted.Of(kind, name)
	switch {
	case owner == wanted:
	case l.team != "" && owner == "" && exists:
		l.set.Problem(path+".name", "the %s %s is not of the scope %s, whose token adopts nothing; choose another name", kind, name, l.team)
	case owner == "" || Drops(l.req, owner): // it has no scope, or moves between files that are applied together
		l.changed[Item(kind, name)] = wanted
		if exists && wanted == "" {
			l.set.Did(kind, name, released, nil)
		} else if exists {
			l.set.Did(kind, name, adopted, &commonv1.Scope{Name: wanted})
		}
	case l.req.GetScoping().GetByHand():
		l.set.Warn(path, "the %s %s belongs to the scope %s, so applying that scope's file will undo this edit", kind, name, owner)
	default:
		l.set.Problem(path+".name", "the %s %s belongs to the scope %s; change it in that scope's file, or choose another name",
			kind, name, owner)
	}
}

// Scoped reports whether an item comes from a scope's file, which is then the whole truth about it.
func (l *Ledger) Scoped(kind, name string) bool { return l.wanted.Of(kind, name) != "" }

// Drops reports whether an item that the request does not name is to go: it has left its scope's file, or has no scope and is pruned.
func (l *Ledger) Drops(kind, name string) bool {
	if l.team != "" && (kind == terms.User || kind == "channel") {
		return false // an admin has put it into the scope, and the team's file cannot name it
	}
	return Drops(l.req, l.stored.Of(kind, name))
}

// Owner returns an item's scope, with the claims so far, or "".
func (l *Ledger) Owner(kind, name string) string {
	if owner, changed := l.changed[Item(kind, name)]; changed {
		return owner
	}
	return l.stored.Of(kind, name)
}

// NotOwn says why a team's file cannot name a server.
func NotOwn(team, server string) string {
	return "the server " + server + " is not of the scope " + team + ", whose token touches only its own"
}

// Release is for each item that is removed, so that no scope keeps its name.
func (l *Ledger) Release(kind, name string) {
	owner := l.stored.Of(kind, name)
	if owner == "" {
		return
	}
	l.changed[Item(kind, name)] = ""
	if !Drops(l.req, owner) {
		l.set.Warn("remove", "the %s %s belongs to the scope %s; delete it from that scope's file too, or applying the file will bring it back",
			kind, name, owner)
	}
}
