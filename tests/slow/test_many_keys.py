"""A cluster with 100,000 keys."""

import signal

import pytest

from harness import TEST_BIN, resident_bytes, wait_until
from harness.fault_load import FaultLoad
from harness.rpc import pb

KEYS = 100_000
MEMORY_LIMIT = 64 << 20


@pytest.fixture(scope="module")
def cluster(make_module_cluster):
    cluster = make_module_cluster("--coordinator-arg=--key-cache-size=1MiB")
    cluster.run("bash", "-o", "pipefail", "-c", '"$@" | psql -Xq --set=ON_ERROR_STOP=1 "$KEYMILL_DATABASE_URL"', "fill",
                TEST_BIN / "programs_fill_keys", cluster.dir / "root.key", KEYS, timeout=600)
    return cluster


def test_starting_reads_no_keys(cluster):
    """So the time to start does not depend on how many there are."""
    def rows_read() -> int:
        # A server process reports its counts when it ends.
        for name in ("coordinator-1", "worker-1"):
            cluster.kill(name, signal.SIGTERM)
        wait_until(lambda: not cluster.psql("SELECT pid FROM pg_stat_activity WHERE application_name = 'keymill'"))
        count = cluster.psql("SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_user_tables"
                             " WHERE relname IN ('keys', 'key_versions')")
        cluster.up()
        return int(count)
    before = rows_read()
    cluster.grpc().Encrypt(key="bulk-099999")
    assert 0 < rows_read() - before < 100


def test_every_key_is_listed_once_a_page_at_a_time(cluster):
    api, names, token = cluster.grpc(), [], ""
    while not names or token:
        page = api.ListKeys(page_size=1000, page_token=token)
        assert len(page.keys) == 1000
        names += [key.name for key in page.keys]
        token = page.next_page_token
    assert names == [f"bulk-{number:06}" for number in range(KEYS)]
    assert resident_bytes(cluster.pid("coordinator-1"), peak=True) < MEMORY_LIMIT


def test_a_narrow_grant_finds_its_key_among_them_and_learns_no_other_name(cluster):
    client = cluster.grpc(cluster.new_token(["key.list"], ["bulk-017777"]))
    first = client.ListKeys(prefix="bulk-01")
    assert not first.keys and first.next_page_token and "bulk" not in first.next_page_token
    second = client.ListKeys(prefix="bulk-01", page_token=first.next_page_token)
    assert [key.name for key in second.keys] == ["bulk-017777"]


def test_using_more_keys_than_the_caches_hold_keeps_memory_bounded(cluster):
    api, used = cluster.grpc(), 6000
    for first in range(0, used, 500):
        calls = [pb.Call(encrypt=pb.EncryptRequest(key=f"bulk-{number:06}")) for number in range(first, first + 500)]
        assert {result.message for result in api.Batch(calls=calls).results} == {""}
    assert cluster.metrics()["keymill_cached_keys"] < used / 2
    for name in ("coordinator-1", "worker-1"):
        assert resident_bytes(cluster.pid(name), peak=True) < MEMORY_LIMIT


def test_the_clusters_keys_are_replaced_while_every_call_succeeds(cluster, spawn):
    root = ["--root-key", cluster.dir / "root.key"]
    load = FaultLoad(lambda *command: spawn(*command, env=cluster.env))
    result = cluster.kmsctl_json("cluster-keys", "rotate", *root, "--yes")
    assert result["rows"] > 2 * KEYS and result["refused_rows"] == 0
    load.advance()
    load.finish()
    cluster.grpc().Encrypt(key="bulk-054321")
    cluster.kmsctl("audit", "verify")


def test_a_long_audit_log_is_verified_in_stretches(cluster):
    assert not cluster.grpc().VerifyAudit().complete
    assert cluster.kmsctl_json("audit", "verify")["records"] == int(cluster.psql("SELECT count(*) FROM audit_records"))
    cluster.psql("DELETE FROM audit_records WHERE sequence = 5001")
    assert "record 5001 is missing" in cluster.kmsctl_fails("audit", "verify")
