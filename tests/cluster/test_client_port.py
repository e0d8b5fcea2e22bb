"""The client port serves any nng REQ socket, and bounds what slow, deaf or unknown peers can make it hold."""

import contextlib
import fcntl
import hashlib
import os
import select
import signal
import struct
import termios
import time
from typing import Callable, Iterator

import pytest

from harness import TEST_BIN, alive, free_port, resident_bytes, run, wait_until
from harness.nng import REQUEST_ID, RawClient, frame_of, message_of, port_of
from harness.processes import memory_bound
from harness.rpc import pb
from harness.tls_node import tls_node

MIB = 1 << 20
HASH = pb.Call(id=1, hash=pb.HashRequest())
GREEDY = pb.Call(generate_random=pb.GenerateRandomRequest(size_bytes=128 << 10))

# Anyone can send this. Each call gets an error that is many times its size.
EMPTY_CALLS = frame_of("", *[pb.Call()] * 10_000)


@pytest.fixture(scope="module", params=[1, 3], ids=["one thread", "three threads"])
def patient(make_module_cluster, request):
    options = [f"--front-threads={request.param}", "--client-max-buffered=64MiB", "--client-stall-timeout=10m"]
    return make_module_cluster(*(f"--coordinator-arg={option}" for option in options))


@contextlib.contextmanager
def dialling(cluster) -> Iterator[Callable[..., RawClient]]:
    with contextlib.ExitStack() as stack:
        def dial(trusted: bool = False) -> RawClient:
            client = stack.enter_context(RawClient(port_of(cluster)))
            if trusted:
                assert client.ask(frame_of(cluster.token, HASH)).results[0].code == 0
            return client
        yield dial


def begin_frame(client: RawClient, frame: bytes) -> None:
    """Sends all but the last byte, unless the server hangs up first."""
    with contextlib.suppress(ConnectionError):
        client.socket.sendall(message_of(frame)[:-1])


def was_dropped(client: RawClient) -> bool:
    poll = select.poll()
    poll.register(client.socket, select.POLLRDHUP)
    return bool(poll.poll(0))


def wait_for_backlog(client: RawClient) -> None:
    """Returns once the server has met a full socket, if it has more than a few MiB to send."""
    def unread() -> int:
        return struct.unpack("i", fcntl.ioctl(client.socket, termios.FIONREAD, bytes(4)))[0]

    def has_stopped_growing() -> bool:
        before = unread()
        time.sleep(0.2)
        return 0 < before == unread()
    wait_until(has_stopped_growing, "the socket to fill")


def test_an_ordinary_req_socket_gets_the_reply_to_each_of_its_requests(cluster, short_tmp):
    urls = [f"tcp://127.0.0.1:{free_port()}", f"ipc://{short_tmp}/clients.sock"]
    inputs = [os.urandom(size) for size in (3 * MIB, 0, 1, 100_000, 7, 64)]
    files = [short_tmp / str(index) for index in range(len(inputs))]
    for file, data in zip(files, inputs):
        file.write_bytes(frame_of(cluster.token, pb.Call(id=1, hash=pb.HashRequest(input=data))))
    with tls_node(cluster, "--listen", ",".join(urls)):
        assert (short_tmp / "clients.sock").stat().st_mode & 0o777 == 0o600
        for url in urls:
            run(TEST_BIN / "programs_nng_request", url, *files)
            replies = [pb.ReplyFrame.FromString(file.with_suffix(".reply").read_bytes()) for file in files]
            assert [reply.results[0].hash.digest for reply in replies] == [hashlib.sha256(x).digest() for x in inputs]


def test_frames_may_come_a_byte_at_a_time_or_many_in_one_write(patient):
    frame = frame_of(patient.token, HASH)
    message = message_of(frame)
    with dialling(patient) as dial:
        client = dial()
        for byte in message:
            client.socket.sendall(bytes([byte]))
        client.socket.sendall(message * 99)
        assert [result.code for result in client.results(100)] == [0] * 100


def test_replies_need_no_acknowledgement(patient):
    with dialling(patient) as dial:
        client = dial()
        client.send(frame_of(patient.token, *[GREEDY] * 80))
        assert [len(result.generate_random.random) for result in client.results(80)] == [128 << 10] * 80


def test_replies_that_meet_a_full_socket_go_on_when_it_is_read(patient):
    with dialling(patient) as dial:
        client = dial(trusted=True)
        for _ in range(30):
            client.send(EMPTY_CALLS)
        wait_for_backlog(client)
        assert len(client.results(300_000)) == 300_000


def test_a_mere_prefix_holds_no_memory_and_so_drops_no_one(patient):
    frame = frame_of(patient.token, pb.Call(id=1, hash=pb.HashRequest(input=bytes(100_000))))
    with dialling(patient) as dial:
        honest = dial(trusted=True)
        begin_frame(honest, frame)
        for _ in range(20):
            dial(trusted=True).socket.sendall(struct.pack(">Q", 8 * MIB) + REQUEST_ID)
        dial(trusted=True)
        honest.socket.sendall(frame[-1:])
        assert honest.results(1)[0].code == 0


def test_a_drain_waits_for_a_client_that_reads_slowly_but_not_for_a_stranger(make_cluster):
    cluster = make_cluster("--coordinator-arg=--drain-timeout=10m", "--coordinator-arg=--client-stall-timeout=10m")
    pid = cluster.pid("coordinator-1")
    with dialling(cluster) as dial:
        known, stranger = dial(trusted=True), dial()
        for client in (known, stranger):
            for _ in range(30):
                client.send(EMPTY_CALLS)
            wait_for_backlog(client)
        os.kill(pid, signal.SIGTERM)
        time.sleep(1)  # Longer than a drain takes when nothing holds it up.
        assert len(known.results(300_000)) == 300_000
        wait_until(lambda: not alive(pid), "the coordinator to end")


