package audit_test

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	cav1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/ca/v1"
	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	"github.com/sallyport-mcp/sallyport/pkg/dbtest"
	"github.com/sallyport-mcp/sallyport/pkg/ids"
	"github.com/sallyport-mcp/sallyport/pkg/leaktest"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/seal"
	"github.com/sallyport-mcp/sallyport/services/audit"
)

func TestMain(m *testing.M) { leaktest.Main(m) }

func start(t *testing.T) (*audit.Service, *pgxpool.Pool) {
	pool, err := pgxpool.New(t.Context(), dbtest.Postgres(t))
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	require.NoError(t, postgres.Migrate(t.Context(), pool, "audit", audit.Migrations))
	return audit.Register(connect.NewServer(), pool, seal.Key{}, &x509.Certificate{}), pool
}

type generator struct{ *rand.ChaCha8 }

func (g generator) bytes(n int) []byte {
	made := make([]byte, n)
	_, _ = g.Read(made)
	return made
}

func (g generator) call(tool string) *auditv1.Record {
	row := &auditv1.Record{
		Id: ids.Ordered(), Tenant: "acme", Kind: "call", Decision: "allowed", Tool: tool, Rules: []string{"all@1"},
		TraceId: hex.EncodeToString(g.bytes(16)), ArgumentsDigest: hex.EncodeToString(g.bytes(32)), ProofSignature: g.bytes(64),
	}
	certificate := sha256.Sum256([]byte(tool))
	row.Proof, _ = proto.Marshal(&cav1.Claims{
		Certificate: certificate[:], ArgumentsDigest: row.ArgumentsDigest, ArgumentsMac: g.bytes(32), Nonce: row.Id,
		IssuedAt: timestamppb.New(time.Unix(0, int64(g.Uint64()>>3))),
	})
	return row
}

func outcome(call *auditv1.Record) *auditv1.Record {
	return &auditv1.Record{Id: ids.Paired(call.Id), Tenant: "acme", Kind: "outcome", Event: "executed", CallId: call.Id, TraceId: call.TraceId}
}

func TestARecordIsReadAsItWasWritten(t *testing.T) {
	service, pool := start(t)
	g := generator{rand.NewChaCha8([32]byte{18})}
	for name, test := range map[string]struct {
		change func(*auditv1.Record)
		packed bool
	}{
		"as the gateway writes it": {func(*auditv1.Record) {}, true},
		"in a conversation":        {func(r *auditv1.Record) { r.Conversation = ids.New("cnv") }, true},
		"with odd text":            {func(r *auditv1.Record) { r.Reason = `"ü\ <𝄞>` }, true},
		"with more in its proof":   {func(r *auditv1.Record) { r.Proof = append(r.Proof, g.bytes(200)...) }, true},
		"with no trace":            {func(r *auditv1.Record) { r.TraceId = "" }, false},
		"with a trace in capitals": {func(r *auditv1.Record) { r.TraceId = strings.Repeat("AB", 16) }, false},
		"with an id in capitals":   {func(r *auditv1.Record) { r.Id = strings.ToUpper(r.Id) }, false},
		"with another id":          {func(r *auditv1.Record) { r.Id = ids.Ordered() }, false},
		"with its parts cut short": {func(r *auditv1.Record) { r.Proof, r.CallId = r.Proof[:len(r.Proof)/2], "" }, false},
		"with a short signature":   {func(r *auditv1.Record) { r.ProofSignature, r.CallId = g.bytes(63), "x" }, false},
		"of another kind":          {func(r *auditv1.Record) { r.Kind = "question" }, false},
	} {
		t.Run(name, func(t *testing.T) {
			var rows []*auditv1.Record
			batch := &auditv1.AppendBatchRequest{}
			for _, tool := range []string{"a", "b", "a", "a"} {
				call := g.call(tool)
				rows = append(rows, call, outcome(call))
			}
			for _, row := range rows {
				test.change(row)
				batch.Entries = append(batch.Entries, &auditv1.Entry{Record: row})
			}
			_, err := service.AppendBatch(t.Context(), batch)
			require.NoError(t, err)
			for _, row := range rows {
				var body string
				var packed bool
				const read = "SELECT r.body, e.template IS NOT NULL FROM audit.records r JOIN audit.entries e USING (id) WHERE id = $1"
				require.NoError(t, pool.QueryRow(t.Context(), read, row.Id).Scan(&body, &packed))
				assert.JSONEq(t, string(postgres.JSON(row)), body)
				assert.Equal(t, test.packed, packed, row.Kind)
			}
		})
	}
}

func TestATemplateGoesOnlyOnceTheCallsOfItsDayHave(t *testing.T) {
	service, pool := start(t)
	ctx := rpc.WithCaller(t.Context(), &commonv1.Caller{Tenant: "acme"})
	_, err := pool.Exec(ctx, `
		INSERT INTO audit.templates SELECT audit.day(now()) - age, gen_random_uuid(), 'acme', '{}' FROM generate_series(0, 3) age;
		INSERT INTO audit.entries (id, tenant, at, body) VALUES (gen_random_uuid(), 'acme', now() - interval '72 hours', '{"kind":"call"}')`)
	require.NoError(t, err)

	_, err = service.Cut(ctx, &auditv1.CutRequest{})
	require.NoError(t, err)
	var ages []int
	require.NoError(t, pool.QueryRow(ctx, "SELECT array_agg(audit.day(now()) - day ORDER BY day DESC) FROM audit.templates").Scan(&ages))
	assert.Equal(t, []int{0, 1, 3}, ages)
	for _, age := range ages {
		_, err = pool.Exec(ctx, "DELETE FROM audit.templates WHERE day = audit.day(now()) - $1::int", age)
		assert.ErrorContains(t, err, "append-only")
	}
}
