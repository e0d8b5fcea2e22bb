"""With --front-threads, every client port is served by several threads, under limits that they share."""

import contextlib
import os
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import BIN, alive, clean_env, free_port, wait_until
from harness.health import expect_state
from harness.http2 import Connection, connect
from harness.nng import RawClient, frame_of, port_of
from harness.processes import log_records, threads_of
from harness.rpc import pb
from harness.tls_node import tls_node
from harness.transit import Transit, b64, unb64

THREADS = 3
MIB = 1 << 20
OPTION = f"--coordinator-arg=--front-threads={THREADS}"


@pytest.fixture(scope="module")
def own(make_module_cluster):
    return make_module_cluster(OPTION, "--coordinator-arg=--vault-max-connections=12",
                               "--coordinator-arg=--grpc-max-buffered=32MiB", "--coordinator-arg=--worker-timeout=5m",
                               "--coordinator-arg=--grpc-stall-timeout=10m")


def front_threads(pid: int) -> list[dict[str, str]]:
    return sorted((each for each in threads_of(pid) if each["Name"].startswith("km-front-")), key=lambda t: t["Name"])


def watched_sockets(pid: int) -> list[int]:
    """How many descriptors each of the process's event loops watches."""
    counts = []
    for link in sorted(Path(f"/proc/{pid}/fd").iterdir()):
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(link) == "anon_inode:[eventpoll]":
                counts.append(Path(f"/proc/{pid}/fdinfo/{link.name}").read_text().count("tfd:"))
    return counts


def is_closed(link: socket.socket) -> bool:
    link.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        return link.recv(1) == b""
    return False


@pytest.mark.parametrize("launcher, options, threads", [
    (["taskset", "--cpu-list", min(os.sched_getaffinity(0))], [], 1),
    ([], ["--front-threads=1"], 1),
    ([], ["--front-threads=5"], 5),
])
def test_one_thread_is_the_main_thread_and_suits_one_cpu(spawn, short_tmp, launcher, options, threads):
    coordinator = spawn(*launcher, BIN / "keymill-coordinator", "--worker-listen", f"ipc://{short_tmp}/workers.sock",
                        "--listen", f"ipc://{short_tmp}/clients.sock", *options,
                        env={**clean_env(), "KEYMILL_DATABASE_URL": f"postgresql://127.0.0.1:{free_port()}/none"})
    coordinator.wait_ready(lambda: "front_threads" in coordinator.log().rpartition("\n")[0])
    started, = (line for line in log_records(coordinator.log()) if "front_threads" in line)
    assert started["front_threads"] == str(threads)
    wait_until(lambda: len(front_threads(coordinator.pid)) == (threads if threads > 1 else 0), "the threads' names")


@pytest.mark.parametrize("front", ["nng", "grpc", "vault"])
def test_the_connections_of_each_port_are_spread_evenly(cluster, front):
    with tls_node(cluster, f"--front-threads={THREADS}") as node, contextlib.ExitStack() as stack:
        for _ in range(20 * THREADS):
            stack.enter_context(connect(f"127.0.0.1:{node.ports[front]}"))
        wait_until(lambda: sum(count >= 20 for count in watched_sockets(node.coordinator.pid)) == THREADS,
                   "each thread to have its share")


def test_all_fronts_answer_rightly_side_by_side_while_keys_and_tokens_change(own):
    key = own.new_key()
    transit = Transit(own.env["VAULT_ADDR"], own.token)

    def over_transit(data: bytes) -> bytes:
        items = transit.post(f"encrypt/{key}", batch_input=[{"plaintext": b64(data[:50])}] * 600)["batch_results"]
        opened = transit.post(f"decrypt/{key}", batch_input=[{"ciphertext": item["ciphertext"]} for item in items])
        assert {unb64(item["plaintext"]) for item in opened["batch_results"]} == {data[:50]}
        return transit.decrypt(key, transit.encrypt(key, data))

    def over_grpc(data: bytes) -> bytes:
        client = own.grpc(own.new_token(["encrypt", "decrypt"]))
        return client.Decrypt(key=key, ciphertext=client.Encrypt(key=key, plaintext=data).ciphertext).plaintext

    def over_libkeymill(data: bytes) -> bytes:
        ciphertext = own.kmsctl("encrypt", key, stdin=data)
        own.kmsctl("key", "rotate", key)
        return own.kmsctl("decrypt", key, stdin=ciphertext)

    ways = (over_transit, over_grpc, over_libkeymill)
    work = [(way, os.urandom(size)) for size in (1, 70_000, 64, MIB) for way in ways]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda job: job[0](job[1]) == job[1], work)) == [True] * len(work)


