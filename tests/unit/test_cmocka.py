"""Runs each CMocka program as one test."""

import re

import pytest

from harness import REPO, TEST_BIN, run

TESTS = REPO / "tests"
PROGRAMS = sorted("_".join(path.relative_to(TESTS).with_suffix("").parts) for path in TESTS.glob("unit/**/*_test.c"))


@pytest.mark.parametrize("program", PROGRAMS)
def test_program(program, tmp_path):
    done = run(TEST_BIN / program, cwd=tmp_path, timeout=280)
    assert re.search(rb"\[  PASSED  \] [1-9]\d* test", done.stderr + done.stdout), "the program ran no test"
    assert b"[  SKIPPED ]" not in done.stderr + done.stdout
