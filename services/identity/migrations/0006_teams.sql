-- +goose Up
-- Of a service token: the one scope that it is confined to.
ALTER TABLE identity.tokens ADD COLUMN scope text NOT NULL DEFAULT '';
