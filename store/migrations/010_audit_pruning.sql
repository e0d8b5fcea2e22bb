-- The last audit record that was pruned, from which the stored chain goes on. There is at most one row.
CREATE TABLE audit_checkpoint (
    sequence bigint PRIMARY KEY,
    record_mac bytea NOT NULL,
    mac bytea NOT NULL
);

-- The last audit record that was sent to standard output or syslog, and the coordinator that is sending the next ones.
-- The row is made by the first coordinator that ships the log.
CREATE TABLE audit_shipping (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    sequence bigint NOT NULL DEFAULT 0,
    holder text NOT NULL DEFAULT '',
    lease_end bigint NOT NULL DEFAULT 0
);
