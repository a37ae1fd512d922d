-- name: Now :one
SELECT clock_timestamp()::timestamptz;

-- name: GetStanding :one
SELECT now()::timestamptz AS now,
       (SELECT g.body FROM workflow.grants g WHERE g.tenant = @tenant AND g.holder = @holder AND NOT g.ended) AS standing_grant,
       coalesce((SELECT a.ref FROM workflow.approvals a
                 WHERE a.tenant = @tenant AND a.caller_id = @caller_id AND a.call_key = @call_key AND NOT a.delivered), '')::text AS ticket,
       ARRAY(SELECT a.body ->> 'arguments_digest' FROM workflow.approvals a
             WHERE a.tenant = @tenant AND a.caller_id = @caller_id AND NOT a.delivered AND a.kind = 'ticket'
               AND a.body ->> 'server' = @server::text AND a.body ->> 'tool' = @tool::text
             LIMIT @most_digests)::text[] AS ticket_digests,
       EXISTS(SELECT FROM workflow.marks m WHERE m.tenant = @tenant AND m.holder = @caller_id) AS marked;

-- name: GetStandingGrant :one
SELECT body FROM workflow.grants WHERE tenant = $1 AND holder = $2 AND NOT ended FOR UPDATE;

-- name: ListStandingGrants :many
SELECT body FROM workflow.grants WHERE tenant = $1 AND NOT ended ORDER BY holder;

-- name: AddGrant :exec
INSERT INTO workflow.grants (id, tenant, holder, run, people, created_at, body, ended) VALUES ($1, $2, $3, $4, $5, $6, $7, false);

-- name: GetGrant :one
SELECT body FROM workflow.grants WHERE tenant = $1 AND id = $2;

-- name: ListGrants :many
SELECT g.body, now()::timestamptz AS now FROM workflow.grants g
WHERE g.tenant = @tenant AND (@run::text = '' OR g.run = @run) AND (@everything::boolean OR @person::text = ANY(g.people))
  AND (@before::text = '' OR (g.created_at, g.id) < (SELECT p.created_at, p.id FROM workflow.grants p WHERE p.tenant = @tenant AND p.id = @before))
ORDER BY g.created_at DESC, g.id DESC
LIMIT @page_size;

-- name: EndGrant :execrows
UPDATE workflow.grants SET body = $2, ended = true WHERE id = $1 AND NOT ended;

-- name: AddApproval :exec
INSERT INTO workflow.approvals (ref, tenant, caller_id, call_key, created_at, arguments, body, state, owner, groups, due_at, kind, run)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13);

-- name: SaveApproval :exec
UPDATE workflow.approvals SET body = $2, state = $3, groups = $4, due_at = $5, claimant = $6, ended_at = $7 WHERE ref = $1;

-- name: SaveReply :exec
UPDATE workflow.approvals SET reply = $2 WHERE ref = $1;

-- name: MarkDelivered :exec
UPDATE workflow.approvals SET delivered = true WHERE tenant = $1 AND caller_id = $2 AND ref = $3 AND due_at IS NULL AND NOT delivered;

-- name: GetApproval :one
SELECT body, caller_id, call_key, claimant, clock_timestamp()::timestamptz AS now FROM workflow.approvals WHERE tenant = $1 AND ref = $2;

-- name: GetApprovals :many
SELECT (CASE WHEN @with_tasks::boolean THEN body ELSE body - 'tasks' END)::jsonb AS body
FROM workflow.approvals WHERE tenant = @tenant AND ref = ANY(@refs::text[]) ORDER BY created_at DESC;

-- name: PatchApproval :exec
UPDATE workflow.approvals SET body = body || @patch::jsonb WHERE ref = @ref;

-- name: GetRunOfTaskApproval :one
SELECT run FROM workflow.approvals WHERE tenant = $1 AND ref = $2 AND kind = 'task';

-- name: ListOpenApprovalsOfRun :many
SELECT body, caller_id FROM workflow.approvals WHERE run = $1 AND run <> '' AND state IN ('pending', 'approved') ORDER BY created_at;

-- name: ListRejections :many
SELECT body FROM workflow.approvals
WHERE run = $1 AND run <> '' AND kind = 'task' AND state IN ('denied', 'revoked') AND body->>'ended_by' <> 'system'
ORDER BY created_at DESC;

