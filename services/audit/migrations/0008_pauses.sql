-- +goose Up
-- The pauses that the log tells of. Policy refuses the calls that arrive under one. This stops those that were judged just before it.
CREATE TABLE audit.pauses (
    tenant  text NOT NULL,
    -- agent:NAME, server:NAME or tenant:NAME
    subject text NOT NULL,
    PRIMARY KEY (tenant, subject)
);

-- +goose StatementBegin
CREATE FUNCTION audit.note_pause() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog AS $$
BEGIN
    IF NEW.body ->> 'event' = 'paused' THEN
        INSERT INTO audit.pauses VALUES (NEW.tenant, NEW.body ->> 'subject') ON CONFLICT DO NOTHING;
    ELSE
        DELETE FROM audit.pauses p WHERE p.tenant = NEW.tenant AND p.subject = NEW.body ->> 'subject';
    END IF;
    RETURN NULL;
END
$$;
-- +goose StatementEnd

CREATE TRIGGER note_pause AFTER INSERT ON audit.records FOR EACH ROW
    WHEN (NEW.body ->> 'kind' = 'pause') EXECUTE FUNCTION audit.note_pause();

-- Returns the pauses that keep a record out of the log. Only an allowed call's can have any.
CREATE FUNCTION audit.pauses_over(body jsonb) RETURNS TABLE (subject text) LANGUAGE sql STABLE AS $$
    SELECT p.subject FROM audit.pauses p
    WHERE p.tenant = body ->> 'tenant' AND body ->> 'kind' = 'call' AND body ->> 'decision' = 'allowed'
      AND p.subject IN ('tenant:' || p.tenant, body ->> 'caller', 'server:' || (body ->> 'server'))
$$;

-- It looks for pauses after the insert has locked the table. So it sees a pause, or else whoever made that waits for this commit.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION audit.append(bodies jsonb[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog AS $$
BEGIN
    INSERT INTO audit.records (id, tenant, at, body)
    SELECT (body ->> 'id')::uuid, body ->> 'tenant', clock_timestamp(), body FROM unnest(bodies) AS body;
    IF EXISTS (SELECT FROM unnest(bodies) AS body, audit.pauses_over(body)) THEN
        RAISE EXCEPTION 'the call is paused' USING ERRCODE = 'SP001';
    END IF;
END
$$;
-- +goose StatementEnd
