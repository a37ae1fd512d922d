-- +goose Up
-- Each time that a tenant's old rows were archived. The latest anchors the rest of its chain.
CREATE TABLE audit.cuts (
    tenant   text NOT NULL,
    position bigint NOT NULL,
    -- A sallyport.audit.v1.Anchor.
    anchor   jsonb NOT NULL,
    -- The positions up to here whose rows explain later calls.
    staying  int8multirange NOT NULL,
    PRIMARY KEY (tenant, position)
);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit.cuts FOR EACH STATEMENT EXECUTE FUNCTION audit.refuse();
ALTER TABLE audit.cuts ENABLE ALWAYS TRIGGER append_only;

-- The positions of a tenant whose rows have been archived, and do not stay.
CREATE FUNCTION audit.archived(of_tenant text) RETURNS int8multirange LANGUAGE sql STABLE AS $$
    SELECT coalesce((
        SELECT int8multirange(int8range(1, c.position + 1)) - c.staying FROM audit.cuts c
        WHERE c.tenant = of_tenant ORDER BY c.position DESC LIMIT 1
    ), '{}')
$$;

-- A record goes before its link, which gives its position.
-- +goose StatementBegin
CREATE FUNCTION audit.refuse_unless_archived() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    whose    text;
    archived int8multirange;
    strays   boolean;
BEGIN
    FOR whose IN SELECT DISTINCT tenant FROM gone LOOP
        archived := audit.archived(whose);
        IF TG_TABLE_NAME = 'links' THEN
            strays := EXISTS (SELECT FROM gone g WHERE g.tenant = whose AND NOT archived @> g.position);
        ELSE
            strays := EXISTS (SELECT FROM gone g WHERE g.tenant = whose AND (
                SELECT bool_and(archived @> l.position) FROM audit.links l WHERE l.tenant = whose AND l.at = g.at AND l.id = g.id) IS NOT TRUE);
        END IF;
        IF strays THEN
            RAISE EXCEPTION 'the audit log is append-only: DELETE is refused' USING ERRCODE = 'insufficient_privilege';
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;
-- +goose StatementEnd

CREATE TRIGGER only_archived AFTER DELETE ON audit.records REFERENCING OLD TABLE AS gone
    FOR EACH STATEMENT EXECUTE FUNCTION audit.refuse_unless_archived();
CREATE OR REPLACE TRIGGER append_only BEFORE UPDATE OR TRUNCATE ON audit.records FOR EACH STATEMENT EXECUTE FUNCTION audit.refuse();
ALTER TABLE audit.records ENABLE ALWAYS TRIGGER only_archived, ENABLE ALWAYS TRIGGER append_only;
