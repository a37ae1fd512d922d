package identity

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/secretref"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/identity/internal/signon"
	"github.com/sallyport-mcp/sallyport/services/identity/internal/store"
)

// GetSignOn returns a tenant's settings.
func (s *Service) GetSignOn(ctx context.Context, req *identityv1.GetSignOnRequest) (*identityv1.GetSignOnResponse, error) {
	found, err := readTenant(ctx, s.store, req.Tenant)
	return &identityv1.GetSignOnResponse{SignOn: found.signOn, ClientsAtProvider: found.clientsAtProvider}, err
}

var errNoSignOn = connect.NewError(connect.CodeNotFound, "that tenant has no single sign-on, or does not exist")

// provider returns a tenant's settings and its provider. Its errors reach strangers.
func (s *Service) provider(ctx context.Context, name string) (tenant, signon.Provider, error) {
	found, err := readTenant(ctx, s.store, name)
	if err != nil || found.signOn == nil {
		return found, signon.Provider{}, cmp.Or[error](err, errNoSignOn)
	}
	provider, err := s.providers.Find(ctx, name, found.signOn)
	if err != nil {
		slog.ErrorContext(ctx, "finding an OpenID provider failed", "tenant", name, "error", printable.Short(err.Error(), 600))
		err = connect.Errorf(connect.CodeUnavailable, "%s cannot be reached; try again shortly, and if that fails, the operator's log has the cause", found.signOn.Issuer)
	}
	return found, provider, err
}

// Begin returns the provider's page.
func (s *Service) Begin(ctx context.Context, req *identityv1.BeginRequest) (*identityv1.BeginResponse, error) {
	_, provider, err := s.provider(ctx, req.Attempt.GetTenant())
	if err != nil {
		return nil, err
	}
	return &identityv1.BeginResponse{Url: provider.Page(req.Attempt)}, nil
}

// Complete opens a session. It is a short one on the command line too, because groups are learnt only when a person signs in.
func (s *Service) Complete(ctx context.Context, req *identityv1.CompleteRequest) (*identityv1.CompleteResponse, error) {
	found, provider, err := s.provider(ctx, req.Attempt.GetTenant())
	if err != nil {
		return nil, err
	}
	person, err := provider.Exchange(ctx, req.Attempt, req.Query, string(req.ClientSecret))
	if err != nil {
		return nil, connect.Errorf(connect.CodePermissionDenied, "signing in failed: %s", printable.Short(err.Error(), 600))
	}
	user, err := s.recognize(rpc.AsSystem(ctx, req.Attempt.Tenant), found, person, true)
	if err != nil {
		return nil, err
	}
	session, err := s.openSession(ctx, admission{req.Attempt.Tenant, user.Name, terms.BySignOn, found.signOn.Issuer}, false)
	return &identityv1.CompleteResponse{Token: session.GetToken(), ExpiresIn: session.GetExpiresIn()}, err
}

// recognize returns the user whom a provider speaks of. It creates them if they are new, and notes their groups if the word is newer.
func (s *Service) recognize(ctx context.Context, settings tenant, person signon.Person, signingIn bool) (store.IdentityUser, error) {
	key := store.GetUserBySubjectParams{Tenant: rpc.Tenant(ctx), Subject: &person.Subject}
	news := func(user store.IdentityUser) bool {
		return signingIn || person.Groups != nil && person.IssuedAt.After(user.ClaimedAt)
	}
	user, err := s.store.GetUserBySubject(ctx, key)
	if err == nil && !news(user) || err != nil && !postgres.Missing(err) {
		return user, err
	}
	_, err = changeset.Run(ctx, s.pool, "identity", false, func(set *changeset.Set) error {
		queries := store.New(set.Tx)
		if current, err := readTenant(ctx, queries, key.Tenant); err != nil || !proto.Equal(current.signOn, settings.signOn) {
			return cmp.Or[error](err, connect.NewError(connect.CodeAborted, "the tenant's sign-on was changed meanwhile; try again"))
		}
		if user, err = queries.GetUserBySubject(ctx, key); postgres.Missing(err) {
			user, err = newcomer(ctx, queries, settings, person)
		}
		if err != nil || user.Subject != nil && !news(user) {
			return err
		}
		changed, existed := user.Subject == nil || !slices.Equal(user.ClaimedGroups, person.Groups), user.Tenant != ""
		user, err = queries.SaveClaims(ctx, store.SaveClaimsParams{
			Tenant: key.Tenant, Name: user.Name, Subject: key.Subject, ClaimedGroups: postgres.Array(person.Groups), ClaimedAt: person.IssuedAt,
		})
		if shown, _ := settings.describe(user); changed {
			set.Saved(terms.User, user.Name, existed, shown)
		}
		return err
	})
	return user, err
}

