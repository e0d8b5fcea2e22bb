"""These tests run on the node that tests/platforms/kubernetes starts, one at a time."""

from typing import Iterator

import pytest

from harness.pods import RunningRelease


@pytest.fixture
def release(tmp_path) -> Iterator[RunningRelease]:
    """Not installed yet."""
    with RunningRelease(tmp_path) as made:
        yield made
