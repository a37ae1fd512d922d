-- name: SaveSecret :exec
INSERT INTO registry.secrets (tenant, name, sealed) VALUES ($1, $2, $3)
ON CONFLICT (tenant, name) DO UPDATE SET sealed = excluded.sealed, updated_at = now();

-- name: GetSecrets :many
SELECT name, sealed FROM registry.secrets WHERE tenant = $1 AND name = ANY(@names::text[]);

-- name: ListSecretNames :many
-- A secret in Vault is listed without a key, since only Vault knows its keys.
SELECT s.name FROM registry.secrets s WHERE s.tenant = $1
UNION ALL
SELECT v.name FROM registry.vault_secrets v WHERE v.tenant = $1
ORDER BY name;

-- name: ListSecrets :many
SELECT name, updated_at FROM registry.secrets WHERE tenant = $1 ORDER BY name;

-- name: DeleteSecret :exec
WITH elsewhere AS (DELETE FROM registry.vault_secrets v WHERE v.tenant = $1 AND v.name = $2)
DELETE FROM registry.secrets s WHERE s.tenant = $1 AND s.name = $2;

-- name: LockSecrets :many
SELECT tenant, name, sealed FROM registry.secrets ORDER BY tenant, name FOR UPDATE;

-- name: ResealSecret :exec
UPDATE registry.secrets SET sealed = $3 WHERE tenant = $1 AND name = $2;

-- name: ListVaultSecrets :many
SELECT name, mount, path FROM registry.vault_secrets WHERE tenant = $1;

-- name: SaveVaultSecret :exec
WITH stored AS (DELETE FROM registry.secrets s WHERE s.tenant = $1 AND split_part(s.name, '/', 1) = $2)
INSERT INTO registry.vault_secrets (tenant, name, mount, path) VALUES ($1, $2, $3, $4)
ON CONFLICT (tenant, name) DO UPDATE SET mount = excluded.mount, path = excluded.path;

-- name: GetLogin :one
SELECT sealed, lapsed, person, coalesce(due_at <= clock_timestamp(), false)::boolean AS due
FROM registry.logins WHERE tenant = $1 AND server = $2 AND binding = $3 AND holder = $4;

-- name: SaveLogin :exec
-- Nothing is kept for a definition that is only being tried, unless it takes the place of the tokens that were spent on it.
INSERT INTO registry.logins (tenant, server, holder, binding, sealed, token_hash, due_at, person)
SELECT s.tenant, s.name, @holder, @binding, @sealed, @token_hash, clock_timestamp() + sqlc.narg(due_in)::interval, @person
FROM registry.servers s
WHERE s.tenant = @tenant AND s.name = @server AND (s.definition_digest = @definition_digest
  OR EXISTS (SELECT FROM registry.logins l WHERE l.tenant = s.tenant AND l.server = s.name AND l.holder = @holder AND l.binding = @binding))
ON CONFLICT (tenant, server, holder) DO UPDATE SET binding = excluded.binding, sealed = excluded.sealed, token_hash = excluded.token_hash,
  due_at = excluded.due_at, person = excluded.person, lapsed = false,
  made_at = CASE WHEN @renewed::boolean THEN registry.logins.made_at ELSE now() END;

-- name: RejectToken :exec
UPDATE registry.logins SET due_at = now() WHERE tenant = $1 AND server = $2 AND token_hash = $3;

-- name: LapseLogin :exec
UPDATE registry.logins SET lapsed = true WHERE tenant = $1 AND server = $2 AND holder = $3;

-- name: DeleteLogin :one
DELETE FROM registry.logins WHERE tenant = $1 AND server = $2 AND holder = $3 RETURNING *;

-- name: ListOwnLogins :many
SELECT server, holder, binding, lapsed, person, made_at FROM registry.logins
WHERE tenant = $1 AND holder <> '' AND @server::text IN ('', server) AND @person::text IN ('', person) ORDER BY server, person;

-- name: LockLogins :many
SELECT tenant, server, holder, sealed FROM registry.logins ORDER BY tenant, server, holder FOR UPDATE;

-- name: ResealLogin :exec
UPDATE registry.logins SET sealed = $3 WHERE tenant = $1 AND server = $2 AND holder = $4;

-- name: ListServers :many
SELECT name, definition, definition_digest, protocol_version, instructions, tool_count, tools_digest, pin, apps, (drift IS NOT NULL)::boolean AS drifted,
    start_failed_at, granted_as,
    (SELECT count(*) FROM registry.waiting_tools w WHERE w.tenant = s.tenant AND w.server = s.name)::integer AS waiting_tools
FROM registry.servers s WHERE s.tenant = $1 ORDER BY s.name;

