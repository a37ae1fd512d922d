package registry

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/secretref"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/services/internal/scopes"
	"github.com/sallyport-mcp/sallyport/services/registry/internal/store"
)

// SetSecret stores one value.
func (s *Service) SetSecret(ctx context.Context, req *registryv1.SetSecretRequest) (*registryv1.SetSecretResponse, error) {
	name := req.Name + "/" + req.Key
	report, err := scopes.Run(ctx, s.Pool, "registry", claimedByTeam(ctx, name), func(set *changeset.Set, ledger *scopes.Ledger) error {
		stored, err := store.New(set.Tx).ListSecretNames(ctx, rpc.Tenant(ctx))
		if err != nil || !confineSecret(ctx, set, ledger, "name", req.Name, stored) {
			return err
		}
		if rpc.Caller(ctx).GetScope() != "" {
			ledger.Claim("name", "secret", name, slices.Contains(stored, name))
		}
		entries, err := vaultEntries(ctx, store.New(set.Tx))
		if err != nil {
			return err
		}
		if entries[req.Name] != nil {
			set.Problem("name", "the secret %s is kept in Vault; write it there, or apply it with keys in place of vault", req.Name)
		}
		return s.saveSecret(ctx, set, "value", name, req.Value)
	})
	if problems := report.GetProblems(); len(problems) > 0 {
		return nil, connect.NewError(connect.CodeInvalidArgument, problems[0].Message)
	}
	return &registryv1.SetSecretResponse{}, err
}

// ListSecrets says which secrets are set, and which servers use each.
func (s *Service) ListSecrets(ctx context.Context, _ *registryv1.ListSecretsRequest) (*registryv1.ListSecretsResponse, error) {
	servers, serversErr := loadServers(ctx, s.store)
	entries, vaultErr := vaultEntries(ctx, s.store)
	rows, err := s.store.ListSecrets(ctx, rpc.Tenant(ctx))
	var secrets []*registryv1.SecretSummary
	for _, row := range rows {
		secrets = append(secrets, &registryv1.SecretSummary{Name: row.Name, UpdatedAt: timestamppb.New(row.UpdatedAt)})
	}
	for name, entry := range entries {
		secrets = append(secrets, &registryv1.SecretSummary{Name: name, Vault: entry})
	}
	slices.SortFunc(secrets, func(a, b *registryv1.SecretSummary) int { return strings.Compare(a.Name, b.Name) })
	for _, server := range servers {
		needed := references(server.Definition)
		for _, secret := range secrets {
			if secretref.AnyWithin(needed, secret.Name) {
				secret.UsedBy = append(secret.UsedBy, "server "+server.Definition.Name)
			}
		}
	}
	return &registryv1.ListSecretsResponse{Secrets: secrets}, cmp.Or(serversErr, vaultErr, err)
}

// references names the tenant's secrets that a server is sent, and the secret of its OAuth client.
func references(server *registryv1.Server) []string {
	return append(sentSecrets(server), secretref.Find(server.GetOauth().GetClientSecret())...)
}

func sentSecrets(server *registryv1.Server) []string {
	return slices.DeleteFunc(serverdef.References(server), func(name string) bool {
		return name == serverdef.AccessToken || serverdef.IsOwn(server, name)
	})
}

// ResolveSecrets decrypts the secrets that one definition refers to, or reads them from Vault.
func (s *Service) ResolveSecrets(ctx context.Context, req *registryv1.ResolveSecretsRequest) (*registryv1.ResolveSecretsResponse, error) {
	values, err := s.resolve(ctx, append(sentSecrets(req.Definition), req.Names...), req.Unsaved)
	if err == nil && len(serverdef.OwnKeys(req.Definition)) > 0 {
		var own map[string][]byte
		own, err = s.ownKeys(ctx, req.Definition)
		maps.Copy(values, own)
	}
	if err != nil || req.Definition.GetOauth() == nil {
		return &registryv1.ResolveSecretsResponse{Values: values}, err
	}
	token, err := s.accessToken(ctx, req.Definition, req.Unsaved)
	values[serverdef.AccessToken] = []byte(token)
	return &registryv1.ResolveSecretsResponse{Values: values}, s.explainRenewal(ctx, req.Definition, err)
}

func (s *Service) resolve(ctx context.Context, names []string, unsaved []*registryv1.Secret) (map[string][]byte, error) {
	values, err := s.openSecrets(ctx, s.store, names...)
	if err != nil {
		return nil, err
	}
	for _, secret := range unsaved {
		if secret.Vault != nil {
			maps.DeleteFunc(values, func(name string, _ []byte) bool { return strings.HasPrefix(name, secret.Name+"/") })
		}
		for key, source := range secret.Keys {
			if name := secret.Name + "/" + key; slices.Contains(names, name) {
				values[name] = source.GetValue()
			}
		}
	}
	if missing := slices.DeleteFunc(names, func(name string) bool { return values[name] != nil }); len(missing) > 0 {
		return values, s.fromVault(ctx, missing, unsaved, values)
	}
	return values, nil
}

