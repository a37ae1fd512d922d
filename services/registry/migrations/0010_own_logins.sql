-- +goose Up
-- A server that is declared per_user has a row for each person, under their id. The holder is empty for the tenant's one login.
ALTER TABLE registry.logins
    ADD COLUMN holder text NOT NULL DEFAULT '',
    ADD COLUMN made_at timestamptz NOT NULL DEFAULT now(),
    DROP CONSTRAINT logins_pkey,
    ADD PRIMARY KEY (tenant, server, holder);
