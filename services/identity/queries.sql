-- name: CreateTenant :execrows
INSERT INTO identity.tenants (name) VALUES ($1) ON CONFLICT DO NOTHING;

-- name: ListTenants :many
SELECT name, created_at, quota FROM identity.tenants ORDER BY name;

-- name: GetTenant :one
SELECT quota, sign_on, clients_at_provider FROM identity.tenants WHERE name = $1;

-- name: SaveSignOn :exec
UPDATE identity.tenants SET sign_on = $2, clients_at_provider = clients_at_provider AND @undecided::boolean WHERE name = $1;

-- name: ForgetProvider :exec
WITH sessions AS (
  UPDATE identity.tokens t SET revoked_at = now() WHERE t.tenant = $1 AND t.revoked_at IS NULL AND (t.origin = 'sign-on'
    OR t.origin = 'oauth' AND t.initiator IN (SELECT p.name FROM identity.users p WHERE p.tenant = $1 AND p.subject IS NOT NULL)))
UPDATE identity.users u SET subject = NULL, claimed_groups = '{}', claimed_at = 'epoch', id = gen_random_uuid()
WHERE u.tenant = $1 AND u.subject IS NOT NULL;

-- name: GetUserBySubject :one
SELECT * FROM identity.users WHERE tenant = $1 AND subject = $2;

-- name: GetUserInAnyCase :one
SELECT * FROM identity.users WHERE tenant = $1 AND lower(name) = @name::text ORDER BY disabled DESC, subject NULLS LAST, name LIMIT 1;

-- name: SaveClaims :one
INSERT INTO identity.users AS u (tenant, name, role, groups, listed, subject, claimed_groups, claimed_at) VALUES ($1, $2, 'member', '{}', false, $3, $4, $5)
ON CONFLICT (tenant, name) DO UPDATE
SET subject = excluded.subject, claimed_groups = excluded.claimed_groups, claimed_at = greatest(u.claimed_at, excluded.claimed_at)
RETURNING *;

-- name: UnlistUser :exec
UPDATE identity.users SET listed = false, role = 'member', groups = '{}', id = gen_random_uuid() WHERE tenant = $1 AND name = $2;

-- name: GetAgent :one
SELECT * FROM identity.agents WHERE tenant = $1 AND name = $2;

-- name: ListOwnAgents :many
SELECT * FROM identity.agents WHERE tenant = $1 AND per_user = ANY(@groups::text[]) AND (@name::text = '' OR name = @name) ORDER BY name;

-- name: LockQuota :one
SELECT quota FROM identity.tenants WHERE name = $1 FOR NO KEY UPDATE;

-- name: SaveQuota :exec
UPDATE identity.tenants SET quota = $2 WHERE name = $1;

-- name: DisableUser :execrows
WITH marked AS (UPDATE identity.users u SET disabled = true, tokens_from = now(), id = gen_random_uuid() WHERE u.tenant = $1 AND u.name = $2),
  links AS (DELETE FROM identity.sign_in_links l WHERE l.tenant = $1 AND (l.name = $2 OR l.issued_by = 'user:' || $2)),
  password AS (DELETE FROM identity.passwords p WHERE p.tenant = $1 AND p.name = $2)
UPDATE identity.tokens t SET revoked_at = now()
WHERE t.tenant = $1 AND t.revoked_at IS NULL AND (t.expires_at IS NULL OR t.expires_at > now()) AND (
  t.kind = 'user' AND t.name = $2 OR t.initiator = $2
  OR t.kind IN ('agent', 'broker', 'code') AND t.name IN (SELECT a.name FROM identity.agents a WHERE a.tenant = $1 AND a.owner = $2));

-- name: EnableUser :exec
-- The next account of the provider that signs on under the name takes it.
UPDATE identity.users SET disabled = false, subject = NULL, claimed_groups = '{}' WHERE tenant = $1 AND name = $2;

-- name: ListUsers :many
SELECT * FROM identity.users WHERE tenant = $1 ORDER BY name;

-- name: GetUsers :many
SELECT * FROM identity.users WHERE tenant = $1 AND name = ANY(@names::text[]);

-- name: SaveUser :exec
INSERT INTO identity.users (tenant, name, role, groups) VALUES ($1, $2, $3, $4)
ON CONFLICT (tenant, name) DO UPDATE SET role = excluded.role, groups = excluded.groups, listed = true;

-- name: DeleteUser :exec
DELETE FROM identity.users WHERE tenant = $1 AND name = $2;

