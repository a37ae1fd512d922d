package registry

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/secretref"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/services/internal/scopes"
)

// This file confines what a team's token does to secrets and servers. For any other caller it does nothing.

// confineSecret keeps a team from the names of others' secrets, since keys and an entry in Vault take each other's place.
// It reports whether the secret may be saved.
func confineSecret(ctx context.Context, set *changeset.Set, ledger *scopes.Ledger, path, name string, stored []string) bool {
	team := rpc.Caller(ctx).GetScope()
	foreign := func(item string) bool { return secretref.Within(item, name) && ledger.Owner("secret", item) != team }
	if team != "" && slices.ContainsFunc(stored, foreign) {
		set.Problem(path, "the secret %s is not of the scope %s; choose another name", name, team)
		return false
	}
	return true
}

// confineVault reports whether a secret may be saved with its entry in Vault, which may be nil.
func confineVault(ctx context.Context, set *changeset.Set, path string, old, next *registryv1.VaultEntry) bool {
	if rpc.Caller(ctx).GetScope() != "" && next != nil && !proto.Equal(old, next) {
		set.Problem(path+".vault", "an entry in Vault may be anybody's, so an admin applies this once; a team's token can then keep it")
		return false
	}
	return true
}

// confineServer lets a team keep what an admin has applied, and otherwise use only its own secrets and no new mount.
func confineServer(
	ctx context.Context, set *changeset.Set, ledger *scopes.Ledger, path string, old, next *registryv1.Server, secrets []string,
) {
	team := rpc.Caller(ctx).GetScope()
	if team == "" || proto.Equal(old, next) {
		return
	}
	for _, reference := range references(next) {
		foreign := func(source string) bool {
			return secretref.Within(reference, source) && ledger.Owner("secret", source) != team
		}
		if slices.ContainsFunc(secrets, foreign) {
			set.Problem(path, "the secret %s is not of the scope %s, whose token uses only its own", reference, team)
		}
	}
	if old.GetPerUser() && old.Url == "" && next.PerUser && serverdef.Digest(old) != serverdef.Digest(next) {
		set.Problem(path, "people have given their own keys to %s as it is, so only an admin changes what it runs or reaches", next.Name)
	}
	for i, mount := range next.Mounts {
		if !slices.ContainsFunc(old.GetMounts(), func(had *registryv1.Mount) bool { return proto.Equal(had, mount) }) {
			set.Problem(fmt.Sprintf("%s.mounts[%d]", path, i),
				"a directory may hold anybody's files, so an admin applies a new mount once; a team's token can then keep it")
		}
	}
}

// claimedByTeam is the request under which a team's token sets one secret.
func claimedByTeam(ctx context.Context, name string) *registryv1.ApplyRequest {
	team := &commonv1.Scope{Name: rpc.Caller(ctx).GetScope(), Items: []string{scopes.Item("secret", name)}}
	return &registryv1.ApplyRequest{Scoping: &commonv1.Scoping{Scopes: []*commonv1.Scope{team}}}
}

// shown returns the servers that the API shows the caller: those that they may list, and of a team's token only its own.
func (s *Service) shown(ctx context.Context) ([]*registryv1.PinnedServer, error) {
	res, err := s.GetServers(ctx, nil)
	team := rpc.Caller(ctx).GetScope()
	if err != nil || team == "" {
		return res.Servers, err
	}
	owners, err := scopes.Read(ctx, s.Pool, "registry")
	foreign := func(server *registryv1.PinnedServer) bool { return owners.Of("server", server.Definition.Name) != team }
	return slices.DeleteFunc(res.Servers, foreign), err
}

// withScopes tells each tool its server's scope, by which policy finds the team's rules.
func (s *Service) withScopes(ctx context.Context, tools []*registryv1.Tool) error {
	owners, err := scopes.Read(ctx, s.Pool, "registry")
	for _, tool := range tools {
		tool.Scope = owners.Of("server", tool.Server)
	}
	return err
}
