"""A long history moves in under one wrapping key, and can be continued by whoever has its latest version."""

import os

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from harness import unique
from harness.history import History, encrypts_with, random_history
from harness.keys import pkcs8
from harness.rpc import refused


def test_4500_versions_move_in_one_call(api):
    history, name = random_history(api, 4500), unique()
    key = api.ImportKey(key=name, versions=history.versions, shared_wrapping_key=history.shared, timeout=30).key
    assert [version.number for version in key.versions] == list(range(1, 4501))
    # They go in eight parts, and a worker gets at most 256 at a time.
    for number in (1, 2, 256, 257, 562, 563, 4500):
        assert encrypts_with(api, name, number, history.materials[number - 1])


def test_one_bad_version_is_named_and_nothing_is_stored(api):
    history, name = random_history(api, 3), unique()
    for wrapped, cause in ((os.urandom(40), "does not unwrap"), (b"odd", "AES-KWP"), (history.wrap(b"short"), "bytes")):
        history.versions[2].wrapped_key = wrapped
        with refused("INVALID_ARGUMENT", cause):
            api.ImportKey(key=name, versions=history.versions, shared_wrapping_key=history.shared)
    with refused("NOT_FOUND"):
        api.DescribeKey(key=name)


def test_an_rsa_version_whose_halves_differ_is_refused(api):
    good, other = (rsa.generate_private_key(65537, 2048) for _ in range(2))
    ours, theirs = (key.public_key().public_numbers().n.to_bytes(256, "big") for key in (good, other))
    history = History(api, [pkcs8(good), pkcs8(good).replace(ours, theirs), pkcs8(other)])
    with refused("INVALID_ARGUMENT", "do not belong together"):
        api.ImportKey(key=unique(), type="rsa-2048", versions=history.versions, shared_wrapping_key=history.shared)


@pytest.fixture
def moved(api):
    """A key that has the first two of a history's four versions."""
    history = random_history(api, 4)
    key = api.ImportKey(key=unique(), versions=history.versions[:2], shared_wrapping_key=history.shared, migrated=True)
    return key.key.name, history


def test_a_history_is_continued(api, moved):
    name, history = moved
    key = api.ImportKeyVersion(key=name, history=history.versions[1:], shared_wrapping_key=history.shared).key
    assert ([version.number for version in key.versions], key.primary_version) == ([1, 2, 3, 4], 4)
    assert all(encrypts_with(api, name, number, material) for number, material in enumerate(history.materials, 1))
    assert api.ListAudit(subject=name).records[-1].detail == "version=4 first_version=3"


def test_only_the_holder_of_the_latest_version_continues_a_history(api, moved):
    name, history = moved
    stranger = random_history(api, 4)
    with refused("FAILED_PRECONDITION", "histories differ"):
        api.ImportKeyVersion(key=name, history=stranger.versions[1:], shared_wrapping_key=stranger.shared)
    with refused("FAILED_PRECONDITION", "histories differ"):
        api.ImportKeyVersion(key=api.CreateKey(key=unique()).key.name, history=stranger.versions,
                             shared_wrapping_key=stranger.shared)
    with refused("FAILED_PRECONDITION", "latest version, which is 2"):
        api.ImportKeyVersion(key=name, history=history.versions, shared_wrapping_key=history.shared)
    with refused("INVALID_ARGUMENT", "later ones"):
        api.ImportKeyVersion(key=name, history=history.versions[1:2], shared_wrapping_key=history.shared)

    api.RotateKey(key=name)
    with refused("FAILED_PRECONDITION", "histories differ"):
        api.ImportKeyVersion(key=name, history=history.versions[2:], shared_wrapping_key=history.shared)
    assert api.DescribeKey(key=name).key.latest_version == 3
