package registry

import (
	"context"
	"fmt"

	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/services/internal/plans"
	"github.com/sallyport-mcp/sallyport/services/registry/internal/store"
)

// noteEndings says what a server loses with its definition. Call it before that is replaced by the next or, if that is nil, removed.
func noteEndings(ctx context.Context, set *changeset.Set, old, next *registryv1.Server) error {
	name := old.GetName()
	reason := "the server " + name + " was edited"
	if next == nil {
		reason = "the server " + name + " was removed"
	}
	if next == nil && old.Url == "" && !old.Broker {
		set.Follows(plans.Ends.On(plans.Files, name, "the files in the home of "+name, "no later server of that name gets them"))
	}
	if (serverdef.Kept(old) || old.GetBroker()) && (next == nil || serverdef.Digest(old) != serverdef.Digest(next)) {
		set.Follows(plans.Ends.On(plans.Session, name, "any session that is kept open with "+name+", and its state", reason))
	}
	switch {
	case next != nil && old != nil && binding(old) == binding(next):
	case old.GetPerUser():
		set.Follows(plans.Ends.On(plans.Login, name, "each person's own login to "+name, reason))
	case serverdef.NeedsLogin(old):
		row, err := getLogin(ctx, store.New(set.Tx), old)
		if err != nil && !postgres.Missing(err) {
			return fmt.Errorf("reading a server's login: %w", err)
		}
		if err == nil && !row.Lapsed {
			set.Follows(plans.Ends.On(plans.Login, name, "the login to "+name, reason))
		}
	}
	return nil
}
