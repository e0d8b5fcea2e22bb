"""A TCP proxy on loopback that can change or delay what passes through it."""

import contextlib
import socket
import threading
import time
from typing import Callable, Iterator

Change = Callable[[bytes], bytes]


@contextlib.contextmanager
def proxy(url: str, requests: Change = bytes, replies: Change = bytes, delay_seconds: float = 0) -> Iterator[str]:
    """Gives a URL that leads to this one. Each new connection waits for the delay before anything passes."""
    scheme, address = url.split("://")
    host, port = address.split(":")

    def pump(source: socket.socket, sink: socket.socket, change: Change) -> None:
        time.sleep(delay_seconds)
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(change(data))
            sink.shutdown(socket.SHUT_WR)

    def serve() -> None:
        with contextlib.suppress(OSError), contextlib.ExitStack() as sockets:
            while True:
                near = sockets.enter_context(listener.accept()[0])
                far = sockets.enter_context(socket.create_connection((host, int(port))))
                for ends in ((near, far, requests), (far, near, replies)):
                    ends[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)
