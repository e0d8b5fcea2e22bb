"""Each option that a command can read is in that command's tables, and is of the kind that it is read as.

Options are read by name, so the compiler cannot check this. The tables come from the programs themselves, through
tests/modules/print_options.c. The reads, and the commands that can reach each, come from the sources.
"""

import functools
import re
from typing import NamedTuple

import pytest

from harness import REPO, TEST_BIN, run
from harness.c_source import Definition, Sources

FOLDERS = ("bench", "client", "common", "coordinator", "store", "tests/card_emulator", "worker")
WITHOUT_COMMANDS = {
    "keymill-coordinator": "coordinator/main.c",
    "keymill-worker": "worker/main.c",
    "keymill-kms-plugin": "client/kms_plugin/main.c",
    "keymill-card-emulator": "tests/card_emulator/main.c",
}
# These commands parse a part of another program's tables themselves: its options with this prefix.
BORROWED_OPTIONS = {"kmsctl hsm check": ("keymill-worker", "pkcs11-")}

NUMBERS = {"number", "bytes", "duration"}
LISTS = {"list", "repeated"}
ANY_KIND = {"text", "switch", *NUMBERS, *LISTS}
# The kinds that each function can read. Its second argument is the name. Wrappers of these are found by the test.
READERS = {
    "km_options_given": ANY_KIND,
    "km_options_text": {"text"},
    "km_options_file": {"text"},
    "km_options_switch": {"switch"},
    "km_options_number": NUMBERS,
    "km_options_list": LISTS,
    "km_cli_seconds": {"duration"},
    "km_cli_given": ANY_KIND,
}

# These functions take names from a table, which the test cannot follow. Either that is the table of options itself,
# or the function reads all the names on the command's usual path, where the command's own tests find a wrong one.
NAMES_FROM_TABLES = {"check_usage", "is_wanted", "km_dev_remember_options", "read_inputs", "read_sizes"}


class Read(NamedTuple):
    function: Definition
    name: str
    reader: str
    optional: bool  # km_cli_given guards it, which code that serves several commands does for an option of only some.


def find_reads(sources):
    """Follows each reader's name argument up through its callers, until it is a string. Also gives the faults."""
    reads, faults = set(), []
    wrappers = [(sources.shared[reader], 1, reader, False) for reader in READERS]
    # The parser reads --config, which it adds to a server's tables itself.
    callers = [each for each in sources.definitions if each.name not in (*READERS, "km_options_parse")]
    for callee, position, reader, optional in wrappers:  # The list grows meanwhile.
        for caller in callers:
            if caller is callee or sources.find(caller.path, callee.name) is not callee:
                continue
            for arguments in caller.calls(callee.name):
                guarded = optional or arguments[position] in [given[1] for given in caller.calls("km_cli_given")]
                name = "".join(arguments[position])
                if re.fullmatch(r'"[^"]*"', name):
                    reads.add(Read(caller, name.strip('"'), reader, guarded))
                elif name in caller.parameters():
                    wrappers.append((caller, caller.parameters().index(name), reader, guarded))
                elif caller.name not in NAMES_FROM_TABLES:
                    faults.append(f"{caller.path}: {caller.name} reads {name}, which is no string or parameter")
    return reads, faults


def find_commands(sources):
    """The definitions that each command can reach, by the command's words."""
    tables = {each: "kmsctl" for each in sources.definitions
              if each.tokens[:4] == ["const", "km_command", each.name, "["]}
    tables[sources.find("bench/main.c", "commands")] = "keymill-bench"
    # A command that lists the others, as `kmsctl completion` does, does not run them.
    commands = {program: sources.reachable(path, ["main"], tables) for program, path in WITHOUT_COMMANDS.items()}
    for table, program in tables.items():
        for row in table.rows():
            if name := re.search(r'"([^"]*)"', "".join(row)):
                commands[f"{program} {name[1]}"] = sources.reachable(table.path, row, tables)
    return commands


@functools.cache
def options_of(command):
    """The kind of each of its options, by name."""
    program, *words = command.split()
    lines = run(TEST_BIN / f"options_of_{program}", *words).stdout.decode().splitlines()
    assert lines[0] == command
    kinds = dict(line.split() for line in lines[1:])
    if command in BORROWED_OPTIONS:
        lender, prefix = BORROWED_OPTIONS[command]
        kinds.update({name: kind for name, kind in options_of(lender).items() if name.startswith(prefix)})
    return kinds


def find_faults(texts):
    sources = Sources(texts)
    commands = find_commands(sources)
    reads, faults = find_reads(sources)
    for read in reads:
        place = f"{read.function.path}: {read.function.name} reads '{read.name}'"
        kinds = {command: options_of(command).get(read.name)
                 for command, reached in commands.items() if read.function in reached}
        if not kinds:
            faults.append(f"{place}, but no command was seen to reach it")
        for command, kind in kinds.items():
            if not kind and not (read.optional and any(kinds.values())):
                faults.append(f"{place}, which {command} lacks")
            if kind and kind not in READERS[read.reader]:
                faults.append(f"{place} with {read.reader}, but in {command} its kind is {kind}")
    return sorted(set(faults))


@pytest.fixture(scope="module")
def texts():
    return {path.relative_to(REPO).as_posix(): path.read_text()
            for folder in FOLDERS for path in sorted((REPO / folder).rglob("*.[ch]"))}


def test_every_read_of_an_option_agrees_with_the_tables_of_its_commands(texts):
    faults = find_faults(texts)
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("right, wrong, fault", [
    ('options, "promotion-wait")', 'options, "promotion-wiat")', "'promotion-wiat', which keymill-coordinator lacks"),
    ('"tolerance")', '"rounds")', "'rounds', which keymill-bench compare lacks"),
    ('(cli, "max-ttl")', '(cli, "valid-for")', "'valid-for', which kmsctl token create lacks"),
    ('(cli, "aad-file",', '(cli, "add-file",', "'add-file', which kmsctl encrypt lacks"),
    ('km_options_switch(options, "sandbox")', 'km_options_text(options, "sandbox")',
     "'sandbox' with km_options_text, but in keymill-worker its kind is switch"),
    ('options, "promotion-wait")', 'options, names[0])', "reads names[0], which is no string or parameter"),
], ids=["typo", "of another bench command", "of another kmsctl command", "through a wrapper", "kind", "computed"])
def test_a_planted_mistake_is_found(texts, right, wrong, fault):
    planted = {path: text.replace(right, wrong) for path, text in texts.items()}
    assert planted != texts, f"no source has {right} any more"
    assert any(fault in found for found in find_faults(planted))
