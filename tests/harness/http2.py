"""A bare HTTP/2 client, for what no real gRPC client would send."""

import socket
import ssl
import struct
from dataclasses import dataclass, field
from typing import Callable
from urllib.parse import unquote

import hpack

DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = 0, 1, 3, 4, 6, 7, 8, 9
END_STREAM = ACK = 1
END_HEADERS = 4
MAX_FRAME_BYTES = 16384
FIRST_WINDOW = 65535


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def framed(message) -> bytes:
    """A protobuf message, or bytes, with gRPC's prefix."""
    body = message if isinstance(message, bytes) else message.SerializeToString()
    return struct.pack(">BI", 0, len(body)) + body


def connect(address: str) -> socket.socket:
    host, port = address.rsplit(":", 1)
    return socket.create_connection((host, int(port)), timeout=60)


@dataclass
class Reply:
    window: int = FIRST_WINDOW  # What we may still send.
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    reset: int | None = None

    @property
    def ended(self) -> bool:
        return "grpc-status" in self.headers or self.reset is not None

    @property
    def outcome(self) -> tuple[int, str]:
        return int(self.headers["grpc-status"]), unquote(self.headers.get("grpc-message", ""))


class Connection:
    """It never gives the server more window than the first 64 KiB, and answers no ping."""

    def __init__(self, address: str, token: str = "", tls: ssl.SSLContext | None = None) -> None:
        self.socket = tls.wrap_socket(connect(address), server_hostname="localhost") if tls else connect(address)
        self.token = token
        self.encoder, self.decoder = hpack.Encoder(), hpack.Decoder()
        self.replies: dict[int, Reply] = {}
        self.goaways: list[tuple[int, int]] = []  # The last stream, and the error.
        self.closed = False
        self._input = self.socket.makefile("rb")
        self._pongs = 0
        self.socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0))

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self._input.close()
        self.socket.close()

    def headers(self, path: str, *extra: tuple[str, str], method: str = "POST",
                content_type: str = "application/grpc") -> tuple[int, bytes]:
        """A new stream's id, and the frames that open it."""
        stream = 2 * len(self.replies) + 1
        self.replies[stream] = Reply()
        fields = [(":method", method), (":scheme", "http"), (":path", path), (":authority", "keymill"),
                  ("content-type", content_type), ("te", "trailers"), *extra]
        if self.token:
            fields.append(("authorization", f"Bearer {self.token}"))
        block = self.encoder.encode(fields, huffman=False)
        starts = range(0, len(block), MAX_FRAME_BYTES)
        return stream, b"".join(frame(CONTINUATION if start else HEADERS, END_HEADERS if start == starts[-1] else 0,
                                      stream, block[start:start + MAX_FRAME_BYTES]) for start in starts)

    def open(self, path: str, *extra: tuple[str, str], **options: str) -> int:
        stream, frames = self.headers(path, *extra, **options)
        self.socket.sendall(frames)
        return stream

    def send(self, stream: int, data: bytes, end: bool = False) -> int:
        """Sends until the data is out, the stream has ended or the server gives no more window. Returns how much."""
        reply, sent = self.replies[stream], 0
        while sent < len(data) and not reply.ended:
            if reply.window == 0:
                self.round_trip()
                self.round_trip()  # A ping's answer may overtake a window update.
                if reply.window == 0:
                    return sent
            chunk = data[sent:sent + min(MAX_FRAME_BYTES, reply.window)]
            self.socket.sendall(frame(DATA, 0, stream, chunk))
            reply.window -= len(chunk)
            sent += len(chunk)
        if end:
            self.socket.sendall(frame(DATA, END_STREAM, stream))
        return sent

    def call(self, path: str, body: bytes, *extra: tuple[str, str], **options: str) -> Reply:
        stream = self.open(path, *extra, **options)
        self.send(stream, body, end=True)
        return self.reply(stream)

    def reply(self, stream: int) -> Reply:
        self.read_until(lambda: self.replies[stream].ended)
        return self.replies[stream]

    def round_trip(self) -> None:
        """Returns once the server has read all that was sent."""
        wanted = self._pongs + 1
        self.socket.sendall(frame(PING, 0, 0, bytes(8)))
        self.read_until(lambda: self._pongs >= wanted)

    def read_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            assert not self.closed, f"the server closed the connection; GOAWAY: {self.goaways}"
            self._read_frame()

    def _read_frame(self) -> None:
        try:
            head = self._input.read(9)
            payload = self._input.read(int.from_bytes(head[:3], "big"))
        except ConnectionError:
            head = b""
        if len(head) < 9:
            self.closed = True
            return
        kind, flags, stream = struct.unpack(">BBI", head[3:])
        reply = self.replies.get(stream, Reply())
        if kind == HEADERS:
            reply.headers.update(self.decoder.decode(payload))
        elif kind == DATA:
            reply.body += payload
        elif kind == RST_STREAM:
            reply.reset = int.from_bytes(payload, "big")
        elif kind == WINDOW_UPDATE:
            reply.window += int.from_bytes(payload, "big")
        elif kind == GOAWAY:
            self.goaways.append(struct.unpack(">II", payload[:8]))
        elif kind == PING and flags & ACK:
            self._pongs += 1
