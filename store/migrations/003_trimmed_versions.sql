-- Versions that were trimmed, and wait for their destruction. A row comes from key_versions as it is, with its MAC, and
-- the trims in the key's record say which rows belong here. destroy_time repeats the trim's, so that housekeeping finds
-- it. The cascade is for release 1.0.0, which deletes a namespace's tombstones without knowing of this table.
CREATE TABLE trimmed_versions (
    key_id text COLLATE "C" NOT NULL REFERENCES keys ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED,
    number bigint NOT NULL,
    id bytea NOT NULL UNIQUE,
    create_time bigint NOT NULL,
    public_key_pem text NOT NULL,
    record bytea NOT NULL,
    mac bytea NOT NULL,
    encryptions bigint NOT NULL DEFAULT 0 CHECK (encryptions >= 0),
    destroy_time bigint NOT NULL,
    PRIMARY KEY (key_id, number)
);
CREATE INDEX trimmed_versions_by_time ON trimmed_versions (destroy_time);
