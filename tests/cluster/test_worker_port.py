"""What a peer of the worker port can cost before it is admitted, on TLS and on a Unix socket."""

import contextlib
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import BIN, clean_env, free_port, resident_bytes, wait_until
from harness.processes import memory_bound
from harness.recovery import root_key_id
from harness.tls_node import TlsNode, tls_node
from harness.worker_port import WorkerPort, allow_many_descriptors, client_hello, flood, has_ended, link

MAX_PENDING, MAX_CLOSING, MAX_PENDING_SECONDS, MAX_CHAIN_BYTES = 512, 128, 15, 16 << 10
OTHER_HOST = "127.0.0.2"


@pytest.fixture
def node(cluster, short_tmp):
    allow_many_descriptors()
    with tls_node(cluster, "--worker-listen", f"ipc://{short_tmp}/workers.sock", "--worker-timeout=5m") as started:
        yield started


@pytest.fixture(params=["tls", "ipc"])
def port(request, node, short_tmp) -> WorkerPort:
    where = node.ports["worker"] if request.param == "tls" else short_tmp / "workers.sock"
    return WorkerPort(where, node.pki, OTHER_HOST)


def hello(node: TlsNode, **fields):
    """It names the right root key, so it is welcomed."""
    root = bytes.fromhex(root_key_id(node.cluster.dir / "root.key"))
    return link.Hello(protocol=1, id="stranger", backend="software", root_key_ids=[root], **fields)


def wait_for_log(node: TlsNode, words: str) -> None:
    node.coordinator.wait_ready(lambda: words in node.coordinator.log())


def send_until_ended(port: WorkerPort, data: bytes) -> None:
    with port.greet() as peer, contextlib.suppress(OSError):
        peer.sendall(data)
        wait_until(lambda: has_ended(peer), "the connection to end")


def check_that_workers_serve_and_join(node: TlsNode, port: WorkerPort) -> None:
    """A worker's reply may be larger than all that a pending peer can send."""
    key = node.cluster.new_key()
    assert len(node.run("encrypt", key, stdin=bytes(256 << 10)).stdout) > 256 << 10
    node.start_worker(url=f"ipc://{port.where}" if port.is_ipc else "")
    node.coordinator.wait_ready(lambda: node.coordinator.log().count('"worker joined"') >= 2)
    node.worker.kill()
    wait_for_log(node, "worker left")
    assert len(node.run("encrypt", key, stdin=bytes(256 << 10)).stdout) > 256 << 10


