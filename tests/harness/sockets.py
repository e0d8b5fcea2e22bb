"""Reading whole messages from a socket."""

import socket


def read_exactly(link: socket.socket, count: int) -> bytes:
    """Raises EOFError if the server closes first."""
    data = bytearray(count)
    rest = memoryview(data)
    while rest:
        if not (got := link.recv_into(rest)):
            raise EOFError("the server closed the connection")
        rest = rest[got:]
    return bytes(data)