// newcomer finds the user who goes by an unknown subject's name, or else makes one up that is not yet saved.
// From then on only the subject counts: a name can pass to somebody else, and a person can get another.
func newcomer(ctx context.Context, queries *store.Queries, settings tenant, person signon.Person) (store.IdentityUser, error) {
	if person.Unnamed != nil {
		return store.IdentityUser{}, connect.Errorf(connect.CodePermissionDenied, "Sallyport cannot name you: %s", person.Unnamed)
	}
	user, err := queries.GetUserInAnyCase(ctx, store.GetUserInAnyCaseParams{Tenant: rpc.Tenant(ctx), Name: person.Name})
	switch {
	case person.Name == firstUser:
		return user, connect.Errorf(connect.CodePermissionDenied, "the user %s is the tenant's own, and nobody signs on as them", firstUser)
	case postgres.Missing(err):
		if user = (store.IdentityUser{Name: person.Name, ClaimedGroups: person.Groups}); settings.active(user) == nil {
			return user, settings.errInactive(user)
		}
		return user, nil
	case err == nil && user.Subject != nil:
		return user, connect.Errorf(connect.CodePermissionDenied,
			"%s belongs to another account of the provider; to pass it on, an admin runs `sallyport user disable` and then `sallyport user enable` on it", user.Name)
	}
	return user, err
}

// checkSignOn returns what is wrong with new settings. It asks the provider, and so comes before the transaction.
func (s *Service) checkSignOn(ctx context.Context, req *identityv1.ApplyRequest) (*commonv1.Problem, error) {
	stored, err := readTenant(ctx, s.store, rpc.Tenant(ctx))
	settings := signon.Complete(req.SignOn)
	if err != nil || settings == nil || proto.Equal(stored.signOn, settings) || !maySetSignOn(ctx) {
		return nil, err
	}
	if _, err := s.providers.Find(ctx, rpc.Tenant(ctx), settings); err != nil {
		return &commonv1.Problem{Path: "sign_on.issuer", Message: "is no OpenID provider that can be used: " + printable.Short(err.Error(), 600)}, nil //nolint:nilerr // it is the file's fault
	}
	return nil, nil
}

// maySetSignOn is false for a service token, which could otherwise name a provider of its own, and sign in to vote.
// The operator's `up -f` has no token.
func maySetSignOn(ctx context.Context) bool {
	caller := rpc.Caller(ctx)
	return caller.Role == terms.Admin || caller.TokenId == ""
}

// applySignOn returns the tenant as it is left.
func applySignOn(ctx context.Context, set *changeset.Set, req *identityv1.ApplyRequest) (tenant, error) {
	queries, name := store.New(set.Tx), rpc.Tenant(ctx)
	old, err := readTenant(ctx, queries, name)
	next := tenant{quota: old.quota, signOn: signon.Complete(req.SignOn)}
	for _, reference := range secretref.Find(req.SignOn.GetClientSecret()) {
		if !slices.ContainsFunc(req.Secrets, func(source string) bool { return secretref.Within(reference, source) }) {
			set.Problem("sign_on.client_secret", "there is no secret %s; add it under secrets, or run: sallyport secret set %s", reference, reference)
		}
	}
	if err != nil || next.signOn == nil && !req.Prune || proto.Equal(old.signOn, next.signOn) {
		return old, err
	}
	if !maySetSignOn(ctx) {
		set.Problem("sign_on", "only an admin may change or remove sign_on; once one has applied this file, a service token can too")
	}
	row := store.SaveSignOnParams{Name: name, Undecided: next.signOn != nil && next.signOn.McpSignIn == ""}
	if next.signOn == nil {
		set.Removed("sign_on", name)
	} else {
		row.SignOn = postgres.JSON(req.SignOn)
		changeset.Replace(set, "sign_on", name, old.signOn, next.signOn, nil)
	}
	if old.signOn.GetIssuer() != next.signOn.GetIssuer() || old.signOn.GetSubjectClaim() != next.signOn.GetSubjectClaim() {
		if err := queries.ForgetProvider(ctx, name); err != nil {
			return next, err
		}
	}
	return next, queries.SaveSignOn(ctx, row)
}
