"""Each #include follows the table of folders in docs/architecture.md."""

import re

from harness import REPO

# What a folder may include besides itself and the bindings of proto/.
MAY_USE = {
    "common": (),
    "store": ("common/",),
    "worker": ("common/",),
    "coordinator": ("common/", "store/"),
    "client": ("common/",),
    "bench": ("common/", "client/", "worker/drivers/cryptech/driver.h", "common/crypto/signature.h"),
}

# The commands that hold the database and a root key. `dev up` is one: it runs init, and sets up and enrols cards.
OFFLINE = tuple("client/kmsctl/" + start for start in (
    "backup/", "doctor/", "root_keys/", "card_enrolment.", "cluster_key_rotation.", "init.", "offline.", "rewrap.",
    "usage_files.", "dev/cards.c", "dev/softhsm.c", "commands/cluster_keys.c",
    "commands/audit_usage.c", "commands/backup.c", "commands/card.c", "commands/dev.c", "commands/doctor.c",
    "commands/certificate_offline.c", "commands/init.c", "commands/root_key.c",
))

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def in_tree(source, name):
    """The path of an included file from the root, or None for a system's or a generated one."""
    for folder in ((REPO / source).parent, REPO, REPO / "common/include", REPO / "client/include"):
        path = (folder / name).resolve()
        if path.is_file() and path.is_relative_to(REPO):
            return path.relative_to(REPO).as_posix()
    return None


def may_include(source, header):
    folder = source.split("/")[0]
    if source.startswith(OFFLINE):
        return header.startswith(("client/", "common/", "store/", "worker/"))
    # An offline command's header would bring the store and the root key along.
    return header.startswith((folder + "/", *MAY_USE[folder])) and not header.startswith(OFFLINE)


def refused(source, text):
    headers = (in_tree(source, name) for name in INCLUDE.findall(text))
    return [f"{source} includes {header}" for header in headers if header and not may_include(source, header)]


def test_includes_follow_the_table_of_folders():
    found = []
    for folder in MAY_USE:
        sources = sorted((REPO / folder).rglob("*.[ch]"))
        assert sources, f"{folder}/ has no sources"
        for path in sources:
            found += refused(path.relative_to(REPO).as_posix(), path.read_text())
    assert not found, "\n".join(found)


def test_an_include_against_the_table_is_found_however_it_is_spelt():
    assert refused("coordinator/main.c", '#include "worker/keyring/root_key.h"')
    assert refused("worker/main.c", '#include "../store/store.h"')
    assert refused("worker/main.c", "#  include <store/store.h>")
    assert refused("common/base/span.c", "#include <keymill.h>")
    assert refused("client/lib/client.c", '#include "client/kmsctl/offline/offline.h"')
    assert not refused("client/kmsctl/offline/init.c", '#include "store/store.h"\n#include <stdio.h>')
