"""Each #include follows the layers in docs/architecture.md, and no folders include each other in a cycle."""

import collections
import graphlib
import re

import pytest

from harness import REPO

# What a folder may include besides itself and the bindings of proto/.
MAY_USE = {
    "common": (),
    "store": ("common/",),
    "worker": ("common/",),
    "coordinator": ("common/", "store/"),
    "client": ("common/",),
    "bench": ("common/", "client/include/", "client/lib/", "client/vault/", "worker/drivers/cryptech/driver.h"),
}

# The commands that hold the database and a root key. `dev up` is one: it runs init, and sets up and enrols cards.
OFFLINE = tuple("client/kmsctl/" + start for start in (
    "offline/", "dev/cards.c", "dev/softhsm.c", "commands/cluster_keys.c", "commands/audit_usage.c",
    "commands/backup.c", "commands/card.c", "commands/dev.c", "commands/doctor.c", "commands/certificate_offline.c",
    "commands/hsm.c", "commands/init.c", "commands/key_reindex.c", "commands/root_key.c",
))

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def in_tree(source, name):
    """The path of an included file from the root, or None for a system's or a generated one."""
    for folder in ((REPO / source).parent, REPO, REPO / "common/include", REPO / "client/include"):
        path = (folder / name).resolve()
        if path.is_file() and path.is_relative_to(REPO):
            return path.relative_to(REPO).as_posix()
    return None


def headers_of(source, text):
    return [header for name in INCLUDE.findall(text) if (header := in_tree(source, name))]


def may_include(source, header):
    folder = source.split("/")[0]
    if source.startswith(OFFLINE):
        return header.startswith(("client/", "common/", "store/", "worker/"))
    # An offline command's header would bring the store and the root key along.
    return header.startswith((folder + "/", *MAY_USE[folder])) and not header.startswith(OFFLINE)


def refused(source, text):
    return [f"{source} includes {header}" for header in headers_of(source, text) if not may_include(source, header)]


def siblings(source, header):
    """The two parts of one folder that an include joins. Each sub-folder is a part, and so are the loose files."""
    ours, theirs = source.split("/")[:-1] + ["*"], header.split("/")[:-1] + ["*"]
    for depth, (one, other) in enumerate(zip(ours, theirs), start=1):
        if one != other:
            return "/".join(ours[:depth]), "/".join(theirs[:depth])
    return None


def cycle_in(includes):
    """The includes that make up one cycle, or none."""
    uses = collections.defaultdict(dict)
    for source, header in includes:
        if pair := siblings(source, header):
            uses[pair[0]][pair[1]] = f"{source} includes {header}"
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        return [uses[user][used] for used, user in zip(cycle, cycle[1:])]
    return []


def sources_of(folder):
    sources = {path.relative_to(REPO).as_posix(): path.read_text() for path in sorted((REPO / folder).rglob("*.[ch]"))}
    assert sources, f"{folder}/ has no sources"
    return sources


@pytest.mark.parametrize("folder", MAY_USE)
def test_includes_follow_the_table_of_folders(folder):
    found = [fault for source, text in sources_of(folder).items() for fault in refused(source, text)]
    assert not found, "\n".join(found)


@pytest.mark.parametrize("folder", MAY_USE)
def test_sub_folders_depend_one_way(folder):
    cycle = cycle_in((source, header) for source, text in sources_of(folder).items()
                     for header in headers_of(source, text))
    assert not cycle, "\n".join(cycle)


def test_an_include_against_the_table_is_found_however_it_is_spelt():
    assert refused("coordinator/main.c", '#include "worker/keyring/root_key.h"')
    assert refused("worker/main.c", '#include "../store/store.h"')
    assert refused("worker/main.c", "#  include <store/store.h>")
    assert refused("common/base/span.c", "#include <keymill.h>")
    assert refused("client/lib/client.c", '#include "client/kmsctl/offline/offline.h"')
    assert not refused("client/kmsctl/offline/init.c", '#include "store/store.h"\n#include <stdio.h>')


def test_a_cycle_is_found_at_any_depth_and_through_different_files():
    one_way = [("top/a/x.c", "top/b/y.h"), ("top/b/deep/z.c", "top/c/w.h"), ("top/a/x.c", "top/a/x.h")]
    assert not cycle_in(one_way)
    assert len(cycle_in([*one_way, ("top/c/other.c", "top/a/another.h")])) == 3
    assert len(cycle_in([("top/a/x.c", "top/a/deep/y.h"), ("top/a/deep/z.c", "top/a/w.h")])) == 2
