"""nng's framing by hand, for messages that no Keymill program would send."""

import contextlib
import socket
import ssl
import struct
from pathlib import Path

from harness.rpc import pb

REQ_GREETING, REP_GREETING = b"\0SP\0\0\x30\0\0", b"\0SP\0\0\x31\0\0"
REQUEST_ID = b"\x80\0\0\1"


def port_of(cluster, front: str = "nng") -> int:
    return int(cluster.front(front, 1).rsplit(":", 1)[1])


def frame_of(token: str, *calls) -> bytes:
    return pb.RequestFrame(protocol=1, token=token, calls=calls).SerializeToString()


class RawClient(contextlib.AbstractContextManager):
    """Dials a port on loopback, or a Unix socket."""

    def __init__(self, where: int | Path, greeting: bytes = REQ_GREETING, tls: ssl.SSLContext | None = None) -> None:
        is_ipc = isinstance(where, Path)
        self.prefix = b"\1" if is_ipc else b""
        self.socket = socket.socket(socket.AF_UNIX if is_ipc else socket.AF_INET)
        self.socket.settimeout(60)
        self.socket.connect(str(where) if is_ipc else ("127.0.0.1", where))
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        self.stream = self.socket.makefile("rb")
        self.socket.sendall(greeting)
        assert self.stream.read(8) == REP_GREETING

    def send(self, message: bytes) -> None:
        self.socket.sendall(self.prefix + struct.pack(">Q", 4 + len(message)) + REQUEST_ID + message)

    def receive(self) -> bytes:
        (length,) = struct.unpack(">Q", self.stream.read(len(self.prefix) + 8)[-8:])
        return self.stream.read(length)[4:]

    def ask(self, frame: bytes):
        self.send(frame)
        return pb.ReplyFrame.FromString(self.receive())

    def results(self, count: int) -> list:
        """Reads reply frames until they have brought at least this many results."""
        results = []
        while len(results) < count:
            results += pb.ReplyFrame.FromString(self.receive()).results
        return results

    def __exit__(self, *_) -> None:
        self.stream.close()
        self.socket.close()
