"""Replays each fuzzer's corpus: its seeds, and every input that ever crashed it."""

import pytest

from harness import REPO, TEST_BIN, run

FUZZ = REPO / "tests" / "fuzz"


@pytest.mark.parametrize("name", sorted(path.name.removesuffix("_fuzz.c") for path in FUZZ.glob("*_fuzz.c")))
def test_corpus(name):
    inputs = sorted((FUZZ / "corpus" / name).iterdir())
    assert inputs
    run(TEST_BIN / f"fuzz_{name}_fuzz", *inputs)
