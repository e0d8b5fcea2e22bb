"""nng's framing by hand, for messages that no Keymill program would send."""

import contextlib
import socket
import ssl
import struct
from pathlib import Path

from harness.rpc import pb
from harness.sockets import read_exactly

REQ_GREETING, REP_GREETING = b"\0SP\0\0\x30\0\0", b"\0SP\0\0\x31\0\0"
REQUEST_ID, IPC_PREFIX = b"\x80\0\0\1", b"\1"


def port_of(cluster, front: str = "nng") -> int:
    return int(cluster.front(front, 1).rsplit(":", 1)[1])


def frame_of(token: str, *calls) -> bytes:
    return pb.RequestFrame(protocol=1, token=token, calls=calls).SerializeToString()


def head_of(frame_bytes: int, prefix: bytes = b"") -> bytes:
    """What goes before a frame. On a Unix socket the prefix is IPC_PREFIX."""
    return prefix + struct.pack(">Q", len(REQUEST_ID) + frame_bytes) + REQUEST_ID


def message_of(frame: bytes, prefix: bytes = b"") -> bytes:
    return head_of(len(frame), prefix) + frame


def receive_frame(link: socket.socket, prefix: bytes = b"") -> bytes:
    (length,) = struct.unpack(">Q", read_exactly(link, len(prefix) + 8)[-8:])
    return read_exactly(link, length)[len(REQUEST_ID):]


def receive_results(link: socket.socket, count: int, prefix: bytes = b"") -> list:
    """Reads reply frames until they have brought at least this many results."""
    results = []
    while len(results) < count:
        results += pb.ReplyFrame.FromString(receive_frame(link, prefix)).results
    return results


class RawClient(contextlib.AbstractContextManager):
    """Dials a port on loopback, or a Unix socket."""

    def __init__(self, where: int | Path, greeting: bytes = REQ_GREETING, tls: ssl.SSLContext | None = None) -> None:
        is_ipc = isinstance(where, Path)
        self.prefix = IPC_PREFIX if is_ipc else b""
        self.socket = socket.socket(socket.AF_UNIX if is_ipc else socket.AF_INET)
        self.socket.settimeout(60)
        self.socket.connect(str(where) if is_ipc else ("127.0.0.1", where))
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        self.socket.sendall(greeting)
        assert read_exactly(self.socket, len(REP_GREETING)) == REP_GREETING

    def send(self, message: bytes) -> None:
        self.socket.sendall(message_of(message, self.prefix))

    def receive(self) -> bytes:
        return receive_frame(self.socket, self.prefix)

    def ask(self, frame: bytes):
        self.send(frame)
        return pb.ReplyFrame.FromString(self.receive())

    def results(self, count: int) -> list:
        return receive_results(self.socket, count, self.prefix)

    def __exit__(self, *_) -> None:
        self.socket.close()
