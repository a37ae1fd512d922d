// Package vault reads entries of HashiCorp Vault's KV version 2 engine, and keeps each tenant within its own part.
//
// Sallyport has one login for all tenants, so Vault's policies cannot tell them apart: the confinement is here.
package vault

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/vault/api"
	"golang.org/x/sync/singleflight"
)

const timeout = 5 * time.Second

// Vault is a connection. Its zero value allows nothing.
type Vault struct {
	Allowed
	client *api.Client
	// role is what AppRole logs in with. It is nil if a token was given.
	role map[string]any

	logins singleflight.Group
	// loggedIn is when it last did, in Unix milliseconds.
	loggedIn atomic.Int64
}

// Open takes the address and the credentials from the environment. It does not connect.
func Open(allow []string) (*Vault, error) {
	v := &Vault{}
	for _, entry := range allow {
		if err := v.Add(entry); err != nil {
			return nil, fmt.Errorf("--allow-vault: %w", err)
		}
	}
	if len(allow) == 0 {
		return v, nil
	}
	role, secret := strings.TrimSpace(os.Getenv("VAULT_ROLE_ID")), strings.TrimSpace(os.Getenv("VAULT_SECRET_ID"))
	token := strings.TrimSpace(os.Getenv(api.EnvVaultToken))
	if os.Getenv(api.EnvVaultAddress) == "" || (role == "") == (token == "") {
		return nil, errors.New("--allow-vault needs VAULT_ADDR, and either VAULT_TOKEN or VAULT_ROLE_ID with VAULT_SECRET_ID")
	}
	config := api.DefaultConfig()
	config.Timeout = timeout
	// A standby that has not caught up answers 412. Nothing else is tried again, so a call does not wait for a Vault that is down.
	config.MaxRetries, config.MinRetryWait, config.MaxRetryWait = 3, 100*time.Millisecond, 300*time.Millisecond
	config.CheckRetry = func(_ context.Context, res *http.Response, err error) (bool, error) {
		return err == nil && res.StatusCode == http.StatusPreconditionFailed, err
	}
	var err error
	if v.client, err = api.NewClient(config); err != nil {
		return nil, fmt.Errorf("the VAULT_ variables are not valid: %w", err)
	}
	if v.client.SetToken(token); role != "" {
		v.role = map[string]any{"role_id": role, "secret_id": secret}
	}
	return v, nil
}

// Read returns the fields of an entry's latest version, or none if it is missing or deleted. Its errors are for the operator.
func (v *Vault) Read(ctx context.Context, tenant, mount, path string) (map[string][]byte, error) {
	if err := v.Check(tenant, mount, path); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	entry, err := v.client.KVv2(mount).Get(ctx, path)
	// Vault answers 403 to no token, and to one that has expired or was revoked.
	if denied, ok := errors.AsType[*api.ResponseError](err); ok && denied.StatusCode == http.StatusForbidden && v.role != nil {
		if _, err, _ = v.logins.Do("", func() (any, error) { return nil, v.login(context.WithoutCancel(ctx)) }); err == nil {
			entry, err = v.client.KVv2(mount).Get(ctx, path)
		}
	}
	if errors.Is(err, api.ErrSecretNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	fields := map[string][]byte{}
	for name, value := range entry.Data {
		if text, ok := value.(string); ok {
			fields[name] = []byte(text)
		} else if value != nil {
			fields[name], _ = json.Marshal(value) // it was decoded from JSON
		}
	}
	return fields, nil
}

// login gets a token, unless it just has: a path that Vault's policy denies must not cost a token for every call.
func (v *Vault) login(ctx context.Context) error {
	if time.Since(time.UnixMilli(v.loggedIn.Load())) < time.Second {
		return nil
	}
	res, err := v.client.Logical().WriteWithContext(ctx, "auth/"+cmp.Or(os.Getenv("VAULT_APPROLE_MOUNT"), "approle")+"/login", v.role)
	if err != nil {
		return err
	}
	token, err := res.TokenID()
	v.client.SetToken(token)
	v.loggedIn.Store(time.Now().UnixMilli())
	return err
}
