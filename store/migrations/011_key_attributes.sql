-- The index of live keys' attributes. A row only says where to look; the key's own record decides. It has no reference
-- to "keys": a key's rows go when the key is deleted, long before its own row can.
CREATE TABLE key_attributes (
    key_id text COLLATE "C" NOT NULL,
    term bigint NOT NULL,
    name_prefix text COLLATE "C" NOT NULL,
    creation_order bigint NOT NULL,
    name text COLLATE "C" NOT NULL,
    object_type bigint NOT NULL,
    PRIMARY KEY (key_id, term)
);
CREATE INDEX keys_by_attribute ON key_attributes (term, name_prefix, creation_order, key_id);
