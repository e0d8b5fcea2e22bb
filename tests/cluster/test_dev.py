"""kmsctl dev up and dev down."""

import os
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from harness import BIN, alive, clean_env, run, wait_until

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="concerns what happens under root")


@pytest.fixture(scope="module")
def dev(make_module_cluster):
    """In a folder that no socket address can hold, and started with another cluster's variables."""
    cluster = make_module_cluster(workers=2, start=False)
    cluster.dir = cluster.scratch / "it's a $long, \"odd\" path" / ("x" * 120)
    cluster.env.update(KEYMILL_LOG_LEVEL="nonsense", KEYMILL_ROLE="other", KEYMILL_NAMESPACE="other")
    cluster.up()
    return cluster


def pids(cluster) -> dict[str, int]:
    return {name: cluster.pid(name) for name in cluster.names()}


def test_the_contract(dev):
    status = dev.status()
    assert [row["pid"] for row in status["coordinators"]] == [dev.pid("coordinator-1")]
    cores = sorted(os.sched_getaffinity(0), reverse=True)
    assert {row["pid"]: (row["cpu"], row["backend"]) for row in status["workers"]} == {
        dev.pid(f"worker-{i + 1}"): (cores[i % len(cores)], "software") for i in range(2)}
    assert dev.env["VAULT_TOKEN"] == dev.token and dev.env["VAULT_ADDR"].startswith("http://127.0.0.1:")
    assert b"key_versions" in dev.run("pg_dump", dev.env["KEYMILL_DATABASE_URL"]).stdout
    for name in ("env", "root.key", "admin.token", "settings", "run"):
        assert (dev.dir / name).stat().st_mode & 0o077 == 0


def test_the_database_wants_its_password(dev):
    url = "postgresql://keymill:wrong@" + dev.env["KEYMILL_DATABASE_URL"].split("@")[1]
    assert b"authentication failed" in run("psql", url, "-c", "", status=2).stderr
    assert dev.psql("SELECT DISTINCT auth_method FROM pg_hba_file_rules") == "scram-sha-256"


def test_only_what_is_missing_starts(dev):
    before = pids(dev)
    dev.kill("worker-2")
    dev.kmsctl("dev", "up", "--dir", dev.dir)
    after = pids(dev)
    assert [name for name in before if before[name] != after[name]] == ["worker-2"]


def test_keys_and_ports_outlast_kill_9_and_reused_pids(dev, spawn):
    key = dev.new_key()
    ciphertext, env = dev.kmsctl("encrypt", key, stdin="kept"), (dev.dir / "env").read_text()
    for pid in pids(dev).values():
        os.killpg(pid, signal.SIGKILL)
    bystander = spawn("sleep", 600)
    for path in [*(dev.dir / "run").glob("worker-1.*"), dev.dir / "postgres" / "postmaster.pid"]:
        text = path.read_text()
        path.write_text(text.replace(text.split()[0], str(bystander.pid), 1))
    dev.up()
    assert dev.kmsctl("decrypt", key, stdin=ciphertext) == b"kept" and (dev.dir / "env").read_text() == env

    running = pids(dev)
    dev.send_signal("worker-2", signal.SIGSTOP)
    dev.down()
    assert not any(map(alive, running.values())) and dev.names() == [] and bystander.poll() is None
    dev.down()

    with socket.create_server(("127.0.0.1", int(dev.address().rsplit(":", 1)[1]))):
        dev.up()
    assert dev.kmsctl("decrypt", key, stdin=ciphertext) == b"kept" and (dev.dir / "env").read_text() != env


def test_a_drained_worker_comes_back(dev):
    def state() -> str:
        return next(row["state"] for row in dev.status()["workers"] if row["id"] == worker)
    worker = dev.status()["workers"][0]["id"]
    dev.kmsctl("cluster", "drain", "--worker", worker)
    wait_until(lambda: state() == "draining", "the drain")
    dev.kmsctl("cluster", "drain", "--worker", worker, "--undo")
    wait_until(lambda: state() == "ready", "the drain's end")


