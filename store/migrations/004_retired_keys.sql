-- Once the cluster's keys have been replaced, a change must set checked_revision along with revision. Programs that
-- check their keys under the lock do so. Those of release 1.0.0 do neither, and so can no longer write.
ALTER TABLE head
    ADD COLUMN keys_replaced boolean NOT NULL DEFAULT false,
    ADD COLUMN checked_revision bigint NOT NULL DEFAULT 0,
    ADD CONSTRAINT upgrade_this_program_since_the_cluster_keys_were_replaced
        CHECK (NOT keys_replaced OR checked_revision = revision);

-- The row-MAC and audit keys of a generation, sealed under those of the next. The seal authenticates the other columns.
CREATE TABLE retired_cluster_keys (
    generation bigint PRIMARY KEY,
    retire_time bigint NOT NULL,
    last_audit_sequence bigint NOT NULL,
    sealed bytea NOT NULL
);
