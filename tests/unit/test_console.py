"""Runs the console's unit tests, which need no browser."""

import re

import pytest

from harness import REPO, run


@pytest.mark.parametrize("source", sorted(REPO.glob("tests/unit/client/console/*_test.ts")), ids=lambda path: path.stem)
def test_module(source, tmp_path):
    run("esbuild", source, "--bundle", "--platform=node", f"--outfile={tmp_path}/test.cjs")
    report = run("node", "--test-reporter=tap", tmp_path / "test.cjs").stdout.decode()
    assert int(re.search(r"^# pass (\d+)", report, re.M)[1]) > 0
