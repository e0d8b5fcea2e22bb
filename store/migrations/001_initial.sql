-- docs/formats/database.md explains these tables. Times are Unix seconds unless a name ends in _us. A "record" is an
-- encoded protobuf message. A "mac" authenticates the columns before it, and none after it.

CREATE TABLE head (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    revision bigint NOT NULL,
    audit_sequence bigint NOT NULL,
    audit_mac bytea NOT NULL
);
INSERT INTO head (revision, audit_sequence, audit_mac) VALUES (1, 0, '');

CREATE TABLE changes (
    revision bigint NOT NULL,
    kind text NOT NULL,
    namespace text NOT NULL,
    name text NOT NULL
);
CREATE INDEX changes_by_revision ON changes (revision);
INSERT INTO changes VALUES (1, 'revision', '', '');

CREATE TABLE cluster (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    id bytea NOT NULL,
    current_wrapping_key_id bytea NOT NULL,
    create_time bigint NOT NULL
);

CREATE TABLE root_keys (
    id bytea PRIMARY KEY,
    kind text NOT NULL,
    create_time bigint NOT NULL
);

CREATE TABLE wrapping_keys (
    id bytea NOT NULL,
    root_key_id bytea NOT NULL REFERENCES root_keys ON DELETE CASCADE,
    sealed bytea NOT NULL,
    PRIMARY KEY (id, root_key_id)
);

CREATE TABLE cluster_keys (
    purpose text PRIMARY KEY,
    public_key_pem text NOT NULL,
    record bytea NOT NULL,
    mac bytea NOT NULL
);

CREATE TABLE namespaces (
    name text COLLATE "C" PRIMARY KEY,
    create_time bigint NOT NULL
);

CREATE TABLE keys (
    namespace text COLLATE "C" NOT NULL REFERENCES namespaces,
    name text COLLATE "C" NOT NULL,
    id text COLLATE "C" PRIMARY KEY,
    state text NOT NULL CHECK (state IN ('enabled', 'disabled', 'deleted', 'destroyed')),
    revision bigint NOT NULL,
    version_count bigint NOT NULL,
    next_version bigint NOT NULL,
    latest_time bigint NOT NULL,
    promote_time bigint NOT NULL,
    due_time bigint NOT NULL,
    rotating_version bigint NOT NULL,
    was_disabled bigint NOT NULL,
    record bytea NOT NULL,
    mac bytea NOT NULL,
    claimed_until bigint NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX live_keys ON keys (namespace, name) WHERE state IN ('enabled', 'disabled');
CREATE INDEX deleted_keys ON keys (namespace, name, id) WHERE state IN ('deleted', 'destroyed');
CREATE INDEX due_keys ON keys (due_time) WHERE due_time > 0;

CREATE TABLE key_versions (
    key_id text COLLATE "C" NOT NULL REFERENCES keys DEFERRABLE INITIALLY DEFERRED,
    number bigint NOT NULL,
    id bytea NOT NULL UNIQUE,
    create_time bigint NOT NULL,
    public_key_pem text NOT NULL,
    record bytea NOT NULL,
    mac bytea NOT NULL,
    encryptions bigint NOT NULL DEFAULT 0 CHECK (encryptions >= 0),
    PRIMARY KEY (key_id, number)
);
CREATE INDEX worn_versions ON key_versions (key_id) WHERE encryptions >= 2147483648;

CREATE TABLE card_removals (
    version_id bytea PRIMARY KEY,
    record bytea NOT NULL,
    mac bytea NOT NULL,
    claimed_until bigint NOT NULL DEFAULT 0
);

CREATE TABLE card_enrolments (
    card_id bytea PRIMARY KEY,
    record bytea NOT NULL,
    mac bytea NOT NULL
);

CREATE TABLE policies (
    namespace text COLLATE "C" NOT NULL REFERENCES namespaces ON DELETE CASCADE,
    name text COLLATE "C" NOT NULL,
    record bytea NOT NULL,
    mac bytea NOT NULL,
    PRIMARY KEY (namespace, name)
);

CREATE TABLE roles (
    namespace text COLLATE "C" NOT NULL REFERENCES namespaces ON DELETE CASCADE,
    name text COLLATE "C" NOT NULL,
    record bytea NOT NULL,
    mac bytea NOT NULL,
    PRIMARY KEY (namespace, name)
);

CREATE TABLE tokens (
    hash bytea PRIMARY KEY,
    namespace text COLLATE "C" NOT NULL REFERENCES namespaces ON DELETE CASCADE,
    accessor text COLLATE "C" NOT NULL,
    expire_time bigint NOT NULL,
    record bytea NOT NULL,
    mac bytea NOT NULL,
    UNIQUE (namespace, accessor)
);
CREATE INDEX expiring_tokens ON tokens (expire_time) WHERE expire_time > 0;

CREATE TABLE replies (
    id bytea PRIMARY KEY,
    request_digest bytea NOT NULL,
    create_time bigint NOT NULL,
    record bytea NOT NULL,
    mac bytea NOT NULL
);
CREATE INDEX replies_by_age ON replies (create_time);

CREATE TABLE audit_records (
    sequence bigint PRIMARY KEY,
    time_us bigint NOT NULL,
    namespace text COLLATE "C" NOT NULL,
    principal text NOT NULL,
    accessor text NOT NULL,
    address text NOT NULL,
    operation text NOT NULL,
    subject text NOT NULL,
    outcome text NOT NULL,
    detail text NOT NULL,
    mac bytea NOT NULL
);
CREATE INDEX audit_by_namespace ON audit_records (namespace, sequence);

CREATE TABLE drains (
    worker_id text NOT NULL,
    node text NOT NULL,
    create_time bigint NOT NULL,
    absent_since bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (worker_id, node)
);

-- Unlogged: it is rewritten twice a second, and worthless after a crash.
CREATE UNLOGGED TABLE coordinators (
    id text PRIMARY KEY,
    seen_us bigint NOT NULL,
    record bytea NOT NULL
);