def test_every_front_reports_the_coordinators_state(own):
    expect_state(own, "ready")
    assert Transit(own.env["VAULT_ADDR"]).call("GET", "/sys/health").json["cluster_id"] == own.status()["cluster_id"]


def test_calls_of_clients_that_have_left_are_cancelled_across_threads(own):
    def cancelled() -> float:
        return sum(value for series, value in own.metrics().items()
                   if series.startswith("keymill_calls_total") and "cancelled" in series.lower())

    before = cancelled()
    calls = [pb.Call(id=i, timeout_ms=300_000, hash=pb.HashRequest(input=bytes(100_000))) for i in range(20)]
    with own.frozen("worker-1"):
        for _ in range(THREADS):
            with RawClient(port_of(own)) as client:
                client.send(frame_of(own.token, *calls))
                assert not client.ask(pb.RequestFrame(protocol=1, ping=True).SerializeToString()).results
        # The worker's window holds a few, which it will run when it wakes.
        wait_until(lambda: cancelled() >= before + 2 * len(calls), "the queued calls to be cancelled")


def test_the_limit_on_connections_is_the_coordinators_and_the_longest_idle_goes(own):
    def answered(link: socket.socket) -> socket.socket:
        link.sendall(b"HEAD /v1/sys/init HTTP/1.1\r\n\r\n")
        assert link.recv(4096).startswith(b"HTTP/1.1")
        return link

    with contextlib.ExitStack() as stack:
        links = [answered(stack.enter_context(connect(own.front("vault", 1)))) for _ in range(24)]
        wait_until(lambda: sum(map(is_closed, links)) == 12, "all but 12 to be closed")
        # A thread notes that a connection is idle just after it has answered, so neighbours may swap places.
        assert is_closed(links[0]) and not is_closed(links[-1])


def test_memory_that_one_thread_holds_is_taken_back_for_a_client_of_another(own):
    def begin_message(connection: Connection, size: int) -> None:
        most_of_it = struct.pack(">BI", 0, size + 1) + bytes(size)
        assert connection.send(connection.open("/keymill.v1.KeymillService/Hash"), most_of_it) == len(most_of_it)

    address = own.address("KEYMILL_GRPC_ADDR")
    with Connection(address) as greedy, Connection(address) as modest:
        # That is 30 of the 32 MiB. A connection may have only two large messages under way.
        for size in [7 * MIB + MIB // 2] * 2 + [60 << 10] * 254:
            begin_message(greedy, size)
        greedy.round_trip()
        assert not greedy.replies[1].ended

        begin_message(modest, 4 * MIB)
        assert greedy.reply(1).outcome[0] == pb.CODE_RESOURCE_EXHAUSTED
        modest.round_trip()
        assert not modest.replies[1].ended


def test_a_drain_waits_for_the_calls_of_every_thread(make_cluster):
    cluster = make_cluster(OPTION, "--coordinator-arg=--worker-timeout=5m", "--coordinator-arg=--drain-timeout=5m")
    pid, ping = cluster.pid("coordinator-1"), pb.RequestFrame(protocol=1, ping=True).SerializeToString()
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(RawClient(port_of(cluster))) for _ in range(THREADS)]
        with cluster.frozen("worker-1"):
            for client in clients:
                client.send(frame_of(cluster.token, pb.Call(id=1, timeout_ms=120_000, hash=pb.HashRequest())))
                client.ask(ping)
            wait_until(lambda: cluster.metrics()["keymill_calls_in_flight"] == THREADS, "the calls to be taken")
            os.kill(pid, signal.SIGTERM)
            assert all(pb.ReplyFrame.FromString(client.receive()).draining for client in clients)
        assert [client.results(1)[0].code for client in clients] == [0] * THREADS
        wait_until(lambda: not alive(pid), "the coordinator to end")
    assert '"stopped"' in cluster.log("coordinator-1")
