"""Clients that are broken, slow or greedy: each is refused or timed out, memory is bounded, and others are served."""

import contextlib
import resource
import signal
import struct

import pytest

from harness import alive, http2, resident_bytes, wait_until
from harness.http2 import Connection, frame, framed
from harness.processes import memory_bound
from harness.rpc import pb

MIB = 1 << 20
HASH, STREAM = "/keymill.v1.KeymillService/Hash", "/keymill.v1.KeymillService/Stream"
REFLECTION = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
REQUEST = framed(pb.HashRequest(input=b"x"))
CANCEL, ENHANCE_YOUR_CALM = 8, 11


@pytest.fixture(scope="module")
def patient(make_module_cluster):
    return make_module_cluster("--coordinator-arg=--grpc-stall-timeout=10m")


@pytest.fixture(scope="module")
def impatient(make_module_cluster):
    return make_module_cluster("--coordinator-arg=--grpc-stall-timeout=2s")


def dial(cluster, authenticated=True):
    return Connection(cluster.address("KEYMILL_GRPC_ADDR"), cluster.token if authenticated else "")


def assert_serving(cluster):
    assert len(cluster.grpc().Hash(input=bytes(MIB)).digest) == 32
    assert resident_bytes(cluster.pid("coordinator-1"), peak=True) < memory_bound(256)


def flood(connection, frames):
    """The server must hang up on it."""
    with contextlib.suppress(ConnectionError):
        connection.socket.sendall(frames)
    connection.read_until(lambda: connection.closed)


