"""The first promise, by names: this build still offers every flag, function and Helm value of release 1.0.0."""

import re
from pathlib import Path

import yaml

from harness import BIN, REPO, run

PROGRAMS = ["keymill-coordinator", "keymill-worker", "keymill-kms-plugin", "keymill-card-emulator",
            "keymill-bench load", "keymill-bench sweep", "keymill-bench report", "keymill-bench compare"]


def help_text(programs: Path, command: str) -> str:
    program, *words = command.split()
    return run(programs / program, *words, "--help").stdout.decode()


def flags(programs: Path, commands: list[str]) -> set[str]:
    return {f"{command} {flag}" for command in commands
            for flag in re.findall(r"^  (--[\w-]+)", help_text(programs, command), re.M)}


def test_every_command_keeps_its_flags(release):
    verbs = re.findall(r"^  ([a-z][\w-]*(?: [a-z][\w-]*)?)  ", help_text(release / "bin", "kmsctl"), re.M)
    commands = PROGRAMS + [f"kmsctl {verb}" for verb in verbs]
    offered = flags(release / "bin", commands)
    assert len(offered) > 500
    assert offered - flags(BIN, commands) == set()


def functions(prefix: Path) -> set[bytes]:
    return set(re.findall(rb" T (km_\w+)", run("nm", "--dynamic", prefix / "lib" / "libkeymill.so.1").stdout))


def test_the_library_keeps_its_functions(release):
    assert b"km_encrypt" in functions(release)
    assert functions(release) - functions(BIN.parent) == set()


def value_names(values: object, path: str = "") -> set[str]:
    if not isinstance(values, dict):
        return {path}
    return {path}.union(*(value_names(value, f"{path}.{name}") for name, value in values.items()))


def test_the_chart_keeps_its_values(release):
    old, new = (value_names(yaml.safe_load((folder / "helm" / "keymill" / "values.yaml").read_text()))
                for folder in (release / "share" / "keymill", REPO / "deploy"))
    assert len(old) > 50
    assert old - new == set()
