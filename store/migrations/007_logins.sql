-- The issuers of JWTs. The columns between the record and the MAC are what coordinators have fetched from each.
CREATE TABLE issuers (
    name text COLLATE "C" PRIMARY KEY,
    record bytea NOT NULL,
    fetched_keys bytea NOT NULL,
    key_count bigint NOT NULL,
    fetch_time_us bigint NOT NULL,
    attempt_time_us bigint NOT NULL,
    fault text NOT NULL,
    mac bytea NOT NULL
);

-- The secrets of AppRoles, by their SHA-256.
CREATE TABLE role_secrets (
    hash bytea PRIMARY KEY,
    namespace text COLLATE "C" NOT NULL,
    role text COLLATE "C" NOT NULL,
    accessor text COLLATE "C" NOT NULL,
    expire_time bigint NOT NULL,
    record bytea NOT NULL,
    mac bytea NOT NULL,
    UNIQUE (namespace, role, accessor),
    FOREIGN KEY (namespace, role) REFERENCES roles ON DELETE CASCADE
);
CREATE INDEX expiring_role_secrets ON role_secrets (expire_time) WHERE expire_time > 0;
