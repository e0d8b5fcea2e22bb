-- An index of the names in roles' KMIP bindings. It has no MAC: a login checks each role that it finds here against the
-- role's own record, and whoever could delete a row could as well delete the role.
CREATE TABLE kmip_names (
    kind text COLLATE "C" NOT NULL, -- 'name', 'pattern' or 'common'
    name text COLLATE "C" NOT NULL,
    namespace text COLLATE "C" NOT NULL,
    role text COLLATE "C" NOT NULL,
    PRIMARY KEY (kind, name),
    FOREIGN KEY (namespace, role) REFERENCES roles ON DELETE CASCADE
);
CREATE INDEX kmip_names_by_role ON kmip_names (namespace, role);
