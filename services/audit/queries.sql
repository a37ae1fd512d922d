-- name: ListUnsealed :many
SELECT r.id, r.seq, r.tenant, r.at, r.body
FROM audit.sealer, unnest(sealer.unsealed) AS gap, LATERAL (
    SELECT * FROM audit.records n
    WHERE n.seq >= lower(gap) AND n.seq < coalesce(upper(gap), 9223372036854775807) ORDER BY n.seq LIMIT @most
) r
ORDER BY r.seq LIMIT @most;

-- name: MarkSealed :exec
UPDATE audit.sealer SET unsealed = unsealed - (SELECT range_agg(int8range(seq, seq + 1)) FROM unnest(@seqs::bigint[]) AS seq);

-- name: GetHead :one
SELECT position, hash FROM audit.links WHERE tenant = $1 ORDER BY position DESC LIMIT 1;

-- name: AddLinks :copyfrom
INSERT INTO audit.links (position, seq, at, id, tenant, kind, decision, caller, server, tool, run, people, topic, previous, hash, signature)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16);

-- name: ReadSealed :many
SELECT sqlc.embed(l), r.seq AS record_seq, r.tenant AS record_tenant, r.at AS record_at, r.body
FROM audit.links l LEFT JOIN audit.records r ON r.id = l.id
WHERE l.tenant = @tenant AND l.position > @after AND l.position <= @through AND NOT (SELECT audit.archived(@tenant)) @> l.position
ORDER BY l.position LIMIT @most;

-- name: ListChannels :many
SELECT c.body, c.last_error, c.last_sent_at,
       (SELECT count(*) FROM audit.notices n WHERE n.tenant = c.tenant AND n.channel = c.name) AS waiting
FROM audit.channels c WHERE c.tenant = $1 ORDER BY c.name;

-- name: SaveChannel :exec
INSERT INTO audit.channels (tenant, name, body) VALUES ($1, $2, $3)
ON CONFLICT (tenant, name) DO UPDATE SET body = excluded.body, due_at = now(), failures = 0, last_error = '';

-- name: DeleteChannel :exec
DELETE FROM audit.channels WHERE tenant = $1 AND name = $2;

-- name: QueueNotices :exec
INSERT INTO audit.notices (tenant, channel, record, event)
SELECT c.tenant, c.name, @record, @event::text FROM audit.channels c
WHERE c.tenant = @tenant AND c.created_at <= @at
  AND coalesce(c.body -> 'events' ? @event::text, true)
  AND (@event::text <> 'approval' OR coalesce(c.body -> 'groups' ?| @groups::text[], true))
FOR KEY SHARE;

-- name: LeaseChannels :many
UPDATE audit.channels SET due_at = now() + @lease::interval
WHERE (tenant, name) IN (
    SELECT c.tenant, c.name FROM audit.channels c
    WHERE c.due_at <= now() AND EXISTS (SELECT FROM audit.notices n WHERE n.tenant = c.tenant AND n.channel = c.name)
    ORDER BY c.due_at LIMIT @most FOR NO KEY UPDATE SKIP LOCKED)
RETURNING tenant, name, body;

-- name: NextNotice :one
SELECT n.record, n.event, r.at, r.body FROM audit.notices n JOIN audit.records r ON r.id = n.record
WHERE n.tenant = $1 AND n.channel = $2 ORDER BY n.failures, r.seq LIMIT 1;

-- name: NoteSent :exec
WITH sent AS (DELETE FROM audit.notices n WHERE n.tenant = @tenant AND n.channel = @channel AND n.record = @record)
UPDATE audit.channels c SET due_at = now(), failures = 0, last_error = '', last_sent_at = now() WHERE c.tenant = @tenant AND c.name = @channel;

-- name: NoteFailure :exec
WITH failed AS (UPDATE audit.notices n SET failures = n.failures + 1 WHERE n.tenant = @tenant AND n.channel = @channel AND n.record = @record)
UPDATE audit.channels c
SET failures = c.failures + 1, last_error = @error, due_at = now() + greatest(@pause::interval, interval '1 second' * 2 ^ least(c.failures, 6))
WHERE c.tenant = @tenant AND c.name = @channel;

-- name: DropOldNotices :execrows
DELETE FROM audit.notices WHERE tenant = $1 AND channel = $2 AND created_at < now() - interval '1 day';

-- name: DropAllNotices :exec
DELETE FROM audit.notices;

-- name: ListTenants :many
SELECT DISTINCT tenant FROM audit.records;

-- name: HasRecord :one
SELECT EXISTS (SELECT FROM audit.records WHERE id = $1);

-- name: GetCut :one
SELECT position, anchor FROM audit.cuts WHERE tenant = $1 ORDER BY position DESC LIMIT 1;

-- name: HasCut :one
SELECT EXISTS (SELECT FROM audit.cuts WHERE tenant = @tenant AND position = @position AND anchor ->> 'hash' = @hash::text);

-- name: AddCut :exec
INSERT INTO audit.cuts (tenant, position, anchor, staying)
SELECT @tenant, @position, @anchor, coalesce(range_agg(int8range(p, p + 1)), '{}') FROM unnest(@staying::bigint[]) AS p;

-- name: GetLinkHash :one
SELECT hash FROM audit.links WHERE tenant = $1 AND position = $2;

-- name: GetLastSigned :one
SELECT position, hash FROM audit.links
WHERE tenant = @tenant AND position > @after AND position <= @through AND signature IS NOT NULL ORDER BY position DESC LIMIT 1;

-- name: GetLastBefore :one
-- Rows commit out of order, so this is the row before the first of that time or later.
SELECT coalesce(min(position) - 1, @head::bigint)::bigint FROM audit.links WHERE tenant = @tenant AND at >= @at AND position > @after;

-- name: DropNoticesOfArchived :exec
DELETE FROM audit.notices n WHERE n.tenant = $1 AND NOT EXISTS (SELECT FROM audit.records r WHERE r.id = n.record);

-- name: DropTemplatesOfArchived :exec
WITH days AS MATERIALIZED (SELECT DISTINCT day FROM audit.templates WHERE tenant = $1)
DELETE FROM audit.templates t WHERE t.tenant = $1 AND t.day IN (SELECT day FROM days WHERE NOT audit.templates_needed($1, day));

-- name: CountNotices :one
SELECT count(*) FROM audit.notices;