-- name: LockApproval :exec
SELECT 1 FROM workflow.approvals WHERE tenant = $1 AND ref = $2 FOR UPDATE;

-- name: GetArguments :one
SELECT arguments FROM workflow.approvals WHERE ref = $1;

-- name: GetPaths :one
SELECT paths FROM workflow.approvals WHERE ref = $1;

-- name: SetPaths :exec
UPDATE workflow.approvals SET paths = $2 WHERE ref = $1;

-- name: GetArgumentsSize :one
SELECT coalesce(octet_length(arguments), 0)::integer FROM workflow.approvals WHERE ref = $1;

-- name: GetReply :one
SELECT reply FROM workflow.approvals WHERE ref = $1;

-- name: FindTicket :one
SELECT ref FROM workflow.approvals WHERE tenant = $1 AND caller_id = $2 AND call_key = $3 AND NOT delivered;

-- name: CountOpenApprovals :one
SELECT count(*) FROM workflow.approvals WHERE tenant = $1 AND caller_id = $2 AND due_at IS NOT NULL AND kind <> 'remembered';

-- name: ListRemembered :many
SELECT body FROM workflow.approvals WHERE tenant = $1 AND caller_id = $2 AND due_at > now() AND kind = 'remembered' ORDER BY due_at;

-- name: ListAllOpenApprovals :many
SELECT tenant, ref FROM workflow.approvals WHERE due_at IS NOT NULL;

-- name: ErasePayloads :many
UPDATE workflow.approvals SET arguments = NULL, paths = NULL, reply = NULL, body = body || '{"erased": true}'
WHERE ref IN (SELECT e.ref FROM workflow.approvals e WHERE e.ended_at < now() - @retention::interval AND e.arguments IS NOT NULL
              LIMIT 500 FOR UPDATE SKIP LOCKED)
RETURNING tenant, body;

-- name: ListOpenApprovals :many
SELECT body, caller_id FROM workflow.approvals WHERE tenant = $1 AND due_at IS NOT NULL ORDER BY created_at, ref;

-- name: CountPending :one
SELECT count(*) FROM workflow.approvals WHERE due_at IS NOT NULL AND state = 'pending';

-- name: ListDueApprovals :many
SELECT tenant, ref FROM workflow.approvals WHERE due_at <= now() ORDER BY due_at LIMIT 500;

-- name: ListEarlierTickets :many
SELECT body FROM workflow.approvals WHERE tenant = $1 AND call_key = $2 AND created_at < $3 ORDER BY created_at DESC LIMIT 5;

-- name: ListApprovals :many
SELECT a.body, now()::timestamptz AS now FROM workflow.approvals a
WHERE a.tenant = @tenant
  AND (cardinality(@states::text[]) = 0 OR a.state = ANY(@states::text[]) OR a.due_at <= now())
  AND (@kind::text = '' OR a.kind = @kind)
  AND (@run::text = '' OR a.run = @run)
  -- Terms that wait with their ticket are no request of their own.
  AND (@kind::text <> '' OR a.kind <> 'remembered' OR a.state <> 'pending'
       OR NOT EXISTS (SELECT FROM workflow.approvals t WHERE t.ref = a.body ->> 'ticket' AND t.state = 'pending'))
  AND (@everything::boolean OR a.owner = @person OR a.groups && @groups::text[])
  AND (@before::text = '' OR (a.created_at, a.ref) < (SELECT p.created_at, p.ref FROM workflow.approvals p WHERE p.tenant = @tenant AND p.ref = @before))
ORDER BY a.created_at DESC, a.ref DESC
LIMIT @page_size;

-- name: SaveWorkflow :exec
INSERT INTO workflow.workflows (tenant, name, body, author) VALUES ($1, $2, $3, $4)
ON CONFLICT (tenant, name) DO UPDATE SET body = excluded.body, author = excluded.author, updated_at = now();

-- name: DeleteWorkflow :exec
DELETE FROM workflow.workflows WHERE tenant = $1 AND name = $2;

-- name: ListWorkflows :many
SELECT (CASE WHEN name = ANY(@whole::text[]) THEN body ELSE body - 'tasks' - 'mocks' END)::jsonb AS body,
       author, updated_at, jsonb_array_length(body->'tasks')::integer AS task_count