@pytest.mark.parametrize("body, extra, code, words", [
    (b"", [], pb.CODE_UNIMPLEMENTED, "exactly one message"),
    (REQUEST * 2, [], pb.CODE_UNIMPLEMENTED, "exactly one message"),
    (REQUEST[:-1], [], pb.CODE_INTERNAL, "ends inside a message"),
    (b"\7" + REQUEST[1:], [], pb.CODE_INTERNAL, "flag 7"),
    (b"\0\xff\xff\xff\xff", [], pb.CODE_RESOURCE_EXHAUSTED, "4294967295 bytes is over the limit"),
    (REQUEST, [("grpc-timeout", "soon")], pb.CODE_INVALID_ARGUMENT, "grpc-timeout"),
    (REQUEST, [("grpc-timeout", "0m")], pb.CODE_DEADLINE_EXCEEDED, "deadline"),
    (REQUEST, [("padding", "x" * 20000)], pb.CODE_RESOURCE_EXHAUSTED, "headers are over the limit"),
    (REQUEST, [("keymill-namespace", "a\nb")], pb.CODE_INVALID_ARGUMENT, "control character"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_broken_call_fails_alone(patient, body, extra, code, words):
    with dial(patient) as connection:
        got, message = connection.call(HASH, body, *extra).outcome
        assert got == code and words in message, message
        assert connection.call(HASH, REQUEST).outcome == (0, "")


def test_other_protocols_are_told_what_the_port_speaks(patient):
    with dial(patient) as connection:
        assert connection.call(HASH, b"", method="GET").headers[":status"] == "405"
        assert connection.call(HASH, b"{}", content_type="application/json").headers[":status"] == "415"
    with http2.connect(patient.address("KEYMILL_GRPC_ADDR")) as plain:
        plain.sendall(b"GET /v1/sys/health HTTP/1.1\r\nHost: keymill\r\n\r\n")
        assert b"speaks gRPC" in plain.makefile("rb").read()


def test_a_request_may_come_a_byte_at_a_time(patient):
    with dial(patient) as connection:
        stream = connection.open(HASH)
        for byte in REQUEST:
            connection.send(stream, bytes([byte]))
            connection.round_trip()
        connection.send(stream, b"", end=True)
        assert len(pb.HashResponse.FromString(connection.reply(stream).body[5:]).digest) == 32


def test_the_server_itself_enforces_a_deadline(patient):
    with dial(patient) as connection:
        stream = connection.open(STREAM, ("grpc-timeout", "50m"))
        assert connection.reply(stream).outcome[0] == pb.CODE_DEADLINE_EXCEEDED


def test_cancelled_calls_and_lost_clients_leave_the_server_sound(patient):
    key = patient.new_key("rsa-2048")
    calls = framed(pb.StreamRequest(calls=[pb.Call(sign=pb.SignRequest(key=key))] * 1000))
    for reset in (True, False):
        with dial(patient) as connection:
            streams = [connection.open(STREAM), connection.open("/keymill.v1.KeymillService/Batch"),
                       connection.open("/keymill.v1.KeymillService/Sign")]
            for stream, body in zip(streams, [calls, calls, framed(pb.SignRequest(key=key))]):
                connection.send(stream, body, end=True)
            connection.round_trip()
            if reset:
                connection.socket.sendall(b"".join(frame(http2.RST_STREAM, 0, stream, struct.pack(">I", CANCEL))
                                                   for stream in streams))
                assert connection.call(HASH, REQUEST).outcome == (0, "")
    wait_until(lambda: patient.status()["coordinators"][0]["queued"] == 0, "the queue to empty")
    assert_serving(patient)


def test_a_flood_of_resets_ends_the_connection(patient):
    with dial(patient) as connection:
        frames = []
        for _ in range(3000):
            stream, opening = connection.headers(HASH)
            frames += [opening, frame(http2.DATA, http2.END_STREAM, stream, REQUEST),
                       frame(http2.RST_STREAM, 0, stream, struct.pack(">I", CANCEL))]
        flood(connection, b"".join(frames))
        assert connection.goaways[0][0] < stream
    assert_serving(patient)


def test_a_flood_of_frames_that_make_the_server_reset_ends_the_connection(patient):
    with dial(patient) as connection:
        frames = []
        for _ in range(1000):
            stream, opening = connection.headers(HASH)
            frames += [opening, frame(http2.WINDOW_UPDATE, 0, stream, struct.pack(">I", 2**31 - 1))]
        flood(connection, b"".join(frames))
        assert connection.goaways[0][1] == ENHANCE_YOUR_CALM
    assert_serving(patient)


@pytest.mark.parametrize("frames", [
    frame(http2.HEADERS, 0, 1, b"\x83") + frame(http2.CONTINUATION, 0, 1) * 10000,
    frame(http2.PING, 0, 0, bytes(8)) * 100000,
    frame(http2.SETTINGS, 0, 0) * 100000,
], ids=["continuation", "ping", "settings"])
def test_a_flood_of_control_frames_ends_the_connection(patient, frames):
    with dial(patient) as connection:
        flood(connection, frames)
    assert_serving(patient)


def test_streams_past_the_limit_are_refused(patient):
    with dial(patient) as connection:
        streams = [connection.open(HASH) for _ in range(257)]
        assert connection.reply(streams[-1]).reset == 7  # REFUSED_STREAM, which clients retry.
        connection.send(streams[0], REQUEST, end=True)
        assert connection.reply(streams[0]).outcome == (0, "")


def test_large_messages_on_one_connection_take_turns(patient):
    message = framed(pb.HashRequest(input=bytes(4 * MIB)))  # With its framing, three fit in the 16 MiB that may arrive.
    with dial(patient) as connection:
        streams = [connection.open(HASH) for _ in range(4)]
        sent = [connection.send(stream, message[:MIB]) for stream in streams]
        assert sent == [MIB, MIB, MIB, http2.FIRST_WINDOW]
        for stream, offset in zip(streams, sent):
            assert connection.send(stream, message[offset:], end=True) == len(message) - offset
            assert connection.reply(stream).outcome == (0, "")


def test_half_sent_messages_cannot_fill_the_memory(patient):
    most_of_a_message = struct.pack(">BI", 0, 8 * MIB) + bytes(7 * MIB)
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(dial(patient, authenticated=False)) for _ in range(40)]
        for connection in connections:
            assert connection.send(connection.open(HASH), most_of_a_message) == len(most_of_a_message)
        assert connections[0].reply(1).outcome[0] == pb.CODE_RESOURCE_EXHAUSTED
        assert_serving(patient)


def test_idle_calls_of_strangers_make_room_and_a_known_stream_stays(patient):
    ask = framed(pb.StreamRequest(calls=[pb.Call(hash=pb.HashRequest())]))
    with contextlib.ExitStack() as stack:
        known = stack.enter_context(dial(patient))
        known.send(known.open(STREAM), ask)
        known.read_until(lambda: known.replies[1].body)
        strangers = [stack.enter_context(dial(patient, authenticated=False)) for _ in range(66)]
        for connection in strangers:
            connection.socket.sendall(b"".join(connection.headers(REFLECTION)[1] for _ in range(256)))
            connection.round_trip()
        assert strangers[0].reply(1).outcome[0] == pb.CODE_RESOURCE_EXHAUSTED
        assert_serving(patient)
        known.send(1, ask, end=True)
        assert known.reply(1).outcome == (0, "")


def test_a_stream_that_is_not_read_stops_taking_calls(patient):
    greedy = pb.Call(generate_random=pb.GenerateRandomRequest(size_bytes=128 << 10))
    requests = framed(pb.StreamRequest(calls=[greedy] * 1000)) * 500  # Asks for 60 GiB.
    with dial(patient) as connection:
        assert connection.send(connection.open(STREAM), requests) <= 2 * MIB < len(requests)
        assert_serving(patient)
        connection.round_trip()
        assert not connection.replies[1].ended


def test_ten_thousand_idle_connections_do_not_keep_others_out(patient):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with contextlib.ExitStack() as stack:
        idle = []
        for _ in range(20):
            idle += [stack.enter_context(dial(patient, authenticated=False)) for _ in range(500)]
            idle[-1].round_trip()  # Keeps the listener's backlog from overflowing.
        idle[0].read_until(lambda: idle[0].closed)
        assert_serving(patient)


def test_stalled_clients_are_timed_out(impatient):
    with http2.connect(impatient.address("KEYMILL_GRPC_ADDR")) as silent, dial(impatient) as connection:
        resting, unfinished, half_sent = connection.open(STREAM), connection.open(HASH), connection.open(STREAM)
        unread = connection.open("/keymill.v1.KeymillService/GenerateRandom")
        connection.send(half_sent, REQUEST[:-1])
        connection.send(unread, framed(pb.GenerateRandomRequest(size_bytes=128 << 10)), end=True)
        for stream in (unfinished, half_sent):
            assert connection.reply(stream).outcome == (pb.CODE_DEADLINE_EXCEEDED,
                                                        "a message did not get through within 2000 ms")
        assert connection.reply(unread).reset == CANCEL
        assert silent.recv(1) == b""
        connection.send(resting, b"", end=True)
        assert connection.reply(resting).outcome == (0, "")


def test_a_drain_sends_goaway_in_two_steps_and_waits_for_a_slow_reader(patient):
    pid = patient.pid("coordinator-1")
    with dial(patient) as connection:
        stream = connection.open("/keymill.v1.KeymillService/GenerateRandom")
        connection.send(stream, framed(pb.GenerateRandomRequest(size_bytes=128 << 10)), end=True)
        connection.read_until(lambda: connection.replies[stream].body)
        patient.send_signal("coordinator-1", signal.SIGTERM)
        connection.read_until(lambda: len(connection.goaways) == 2)
        assert connection.goaways == [(2**31 - 1, 0), (stream, 0)]
        connection.socket.sendall(b"".join(frame(http2.WINDOW_UPDATE, 0, each, struct.pack(">I", MIB))
                                           for each in (0, stream)))
        assert connection.reply(stream).outcome == (0, "") and len(connection.replies[stream].body) > 128 << 10
    wait_until(lambda: not alive(pid), "the coordinator to end")
    patient.up()
