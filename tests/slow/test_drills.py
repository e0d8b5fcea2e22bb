"""kill -9 at random moments of rotations, root key changes and restores. Nothing that was acknowledged is lost."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import threading
import time

import grpc
import pytest

from harness import BIN, run, wait_until
from harness.recovery import empty_database, root_key_id, wrapping_keys

KEYS = 250


@pytest.fixture
def dice() -> random.Random:
    seed = int(os.environ.get("KEYMILL_TEST_SEED", 1))
    print(f"KEYMILL_TEST_SEED={seed}")
    return random.Random(seed)


@pytest.fixture(scope="module")
def site(make_module_cluster):
    cluster = make_module_cluster()
    cluster.root = ["--root-key", cluster.dir / "root.key"]
    api = cluster.grpc()
    names = [api.CreateKey(key=f"key-{i}").key.name for i in range(KEYS)]
    cluster.sealed = [(name, api.Encrypt(key=name, plaintext=name.encode()).ciphertext) for name in names]
    return cluster


def assert_nothing_lost(site) -> None:
    site.up()
    site.kmsctl("doctor", *site.root)
    api = site.grpc()
    for name, ciphertext in site.sealed:
        assert api.Decrypt(key=name, ciphertext=ciphertext).plaintext == name.encode()


def killed_after(seconds: float, site, *words: object, **env: str) -> bool:
    """Whether the kill came before kmsctl's end."""
    command = [BIN / "kmsctl", *map(str, words)]
    with subprocess.Popen(command, env={**site.env, **env}, stderr=subprocess.PIPE) as process:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(seconds)
        process.kill()
        assert process.wait() in (0, -signal.SIGKILL), process.stderr.read()
    return process.returncode != 0


def duration_of(site, *words: object, **env: str) -> float:
    started = time.monotonic()
    site.kmsctl(*words, **env)
    return time.monotonic() - started


def ask(database_url: str, query: str) -> str:
    return run("psql", "-XAtq", database_url, "-c", query).stdout.decode().strip()


def clusters_and_versions(database_url: str) -> str:
    if not ask(database_url, "SELECT to_regclass('head')"):  # The tables are not made yet.
        return "0|0"
    # The lock waits for the server to finish with a dead client's transaction.
    return ask(database_url, "BEGIN; LOCK head; SELECT (SELECT count(*) FROM cluster), count(*) FROM key_versions")


