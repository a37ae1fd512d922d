-- The positions up to $2, of the tenant $1, whose rows a later call's story may need.
WITH old AS NOT MATERIALIZED (
    SELECT l.position, l.id, l.kind, l.topic, (SELECT r.body FROM audit.records r WHERE r.id = l.id) AS body
    FROM audit.links l WHERE l.tenant = $1 AND l.position <= $2
), later AS NOT MATERIALIZED (
    SELECT topic FROM audit.links WHERE tenant = $1 AND position > $2 AND topic <> ''
), ends AS NOT MATERIALIZED (
    SELECT e.id, l.position FROM audit.entries e JOIN audit.links l ON l.tenant = $1 AND l.at = e.at AND l.id = e.id
), unfinished AS (
    -- Grants and approvals that had not ended, or that a later row tells of. Only a ticket has a digest.
    SELECT topic, bool_or(body ? 'arguments_digest') AS ticket
    FROM old WHERE kind IN ('grant', 'approval') GROUP BY topic
    HAVING NOT bool_or(body ->> 'event' IN ('ended', 'revoked', 'denied', 'expired', 'executed', 'execution_failed'))
        OR EXISTS (SELECT FROM later WHERE later.topic = old.topic)
), calls AS (
    -- The tries of those tickets, and the calls that ended later.
    SELECT position, id, topic, body ->> 'grant' AS its_grant FROM old
    WHERE kind = 'call' AND (
        topic IN (SELECT topic FROM unfinished WHERE ticket)
        OR EXISTS (SELECT FROM later WHERE later.topic = old.id::text)
        OR (SELECT ends.position FROM ends WHERE ends.id = audit.paired(old.id)) > $2)
), named AS (
    SELECT topic FROM unfinished UNION SELECT unnest(ARRAY[id::text, topic, its_grant]) FROM calls
), needed AS (
    -- A grant rests on its approvals.
    SELECT topic FROM named
    UNION SELECT unnest(string_to_array(body ->> 'approval_ref', ',')) FROM old WHERE kind = 'grant' AND topic IN (SELECT topic FROM named)
)
SELECT position FROM calls
UNION SELECT ends.position FROM calls JOIN ends ON ends.id = audit.paired(calls.id) WHERE ends.position <= $2
UNION SELECT position FROM old WHERE kind <> 'call' AND topic <> '' AND topic IN (SELECT topic FROM needed)
-- A rule's version is the count of its saves.
UNION SELECT position FROM old WHERE kind = 'config' AND topic <> ''
ORDER BY position
