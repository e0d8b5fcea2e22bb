"""Base64 and hex, as compiled, have no branch and no memory address that depends on the data."""

import subprocess

from harness import TEST_BIN

REPORTED = 99


def memcheck(*args):
    command = ["valgrind", "--quiet", f"--error-exitcode={REPORTED}", TEST_BIN / "programs_constant_time", *args]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_base64_and_hex_do_not_depend_on_the_data():
    done = memcheck()
    assert done.returncode == 0, done.stderr


def test_a_table_indexed_by_the_data_would_be_reported():
    done = memcheck("table")
    assert done.returncode == REPORTED and "Use of uninitialised value" in done.stderr, done.stderr
