"""Servers of release 1.0.0 are replaced one at a time, while clients of both releases use and change keys."""

import concurrent.futures
import json
import os
import signal
import threading
from pathlib import Path
from unittest.mock import patch

import pytest

from harness import BIN, clean_env, free_port, unique, wait_until
from harness.fault_load import FaultLoad
from harness.samples import check_samples, encrypt_sample_file, store_samples


class Servers:
    """Two coordinators and two workers, each from either release. Only the coordinators migrate the database."""

    def __init__(self, cluster, spawn, programs: Path) -> None:
        self.cluster, self.spawn, self.running = cluster, spawn, {}
        self.urls = {f"coordinator-{number}": f"tcp://127.0.0.1:{free_port()}" for number in (1, 2)}
        self.root_key, token_file = cluster.scratch / "root.key", cluster.scratch / "admin.token"
        cluster.kmsctl("init", "--root-key", self.root_key, "--token-file", token_file)
        cluster.env.update(KEYMILL_ADDR=",".join(self.urls.values()), KEYMILL_TOKEN=token_file.read_text().strip())
        for name in *self.urls, "worker-1", "worker-2":
            self.start(name, programs)
        self.await_whole()

    def link(self, coordinator: str) -> str:
        return f"ipc://{self.cluster.scratch}/{coordinator}.sock"

    def start(self, name: str, programs: Path) -> None:
        if name in self.urls:
            self.running[name] = self.spawn(
                programs / "keymill-coordinator", "--listen", self.urls[name], "--worker-listen", self.link(name),
                env={**clean_env(), "KEYMILL_DATABASE_URL": self.cluster.env["KEYMILL_DATABASE_URL"]})
        else:
            self.running[name] = self.spawn(programs / "keymill-worker", "--root-key", self.root_key,
                                            "--coordinator", ",".join(map(self.link, self.urls)))

    def sees_all(self, coordinator: str) -> bool:
        done = self.cluster.run(self.cluster.bin / "kmsctl", "cluster", "status", "--json", status=None,
                                KEYMILL_ADDR=self.urls[coordinator], KEYMILL_TIMEOUT="2s")
        if done.returncode != 0:
            return False
        status = json.loads(done.stdout)
        serving = [each["pid"] for each in status["coordinators"] if each["workers"] == 2]
        serving += [each["pid"] for each in status["workers"] if each["state"] == "ready"]
        return set(serving) == {process.pid for process in self.running.values()}

    def await_whole(self) -> None:
        for name in self.urls:
            self.running[name].wait_ready(lambda: self.sees_all(name))

    def replace(self, name: str, programs: Path) -> None:
        assert self.running[name].stop(timeout=60) == 0
        self.start(name, programs)
        self.await_whole()


class Operator:
    """Makes changes with one release's kmsctl, and checks their effect with the other's, until it is stopped."""

    def __init__(self, cluster, writer: Path, reader: Path) -> None:
        self.cluster, self.writer, self.reader = cluster, writer / "kmsctl", reader / "kmsctl"
        self.ciphertexts: list[tuple[str, bytes, bytes]] = []
        self.stopping = threading.Event()
        self.outcome = concurrent.futures.ThreadPoolExecutor(1).submit(self.work)

    def write(self, *args: object, **options) -> bytes:
        return self.cluster.run(self.writer, *args, **options).stdout

    def read(self, *args: object, **options) -> bytes:
        return self.cluster.run(self.reader, *args, **options).stdout

    def work(self) -> None:
        while not self.stopping.is_set():
            key, plaintext = unique(), os.urandom(40)
            self.write("key", "create", key)
            self.write("key", "rotate", key)
            token = self.write("token", "create", "--policy", "admin").decode().strip()
            ciphertext = self.write("encrypt", key, stdin=plaintext, KEYMILL_TOKEN=token)
            assert ciphertext.startswith(b"vault:v2:")
            assert self.read("decrypt", key, stdin=ciphertext, KEYMILL_TOKEN=token) == plaintext
            self.write("key", "update", key, "--min-decryption-version", 2)
            described = json.loads(self.read("key", "describe", key, "--json"))["key"]
            assert (described["latest_version"], described["min_decryption_version"]) == (2, 2)
            self.ciphertexts.append((key, ciphertext, plaintext))

    def await_rounds(self, wanted: int) -> None:
        wait_until(lambda: self.outcome.done() or len(self.ciphertexts) >= wanted, "the operator to go on")
        if self.outcome.done():
            self.outcome.result()

    def finish(self) -> None:
        self.stopping.set()
        self.outcome.result()
        for key, ciphertext, plaintext in self.ciphertexts:
            assert self.read("decrypt", key, stdin=ciphertext) == plaintext


# An "old" step restarts a server of release 1.0.0 on the migrated database, as after a crash or in a rollback.
@pytest.mark.parametrize("steps", [
    "coordinator-1:new coordinator-2:old worker-1:new coordinator-2:new worker-2:new",
    "worker-1:new worker-2:new coordinator-1:new coordinator-2:new coordinator-1:old worker-1:old",
], ids=["coordinator-first", "workers-first-and-partly-back"])
def test_no_call_fails_while_servers_are_replaced(make_cluster, spawn, release, request, steps):
    programs = {"old": release / "bin", "new": BIN}
    cluster = make_cluster(start=False)
    cluster.bin = programs["old"]
    cluster.up("--database-only")
    servers = Servers(cluster, spawn, programs["old"])
    # Release 1.0.0 acknowledges a rotation before its other coordinators know of it, so one stores all the samples.
    with patch.dict(cluster.env, KEYMILL_ADDR=servers.urls["coordinator-1"]):
        samples = store_samples(cluster), encrypt_sample_file(cluster)

    new_load = FaultLoad(lambda *command: spawn(*command, env=cluster.env))
    old_load = spawn(programs["old"] / "keymill-bench", "load", "--op", "aes-gcm-encrypt", "--rate", 300,
                     "--seconds", 300, "--json", env=cluster.env)
    operators = [Operator(cluster, programs["old"], BIN), Operator(cluster, BIN, programs["old"])]
    for operator in operators:
        request.addfinalizer(operator.stopping.set)

    for step in steps.split():
        name, which = step.split(":")
        servers.replace(name, programs[which])
        # Beside an old coordinator each change takes a second, so few are waited for.
        rounds = [len(operator.ciphertexts) for operator in operators]
        new_load.advance(changes=4)
        for operator, done in zip(operators, rounds):
            operator.await_rounds(done + 1)

    assert old_load.poll() is None, old_load.log()
    old_load.send_signal(signal.SIGINT)
    old_load.wait(60)
    result = json.loads(old_load.log().splitlines()[-1])
    assert result["errors"] == 0 and result["ops"] > 0, old_load.log()
    new_load.finish()
    for operator in operators:
        operator.finish()
    cluster.bin = BIN
    check_samples(cluster, *samples)
    cluster.kmsctl("doctor", "--root-key", servers.root_key)
