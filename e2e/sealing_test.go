package e2e_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
)

const withoutTriggers = `
	ALTER TABLE audit.templates DISABLE TRIGGER ALL; ALTER TABLE audit.entries DISABLE TRIGGER ALL;
	ALTER TABLE audit.links DISABLE TRIGGER ALL; ALTER TABLE audit.cuts DISABLE TRIGGER ALL;`

// TestTampering has a deployment of its own, in which it acts as the database's superuser.
func TestTampering(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, harness.Options{})
	// In a statement, $T is the tenant, and $A and $B are the ids of its first two calls.
	for name, test := range map[string]struct {
		statements string
		fault      string
		// named is set if the first call's id must be given, and unseen if only a kept checkpoint can tell.
		named, unseen bool
	}{
		"an edit":                 {`UPDATE audit.entries SET body = jsonb_set(body, '{authorized_by}', '["bob"]') WHERE id = $A`, "edited", true, false},
		"an edit of a template":   {`UPDATE audit.templates SET body = body || '{"person":"bob"}' WHERE tenant = $T`, "edited", true, false},
		"its own part cut short":  {`UPDATE audit.entries SET own = 'x' WHERE id = $A`, "edited", true, false},
		"an edit to rubbish":      {`UPDATE audit.entries SET body = '[1]' WHERE id = $A`, "edited", false, false},
		"another time":            {`UPDATE audit.entries SET at = at - interval '1 day' WHERE id = $A`, "edited", true, false},
		"a removal":               {`DELETE FROM audit.entries WHERE id = $A`, "removed", true, false},
		"a removal with its link": {`DELETE FROM audit.entries WHERE id = $A; DELETE FROM audit.links WHERE id = $A`, "removed", false, false},
		"two places swapped": {`
			UPDATE audit.links SET position = -position WHERE id IN ($A, $B);
			UPDATE audit.links SET position = position - (SELECT sum(position) FROM audit.links WHERE id IN ($A, $B)) WHERE id IN ($A, $B)`, "reordered", true, false},
		"a new sequence number": {`UPDATE audit.entries SET seq = DEFAULT WHERE id = $A`, "reordered", true, false},
		"hidden from lists":     {`UPDATE audit.links SET people = '{}' WHERE id = $A`, "misfiled", true, false},
		"another certificate":   {`UPDATE ca.certificates SET der = overlay(der PLACING 'x' FROM 200) WHERE tenant = $T`, "bad_proof", true, false},
		"a forged call": {`
			SELECT audit.append(ARRAY[jsonb_set(body, '{id}', to_jsonb(gen_random_uuid()))]) FROM audit.records WHERE id = $A`, "bad_proof", false, false},
		"the tail cut off": {`
			DELETE FROM audit.entries WHERE tenant = $T AND seq >= (SELECT seq FROM audit.links WHERE id = $B);
			DELETE FROM audit.links WHERE tenant = $T AND seq >= (SELECT seq FROM audit.links WHERE id = $B)`, "cut", false, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := remoteScene(d.Tenant(t), allowAll)
			for i := range 3 {
				s.pay().Ran()
				s.Outcomes(i + 1)
			}
			calls, kept := s.Decided("allowed"), keep(t, s.Must("audit", "checkpoint"))
			require.Contains(t, s.Must("audit", "verify", "--checkpoint", kept), "3 proofs")

			statements := strings.NewReplacer("$T", "'"+s.Name+"'", "$A", "'"+calls[0].Id+"'", "$B", "'"+calls[1].Id+"'").Replace(test.statements)
			_, err := d.SQL(t).Exec(t.Context(), withoutTriggers+statements)
			require.NoError(t, err)

			online := s.Run(s.Admin, "audit", "verify", "--checkpoint", kept, "--json")
			online.Fails(t, "not as it was sealed")
			faults := harness.Objects(t, online.Stdout)
			assert.Contains(t, harness.Column(faults, "fault"), test.fault)
			if test.named {
				assert.Contains(t, harness.Column(faults, "[fault,id]"), `["`+test.fault+`","`+calls[0].Id+`"]`)
			}
			assert.Equal(t, online, offline(t, keep(t, s.Must("audit", "export")), "--checkpoint", kept, "--json"))
			assert.Equal(t, test.unseen, s.Run(s.Admin, "audit", "verify").Code == 0, "without the checkpoint")

			// Later rows hide nothing, and the log can still be read.
			for range 3 {
				s.pay().Ran()
			}
			s.Outcomes(4)
			s.Run(s.Admin, "audit", "verify", "--checkpoint", kept).Fails(t, "not as it was sealed")
		})
	}

	t.Run("a row that commits late is sealed", func(t *testing.T) {
		s := remoteScene(d.Tenant(t), allowAll)
		late, err := d.SQL(t).Begin(t.Context())
		require.NoError(t, err)
		_, err = late.Exec(t.Context(), `SELECT audit.append(ARRAY[jsonb_build_object('id', gen_random_uuid(), 'tenant', $1::text, 'kind', 'run')])`, s.Name)
		require.NoError(t, err)
		s.pay().Ran()
		require.Len(t, s.Decided("allowed"), 1)
		require.NoError(t, late.Commit(t.Context()))
		assert.Len(t, s.Audit("run"), 1)
		s.Must("audit", "verify")
	})
}

func keep(t *testing.T, text string) string {
	t.Helper()
	return harness.WriteFile(t, filepath.Join(harness.Dir(t), "kept"), text)
}

// offline verifies an export with no address and no token.
func offline(t *testing.T, args ...string) harness.Output {
	t.Helper()
	return harness.Command{Args: append([]string{"audit", "verify"}, args...)}.Run(t)
}

func TestAnExportIsVerifiedOffline(t *testing.T) {
	t.Parallel()
	s := newScene(t, allowAll)
	s.pay().Ran()
	s.Outcomes(1)
	checkpoint := s.Must("audit", "checkpoint")
	export, kept := s.Must("audit", "export"), keep(t, "\ufeff"+checkpoint+"\r\n")
	assert.Contains(t, offline(t, keep(t, "\ufeff"+strings.ReplaceAll(export, "\n", "\r\n\r\n")), "--checkpoint", kept).OK(t), "1 proof")

	edited := offline(t, keep(t, strings.Replace(export, `"decision":"allowed"`, `"decision":"denied"`, 1)))
	edited.Fails(t, "1 fault")
	assert.Contains(t, edited.Stdout, "was edited")
	offline(t, keep(t, s.Must("audit", "export", "--kind", "call"))).Fails(t, "no filter")
	offline(t, keep(t, s.Must("audit", "export", "--format", "csv"))).Fails(t, "JSON Lines")
	offline(t, keep(t, "")).Fails(t, "1 fault")
	offline(t, keep(t, export), "--checkpoint", keep(t, export)).Fails(t, "not one checkpoint")
	offline(t, keep(t, export), "--checkpoint", keep(t, strings.Replace(checkpoint, `"position":"`, `"position":"1`, 1))).Fails(t, "checkpoint is damaged")
	offline(t, keep(t, export), "--checkpoint", keep(t, harness.NewTenant(t).Must("audit", "checkpoint"))).Fails(t, "of the tenant")
	s.Run(s.User("olive"), "audit", "checkpoint").Fails(t, "may not ")
}
