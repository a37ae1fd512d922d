-- +goose Up
LOCK TABLE audit.links;

CREATE TRIGGER only_archived AFTER DELETE ON audit.links REFERENCING OLD TABLE AS gone
    FOR EACH STATEMENT EXECUTE FUNCTION audit.refuse_unless_archived();
CREATE OR REPLACE TRIGGER append_only BEFORE UPDATE OR TRUNCATE ON audit.links FOR EACH STATEMENT EXECUTE FUNCTION audit.refuse();
ALTER TABLE audit.links ENABLE ALWAYS TRIGGER only_archived, ENABLE ALWAYS TRIGGER append_only;

-- New links wait in a list before this index takes them. By default the list takes 4 MB, which every search reads.
ALTER INDEX audit.links_by_person SET (gin_pending_list_limit = 256);
