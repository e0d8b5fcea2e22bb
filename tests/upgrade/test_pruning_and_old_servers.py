"""Release 1.0.0 would call a pruned audit log damaged."""

import signal

from harness import BIN


def test_the_log_is_pruned_only_once_the_old_coordinators_are_gone(make_cluster, release, tmp_path):
    cluster = make_cluster(start=False, coordinators=2)
    cluster.bin = release / "bin"
    cluster.up()
    cluster.new_key()
    cluster.kill("coordinator-1", signal.SIGTERM)
    cluster.bin = BIN
    cluster.up()
    cluster.kmsctl("audit", "list", KEYMILL_ADDR=cluster.address(coordinator=2))
    assert "release 1.0.0" in cluster.kmsctl_fails("audit", "list", "--follow",
                                                   KEYMILL_ADDR=cluster.address(coordinator=2))

    cluster.use_only_first_coordinator()
    message = cluster.kmsctl_fails("audit", "archive", "--before", "2999-01-01", "--out", tmp_path / "a",
                                   "--prune", "--yes")
    assert "cannot take a pruned audit log" in message
    cluster.kill("coordinator-2", signal.SIGTERM)
    assert cluster.kmsctl_json("audit", "prune", tmp_path / "a", "--yes")["pruned_records"] > 0
    cluster.run(release / "bin" / "kmsctl", "audit", "verify")

    old = cluster.run(release / "bin" / "keymill-coordinator", f"--worker-listen=ipc://{cluster.scratch}/w", status=1)
    assert b"upgrade Keymill" in old.stderr
