-- The migrations that only added to the schema, and that older programs may therefore ignore. One of them is also
-- listed in schema_migrations once the database holds something that those programs would mishandle.
CREATE TABLE schema_additions (
    version bigint PRIMARY KEY,
    apply_time bigint NOT NULL
);

-- Changes lock this table first, so taking it first cannot deadlock with a running coordinator.
LOCK TABLE head IN EXCLUSIVE MODE;

-- The table has no key. Without this, a publication for logical replication forbids pruning it.
ALTER TABLE changes REPLICA IDENTITY FULL;

-- The revision that each coordinator acts on. Unlogged: it is rewritten all the time, and worthless after a crash.
CREATE UNLOGGED TABLE applied_revisions (
    coordinator_id text PRIMARY KEY,
    revision bigint NOT NULL,
    seen_us bigint NOT NULL
);
