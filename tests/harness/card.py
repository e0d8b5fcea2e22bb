"""The card emulator, a client of its raw RPC that shares no code with the driver, and the driver itself."""

import json
import signal
import socket
import struct
import subprocess
from pathlib import Path
from typing import Callable

from harness.commands import BIN, TEST_BIN, clean_env
from harness.processes import Process
from harness.waiting import unique, wait_until

PIN = "card-pin-1"
LOGIN, LOGOUT_ALL, OPEN, GENERATE_EC, CLOSE, SIGN = 3, 5, 14, 16, 17, 23


def slip(message: bytes) -> bytes:
    return b"\xc0" + message.replace(b"\xdb", b"\xdb\xdd").replace(b"\xc0", b"\xdb\xdc") + b"\xc0"


def unslip(frame: bytes) -> bytes:
    return frame.strip(b"\xc0").replace(b"\xdb\xdc", b"\xc0").replace(b"\xdb\xdd", b"\xdb")


def xdr(*values: int | bytes) -> bytes:
    return b"".join(struct.pack(">I", value) if isinstance(value, int) else
                    struct.pack(">I", len(value)) + value + bytes(-len(value) % 4) for value in values)


def read_frame(connection: socket.socket) -> bytes:
    """The next frame as it is on the wire, or nothing if the peer has gone."""
    frame = b""
    while not (frame.endswith(b"\xc0") and frame.strip(b"\xc0")):
        if not (byte := connection.recv(1)):
            return b""
        frame += byte
    return frame


def read_counters(log: Callable[[], str], send_signal: Callable[[int], None]) -> dict[str, int]:
    """An emulator's keys, logins, handles, signatures, most_in_flight and wrong_pins."""
    def reports() -> list[str]:
        return [line for line in log().splitlines() if '"counters"' in line and line.endswith("}")]
    before = len(reports())
    send_signal(signal.SIGUSR1)
    fields = json.loads(wait_until(lambda: reports()[before:], "the card's counters")[-1])
    return {name: int(value) for name, value in fields.items() if value.isdigit()}


class RawClient:
    def __init__(self, path: Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(60)
        self.socket.connect(str(path))

    def __enter__(self) -> "RawClient":
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def call(self, function: int, *arguments: int | bytes, client: int = 1) -> tuple[int, bytes]:
        """The status, and the results as they are encoded."""
        self.socket.sendall(slip(xdr(function, client, *arguments)))
        reply = unslip(read_frame(self.socket))
        return struct.unpack(">I", reply[8:12])[0], reply[12:]


class Emulator:
    """`kind` is "socket" or "serial". `spawn` is the fixture."""

    def __init__(self, spawn: Callable[..., Process], folder: Path, *flags: object, kind: str = "socket",
                 pin: str = PIN) -> None:
        self.kind, self.path = kind, folder / unique("card")
        self.pin_file, self.fault_file = self.path.with_suffix(".pin"), self.path.with_suffix(".fault")
        self.pin_file.write_text(pin + "\n")
        self._command = [BIN / "keymill-card-emulator", "--socket" if kind == "socket" else "--pty", self.path,
                         "--pin-file", self.pin_file, "--fault-file", self.fault_file, *flags]
        self._spawn = spawn
        self.start()

    def start(self) -> None:
        self.process = self._spawn(*self._command)
        self.process.wait_ready(lambda: "is ready" in self.process.log())

    def counters(self) -> dict[str, int]:
        return read_counters(self.process.log, self.process.send_signal)


class Driver(subprocess.Popen):
    """`driver("pkey_sign", handle, digest.hex())` gives the words of the answer: "ok" and the results, or a failure."""

    def __init__(self, kind: str, path: Path, client: int = 1, timeout_ms: int = 60000) -> None:
        super().__init__([TEST_BIN / "programs_card_calls", kind, path, str(client), str(timeout_ms)], text=True,
                         stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=clean_env())

    def send(self, *words: object) -> None:
        print(*words, file=self.stdin, flush=True)

    def receive(self) -> list[str]:
        return self.stdout.readline().split()

    def __call__(self, *words: object) -> list[str]:
        self.send(*words)
        return self.receive()

    def ok(self, *words: object) -> list[str]:
        answer = self(*words)
        assert answer[:1] == ["ok"], " ".join(answer)
        return answer[1:]

    def fails(self, *words: object) -> str:
        answer = self(*words)
        assert answer[0] != "ok"
        return " ".join(answer)
