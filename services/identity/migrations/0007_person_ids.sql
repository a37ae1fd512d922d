-- +goose Up
-- It changes whenever the name could pass to somebody else. What is kept under it, such as a login to a server, then stays behind.
ALTER TABLE identity.users ADD COLUMN id uuid NOT NULL DEFAULT gen_random_uuid();

-- The ids that people have lost, until the logins and the files under them are gone too.
CREATE TABLE identity.retired_people (
    tenant text NOT NULL,
    id     uuid NOT NULL,
    PRIMARY KEY (tenant, id)
);

-- +goose StatementBegin
CREATE FUNCTION identity.retire_person() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO identity.retired_people VALUES (OLD.tenant, OLD.id) ON CONFLICT DO NOTHING;
    RETURN NULL;
END
$$;
-- +goose StatementEnd

CREATE TRIGGER retire_person AFTER UPDATE OF id OR DELETE ON identity.users FOR EACH ROW EXECUTE FUNCTION identity.retire_person();