def test_the_counts_can_change(dev):
    key = dev.new_key()
    dev.up("--coordinators", 2, "--workers", 1)
    assert dev.names() == ["coordinator-1", "coordinator-2", "postgres", "worker-1"]
    for number in (1, 2):
        dev.kmsctl("encrypt", key, KEYMILL_ADDR=dev.address(coordinator=number))
    dev.up("--workers", 0)
    assert "worker" in dev.kmsctl_fails("encrypt", key)
    dev.up()


def test_a_revoked_admin_token_is_replaced(dev):
    revoked = dev.token
    dev.kmsctl("token", "revoke", "--self", "--yes")
    dev.up()
    assert dev.token != revoked and dev.new_key()


def test_failures_name_their_cause(dev):
    dev.kill("worker-1")
    assert "--no-such-option" in dev.kmsctl_fails("dev", "up", "--dir", dev.dir, "--worker-arg=--no-such-option")
    (dev.dir / "root.key").rename(dev.dir / "moved")
    assert "root key" in dev.kmsctl_fails("dev", "up", "--dir", dev.dir, "--worker-arg=")
    assert not (dev.dir / "root.key").exists()
    (dev.dir / "moved").rename(dev.dir / "root.key")
    dev.up()


def test_a_lost_database_is_not_replaced_by_an_empty_cluster(dev):
    key = dev.new_key()
    dev.down()
    (dev.dir / "postgres").rename(dev.dir / "moved")
    for _ in range(2):
        assert "kmsctl restore" in dev.kmsctl_fails("dev", "up", "--dir", dev.dir)
    dev.down()
    shutil.rmtree(dev.dir / "postgres")
    (dev.dir / "moved").rename(dev.dir / "postgres")
    dev.up()
    assert dev.kmsctl("encrypt", key).startswith(b"vault:v1:")


@as_root
def test_a_folder_that_postgres_cannot_reach_is_refused(short_tmp):
    closed = short_tmp / "closed"
    closed.mkdir(mode=0o700)
    assert b"cannot reach" in run(BIN / "kmsctl", "dev", "up", "--dir", closed / "dev", status=1).stderr
    assert closed.stat().st_mode & 0o777 == 0o700 and not list(closed.iterdir())


@as_root
def test_an_ordinary_user_can_run_one(short_tmp):
    for program in ("kmsctl", "keymill-coordinator", "keymill-worker"):
        shutil.copy(BIN / program, short_tmp)
    home = short_tmp / "home"
    home.mkdir(mode=0o700)
    shutil.chown(home, "nobody")

    def as_nobody(script: str) -> bytes:
        env = {**clean_env(), "PATH": f"{short_tmp}:/usr/bin:/bin"}
        return run("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "sh", "-ec", script, cwd=home,
                   env=env).stdout
    try:
        assert as_nobody("kmsctl dev up --dir d; . d/env; kmsctl key create a; "
                         "echo hi | kmsctl encrypt a | kmsctl decrypt a") == b"hi\n"
        assert b"another user" in run(BIN / "kmsctl", "dev", "down", "--dir", home / "d", status=1).stderr
    finally:
        as_nobody("kmsctl dev down --dir d")


def test_up_waits_for_the_workers_of_a_killed_coordinator(make_cluster):
    cluster = make_cluster("--coordinator-arg=--worker-timeout=5m", workers=2)
    wait_until(lambda: all(worker["id"].encode().hex() in cluster.psql("SELECT * FROM coordinators")
                           for worker in cluster.status()["workers"]), "the coordinator to publish its workers")
    cluster.send_signal("worker-2", signal.SIGSTOP)
    cluster.kill("coordinator-1")
    with ThreadPoolExecutor() as pool:
        up = pool.submit(cluster.up)
        early = wait([up], timeout=2).done
        cluster.send_signal("worker-2", signal.SIGCONT)
        up.result()
    assert not early and cluster.status()["coordinators"][0]["workers"] == 2