FROM workflow.workflows WHERE tenant = $1 ORDER BY name;

-- name: ListWorkflowsOfServer :many
SELECT name FROM workflow.workflows
WHERE tenant = @tenant
  AND jsonb_path_exists(body, '$.tasks[*].tools[*] ? (@ starts with $prefix)', jsonb_build_object('prefix', @server::text || '/'))
ORDER BY name;

-- name: SaveRun :exec
INSERT INTO workflow.runs (id, tenant, workflow, initiator, created_at, mocked, live, body, state) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
ON CONFLICT (id) DO UPDATE SET body = excluded.body, state = excluded.state;

-- name: LockRun :exec
SELECT 1 FROM workflow.runs WHERE tenant = $1 AND id = $2 FOR NO KEY UPDATE;

-- name: GetRun :one
SELECT r.body, clock_timestamp()::timestamptz AS now,
       ARRAY(SELECT t.body FROM workflow.tasks t WHERE t.run = r.id AND @with_tasks::boolean ORDER BY t.position)::jsonb[] AS tasks
FROM workflow.runs r WHERE r.tenant = $1 AND r.id = $2;

-- name: ListOpenRunsOf :many
SELECT id FROM workflow.runs WHERE tenant = @tenant AND initiator = ANY(@people::text[]) AND state = 'in_progress' ORDER BY created_at, id;

-- name: Disown :exec
WITH runs AS (
    UPDATE workflow.runs r
    SET initiator = r.initiator || @suffix::text, body = r.body || jsonb_build_object('initiator', r.initiator || @suffix::text)
    WHERE r.tenant = @tenant AND r.initiator = ANY(@people::text[])),
  grants AS (
    UPDATE workflow.grants g SET people = ARRAY(SELECT unnest(g.people) EXCEPT SELECT unnest(@people::text[]))
    WHERE g.tenant = @tenant AND g.people && @people::text[]),
  conversations AS (
    UPDATE workflow.conversations c SET owner = c.owner || @suffix::text, known = 0, seen = 0
    WHERE c.tenant = @tenant AND c.owner = ANY(@people::text[]) RETURNING c.ref),
  forgotten AS (DELETE FROM workflow.conversation_values v WHERE v.ref IN (SELECT ref FROM conversations)),
  questions AS (
    UPDATE workflow.questions q
    SET person = q.person || @suffix::text, body = q.body || jsonb_build_object('person', q.person || @suffix::text)
    WHERE q.tenant = @tenant AND q.person = ANY(@people::text[]))
-- No later call may find one of these tickets, and be given its result.
UPDATE workflow.approvals a
SET owner = a.owner || @suffix::text, body = a.body || jsonb_build_object('owner', a.owner || @suffix::text), delivered = true
WHERE a.tenant = @tenant AND a.owner = ANY(@people::text[]);

-- name: ListOpenRuns :many
SELECT body FROM workflow.runs WHERE tenant = $1 AND state = 'in_progress' ORDER BY created_at, id;

-- name: ListToolsOfOpenRuns :many
SELECT DISTINCT unnest(t.tools)::text AS tool FROM workflow.tasks t JOIN workflow.runs r ON r.id = t.run
WHERE r.tenant = $1 AND r.state = 'in_progress';

-- name: ListRuns :many
SELECT r.body FROM workflow.runs r
WHERE r.tenant = @tenant AND (@workflow::text = '' OR r.workflow = @workflow) AND (@everything::boolean OR r.initiator = @person)
  AND (@before::text = '' OR (r.created_at, r.id) < (SELECT p.created_at, p.id FROM workflow.runs p WHERE p.tenant = @tenant AND p.id = @before))
ORDER BY r.created_at DESC, r.id DESC
LIMIT @page_size;

-- name: SaveTask :batchexec
INSERT INTO workflow.tasks (run, position, body, worker, started_at, tools, grant_id) VALUES ($1, $2, $3, $4, $5, $6, $7)
ON CONFLICT (run, position) DO UPDATE
SET body = excluded.body, worker = excluded.worker, started_at = excluded.started_at, tools = excluded.tools, grant_id = excluded.grant_id;

