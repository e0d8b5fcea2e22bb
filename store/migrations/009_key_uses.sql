-- When each version was last used on data. Coordinators write it all the time, so it has no reference to "keys", whose
-- locks it would then wait for. A key's rows are deleted when the key is destroyed.
CREATE TABLE key_uses (
    key_id text COLLATE "C" NOT NULL,
    number bigint NOT NULL,
    use_time bigint NOT NULL,
    PRIMARY KEY (key_id, number)
) WITH (fillfactor = 70);

-- Uses before this time were not recorded.
CREATE TABLE key_uses_start (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    start_time bigint NOT NULL
);
INSERT INTO key_uses_start (start_time) VALUES (floor(extract(epoch FROM statement_timestamp())));
