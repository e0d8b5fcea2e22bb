-- Workers' certificates that every coordinator refuses. The fingerprint is the SHA-256 of the public key, in hex.
CREATE TABLE revoked_certificates (
    fingerprint text COLLATE "C" PRIMARY KEY,
    record bytea NOT NULL,
    mac bytea NOT NULL
);