def test_strangers_unfinished_frames_take_bounded_memory_and_push_out_no_known_client(patient):
    large = frame_of(patient.token, pb.Call(id=1, hash=pb.HashRequest(input=bytes(4 * MIB))))
    with dialling(patient) as dial:
        known = dial(trusted=True)
        begin_frame(known, large)
        strangers = [dial() for _ in range(100)]
        for stranger in strangers:
            begin_frame(stranger, bytes(4 * MIB))
        # Their budget of 16 MiB holds four.
        wait_until(lambda: sum(not was_dropped(stranger) for stranger in strangers) <= 4, "strangers to be dropped")
        assert resident_bytes(patient.pid("coordinator-1"), peak=True) < memory_bound(200)

        known.socket.sendall(large[-1:])
        assert known.results(1)[0].code == 0
        assert len(patient.kmsctl("encrypt", patient.new_key(), stdin=bytes(2 * MIB))) > 2 * MIB


def test_known_clients_unfinished_frames_are_bounded_too(patient):
    with dialling(patient) as dial:
        clients = [dial(trusted=True) for _ in range(30)]
        for client in clients:
            begin_frame(client, bytes(6 * MIB))
        wait_until(lambda: sum(not was_dropped(client) for client in clients) <= 10, "the slowest to be dropped")
        assert was_dropped(clients[0]) and not all(map(was_dropped, clients))


def test_a_client_that_leaves_too_much_unread_is_dropped(patient):
    with dialling(patient) as dial:
        deaf, other = dial(trusted=True), dial(trusted=True)
        deaf.send(frame_of(patient.token, *[GREEDY] * 600))

        # The end of the stream waits behind the replies, but a write meets the reset.
        def write_fails() -> bool:
            try:
                deaf.send(frame_of(patient.token))
            except ConnectionError:
                return True
            return False
        wait_until(write_fails, "the client to be dropped")
        assert other.ask(frame_of(patient.token, HASH)).results[0].code == 0


def test_stalled_peers_are_timed_out_and_idle_ones_are_not(make_cluster):
    cluster = make_cluster("--coordinator-arg=--client-stall-timeout=3s")
    with dialling(cluster) as dial, RawClient(port_of(cluster), greeting=b"\0SP") as half_greeted:
        idle = [dial(), dial(trusted=True)]
        stalled = [half_greeted, dial(), dial(trusted=True), dial()]
        begin_frame(stalled[1], bytes(100))
        begin_frame(stalled[2], bytes(100))
        stalled[3].socket.sendall(b"\0")
        wait_until(lambda: all(map(was_dropped, stalled)), "the stalled peers to be dropped")
        assert [client.ask(frame_of(cluster.token, HASH)).results[0].code for client in idle] == [0, 0]


@pytest.mark.parametrize("threads", [1, 3])
def test_a_full_port_drops_strangers_first_and_then_tells_new_clients(make_cluster, threads):
    cluster = make_cluster("--coordinator-arg=--max-clients=2", f"--coordinator-arg=--front-threads={threads}")

    def admitted(client: RawClient) -> RawClient | None:
        # It may be turned away while the server has yet to see that an earlier client has left.
        with contextlib.suppress(ConnectionError, EOFError):
            return client if client.ask(frame_of(cluster.token, HASH)).results[0].code == 0 else None

    with dialling(cluster) as dial:
        strangers = [dial(), dial()]
        with contextlib.suppress(ConnectionError, EOFError):
            strangers[1].ask(frame_of("wrong", HASH))
        known = [wait_until(lambda: admitted(dial()), "room") for _ in range(2)]
        wait_until(lambda: all(map(was_dropped, strangers)), "the strangers to be dropped")

        for _ in range(6):  # More than the port takes as surplus at once.
            dial()
        assert "client port is full: it has its limit of 2 connections" in cluster.kmsctl_fails("key", "list")
        assert all(map(admitted, known))
    wait_until(lambda: cluster.run(cluster.bin / "kmsctl", "key", "list", status=None).returncode == 0, "room")


def test_a_slow_first_call_is_not_dropped_for_a_newcomer_even_after_a_refusal(make_cluster):
    cluster = make_cluster("--coordinator-arg=--max-clients=1", "--coordinator-arg=--worker-timeout=5m")
    with dialling(cluster) as dial:
        def admitted() -> RawClient | None:
            client = dial()
            with contextlib.suppress(ConnectionError, EOFError):
                return client if client.ask(frame_of("", HASH)).results[0].code == pb.CODE_UNAUTHENTICATED else None
        client = wait_until(admitted, "room")
        with cluster.frozen("worker-1"):
            client.send(frame_of(cluster.token, pb.Call(id=2, timeout_ms=120_000, hash=pb.HashRequest())))
            wait_until(lambda: cluster.metrics()["keymill_calls_in_flight"] == 1, "the call to be taken")
            assert "client port is full" in cluster.kmsctl_fails("key", "list")
        assert client.results(1)[0].code == 0


@pytest.mark.parametrize("message", [b"\0\0\0\1" * 9 + REQUEST_ID, b"\0\0\0\1"])
def test_a_backtrace_that_is_too_long_or_has_no_end_ends_the_connection(patient, message):
    with dialling(patient) as dial:
        client = dial()
        client.socket.sendall(struct.pack(">Q", len(message)) + message)
        wait_until(lambda: was_dropped(client), "the connection to end")
