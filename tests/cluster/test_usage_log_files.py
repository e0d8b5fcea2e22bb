"""The per-operation audit log when other programs delete, move or cut its files."""

import os
import shutil
import signal
import threading
import time

import pytest

from harness import run, unique, wait_until
from harness.processes import threads_of
from harness.rpc import pb, refused


@pytest.fixture(scope="module")
def module_cluster(make_module_cluster):
    return make_module_cluster()


@pytest.fixture
def site(module_cluster):
    """A coordinator with a stream of its own, whose first segment holds one call."""
    cluster = module_cluster
    cluster.audit_dir = cluster.scratch / unique("audit")
    if "coordinator-1" in cluster.names():
        stop(cluster)
    cluster.up(f"--coordinator-arg=--audit-dir={cluster.audit_dir}")
    cluster.api = cluster.grpc()
    record_calls(cluster, 1)
    return cluster


def stop(cluster):
    if os.path.exists(f"/proc/{cluster.pid('coordinator-1')}"):
        cluster.kill("coordinator-1", signal.SIGTERM)


def segments(cluster):
    return sorted(cluster.audit_dir.glob("*.zst"))


def calls_in(paths, key=""):
    wanted = f'"operation":"encrypt","key":"{key}'.encode()
    return sum(run("zstdcat", path, status=None).stdout.count(wanted) for path in paths)


def writer_is_idle(cluster):
    """A thread that waits for work is in state S. One that waits for the disk is in state D."""
    writer, = (thread for thread in threads_of(cluster.pid("coordinator-1")) if thread["Name"] == "km-audit")
    return writer["State"].startswith("S")


def record_calls(cluster, count):
    key = cluster.new_key()
    results = cluster.api.Batch(calls=[pb.Call(encrypt=pb.EncryptRequest(key=key))] * count).results
    assert [result.code for result in results] == [0] * count
    wait_until(lambda: calls_in(segments(cluster), key) == count, "every call to be in the folder")
    # Records can be read before they are synced. If their file were removed then, they would be written again.
    wait_until(lambda: writer_is_idle(cluster), "the write to end")


def verify(cluster, *options, status=0):
    arguments = ["audit", "verify-usage", cluster.audit_dir, "--root-key", cluster.dir / "root.key", *options]
    return cluster.kmsctl_fails(*arguments) if status else cluster.kmsctl_json(*arguments)["streams"]


def replace_folder(segment):
    segment.parent.rename(f"{segment.parent}.old")
    segment.parent.mkdir()


def replace_with_empty_file(segment):
    segment.rename(f"{segment}.1")
    segment.touch()


@pytest.mark.parametrize("mishap", [
    os.unlink, lambda segment: segment.rename(f"{segment}.1"), lambda segment: os.truncate(segment, 0),
    replace_with_empty_file, lambda segment: shutil.rmtree(segment.parent), replace_folder,
], ids=["deleted", "renamed", "emptied", "replaced", "folder-deleted", "folder-replaced"])
def test_the_very_next_calls_go_to_a_new_file(site, mishap):
    mishap(segments(site)[0])
    record_calls(site, 50)
    stop(site)
    assert "were dropped" in verify(site, status=1)
    stream, = verify(site, "--pruned")
    assert (stream["first_segment"], stream["records"], stream["ended"]) == (2, 50, True)
    assert "deleted, moved or changed" in site.log("coordinator-1")


def test_a_deleted_file_in_the_middle_is_named_as_a_gap(site):
    site.send_signal("coordinator-1", signal.SIGHUP)
    wait_until(lambda: len(segments(site)) == 2, "a second segment")
    record_calls(site, 5)
    segments(site)[1].unlink()
    record_calls(site, 7)
    for options in [], ["--pruned"]:
        assert "00000003.jsonl.zst: records 3 to 8, before this file, were dropped" in verify(site, *options, status=1)
    segments(site)[0].unlink()
    assert verify(site, "--pruned")[0]["records"] == 7


def test_files_moved_away_under_load_hold_each_call_once(site):
    key, moved, done = site.new_key(), site.scratch / unique("moved"), threading.Event()
    moved.mkdir()

    def move_files():
        # A file that is moved before its first sync ends is written again under the same name. The pause then grows,
        # or on a slow disk no write would ever end.
        pause = 0.002
        while not done.wait(pause):
            for segment in segments(site):
                if segment.stat().st_size > 0:
                    pause = pause * 2 if (moved / segment.name).exists() else 0.002
                    segment.rename(moved / segment.name)
    mover = threading.Thread(target=move_files)
    mover.start()
    served, deadline = 0, time.monotonic() + 120
    try:
        while len(list(moved.iterdir())) < 5:
            results = site.api.Batch(calls=[pb.Call(encrypt=pb.EncryptRequest(key=key))] * 500).results
            served += sum(result.code == 0 for result in results)
            assert served < 10 ** 6 and time.monotonic() < deadline
    finally:
        done.set()
        mover.join()
    stop(site)
    for segment in moved.iterdir():
        if segment.stat().st_size > 0:
            segment.rename(site.audit_dir / segment.name)
    assert verify(site)[0]["ended"]
    listed = site.kmsctl_json("audit", "list-usage", site.audit_dir, "--key", key, "--code", "OK")
    assert len(listed["records"]) == served


def test_calls_are_refused_with_the_cause_until_a_file_can_be_made_again(site):
    key = site.new_key()
    shutil.rmtree(site.audit_dir)
    site.audit_dir.touch()
    site.api.Encrypt(key=key)
    wait_until(lambda: site.metrics()["keymill_audit_failing"], "the write to fail")
    with refused("UNAVAILABLE", "cannot write to the audit folder"):
        site.api.Hash()
    site.audit_dir.unlink()
    wait_until(lambda: not site.metrics()["keymill_audit_failing"], "the log to recover without a call")
    assert calls_in(segments(site), key) == 1


def test_sighup_begins_a_new_file_and_the_chain_goes_on(site):
    site.send_signal("coordinator-1", signal.SIGHUP)
    wait_until(lambda: len(segments(site)) == 2, "a second segment")
    first, second = segments(site)
    record_calls(site, 3)
    stop(site)
    assert (calls_in([first]), calls_in([second])) == (1, 3)
    assert verify(site)[0]["records"] == 4
