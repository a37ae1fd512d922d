-- +goose Up
-- The MCP clients of a tenant that had sign-on before Sallyport signed clients in go on to the provider, until its settings say otherwise.
ALTER TABLE identity.tenants ADD COLUMN clients_at_provider boolean NOT NULL DEFAULT false;
UPDATE identity.tenants SET clients_at_provider = true WHERE sign_on IS NOT NULL;
