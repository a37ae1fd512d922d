-- +goose Up
-- Of a service token: the one scope that it is confined to.
ALTER TABLE identity.tokens ADD COLUMN scope text NOT NULL DEFAULT '';

-- It changes whenever the name could pass to somebody else. What is kept under it, such as a login to a server, then stays behind.
ALTER TABLE identity.users ADD COLUMN id uuid NOT NULL DEFAULT gen_random_uuid();
