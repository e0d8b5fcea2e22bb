"""No server is stopped by SIGHUP or by its log's reader, and each ends on time, also as a container's first process."""

import contextlib
import os
import signal
import socket
import subprocess
from pathlib import Path

import grpc
import pytest

from harness import BIN, alive, clean_env, free_port, unique, wait_until
from harness.kms_plugin import KmsClient

CPUS = sorted(os.sched_getaffinity(0))[:2]


class Node:
    """One more coordinator for a cluster's database, a supervisor with two workers, and a KMS plugin."""

    def __init__(self, cluster, folder: Path, stack: contextlib.ExitStack, log_fd: int) -> None:
        self.cluster, self.name, self.url = cluster, unique("node"), f"tcp://127.0.0.1:{free_port()}"
        self.plugin, link = KmsClient(folder / "kms.sock"), f"ipc://{folder}/workers.sock"

        def start(program: str, *args: object, **env: str) -> subprocess.Popen:
            process = subprocess.Popen([BIN / program, *map(str, args)], env={**clean_env(), **env}, stderr=log_fd)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process
        self.servers = [
            start("keymill-kms-plugin", "--key", cluster.new_key(), "--socket", self.plugin.socket, "--addr", self.url,
                  "--timeout", "30s", KEYMILL_TOKEN=cluster.token),
            start("keymill-worker", "--coordinator", link, "--root-key", cluster.dir / "root.key", "--node", self.name,
                  "--cpus", ",".join(map(str, CPUS))),
            start("keymill-coordinator", "--listen", self.url, "--worker-listen", link,
                  KEYMILL_DATABASE_URL=cluster.env["KEYMILL_DATABASE_URL"])]
        self.await_workers()

    def await_workers(self, without: int = 0) -> set[int]:
        def pids() -> set[int]:
            assert [server.poll() for server in self.servers] == [None] * 3
            found = {each["pid"] for each in self.cluster.status()["workers"] if each["node"] == self.name} - {without}
            return found if len(found) == len(CPUS) else set()
        return wait_until(pids, "a worker on each core")

    def check_serves(self) -> None:
        def wrapped():
            with contextlib.suppress(grpc.RpcError):
                return self.plugin.encrypt(b"seed")
        reply = wait_until(wrapped, "the plugin to serve")
        assert self.plugin.decrypt(reply.ciphertext, reply.key_id) == b"seed"

    def stop(self) -> None:
        for server in self.servers:
            server.terminate()
            assert server.wait(60) == 0


@pytest.fixture(scope="module")
def database(make_module_cluster):
    return make_module_cluster()


@pytest.fixture
def start_node(database, short_tmp):
    with contextlib.ExitStack() as stack:
        yield lambda log_fd: Node(database, short_tmp, stack, log_fd)


@pytest.fixture
def full_pipe():
    """Its reading end, as a file, and its writing end."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writing, b"\n" * 4096)
    os.set_blocking(writing, True)
    with open(reading, "rb", buffering=0) as reader:
        yield reader, writing
    os.close(writing)


@pytest.mark.parametrize("reader_is", ["stalled", "gone"])
def test_servers_start_serve_and_stop_whatever_the_log_reader_does(start_node, full_pipe, reader_is):
    reader, log_fd = full_pipe
    if reader_is == "gone":
        reader.close()
    node = start_node(log_fd)
    node.check_serves()
    victim = min(node.await_workers())
    os.kill(victim, signal.SIGKILL)
    node.await_workers(without=victim)
    node.check_serves()
    node.stop()


def test_lines_that_waited_are_written_when_the_reader_returns(start_node, full_pipe):
    reader, log_fd = full_pipe
    node = start_node(log_fd)
    node.check_serves()
    os.set_blocking(reader.fileno(), False)
    log = bytearray()

    def has_every_first_line() -> bool:
        log.extend(reader.read() or b"")
        return all(message in log for message in (b'"started"', b'"worker started"', b'each core"', b'"serving"'))
    wait_until(has_every_first_line, "the lines that waited")
    node.stop()


def test_sighup_ends_no_server(start_node, tmp_path):
    with (tmp_path / "log").open("ab") as log:
        node = start_node(log.fileno())
    node.check_serves()
    workers = node.await_workers()
    for pid in *workers, *(server.pid for server in node.servers):
        os.kill(pid, signal.SIGHUP)
    wait_until(lambda: "reopening files" in (tmp_path / "log").read_text(), "the coordinator to take the signal")
    node.check_serves()
    assert node.await_workers() == workers and all(map(alive, workers))
    node.stop()
    assert (tmp_path / "log").read_text().endswith('"message":"stopped"}\n')


def start_as_process_1(spawn, *command: object, **options):
    """Returns the process that unshare waits in, and the id of its child as it is seen from here."""
    as_root = [] if os.geteuid() == 0 else ["--map-current-user"]
    outer = spawn("unshare", *as_root, "--pid", "--mount-proc", "--kill-child", *command, **options)
    children = Path(f"/proc/{outer.pid}/task/{outer.pid}/children")
    outer.wait_ready(children.read_text)
    return outer, int(children.read_text())


def test_a_coordinator_that_is_process_1_gives_up_a_close_that_hangs(database, spawn, short_tmp):
    link = f"ipc://{short_tmp}/workers.sock"
    outer, pid = start_as_process_1(
        spawn, BIN / "keymill-coordinator", "--worker-listen", link, "--listen", f"tcp://127.0.0.1:{free_port()}",
        "--audit-dir", short_tmp / "audit",
        env={**clean_env(), "KEYMILL_DATABASE_URL": database.env["KEYMILL_DATABASE_URL"]})
    spawn(BIN / "keymill-worker", "--coordinator", link, "--root-key", database.dir / "root.key")
    outer.wait_ready(lambda: "worker joined" in outer.log())
    os.kill(pid, signal.SIGHUP)
    first, = wait_until(lambda: [path for path in short_tmp.glob("audit/*") if path.stat().st_size], "a segment")

    # Opening a FIFO that nobody reads hangs, as on a disk that does not answer. The last record goes there.
    os.mkfifo(str(first).replace("-00000001.", "-00000002."))
    # A first write that is still under way is tried again under the same name, so that becomes a FIFO too.
    os.mkfifo(short_tmp / "fifo")
    (short_tmp / "fifo").rename(first)
    os.kill(pid, signal.SIGTERM)
    assert outer.wait(60) == 1
    assert "closing takes too long" in outer.log()


@pytest.mark.parametrize("command", ["key list --timeout 2m", "init --database-wait 1h", "backup --out backup.zst"])
def test_sigterm_ends_a_kmsctl_that_is_process_1(cluster, spawn, tmp_path, command):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        env = {**clean_env(), "KEYMILL_TOKEN": "any", "KEYMILL_ADDR": f"tcp://{address}",
               "KEYMILL_DATABASE_URL": f"postgresql://{address}/keymill?connect_timeout=120",
               "KEYMILL_ROOT_KEY": str(cluster.dir / "root.key")}
        outer, pid = start_as_process_1(spawn, BIN / "kmsctl", *command.split(), env=env, cwd=tmp_path)
        silent.settimeout(60)
        with silent.accept()[0]:
            os.kill(pid, signal.SIGTERM)
            assert outer.wait(60) == 128 + signal.SIGTERM
