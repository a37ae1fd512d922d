-- +goose Up
-- Of a token whose origin is 'oauth': what people see of its client.
ALTER TABLE identity.tokens ADD COLUMN client text NOT NULL DEFAULT '';
CREATE INDEX tokens_of_clients ON identity.tokens (tenant, initiator) WHERE origin = 'oauth' AND revoked_at IS NULL;

-- What a person has let a client do. Nobody is ever given the token itself, only the secrets below.
CREATE TABLE identity.consents (
    token_id       text PRIMARY KEY REFERENCES identity.tokens,
    client_id_hash bytea NOT NULL,
    resource       text NOT NULL,
    redirect_uri   text NOT NULL,
    challenge      text NOT NULL,
    -- The token's expiry once its code is exchanged. Until then it ends with the code.
    ends_at        timestamptz NOT NULL
);

CREATE INDEX consents_by_end ON identity.consents (ends_at);

CREATE TABLE identity.client_secrets (
    hash       bytea PRIMARY KEY,
    token_id   text NOT NULL REFERENCES identity.consents ON DELETE CASCADE,
    -- 'grant' for a code, 'access' or 'refresh'.
    kind       text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at timestamptz NOT NULL,
    -- A spent one is kept, because its return shows that somebody has a copy.
    spent      boolean NOT NULL DEFAULT false
);

CREATE INDEX client_secrets_by_token ON identity.client_secrets (token_id, kind, created_at);
