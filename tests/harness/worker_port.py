"""Peers of a coordinator's worker port that never become workers. They reach only loopback and Unix sockets."""

import collections
import contextlib
import importlib
import resource
import socket
import ssl
import struct
import threading
import time
from pathlib import Path
from typing import Callable, Iterator

from harness.nng import IPC_PREFIX, REP_GREETING, REQ_GREETING, head_of
from harness.pki import Pki

link = importlib.import_module("keymill.link.v1.link_pb2")


class WorkerPort:
    """A TLS port on loopback, dialled from the address `source`, or a Unix socket."""

    def __init__(self, where: int | Path, pki: Pki, source: str = "127.0.0.1", certificate: str = "worker") -> None:
        self.where, self.source, self.is_ipc = where, source, isinstance(where, Path)
        self.context = ssl.create_default_context(cafile=pki.ca_file)
        self.context.load_cert_chain(pki.dir / f"{certificate}.crt", pki.dir / f"{certificate}.key")

    def connect(self, first_bytes: bytes = b"") -> socket.socket:
        with contextlib.ExitStack() as on_failure:
            peer = on_failure.enter_context(socket.socket(socket.AF_UNIX if self.is_ipc else socket.AF_INET))
            peer.settimeout(60)
            if not self.is_ipc:
                peer.bind((self.source, 0))
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                # A reset leaves no port in TIME_WAIT, so a flood does not use up those of later tests.
                peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            peer.connect(str(self.where) if self.is_ipc else ("127.0.0.1", self.where))
            peer.sendall(first_bytes)
            on_failure.pop_all()
        return peer

    def greet(self, then: bytes = b"") -> socket.socket:
        """A connection that is past TLS and nng's greeting, and has sent these bytes."""
        with contextlib.ExitStack() as on_failure:
            peer = on_failure.enter_context(self.connect())
            if not self.is_ipc:
                peer = on_failure.enter_context(self.context.wrap_socket(peer, server_hostname="localhost"))
            peer.sendall(REQ_GREETING)
            if peer.recv(len(REP_GREETING)) != REP_GREETING:
                raise ConnectionError("the coordinator did not greet")
            peer.sendall(then)
            on_failure.pop_all()
        return peer

    def head(self, frame_bytes: int) -> bytes:
        return head_of(frame_bytes, IPC_PREFIX if self.is_ipc else b"")

    def message(self, **body) -> bytes:
        frame = link.ToCoordinator(**body).SerializeToString()
        return self.head(len(frame)) + frame


def client_hello() -> bytes:
    outgoing = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="localhost").do_handshake()
    return outgoing.read()


def has_ended(peer: socket.socket) -> bool:
    """Reads what the coordinator has sent so far, and tells whether it has hung up."""
    peer.setblocking(False)
    try:
        while peer.recv(65536):
            pass
    except (BlockingIOError, ssl.SSLWantReadError):
        return False
    except OSError:
        pass
    return True


def allow_many_descriptors() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


@contextlib.contextmanager
def flood(open_one: Callable[[], socket.socket], held: int, seconds: float = 120) -> Iterator[Callable[[], int]]:
    """Opens connections as fast as it can, and keeps the latest ones. It gives a function that counts its attempts."""
    allow_many_descriptors()
    peers, over, attempts = collections.deque(), threading.Event(), 0

    def run() -> None:
        nonlocal attempts
        deadline = time.monotonic() + seconds
        while not over.is_set() and time.monotonic() < deadline:
            attempts += 1
            with contextlib.suppress(OSError):
                peers.append(open_one())
            if len(peers) > held:
                peers.popleft().close()
    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield lambda: attempts
    finally:
        over.set()
        thread.join()
        for peer in peers:
            peer.close()
