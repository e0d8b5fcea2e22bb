-- What each piece of wrapped material was first sent for, so that whoever has seen it cannot import it for another end.
-- A row has no MAC: whoever could change one could as well delete it. All are deleted when the import key is replaced.
CREATE TABLE wrapped_imports (
    digest bytea PRIMARY KEY, -- SHA-256 of the AES-KWP part
    namespace text COLLATE "C" NOT NULL,
    key_name text COLLATE "C" NOT NULL,
    exportability bigint NOT NULL -- The lowest that an import has asked for: 0 no, 1 not said, 2 yes
);
