-- +goose Up
-- A server adds such a tool within a session, so a fresh one need not list it.
ALTER TABLE registry.tools ADD COLUMN IF NOT EXISTS session_only boolean NOT NULL DEFAULT false;
