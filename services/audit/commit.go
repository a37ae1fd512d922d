package audit

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/services/audit/internal/packing"
)

// appendCurrent gives these in place of an entry's version.
const (
	// paused is for a call that a pause has kept out.
	paused = -2
	// noTemplate is for an entry whose template is not stored for today. None of its batch is then added.
	noTemplate = -3
)

// appendCurrent does what audit.append does, for records in parts. It is one statement, so the versions that it returns are
// the ones that it judged by.
//
// The subquery on $1 hides the arrays' length. If PostgreSQL sees that, it plans each small batch anew, which takes longer
// than running it. OFFSET 0 has it read a row's template once, and not again for each use.
const appendCurrent = `
WITH given AS (
    SELECT g.*, record ->> 'tenant' AS tenant,
           CASE WHEN record IS NULL THEN -3 WHEN EXISTS (SELECT FROM audit.pauses_over(record)) THEN -2 ELSE v.version END AS version
    FROM (
        SELECT e.*, CASE WHEN template IS NULL THEN body ELSE
            (SELECT t.body FROM audit.templates t WHERE t.day = audit.day(at) AND t.digest = template) END AS record
        FROM (
            SELECT unnest((SELECT $1::bigint[])), unnest($2::uuid[]), unnest($3::uuid[]), unnest($4::bytea[]), unnest($5::jsonb[]),
                   generate_subscripts($2, 1), clock_timestamp()
        ) AS e(if_version, template, id, own, body, place, at)
        OFFSET 0
    ) AS g, audit.version(record ->> 'tenant', coalesce(record ->> 'run', record ->> 'caller')) AS v
), added AS (
    INSERT INTO audit.entries (id, tenant, at, body, template, own)
    SELECT coalesce(id, (body ->> 'id')::uuid), tenant, at, body, template, own FROM given
    WHERE version > 0 AND if_version IN (0, version) AND NOT EXISTS (SELECT FROM given WHERE version = -3)
)
SELECT place, version FROM given`

// addTemplates adds them in one order, so that two commits cannot wait for each other.
// That of a row which is then left out stays, unread, until its day is archived.
const addTemplates = `
INSERT INTO audit.templates (day, digest, tenant, body, proof_start)
SELECT DISTINCT ON (digest) (SELECT audit.day(clock_timestamp())), digest, body ->> 'tenant', body, proof_start
FROM unnest($1::uuid[], $2::jsonb[], $3::bytea[]) AS given(digest, body, proof_start)
WHERE digest IS NOT NULL
ORDER BY digest ON CONFLICT DO NOTHING`

// columns holds the parts of some entries as the statements take them.
type columns struct {
	conditions                                       []int64
	templates, ids, own, bodies, shared, proofStarts [][]byte
}

func (c *columns) add(entry *auditv1.Entry) {
	parts := packing.Split(entry.Record)
	c.conditions = append(c.conditions, entry.IfVersion)
	c.templates = append(c.templates, parts.Template)
	c.ids = append(c.ids, parts.ID)
	c.own = append(c.own, parts.Own)
	c.bodies = append(c.bodies, parts.Body)
	c.shared = append(c.shared, parts.Shared)
	c.proofStarts = append(c.proofStarts, parts.ProofStart)
}

// commit returns the authority version of each entry's caller. Templates are sent only when the database lacks one.
func (s *Service) commit(ctx context.Context, entries []*auditv1.Entry) ([]int64, error) {
	var given columns
	for _, entry := range entries {
		given.add(entry)
	}
	versions, err := s.tryCommit(ctx, &given, false)
	// This goes round again only if midnight falls between the two statements.
	for err == nil && slices.Contains(versions, noTemplate) {
		versions, err = s.tryCommit(ctx, &given, true)
	}
	if err != nil {
		return nil, fmt.Errorf("committing %d audit records: %w", len(entries), err)
	}
	return versions, nil
}

// tryCommit is one transaction. The rows come before its commit, and Close returns only after that, and with its error.
func (s *Service) tryCommit(ctx context.Context, given *columns, withTemplates bool) ([]int64, error) {
	var batch pgx.Batch
	if withTemplates {
		batch.Queue(addTemplates, given.templates, given.shared, given.proofStarts)
	}
	versions := make([]int64, len(given.conditions))
	batch.Queue(appendCurrent, given.conditions, given.templates, given.ids, given.own, given.bodies).Query(func(rows pgx.Rows) error {
		var place, version int64
		_, err := pgx.ForEachRow(rows, []any{&place, &version}, func() error {
			versions[place-1] = version
			return nil
		})
		return err
	})
	return versions, s.pool.SendBatch(ctx, &batch).Close()
}
