"""kmsctl cluster-keys rotate beside the programs of release 1.0.0."""

import signal

from harness import BIN, clean_env, free_port, run, wait_until
from harness.rpc import pb, refused
from harness.samples import check_samples, encrypt_sample_file, store_samples


def test_old_coordinators_are_shut_out_and_old_workers_follow(make_cluster, release):
    cluster = make_cluster(start=False)
    cluster.bin = release / "bin"
    cluster.up()
    samples = store_samples(cluster), encrypt_sample_file(cluster)
    cluster.bin, root = BIN, ["--root-key", cluster.dir / "root.key"]
    rotate = ["cluster-keys", "rotate", *root, "--yes"]
    cluster.kmsctl("init", *root)
    assert "upgrade or stop it first" in cluster.kmsctl_fails(*rotate)

    def rotate_once_it_is_forgotten() -> None:
        wait_until(lambda: cluster.run(BIN / "kmsctl", *rotate, status=None).returncode == 0, "a rotation")

    # A frozen coordinator passes for one that has stopped.
    api, old_worker = cluster.grpc(), cluster.pid("worker-1")
    api.ListKeys()
    cluster.send_signal("coordinator-1", signal.SIGSTOP)
    try:
        rotate_once_it_is_forgotten()
        revision = cluster.psql("SELECT revision FROM head")
    finally:
        cluster.send_signal("coordinator-1", signal.SIGCONT)
    with refused("INTERNAL", "upgrade_this_program"):
        api.PutPolicy(policy=pb.Policy(name="late", rules=[pb.Rule(operations=["random"])]))
    assert cluster.psql("SELECT revision FROM head") == revision
    cluster.kill("coordinator-1")

    env = {**clean_env(), "KEYMILL_DATABASE_URL": cluster.env["KEYMILL_DATABASE_URL"]}
    for command in (["kmsctl", "admin-token", *root],
                    ["keymill-coordinator", "--listen", f"tcp://127.0.0.1:{free_port()}",
                     "--worker-listen", f"ipc://{cluster.scratch}/old.sock"]):
        assert b"upgrade Keymill" in run(release / "bin" / command[0], *command[1:], env=env, status=1).stderr

    cluster.up()
    rotate_once_it_is_forgotten()
    check_samples(cluster, *samples)
    assert [worker["pid"] for worker in cluster.status()["workers"]] == [old_worker]
    cluster.kmsctl("doctor", *root)
