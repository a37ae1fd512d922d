-- +goose Up
-- What the rows of a day's calls have in common is stored once. See services/audit/internal/packing.
CREATE TABLE audit.templates (
    day         date NOT NULL,
    digest      uuid NOT NULL,
    tenant      text NOT NULL,
    body        jsonb NOT NULL,
    -- Of an allowed call: its proof, up to the digest of its arguments.
    proof_start bytea,
    PRIMARY KEY (day, digest)
);

-- An entry with no template has its whole record as its body.
ALTER TABLE audit.records RENAME TO entries;
ALTER TABLE audit.entries ADD COLUMN template uuid, ADD COLUMN own bytea;

CREATE FUNCTION audit.day(at timestamptz) RETURNS date LANGUAGE sql IMMUTABLE AS $$ SELECT (at AT TIME ZONE 'UTC')::date $$;

-- Gives an outcome's id for its call's, and the other way round.
CREATE FUNCTION audit.paired(id uuid) RETURNS uuid LANGUAGE sql IMMUTABLE AS $$
    SELECT encode(set_byte(uuid_send(id), 15, 255 - get_byte(uuid_send(id), 15)), 'hex')::uuid
$$;

-- Every record, whole. Rows are hashed as this gives them, so what it gives for a stored entry must never change.
-- No entry can make it fail: one that was tampered with must not close the log to its readers.
CREATE VIEW audit.records AS
SELECT e.id, e.seq, e.tenant, e.at, (CASE WHEN e.template IS NULL THEN e.body ELSE coalesce((
    SELECT t.body || e.body || CASE WHEN t.proof_start IS NULL THEN
        jsonb_build_object('id', e.id, 'trace_id', encode(e.own, 'hex'), 'call_id', audit.paired(e.id))
    ELSE
        jsonb_build_object(
            'id', e.id,
            'trace_id', encode(substr(e.own, 1, 16), 'hex'),
            'arguments_digest', encode(substr(e.own, 17, 32), 'hex'),
            'proof_signature', replace(encode(substr(e.own, 49, 64), 'base64'), E'\n', ''),
            'proof', replace(encode(
                t.proof_start || textsend(encode(substr(e.own, 17, 32), 'hex'))
                || '\x2a20'::bytea || substr(e.own, 113, 32)
                || '\x3224'::bytea || textsend(e.id::text) || substr(e.own, 145), 'base64'), E'\n', ''))
    END
    FROM audit.templates t WHERE t.day = audit.day(e.at) AND t.digest = e.template
), jsonb_build_object('id', e.id)) END)::jsonb AS body
FROM audit.entries e;

-- audit.append writes whole records, and may be waiting for this migration to commit.
CREATE RULE whole AS ON INSERT TO audit.records DO INSTEAD
    INSERT INTO audit.entries (id, tenant, at, body) VALUES (NEW.id, NEW.tenant, NEW.at, NEW.body);

-- Whether a tenant's templates of a day may still be needed. Until the day after, a row may be on its way.
CREATE FUNCTION audit.templates_needed(of_tenant text, of_day date) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT of_day >= audit.day(now()) - 1 OR EXISTS (
        SELECT FROM audit.links l WHERE l.tenant = of_tenant AND l.kind IN ('call', 'outcome')
           AND l.at >= of_day::timestamp AT TIME ZONE 'UTC' AND l.at < (of_day + 1)::timestamp AT TIME ZONE 'UTC')
$$;

-- +goose StatementBegin
CREATE FUNCTION audit.refuse_if_needed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM (SELECT DISTINCT tenant, day FROM gone) g WHERE audit.templates_needed(g.tenant, g.day)) THEN
        RAISE EXCEPTION 'the audit log is append-only: DELETE is refused' USING ERRCODE = 'insufficient_privilege';
    END IF;
    RETURN NULL;
END
$$;
-- +goose StatementEnd

CREATE TRIGGER only_archived AFTER DELETE ON audit.templates REFERENCING OLD TABLE AS gone
    FOR EACH STATEMENT EXECUTE FUNCTION audit.refuse_if_needed();
CREATE TRIGGER append_only BEFORE UPDATE OR TRUNCATE ON audit.templates FOR EACH STATEMENT EXECUTE FUNCTION audit.refuse();
ALTER TABLE audit.templates ENABLE ALWAYS TRIGGER only_archived, ENABLE ALWAYS TRIGGER append_only;
ALTER TABLE audit.entries ALTER own SET STATISTICS 0;