@contextlib.contextmanager
def restore_held_midway(site, backup, database_url: str):
    """Gives a restore that has written the cluster, its keys and their versions, and waits to write the audit log."""
    env = {**site.env, "KEYMILL_DATABASE_URL": database_url}
    # A restore that fails leaves empty tables, one of which can then be locked.
    site.kmsctl_fails("restore", "--in", "-", *site.root, stdin=backup.read_bytes()[:-40],
                      KEYMILL_DATABASE_URL=database_url)
    written = ("SELECT count(*) = 3 FROM pg_locks waiting JOIN pg_locks held USING (pid)"
               " WHERE NOT waiting.granted AND waiting.relation = 'audit_records'::regclass"
               " AND held.mode = 'RowExclusiveLock' AND held.relation::regclass::text"
               " IN ('cluster', 'keys', 'key_versions')")
    with subprocess.Popen(["psql", "-XAtq", database_url], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as holder:
        print("BEGIN; LOCK audit_records IN SHARE MODE; SELECT 'held';", file=holder.stdin, flush=True)
        assert holder.stdout.readline() == "held\n"
        with subprocess.Popen([BIN / "kmsctl", "restore", "--in", backup, *site.root], env=env) as restore:
            try:
                wait_until(lambda: ask(database_url, written) == "t", "the restore to reach the audit log")
                yield restore
            finally:
                restore.kill()


def test_killing_servers_during_rotations(site, dice):
    def rotate_until_it_fails(api, name: str, begun: threading.Event) -> None:
        with contextlib.suppress(grpc.RpcError):
            while not stop.is_set():
                version = api.RotateKey(key=name).key.primary_version
                acknowledged.append((name, version))
                begun.set()
                site.sealed.append((name, api.Encrypt(key=name, plaintext=name.encode()).ciphertext))
    acknowledged: list[tuple[str, int]] = []
    everything = ["postgres", "coordinator-1", "worker-1"]
    for turn in range(12):
        begun, stop = threading.Event(), threading.Event()
        rotator = threading.Thread(target=rotate_until_it_fails, args=(site.grpc(), f"key-{turn}", begun))
        rotator.start()
        assert begun.wait(60)
        time.sleep(dice.uniform(0, 0.1))
        for name in everything if turn % 2 else [everything[turn // 2 % 3]]:
            os.killpg(site.pid(name), signal.SIGKILL)
        stop.set()
        site.up()
        rotator.join()
    assert len(set(acknowledged)) == len(acknowledged), "a version number was given twice"
    api = site.grpc()
    stored = {(name, row.number) for name in dict(acknowledged) for row in api.DescribeKey(key=name).key.versions}
    assert set(acknowledged) <= stored
    assert_nothing_lost(site)


def test_killing_root_key_changes(site, dice):
    site.down()
    site.up("--database-only")
    step, whole = duration_of(site, "root-key", "list"), duration_of(site, "root-key", "rewrap", *site.root)
    interrupted = 0
    for _ in range(8):
        old, new = root_key_id(site.dir / "root.key"), site.scratch / "new.key"
        killed_after(dice.uniform(0, 2 * step), site, "root-key", "add", new, *site.root)
        site.kmsctl("root-key", "add", new, *site.root)
        shutil.move(new, site.dir / "root.key")
        retire = ["root-key", "retire", old, "--yes", "--force", *site.root]
        killed_after(dice.uniform(0, 2 * step), site, *retire)
        if old in site.kmsctl("root-key", "list").decode():
            site.kmsctl(*retire)
        for _ in range(2):
            interrupted += killed_after(dice.uniform(0, min(whole, 1)), site, "root-key", "rewrap", *site.root)
        site.kmsctl("doctor", *site.root)
    assert interrupted > 0
    assert_nothing_lost(site)
    site.kmsctl("root-key", "rewrap", *site.root)
    assert len(wrapping_keys(site)) == 1
    assert_nothing_lost(site)


def test_killing_backups_and_restores(site, dice, tmp_path):
    backup = tmp_path / "backup"
    whole = duration_of(site, "backup", "--out", backup, *site.root)
    for _ in range(8):
        killed_after(dice.uniform(0, whole), site, "backup", "--out", backup, "--yes", *site.root)
        site.kmsctl("backup", "verify", "--in", backup, *site.root)

    restore = ["restore", "--in", backup, *site.root]
    whole = duration_of(site, *restore, KEYMILL_DATABASE_URL=empty_database(site))
    versions = site.psql("SELECT count(*) FROM key_versions")
    target = empty_database(site)
    with restore_held_midway(site, backup, target) as process:
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert clusters_and_versions(target) == "0|0"
    site.kmsctl(*restore, KEYMILL_DATABASE_URL=target)
    assert clusters_and_versions(target) == f"1|{versions}"

    target = None
    for _ in range(12):
        target = target or empty_database(site)
        killed = killed_after(dice.uniform(0, 1.2 * whole), site, *restore, KEYMILL_DATABASE_URL=target)
        counts = clusters_and_versions(target)
        assert counts == f"1|{versions}" or (killed and counts == "0|0")
        target = target if counts == "0|0" else None

    site.down()
    shutil.rmtree(site.dir / "postgres")
    site.up("--database-only")
    own_database = site.env["KEYMILL_DATABASE_URL"]
    with restore_held_midway(site, backup, own_database) as process:
        os.killpg(site.pid("postgres"), signal.SIGKILL)
        assert process.wait(60) == 1
    site.up("--database-only")
    assert clusters_and_versions(own_database) == "0|0"
    site.kmsctl(*restore)
    assert_nothing_lost(site)