def padded_certificate(node: TlsNode, role: str, chain_bytes: int) -> str:
    """A new certificate, followed by as many copies of it as fit into a chain of about that size."""
    name = f"{role}-{chain_bytes}"
    node.pki.issue(role, name)
    path = node.dir / f"{name}.crt"
    pem = path.read_text()
    path.write_text(pem * (chain_bytes * 4 // 3 // len(pem)))
    return name


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_silent_connections_take_few_descriptors_and_keep_no_worker_out(node, port):
    def descriptors() -> int:
        return len(os.listdir(f"/proc/{node.coordinator.pid}/fd"))
    before = descriptors()
    with contextlib.ExitStack() as stack:
        for _ in range(3 * MAX_PENDING):
            stack.enter_context(port.connect())
        wait_for_log(node, "the port is full")
        assert descriptors() < before + MAX_PENDING + 2 * MAX_CLOSING
        stack.enter_context(flood(port.connect, held=MAX_PENDING))
        check_that_workers_serve_and_join(node, port)
    assert resident_bytes(node.coordinator.pid, peak=True) < memory_bound(128)


def test_a_welcomed_peer_is_not_the_one_that_makes_room(node, port):
    began = time.monotonic()
    with contextlib.ExitStack() as stack:
        welcomed = stack.enter_context(port.greet(port.message(hello=hello(node))))
        assert welcomed.recv(1)
        silent = [stack.enter_context(port.connect()) for _ in range(MAX_PENDING + 20)]
        wait_until(lambda: has_ended(silent[0]), "the oldest silent connection to end")
        # It has ten seconds to answer the Welcome.
        assert not has_ended(welcomed) or time.monotonic() - began > 9


def test_unfinished_frames_take_no_memory(node, port):
    unfinished = port.head(8 << 20) + bytes((8 << 20) - 1)
    with flood(lambda: port.greet(unfinished), held=40) as attempts:
        wait_until(lambda: attempts() > 40, "the flood")
    wait_for_log(node, "too many bytes")
    assert resident_bytes(node.coordinator.pid, peak=True) < memory_bound(64)


def test_whole_messages_count_toward_the_limits_on_bytes_and_messages(node, port):
    greeting = port.message(hello=hello(node))
    send_until_ended(port, greeting + port.message(health=link.Health(fault="x" * 40000)) * 2)
    wait_for_log(node, "too many bytes")
    send_until_ended(port, greeting + port.message(health=link.Health()) * 128)
    wait_for_log(node, "too many messages")
    assert "xxxx" not in node.coordinator.log()


def test_a_hello_that_would_decode_to_megabytes_is_refused(node):
    port = WorkerPort(node.ports["worker"], node.pki, OTHER_HOST)
    send_until_ended(port, port.message(hello=hello(node, windows=[link.Window()] * 25000)))
    wait_for_log(node, "not a well-formed")


def test_a_long_certificate_chain_is_refused_although_it_is_valid(node):
    def with_chain(size: int) -> WorkerPort:
        return WorkerPort(node.ports["worker"], node.pki, OTHER_HOST, padded_certificate(node, "worker", size))
    with_chain(MAX_CHAIN_BYTES // 2).greet().close()
    with pytest.raises(OSError):
        with_chain(2 * MAX_CHAIN_BYTES).greet()


def test_a_flood_of_client_hellos_keeps_no_worker_out(node):
    port, first_bytes = WorkerPort(node.ports["worker"], node.pki, OTHER_HOST), client_hello()
    with flood(lambda: port.connect(first_bytes), held=2 * MAX_PENDING) as attempts:
        wait_until(lambda: attempts() > 4 * MAX_PENDING, "the flood")
        check_that_workers_serve_and_join(node, port)
    assert resident_bytes(node.coordinator.pid, peak=True) < memory_bound(128)


def test_handshakes_are_refused_before_they_take_half_of_a_core(node):
    costly = padded_certificate(node, "client", MAX_CHAIN_BYTES - 1024)
    port = WorkerPort(node.ports["worker"], node.pki, OTHER_HOST, costly)
    began, cpu_before = time.monotonic(), cpu_seconds(node.coordinator.pid)

    def were_refused() -> bool:
        return "share of the CPU" in node.coordinator.log()
    with flood(port.greet, held=0), flood(port.greet, held=0):
        # On a busy machine the coordinator may never get as much CPU time as handshakes are allowed.
        wait_until(lambda: were_refused() or time.monotonic() - began > 5, "a refusal")
        if cpu_seconds(node.coordinator.pid) - cpu_before > (time.monotonic() - began) / 2:
            wait_until(were_refused, "the log line", timeout=10)
        check_that_workers_serve_and_join(node, port)


def test_three_hundred_peers_that_start_at_once_and_retry_as_workers_do_are_all_welcomed(node):
    port, count = WorkerPort(node.ports["worker"], node.pki), 300
    greeting, start = port.message(hello=hello(node)), threading.Barrier(count)

    def is_welcomed() -> bool:
        with contextlib.suppress(OSError), port.greet(greeting) as peer, peer.makefile("rb") as stream:
            if prefix := stream.read(8):
                return link.ToWorker.FromString(stream.read(int.from_bytes(prefix, "big"))[4:]).HasField("welcome")
        return False

    def join(_: int) -> bool:
        start.wait()
        return wait_until(is_welcomed, "a Welcome", timeout=120)
    with ThreadPoolExecutor(count) as threads:
        assert all(threads.map(join, range(count)))


def test_a_peer_stays_pending_for_fifteen_seconds_at_most_and_a_worker_stays_for_good(node, short_tmp):
    node.start_worker(url=f"ipc://{short_tmp}/workers.sock")
    node.coordinator.wait_ready(lambda: node.coordinator.log().count('"worker joined"') >= 2)

    # Without a database it answers no Hello, so none of the deadlines of single steps applies.
    number, path = free_port(), short_tmp / "waiting.sock"
    waiting = node.start("keymill-coordinator", "--worker-listen", f"tls+tcp://127.0.0.1:{number},ipc://{path}",
                         "--worker-timeout=5m", *node.pki.coordinator_options(),
                         env={**clean_env(), "KEYMILL_DATABASE_URL": f"postgresql://127.0.0.1:{free_port()}/none"})
    waiting.wait_ready(lambda: '"started"' in waiting.log())
    began = time.monotonic()
    with contextlib.ExitStack() as stack:
        ports = [WorkerPort(where, node.pki) for where in (number, path)]
        peers = [stack.enter_context(port.greet(port.message(hello=hello(node)))) for port in ports]
        for peer in peers:
            wait_until(lambda: has_ended(peer), "the connection to end")  # noqa: B023
            assert time.monotonic() - began >= MAX_PENDING_SECONDS
    waiting.wait_ready(lambda: "took too long" in waiting.log())
    node.coordinator.stop()
    assert "took too long" not in node.coordinator.log()


def test_plain_tcp_is_refused_even_on_loopback(cluster):
    done = cluster.run(BIN / "keymill-coordinator", "--worker-listen", f"tcp://127.0.0.1:{free_port()}", status=1)
    assert b"would let any local user in" in done.stderr