-- name: ListAgents :many
SELECT * FROM identity.agents WHERE tenant = $1 ORDER BY name;

-- name: SaveAgent :exec
INSERT INTO identity.agents (tenant, name, id, owner, servers, per_user) VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (tenant, name) DO UPDATE SET owner = excluded.owner, servers = excluded.servers, per_user = excluded.per_user;

-- name: DeleteAgent :exec
DELETE FROM identity.agents WHERE tenant = $1 AND name = $2;

-- name: ListNames :many
SELECT u.name FROM identity.users u WHERE u.tenant = $1 AND @kind::text = 'user'
UNION ALL
SELECT a.name FROM identity.agents a WHERE a.tenant = $1 AND @kind::text = 'agent';

-- name: CreateToken :exec
INSERT INTO identity.tokens (id, tenant, hash, kind, name, issued_by, run, initiator, origin, server, scope, client, collector, expires_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, now() + sqlc.narg(expires_in)::interval);

-- name: ListTokens :many
SELECT sqlc.embed(t), whose.person::text FROM identity.tokens t
LEFT JOIN identity.agents a ON t.kind IN ('agent', 'broker', 'code') AND a.tenant = t.tenant AND a.name = t.name,
LATERAL (SELECT CASE WHEN t.kind = 'user' THEN t.name WHEN t.initiator <> '' THEN t.initiator ELSE coalesce(a.owner, '') END AS person) whose
WHERE t.tenant = $1 AND @id::text IN ('', t.id) AND @kind::text IN ('', t.kind) AND @person::text IN ('', whose.person)
  AND (@agent::text = '' OR t.kind IN ('agent', 'broker', 'code') AND t.name = @agent) AND @server::text IN ('', t.server)
  AND NOT (@without_runs::boolean AND t.kind = 'run')
  AND (@after::text = '' OR (t.created_at, t.id) > (SELECT p.created_at, p.id FROM identity.tokens p WHERE p.tenant = $1 AND p.id = @after))
AND (NOT @active_only::boolean OR t.revoked_at IS NULL AND (t.expires_at IS NULL OR t.expires_at > now()))
ORDER BY t.created_at, t.id
LIMIT @page_size;

-- name: ListJustRevokedTokens :many
-- These are the ones that this transaction has revoked, since now() is when it began.
SELECT * FROM identity.tokens
WHERE tenant = $1 AND revoked_at = now() AND (expires_at IS NULL OR expires_at > now()) ORDER BY created_at, id;

-- name: LockToken :one
SELECT * FROM identity.tokens WHERE tenant = $1 AND id = $2 FOR UPDATE;

-- name: RevokeToken :one
UPDATE identity.tokens SET revoked_at = now() WHERE tenant = $1 AND id = $2 RETURNING *;

-- name: RevokeTokensOf :exec
UPDATE identity.tokens SET revoked_at = now()
WHERE tenant = $1 AND (kind = $2 AND name = $3 OR $2 = 'user' AND initiator = $3 OR $2 = 'agent' AND server <> '' AND name = $3) AND revoked_at IS NULL;

-- name: RevokeTokensForServers :exec
UPDATE identity.tokens SET revoked_at = now() WHERE tenant = @tenant AND server = ANY(@servers::text[]) AND revoked_at IS NULL;

-- name: EndBrokerToken :execrows
UPDATE identity.tokens SET revoked_at = now() WHERE tenant = $1 AND id = $2 AND kind = $3 AND name = $4 AND server = $5 AND initiator IN ('', @person::text)
  AND revoked_at IS NULL;

-- name: Authenticate :one
SELECT t.id, t.tenant, t.kind, t.name, t.issued_by, t.origin, t.run, t.server, a.id AS agent_id, a.servers, u.name AS person, u.role, u.groups,
  u.listed, u.claimed_groups, a.per_user, a.owner, t.initiator, t.expires_at, t.scope, t.collector, coalesce(u.id::text, '')::text AS person_id, n.quota, n.sign_on
FROM identity.tokens t
JOIN identity.tenants n ON n.name = t.tenant
LEFT JOIN identity.agents a ON t.kind IN ('agent', 'broker', 'code') AND a.tenant = t.tenant AND a.name = t.name
LEFT JOIN identity.users u ON u.tenant = t.tenant AND u.name = CASE WHEN t.kind = 'user' THEN t.name WHEN t.initiator <> '' THEN t.initiator ELSE a.owner END
WHERE t.hash = $1 AND t.revoked_at IS NULL AND (t.expires_at IS NULL OR t.expires_at > now())
  AND (t.kind = 'service' OR NOT u.disabled);

