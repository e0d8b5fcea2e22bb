"""The nng links of real processes under bad traffic on loopback: port probes, broken frames, ports that reset."""

import contextlib
import socket
import ssl
import struct
import time

import pytest

from harness import free_port
from harness.nng import REQ_GREETING, RawClient
from harness.rpc import pb
from harness.tls_node import tls_node
from harness.worker_port import client_hello


@pytest.fixture(scope="module")
def node(make_module_cluster):
    with tls_node(make_module_cluster()) as started:
        yield started


@pytest.fixture(scope="module")
def plain_port(node) -> int:
    return int(node.cluster.address().rsplit(":", 1)[1])


def end_with_fin_and_reset(connection: socket.socket) -> None:
    """The ending that makes Linux report EPIPE, which nng mistakes for a close of its own."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with connection, contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def probe(port: int, first_bytes: bytes, count: int) -> None:
    for i in range(count):
        connection = socket.create_connection(("127.0.0.1", port), 30)
        connection.sendall(first_bytes)
        end_with_fin_and_reset(connection)
        if i % 20 == 19:
            time.sleep(0.005)  # Stays under the listen backlog.


def test_the_plain_listener_survives_port_probes(node, plain_port):
    probe(plain_port, b"", 1000)
    node.cluster.kmsctl("key", "list")


def test_the_tls_listeners_survive_port_probes(node):
    context = ssl.create_default_context(cafile=node.pki.ca_file)
    for port in (node.ports["nng"], node.ports["worker"]):
        probe(port, client_hello(), 200)
        probe(port, b"", 100)
        probe(port, b"GET / HTTP/1.1\r\n\r\n", 20)
        for sent in range(9):
            secure = context.wrap_socket(socket.create_connection(("127.0.0.1", port), 30), server_hostname="localhost",
                                         do_handshake_on_connect=False)
            # After so many probes, the worker port may refuse the handshake.
            with contextlib.suppress(OSError):
                secure.do_handshake()
                secure.sendall(REQ_GREETING[:sent])
            end_with_fin_and_reset(secure)
    node.run("key", "list")
    worker = node.start_worker()
    worker.wait_ready(lambda: "serving a coordinator" in worker.log())
    worker.stop()


def test_broken_frames_are_answered_with_their_cause_and_the_connection_goes_on(node, plain_port):
    def frame(**fields) -> bytes:
        return pb.RequestFrame(token=node.cluster.token, **{"protocol": 1, **fields}).SerializeToString()
    good = pb.Call(id=1, generate_random=pb.GenerateRandomRequest(size_bytes=8))
    with RawClient(plain_port) as client:
        for broken, words in [(b"\xff" * 20, "broken frame"), (frame(calls=[good])[:-3], "broken frame"),
                              (b"", "protocol is 0"), (frame(protocol=2), "protocol is 2"),
                              (frame(calls=[pb.Call()] * 10001), "over the limit")]:
            assert words in client.ask(broken).fault
        assert "holds no request" in client.ask(frame(calls=[pb.Call(id=2)])).results[0].message
        assert len(client.ask(frame(calls=[good])).results[0].generate_random.random) == 8


@pytest.mark.parametrize("length", [0, 3, (8 << 20) + 33, 1 << 62])
def test_a_message_without_a_header_or_over_the_limit_ends_only_its_connection(node, plain_port, length):
    with RawClient(plain_port) as client, contextlib.suppress(ConnectionResetError):
        client.socket.sendall(struct.pack(">Q", length) + b"abc"[:length])
        assert client.socket.recv(1) == b""
    node.cluster.kmsctl("key", "list")


def test_a_worker_keeps_dialling_a_port_that_reset_it(node):
    with socket.create_server(("127.0.0.1", free_port())) as resetter:
        resetter.settimeout(60)
        url = f"tls+tcp://127.0.0.1:{resetter.getsockname()[1]}"
        worker = node.start_worker(url=url)
        for _ in range(5):
            end_with_fin_and_reset(resetter.accept()[0])
    coordinator = node.start("keymill-coordinator", "--worker-listen", url, *node.pki.coordinator_options(),
                             env=node.cluster.env)
    worker.wait_ready(lambda: "serving a coordinator" in worker.log())
    worker.stop()
    coordinator.stop()