func (s *Service) openSecrets(ctx context.Context, queries *store.Queries, names ...string) (map[string][]byte, error) {
	rows, err := queries.GetSecrets(ctx, store.GetSecretsParams{Tenant: rpc.Tenant(ctx), Names: names})
	if err != nil {
		return nil, err
	}
	values := make(map[string][]byte, len(rows))
	for _, row := range rows {
		if values[row.Name], err = s.Keys.Open(row.Sealed, rpc.Tenant(ctx), row.Name); err != nil {
			return nil, connect.Errorf(connect.CodeDataLoss, "the secret %s cannot be decrypted: the registry's key is not the one that it was stored under", row.Name)
		}
	}
	return values, nil
}

// usable reports whether a value can go into a header or an environment.
func usable(value []byte) bool { return len(value) > 0 && bytes.IndexByte(value, 0) < 0 }

func (s *Service) saveSecret(ctx context.Context, set *changeset.Set, path, name string, value []byte) error {
	if !usable(value) {
		set.Problem(path, "the value of the secret %s is empty or holds a NUL byte", name)
		return nil
	}
	queries := store.New(set.Tx)
	old, err := s.openSecrets(ctx, queries, name)
	// A value that no longer opens is replaced: that is the way back from a lost key.
	if err != nil && connect.CodeOf(err) != connect.CodeDataLoss || bytes.Equal(old[name], value) {
		return err
	}
	set.Saved("secret", name, err != nil || old[name] != nil, nil)
	return queries.SaveSecret(ctx, store.SaveSecretParams{Tenant: rpc.Tenant(ctx), Name: name, Sealed: s.Keys.Seal(value, rpc.Tenant(ctx), name)})
}

// applySecrets returns the name of every secret that the tenant is left with.
// What the configuration does not name stays if it is referenced, by something that stays.
func (s *Service) applySecrets(
	ctx context.Context, set *changeset.Set, ledger *scopes.Ledger, req *registryv1.ApplyRequest, referenced []string,
) ([]string, error) {
	queries := store.New(set.Tx)
	entries, err := vaultEntries(ctx, queries)
	if err != nil {
		return nil, err
	}
	before, err := queries.ListSecretNames(ctx, rpc.Tenant(ctx))
	if err != nil {
		return nil, err
	}
	wanted := changeset.Names(req.Secrets)
	for path, secret := range changeset.Each(set, "secrets", req.Secrets) {
		if !confineSecret(ctx, set, ledger, path+".name", secret.Name, before) || !confineVault(ctx, set, path, entries[secret.Name], secret.Vault) {
			continue
		}
		claimSecret(ledger, path, secret, before)
		if err := s.placeSecret(ctx, set, path, secret, entries[secret.Name]); err != nil {
			return nil, err
		}
		for _, key := range slices.Sorted(maps.Keys(secret.Keys)) {
			name := secret.Name + "/" + key
			wanted = append(wanted, name)
			if err := s.saveSecret(ctx, set, path+".keys."+key, name, secret.Keys[key].GetValue()); err != nil {
				return nil, err
			}
		}
	}
	// A secret that came from `secret set` is named by whatever refers to it.
	wanted = append(wanted, referenced...)
	for _, server := range req.Servers {
		wanted = append(wanted, references(server)...)
	}
	stored, err := queries.ListSecretNames(ctx, rpc.Tenant(ctx))
	if err != nil {
		return nil, err
	}
	for _, name := range stored {
		if changeset.Removes(req.Remove, "secret", name) || ledger.Drops("secret", name) && !secretref.AnyWithin(wanted, name) {
			if err := queries.DeleteSecret(ctx, store.DeleteSecretParams{Tenant: rpc.Tenant(ctx), Name: name}); err != nil {
				return nil, err
			}
			set.Removed("secret", name)
			ledger.Release("secret", name)
		}
	}
	return queries.ListSecretNames(ctx, rpc.Tenant(ctx))
}

// claimSecret claims a secret's keys or its place in Vault, and whichever of those it takes the place of.
func claimSecret(ledger *scopes.Ledger, path string, secret *registryv1.Secret, stored []string) {
	if secret.Vault != nil {
		ledger.Claim(path, "secret", secret.Name, slices.Contains(stored, secret.Name))
		for _, name := range stored {
			if strings.HasPrefix(name, secret.Name+"/") {
				ledger.Claim(path, "secret", name, false)
			}
		}
		return
	}
	if len(secret.Keys) > 0 {
		ledger.Claim(path, "secret", secret.Name, false)
	}
	for _, key := range slices.Sorted(maps.Keys(secret.Keys)) {
		name := secret.Name + "/" + key
		ledger.Claim(path, "secret", name, slices.Contains(stored, name))
	}
}
