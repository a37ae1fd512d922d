-- +goose Up
-- What sessions have listed, after their start, that is not as it is pinned. The next pin empties it.
CREATE TABLE registry.waiting_tools (
    tenant     text NOT NULL,
    server     text NOT NULL,
    name       text NOT NULL,
    definition bytea NOT NULL,
    digest     text NOT NULL,
    PRIMARY KEY (tenant, server, name),
    FOREIGN KEY (tenant, server) REFERENCES registry.servers ON DELETE CASCADE
);
