-- +goose Up
DROP INDEX audit.links_by_caller, audit.links_by_server, audit.links_by_tool;

-- One summary of each stretch of pages finds a rare caller, server or tool, and costs a new row next to nothing.
CREATE INDEX links_by_names ON audit.links USING brin (caller text_bloom_ops, server text_bloom_ops, tool text_bloom_ops)
    WITH (pages_per_range = 64, autosummarize = on);

-- No query is planned by these, and sampling them is most of what ANALYZE costs.
ALTER TABLE audit.records ALTER body SET STATISTICS 0;
ALTER TABLE audit.links ALTER previous SET STATISTICS 0, ALTER hash SET STATISTICS 0, ALTER signature SET STATISTICS 0;
