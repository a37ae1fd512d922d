-- +goose Up
-- A service token that reads the sealed log, and does nothing else.
ALTER TABLE identity.tokens ADD COLUMN collector boolean NOT NULL DEFAULT false;
