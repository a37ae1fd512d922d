package audit_test

import (
	"math/rand/v2"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	"github.com/sallyport-mcp/sallyport/pkg/ids"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/audit"
)

const (
	durable = auditv1.Fate_FATE_DURABLE
	leftOut = auditv1.Fate_FATE_LEFT_OUT
)

func commit(t *testing.T, service *audit.Service, entries ...*auditv1.Entry) []auditv1.Fate {
	t.Helper()
	res, err := service.AppendBatch(t.Context(), &auditv1.AppendBatchRequest{Entries: entries})
	require.NoError(t, err)
	return res.Fates
}

// loggedTools names the tool of each call in the log, in order. A call whose template is missing is not among them.
func loggedTools(t *testing.T, pool *pgxpool.Pool) (tools []string) {
	t.Helper()
	const query = "SELECT array_agg(body ->> 'tool' ORDER BY seq) FROM audit.records WHERE body ->> 'kind' = 'call'"
	require.NoError(t, pool.QueryRow(t.Context(), query).Scan(&tools))
	return tools
}

func TestCommit(t *testing.T) {
	service, pool := start(t)
	g := generator{rand.NewChaCha8([32]byte{12})}
	call := func(caller, tool string, version int64) *auditv1.Entry {
		row := g.call(tool)
		row.Caller, row.Server = caller, "bank"
		return &auditv1.Entry{Record: row, IfVersion: version}
	}
	change := func(row *auditv1.Record) {
		row.Id, row.Tenant = ids.Ordered(), "acme"
		commit(t, service, &auditv1.Entry{Record: row})
	}
	run := func(name string, test func(*testing.T)) {
		// This is what a restore or a failover can do under a service that keeps running.
		_, err := pool.Exec(t.Context(), `
			ALTER TABLE audit.entries DISABLE TRIGGER append_only;
			ALTER TABLE audit.templates DISABLE TRIGGER append_only;
			TRUNCATE audit.entries, audit.templates, audit.versions, audit.holder_versions, audit.pauses`)
		require.NoError(t, err)
		t.Run(name, test)
	}

	run("a batch that lacks one template is added once, in its order", func(t *testing.T) {
		commit(t, service, call("agent:a", "old", 1))
		fates := commit(t, service, call("agent:a", "old", 1), call("agent:a", "new", 1), call("agent:a", "old", 1))
		assert.Equal(t, []auditv1.Fate{durable, durable, durable}, fates)
		assert.Equal(t, []string{"old", "old", "new", "old"}, loggedTools(t, pool))
	})
	run("each call is held to its own caller's version, whether or not its template is stored", func(t *testing.T) {
		commit(t, service, call("agent:a", "old", 1), call("agent:b", "old", 1))
		change(&auditv1.Record{Kind: "approval", Event: "pending", Caller: "agent:a"})
		for _, tool := range []string{"old", "new"} {
			fates := commit(t, service, call("agent:a", tool, 1), call("agent:b", tool, 1), call("agent:a", tool, 2))
			assert.Equal(t, []auditv1.Fate{leftOut, durable, durable}, fates)
		}
		assert.Len(t, loggedTools(t, pool), 6)
	})
	run("a pause keeps out the calls that it covers, whether or not their template is stored", func(t *testing.T) {
		commit(t, service, call("agent:a", "old", 0))
		change(&auditv1.Record{Kind: "pause", Event: "paused", Subject: "agent:a"})
		for _, tool := range []string{"old", "new"} {
			assert.Equal(t, []auditv1.Fate{leftOut, durable}, commit(t, service, call("agent:a", tool, 0), call("agent:b", tool, 0)))
		}
		assert.Len(t, loggedTools(t, pool), 3)
	})
	run("a commit that fails after its statement has answered is an error", func(t *testing.T) {
		commit(t, service, call("agent:a", "old", 0))
		_, err := pool.Exec(t.Context(), `CREATE CONSTRAINT TRIGGER fail_late AFTER INSERT ON audit.entries
			DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION audit.refuse()`)
		require.NoError(t, err)
		for _, tool := range []string{"old", "new"} {
			_, err = service.AppendBatch(t.Context(), &auditv1.AppendBatchRequest{Entries: []*auditv1.Entry{call("agent:a", tool, 0)}})
			assert.ErrorContains(t, err, "append-only")
		}
		assert.Len(t, loggedTools(t, pool), 1)
	})
}

func TestALoneCallsCommitIsNotPlannedAnew(t *testing.T) {
	service, pool := start(t)
	g := generator{rand.NewChaCha8([32]byte{12})}
	ctx := rpc.WithCaller(t.Context(), &commonv1.Caller{Tenant: "acme"})
	for range 50 {
		_, err := service.Append(ctx, &auditv1.AppendRequest{Record: g.call("read")})
		require.NoError(t, err)
	}
	kept := 0
	for _, conn := range pool.AcquireAllIdle(ctx) {
		defer conn.Release()
		var uses int
		const query = "SELECT coalesce(sum(generic_plans), 0) FROM pg_prepared_statements WHERE statement LIKE '_WITH given%'"
		require.NoError(t, conn.QueryRow(ctx, query).Scan(&uses))
		kept += uses
	}
	assert.Greater(t, kept, 25)
}