-- name: CreateSignInLink :one
WITH expired AS (DELETE FROM identity.sign_in_links WHERE expires_at < now())
INSERT INTO identity.sign_in_links (hash, tenant, name, issued_by, token_id, expires_at)
SELECT @hash, u.tenant, u.name, @issued_by, @token_id, now() + @expires_in::interval
FROM identity.users u WHERE u.tenant = @tenant AND u.name = @name
RETURNING expires_at;

-- name: SpendSignInLink :one
DELETE FROM identity.sign_in_links l USING identity.tokens t
WHERE l.hash = $1 AND l.expires_at > now() AND t.id = l.token_id AND t.revoked_at IS NULL
RETURNING l.tenant, l.name, l.issued_by;

-- name: ExpireTokenWithLinks :execrows
UPDATE identity.tokens t SET expires_at = now()
WHERE t.tenant = $1 AND t.id = $2 AND EXISTS (SELECT 1 FROM identity.sign_in_links l WHERE l.token_id = t.id AND l.expires_at > now());

-- name: GetPassword :one
SELECT hash, issued_by FROM identity.passwords WHERE tenant = $1 AND name = $2;

-- name: SavePassword :exec
INSERT INTO identity.passwords (tenant, name, hash, issued_by) VALUES ($1, $2, $3, $4)
ON CONFLICT (tenant, name) DO UPDATE SET hash = excluded.hash, issued_by = excluded.issued_by;

-- name: EndOtherSessions :exec
UPDATE identity.tokens SET revoked_at = now()
WHERE tenant = $1 AND kind = 'user' AND name = $2 AND id <> $3 AND origin <> 'issued' AND revoked_at IS NULL;

-- name: ExpireAttempts :exec
DELETE FROM identity.password_attempts WHERE resets_at < now();

-- name: CountAttempt :one
INSERT INTO identity.password_attempts AS a (tenant, name, count, resets_at) VALUES ($1, $2, 1, now() + @period::interval)
ON CONFLICT (tenant, name) DO UPDATE SET count = a.count + 1
RETURNING count;

-- name: ClearAttempts :exec
DELETE FROM identity.password_attempts WHERE tenant = $1 AND name = $2;

-- name: CountClients :one
SELECT count(*) FROM identity.tokens
WHERE tenant = $1 AND initiator = $2 AND origin = 'oauth' AND revoked_at IS NULL AND expires_at > now();

-- name: CreateConsent :exec
WITH ended AS (DELETE FROM identity.consents WHERE ends_at < now())
INSERT INTO identity.consents (token_id, client_id_hash, resource, redirect_uri, challenge, ends_at)
VALUES ($1, $2, $3, $4, $5, now() + @lifetime::interval);

-- name: AddClientSecret :one
-- A consent keeps its newest secrets of each kind, and none outlasts it.
WITH dropped AS (
  DELETE FROM identity.client_secrets WHERE hash IN (
    SELECT s.hash FROM identity.client_secrets s WHERE s.token_id = @token_id AND s.kind = @kind ORDER BY s.created_at DESC OFFSET @kept))
INSERT INTO identity.client_secrets (hash, token_id, kind, expires_at)
SELECT @hash, c.token_id, @kind, least(c.ends_at, now() + @lifetime::interval) FROM identity.consents c WHERE c.token_id = @token_id
RETURNING extract(epoch FROM expires_at - now())::integer;

-- name: FindClientSecret :one
SELECT sqlc.embed(c), s.kind, s.expires_at, t.tenant, t.hash AS token_hash
FROM identity.client_secrets s JOIN identity.consents c USING (token_id) JOIN identity.tokens t ON t.id = s.token_id
WHERE s.hash = $1 AND s.expires_at > now();

-- name: SpendClientSecret :execrows
UPDATE identity.client_secrets SET spent = true WHERE hash = $1 AND NOT spent;

-- name: StartConsent :exec
UPDATE identity.tokens t SET expires_at = c.ends_at FROM identity.consents c WHERE t.id = $1 AND c.token_id = t.id;

-- name: ListRetiredPeople :many
SELECT id FROM identity.retired_people WHERE tenant = $1;

-- name: ForgetRetiredPeople :exec
DELETE FROM identity.retired_people WHERE tenant = $1 AND id::text = ANY(@ids::text[]);

-- name: ListTeams :many
SELECT DISTINCT scope FROM identity.tokens
WHERE tenant = $1 AND scope <> '' AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > now());
