package e2e_test

import (
	"context"
	"crypto/rand"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
)

// TestStorage has a deployment of its own, because its subtests take turns to break the database.
func TestStorage(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, harness.Options{})
	run := func(t *testing.T, statement string) {
		t.Helper()
		_, err := d.SQL(t).Exec(t.Context(), statement)
		require.NoError(t, err)
	}

	t.Run("the log cannot be rewritten, even by its owner", func(t *testing.T) {
		s := remoteScene(d.Tenant(t), allowAll)
		s.pay().Ran()
		db := d.SQL(t)
		for _, role := range []string{"origin", "replica"} {
			for _, statement := range []string{
				"UPDATE audit.records SET tenant = 'other'", "DELETE FROM audit.records", "TRUNCATE audit.entries",
				"UPDATE audit.templates SET tenant = 'other'", "DELETE FROM audit.templates", "TRUNCATE audit.templates",
			} {
				_, err := db.Exec(t.Context(), "SET session_replication_role = "+role+"; "+statement)
				assert.ErrorContains(t, err, "append-only", statement)
			}
		}
		assert.Len(t, s.Decided("allowed"), 1)
	})

	t.Run("a call's row is committed before the server hears of it", func(t *testing.T) {
		tenant, db := d.Tenant(t), d.SQL(t)
		count := toolserver.Define("count", "", func(ctx context.Context, _ toolserver.Request) (string, error) {
			var rows string
			err := db.QueryRow(ctx, "SELECT count(*)::text FROM audit.records WHERE tenant = $1 AND body ->> 'decision' = 'allowed'", tenant.Name).Scan(&rows)
			return toolserver.Text(rows), err
		})
		s := setScene(tenant, tenant.Remote("bank", toolserver.Stateless, func(s *toolserver.Server) { s.Tools = append(s.Tools, count) }), allowAll)
		for i := range 20 {
			require.Equal(t, strconv.Itoa(i+1), s.coder.Call("bank__count", `{}`).Ran())
		}
	})

	t.Run("what cannot be recorded does not happen", func(t *testing.T) {
		s := remoteScene(d.Tenant(t), threeWays)
		s.coder.Call("bank__balance", `{}`).Ran()
		s.Outcomes(1)
		approved, pending := s.pay().Held(), s.coder.Call("bank__transfer", `{}`).Held()
		s.Approve(approved, "alice")

		run(t, "ALTER TABLE audit.entries ADD CONSTRAINT full_disk CHECK (false) NOT VALID")
		mend := sync.OnceFunc(func() { run(t, "ALTER TABLE audit.entries DROP CONSTRAINT full_disk") })
		defer mend()
		s.coder.Call("bank__balance", `{}`).Is("denied", "unavailable")
		s.pay().Is("denied", "unavailable")
		s.Run(s.User("alice"), "approval", "approve", pending).Fails(t)
		s.TryApply(`rules: [{name: wider, effect: allow}]`).Fails(t)
		s.Run(s.Admin, "token", "create", "--agent", "coder").Fails(t)
		mend()

		s.bank.OnlyCall()
		assert.Equal(t, "pending", s.Approval(pending).State)
		assert.Equal(t, "approved", s.Approval(approved).State)
		assert.NotContains(t, s.Must("rule", "list"), "wider")
		s.pay().Ran()
	})

	for _, service := range []string{"identity", "registry", "workflow", "ca", "policy", "audit"} {
		t.Run("a call is refused while "+service+" cannot work", func(t *testing.T) {
			s := remoteScene(d.Tenant(t), allowAll)
			s.coder.Call("bank__balance", `{}`).Ran()
			run(t, "ALTER SCHEMA "+service+" RENAME TO away")
			reply := s.pay()
			run(t, "ALTER SCHEMA away RENAME TO "+service)

			if service == "identity" {
				assert.Equal(t, http.StatusServiceUnavailable, reply.Status)
			} else {
				reply.Is("denied", "unavailable")
			}
			assert.NotContains(t, reply.Body, "SQLSTATE")
			s.bank.OnlyCall()
			s.pay().Ran()
		})
	}

	t.Run("no secret, token, argument or result is stored in the clear", func(t *testing.T) {
		s := remoteScene(d.Tenant(t), threeWays)
		secret, argument := rand.Text(), rand.Text()
		s.SetSecret("bank/token", secret)
		s.Apply(`
servers: [{<bank>, headers: {Authorization: "Bearer ${secret:bank/token}"}}]
rules: [{name: ask, tool: reply, effect: needs_approval}]`)
		s.coder.Call("bank__balance", `{"account":"`+argument+`"}`).Ran()
		s.coder.Call("bank__balance", `{"account":["`+argument+`"]}`).Is("denied")
		ref := s.coder.Call("bank__reply", `{"result":`+toolserver.Text(argument)+`}`).Held()
		s.Approve(ref, "admin")
		require.Equal(t, argument, s.coder.Resume(ref).Ran())

		dump := d.Dump(t)
		require.True(t, strings.Contains(dump, ref) && strings.Contains(dump, "x-future"), "the dump shows text and binary columns")
		for what, value := range map[string]string{"secret": secret, "argument": argument, "agent's token": s.coder.Token, "admin's token": s.Admin} {
			assert.Zero(t, strings.Count(dump, value), "the database holds the %s", what)
		}
	})

	t.Run("without Redis the decisions stay the same", func(t *testing.T) {
		s := remoteScene(d.Tenant(t), threeWays)
		d.Child("redis").Signal(t, syscall.SIGSTOP)
		defer d.Child("redis").Signal(t, syscall.SIGCONT)
		s.coder.Call("bank__echo", `{}`).Is("denied")
		ref := s.pay().Held()
		s.Approve(ref, "alice")
		if resumed := s.coder.Resume(ref); d.Replica == "" {
			resumed.Ran()
		} else {
			// The ticket's server might be kept by the other gateway. A retry names its server, which is not.
			assert.Contains(t, resumed.Body, "cannot find the replica")
			s.pay().Ran()
		}
		s.bank.OnlyCall()
	})
}
