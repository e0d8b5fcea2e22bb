-- The keys whose JWKS anyone may read. A row only says where to look; the key's own record decides.
CREATE TABLE published_keys (
    key_id text COLLATE "C" PRIMARY KEY REFERENCES keys ON DELETE CASCADE
);

-- The certificate chain of a version, which may be in key_versions or in trimmed_versions.
CREATE TABLE certificate_chains (
    key_id text COLLATE "C" NOT NULL REFERENCES keys ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED,
    number bigint NOT NULL,
    pem text NOT NULL,
    mac bytea NOT NULL,
    PRIMARY KEY (key_id, number)
);
