-- Which token made another. A row outlives its token, so that a revocation finds the descendants of one that has ended.
-- It has no MAC: it only ever adds to a revocation, and whoever could forge a row could as well delete the token.
CREATE TABLE token_origins (
    accessor text COLLATE "C" PRIMARY KEY,
    namespace text COLLATE "C" NOT NULL,
    parent_accessor text COLLATE "C" NOT NULL,
    ends_with_parent bigint NOT NULL,
    create_time bigint NOT NULL
);
CREATE INDEX token_origins_by_parent ON token_origins (parent_accessor, ends_with_parent);

-- For a token of release 1.0.0, only the audit log says who made it.
CREATE INDEX audit_by_token_maker ON audit_records (accessor COLLATE "C")
    WHERE operation = 'token.create' AND outcome = 'ok';
