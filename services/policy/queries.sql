-- name: GetRuleSetVersion :one
SELECT coalesce((SELECT version FROM policy.rule_sets WHERE tenant = $1), 0)::bigint;

-- name: RaiseRuleSetVersion :exec
INSERT INTO policy.rule_sets (tenant, version) VALUES ($1, 1)
ON CONFLICT (tenant) DO UPDATE SET version = policy.rule_sets.version + 1;

-- name: ListRules :many
SELECT r.*,
  ARRAY(SELECT o.item FROM policy.outlived o WHERE o.tenant = r.tenant AND o.rule = r.name AND o.retaken ORDER BY o.item)::text[] AS outlived
FROM policy.rules r WHERE r.tenant = $1 AND r.retired_at IS NULL ORDER BY r.name;

-- name: RetireRule :exec
UPDATE policy.rules SET retired_at = now() WHERE tenant = $1 AND name = $2 AND retired_at IS NULL;

-- name: AddRule :exec
INSERT INTO policy.rules (tenant, name, version, rule, author, confirmed_pin, team)
VALUES ($1, $2, (SELECT coalesce(max(r.version), 0) + 1 FROM policy.rules r WHERE r.tenant = $1 AND r.name = $2), $3, $4, $5, $6);

-- name: ConfirmRule :exec
UPDATE policy.rules SET confirmed_pin = greatest(confirmed_pin, @pin::bigint) WHERE tenant = $1 AND name = $2 AND retired_at IS NULL;

-- name: ListOutlived :many
SELECT * FROM policy.outlived WHERE tenant = $1 ORDER BY rule, item;

-- name: SaveOutlived :exec
INSERT INTO policy.outlived (tenant, rule, item, retaken) VALUES ($1, $2, $3, $4)
ON CONFLICT (tenant, rule, item) DO UPDATE SET retaken = excluded.retaken;

-- name: DeleteOutlived :exec
DELETE FROM policy.outlived WHERE tenant = @tenant AND rule = @rule AND item = ANY(@items::text[]);

-- name: ListLabels :many
SELECT label FROM policy.labels WHERE tenant = $1 ORDER BY name;

-- name: SaveLabel :exec
INSERT INTO policy.labels (tenant, name, label) VALUES ($1, $2, $3) ON CONFLICT (tenant, name) DO UPDATE SET label = excluded.label;

-- name: DeleteLabel :exec
DELETE FROM policy.labels WHERE tenant = $1 AND name = $2;

-- name: ListPauses :many
SELECT * FROM policy.pauses WHERE tenant = $1 ORDER BY paused_at, agent, server;

-- name: AddPause :execrows
INSERT INTO policy.pauses (tenant, agent, server, reason, paused_by) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING;

-- name: DeletePause :execrows
DELETE FROM policy.pauses WHERE tenant = $1 AND agent = $2 AND server = $3;