-- name: GetRunStanding :one
SELECT state, (@tool::text = ANY(mocked))::boolean AS mocked,
       (cardinality(mocked) > 0 AND NOT @tool::text = ANY(mocked || live))::boolean AS barred
FROM workflow.runs WHERE tenant = $1 AND id = $2;

-- name: ListWorkedTasks :many
SELECT t.body, g.body AS latest_grant, now()::timestamptz AS now
FROM workflow.tasks t LEFT JOIN workflow.grants g ON g.id = t.grant_id
WHERE t.worker = @session::text AND (@tool::text = '' OR @tool = ANY(t.tools))
ORDER BY t.started_at, t.position;

-- name: AddQuestion :exec
INSERT INTO workflow.questions (id, tenant, person, expires_at, body, params, call) VALUES ($1, $2, $3, $4, $5, $6, $7);

-- name: GetQuestion :one
SELECT body, params, answer, open, attended_at, (expires_at <= now())::boolean AS late FROM workflow.questions WHERE tenant = $1 AND id = $2 FOR UPDATE;

-- name: ListQuestions :many
SELECT body, params, call FROM workflow.questions
WHERE tenant = $1 AND person = $2 AND open AND expires_at > now() AND attended_at > now() - interval '10 seconds'
ORDER BY expires_at LIMIT 200;

-- name: AttendQuestion :exec
UPDATE workflow.questions SET attended_at = now() WHERE tenant = $1 AND id = $2;

-- name: AnswerQuestion :exec
UPDATE workflow.questions SET open = false, answer = $2 WHERE id = $1;

-- name: DeleteQuestion :exec
DELETE FROM workflow.questions WHERE tenant = $1 AND (id = $2 OR expires_at < now() - interval '1 hour');

-- name: ReadMarks :many
SELECT mark, bool_or(name = @name) AS own FROM workflow.marks
WHERE tenant = @tenant AND holder = @holder AND (@of_all::boolean OR name = ANY(@names::text[]))
GROUP BY mark ORDER BY mark;

-- name: TouchConversation :exec
INSERT INTO workflow.conversations (ref, tenant, holder, name, id, caller, owner, run) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
ON CONFLICT (ref) DO UPDATE SET active_at = now(), owner = excluded.owner;

-- name: AddMarks :many
INSERT INTO workflow.marks (tenant, holder, name, mark, tool) SELECT @tenant, @holder, @name, unnest(@marks::text[]), @tool
ON CONFLICT DO NOTHING RETURNING mark;

-- name: NoteValues :one
SELECT workflow.note_values(
  @ref::text, @tenant::text, @holder::text, @name::text, @id::text, @caller::text, @owner::text, @run::text,
  @known::bytea[], @seen::bytea[], @origin::text, @bound::integer)::integer;

-- name: LookUpValues :many
SELECT digest, known, origin, at FROM workflow.conversation_values WHERE ref = @ref AND digest = ANY(@digests::bytea[]);

-- name: FindConversations :many
SELECT c.* FROM workflow.conversations c
WHERE c.tenant = @tenant AND (@id::text = '' OR c.id = @id OR c.ref = @id) AND (@caller::text = '' OR c.caller = @caller)
  AND (@everything::boolean OR c.owner = @person)
  AND (@before::text = '' OR (c.created_at, c.ref) < (
    SELECT p.created_at, p.ref FROM workflow.conversations p WHERE p.tenant = @tenant AND p.ref = @before))
ORDER BY c.created_at DESC, c.ref DESC
LIMIT @page_size;

-- name: ListMarks :many
SELECT c.ref, m.mark, m.tool, m.at FROM workflow.conversations c JOIN workflow.marks m USING (tenant, holder, name)
WHERE c.ref = ANY(@refs::text[]) ORDER BY m.at, m.mark;

-- name: DeleteMarks :many
DELETE FROM workflow.marks WHERE tenant = $1 AND holder = $2 AND name = $3 RETURNING mark;

-- name: ZeroValues :exec
UPDATE workflow.conversations SET known = 0, seen = 0 WHERE ref = $1;

-- name: DeleteValues :exec
DELETE FROM workflow.conversation_values WHERE ref = $1;

-- name: LockIdleConversations :many
SELECT ref FROM workflow.conversations WHERE known + seen > 0 AND active_at < now() - @idle::interval LIMIT 10 FOR UPDATE SKIP LOCKED;