-- name: SaveServer :exec
INSERT INTO registry.servers (tenant, name, definition, definition_digest, granted_as, protocol_version, instructions, tool_count, tools_digest)
VALUES ($1, $2, $3, $4, $5, '', '', 0, '')
ON CONFLICT (tenant, name) DO UPDATE
SET definition = excluded.definition, definition_digest = excluded.definition_digest, granted_as = excluded.granted_as;

-- name: PinServer :exec
UPDATE registry.servers SET protocol_version = $3, instructions = $4, tool_count = $5, tools_digest = $6, pin = $7, apps = $8,
    drift = NULL, start_failure = NULL, start_failed_at = NULL
WHERE tenant = $1 AND name = $2;

-- name: SetApps :exec
UPDATE registry.servers SET apps = $3 WHERE tenant = $1 AND name = $2;

-- name: SetDrift :exec
UPDATE registry.servers SET drift = $3 WHERE tenant = $1 AND name = $2;

-- name: GetObservations :one
SELECT drift, start_failure, start_failed_at FROM registry.servers WHERE tenant = $1 AND name = $2;

-- name: SetStartFailure :exec
UPDATE registry.servers SET start_failure = $4, start_failed_at = now() WHERE tenant = $1 AND name = $2 AND definition_digest = $3;

-- name: ClearStartFailure :exec
UPDATE registry.servers SET start_failure = NULL, start_failed_at = NULL WHERE tenant = $1 AND name = $2 AND definition_digest = $3;

-- name: SaveBrokerReport :exec
WITH forgotten AS (
    DELETE FROM registry.broker_reports r
    WHERE r.tenant = @tenant AND r.server = @server AND r.token_id <> @token_id AND r.valid_until < now() - interval '1 day')
INSERT INTO registry.broker_reports (tenant, server, token_id, reported_at, valid_until, start_failed)
SELECT s.tenant, s.name, @token_id, now(), now() + make_interval(secs => @valid_seconds::float8), @start_failed
FROM registry.servers s WHERE s.tenant = @tenant AND s.name = @server
ON CONFLICT (tenant, server, token_id) DO UPDATE
SET reported_at = excluded.reported_at, valid_until = excluded.valid_until, start_failed = excluded.start_failed;

-- name: GetBestBrokerReport :one
SELECT reported_at, start_failed, (valid_until > now())::boolean AS running FROM registry.broker_reports
WHERE tenant = $1 AND server = $2
ORDER BY (valid_until > now() AND NOT start_failed) DESC, valid_until DESC LIMIT 1;

-- name: NextPin :one
SELECT nextval('registry.pins')::bigint;

-- name: DeleteServer :exec
DELETE FROM registry.servers WHERE tenant = $1 AND name = $2;

-- name: CountRemoval :exec
INSERT INTO registry.removed_servers AS r (tenant, name, count) VALUES ($1, $2, 1)
ON CONFLICT (tenant, name) DO UPDATE SET count = r.count + 1;

-- name: ListRemovals :many
SELECT name, count FROM registry.removed_servers WHERE tenant = @tenant AND name = ANY(@names::text[]);

-- name: DeleteTools :exec
DELETE FROM registry.tools WHERE tenant = $1 AND server = $2;

-- name: AddTools :copyfrom
INSERT INTO registry.tools (tenant, server, name, alias, position, definition, digest, changed_pin, added_pin, session_only)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10);

-- name: ListWaitingTools :many
SELECT name, definition, digest FROM registry.waiting_tools WHERE tenant = $1 AND server = $2 ORDER BY name;

-- name: SaveWaitingTool :exec
INSERT INTO registry.waiting_tools (tenant, server, name, definition, digest) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (tenant, server, name) DO UPDATE SET definition = excluded.definition, digest = excluded.digest;

-- name: DeleteWaitingTools :exec
DELETE FROM registry.waiting_tools WHERE tenant = $1 AND server = $2;

-- name: Resolve :one
SELECT sqlc.embed(t), s.definition, s.definition_digest, s.protocol_version, s.tools_digest, s.apps, (s.drift IS NOT NULL)::boolean AS drifted,
    s.start_failed_at, s.granted_as,
    coalesce((SELECT o.scope FROM registry.scopes o WHERE o.tenant = s.tenant AND o.item = 'server:' || s.name), '')::text AS scope
FROM registry.tools t JOIN registry.servers s ON s.tenant = t.tenant AND s.name = t.server
WHERE t.tenant = $1 AND t.alias = $2;

-- name: ListTools :many
SELECT tenant, server, name, alias, position, (CASE WHEN @names_only::boolean THEN '' ELSE definition END)::bytea AS definition, digest, changed_pin, added_pin,
    session_only
FROM registry.tools
WHERE tenant = $1 AND server = ANY(@servers::text[]) AND (server, position) > (@after_server::text, @after_position::integer)
ORDER BY server, position
LIMIT @page_size;

-- name: CountDrifted :one
SELECT count(*) FROM registry.servers WHERE drift IS NOT NULL;
