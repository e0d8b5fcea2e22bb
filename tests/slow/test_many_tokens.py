"""Revoking 100,000 tokens in one call."""

import pytest

from harness.tokens import check_large_tree


@pytest.fixture(scope="module")
def pair(make_module_cluster):
    return make_module_cluster(coordinators=2)


@pytest.mark.parametrize("shape, by", [("children", "tree"), ("chain", "principal")])
def test_all_are_revoked_on_every_coordinator(pair, shape, by):
    check_large_tree(pair, shape, 100_000, by)
