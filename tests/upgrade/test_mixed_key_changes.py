"""Trims, changes and imports while programs of release 1.0.0 serve beside this build's."""

import signal

import pytest

from harness import BIN, unique, wait_until
from harness.certificates import Authority
from harness.history import encrypts_with, random_history
from harness.keys import new_key
from harness.rpc import refused


@pytest.fixture(scope="module")
def mixed(make_module_cluster, release):
    """The first coordinator is this build's. The second one and the worker are the release's."""
    cluster = make_module_cluster("--coordinator-arg=--deletion-wait=5s", start=False, coordinators=2)
    cluster.bin = release / "bin"
    cluster.up()
    cluster.kill("coordinator-1", signal.SIGTERM)
    cluster.bin = BIN
    cluster.up()
    return cluster


@pytest.fixture(scope="module")
def new(mixed):
    return mixed.grpc()


@pytest.fixture(scope="module")
def old(mixed):
    return mixed.grpc(address=mixed.front("grpc", 2))


def test_an_old_worker_imports_and_continues_a_history(new):
    history, name = random_history(new, 6), unique()
    new.ImportKey(key=name, versions=history.versions[:4], shared_wrapping_key=history.shared, migrated=True)
    new.ImportKeyVersion(key=name, history=history.versions[3:], shared_wrapping_key=history.shared)
    assert all(encrypts_with(new, name, number, material) for number, material in enumerate(history.materials, 1))


def test_old_servers_sign_requests_and_follow_announcements_but_hold_up_publishing_and_chains(new, old):
    name = new_key(new, "ecdsa-p256")
    chain = Authority().chain_for(new.CreateCsr(key=name, subject="/CN=app").pem)
    with refused("FAILED_PRECONDITION", "cannot take a certificate chain"):
        new.SetCertificateChain(key=name, certificate_chain_pem=chain)
    with refused("FAILED_PRECONDITION", "cannot take a published key"):
        new.UpdateKey(key=name, published=True)

    assert new.RotateKey(key=name, announce_seconds=3600).key.promote_time > 0
    assert old.Sign(key=name, input=b"x").key_version == 1
    old.RotateKey(key=name)
    key = new.DescribeKey(key=name).key
    assert (key.primary_version, key.promote_time) == (3, 0)


def test_the_new_kmsctl_changes_a_key_once_through_an_old_coordinator(mixed, old):
    name = old.CreateKey(key=unique()).key.name
    for verb in ("rotate", "disable"):
        mixed.kmsctl("key", verb, name, KEYMILL_ADDR=mixed.address(coordinator=2))
    assert [record.operation for record in old.ListAudit(subject=name).records] == [
        "key.create", "key.rotate", "key.update"]


@pytest.mark.parametrize("output", [[], ["--json"]], ids=["text", "json"])
def test_the_new_kmsctl_trims_only_through_a_coordinator_that_lets_the_versions_wait(mixed, new, output):
    name = new.CreateKey(key=unique()).key.name
    new.RotateKey(key=name)
    new.UpdateKey(key=name, min_decryption_version=2, min_encryption_version=2)
    trim = ["key", "trim", name, "--min-available-version", 2, "--yes", *output]
    assert "no waiting period" in mixed.kmsctl_fails(*trim, KEYMILL_ADDR=mixed.address(coordinator=2))
    assert [version.number for version in new.DescribeKey(key=name).key.versions] == [1, 2]

    mixed.kmsctl(*trim, KEYMILL_ADDR=mixed.address(coordinator=1))
    assert [record.operation for record in new.ListAudit(subject=name).records].count("key.trim") == 1


def test_an_old_coordinator_serves_and_changes_a_key_whose_trim_waits(mixed, new, old):
    key = new.CreateKey(key=unique()).key
    new.RotateKey(key=key.name)
    new.UpdateKey(key=key.name, min_decryption_version=2, min_encryption_version=2)
    (trim,) = new.TrimKey(key=key.name, min_available_version=2).key.trims
    mixed.kill("coordinator-1")  # Only it can end the wait.
    assert old.Encrypt(key=key.name).key_version == 2
    # It writes the key's row again, and must keep the trim that it knows nothing of.
    assert list(old.RotateKey(key=key.name).key.trims) == [trim]
    mixed.up()
    wait_until(lambda: not old.DescribeKey(key=key.name).key.trims, "the trim's wait to end")
    assert mixed.psql(f"SELECT count(*) FROM trimmed_versions WHERE key_id = '{key.id}'") == "0"
    assert [version.number for version in old.DescribeKey(key=key.name).key.versions] == [2, 3]


def test_a_new_worker_imports_for_an_old_coordinator(mixed, old):
    mixed.kill("worker-1", signal.SIGTERM)
    mixed.up()
    history, name = random_history(old, 3), unique()
    for version in history.versions:
        version.wrapped_key = history.shared + version.wrapped_key
        version.wrapped_hmac_key = history.shared + version.wrapped_hmac_key
    old.ImportKey(key=name, versions=history.versions)
    assert all(encrypts_with(old, name, number, material) for number, material in enumerate(history.materials, 1))
