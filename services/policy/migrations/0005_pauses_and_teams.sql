-- +goose Up
-- With neither an agent nor a server, a row pauses the whole tenant. It goes by the name, so it outlasts a removal.
CREATE TABLE policy.pauses (
    tenant    text NOT NULL,
    agent     text NOT NULL,
    server    text NOT NULL,
    reason    text NOT NULL,
    -- KIND:NAME
    paused_by text NOT NULL,
    paused_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, agent, server)
);

-- The scope whose own token wrote the rule. It is empty for the company's rules.
ALTER TABLE policy.rules ADD COLUMN team text NOT NULL DEFAULT '';
