"""Servers that a test starts by itself, and what /proc says about a process."""

import functools
import json
import os
import random
import signal
import socket
import subprocess
from pathlib import Path
from typing import Callable, Mapping

from harness.commands import BIN, clean_env
from harness.sanitizers import with_sanitizer_options
from harness.waiting import wait_until

_ports_given: set[int] = set()


def free_port() -> int:
    """A free loopback port below the ephemeral range, so that no outgoing connection takes it before its server."""
    while True:
        port = random.SystemRandom().randrange(10000, 32000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def alive(pid: int) -> bool:
    """False also for a process that has ended but was not reaped."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def _status_fields(path: Path) -> dict[str, str]:
    return dict(map(str.strip, line.split(":", 1)) for line in path.read_text().splitlines())


def threads_of(pid: int) -> list[dict[str, str]]:
    return [_status_fields(path) for path in Path(f"/proc/{pid}/task").glob("*/status")]


def send_signal(pid: int, number: int) -> None:
    """After SIGSTOP it waits until every thread has stopped. Until then the others run on, and could still answer."""
    def has_stopped() -> bool:
        try:
            return all(thread["State"][0] in "TZ" for thread in threads_of(pid))
        except (FileNotFoundError, ProcessLookupError):  # A thread ended while they were read.
            return False

    os.kill(pid, number)
    if number == signal.SIGSTOP:
        wait_until(has_stopped, f"the process {pid} to stop")


def resident_bytes(pid: int, peak: bool = False) -> int:
    fields = _status_fields(Path(f"/proc/{pid}/status"))
    return int(fields["VmHWM" if peak else "VmRSS"].split()[0]) * 1024


def memory_of(pid: int) -> bytes:
    regions = []
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
            if line.split()[1].startswith("rw") and end - start < 200 << 20:  # Larger ones are a sanitizer's shadow.
                regions.append(os.pread(memory.fileno(), end - start, start))
    return b"".join(regions)


@functools.cache
def memory_bound(mib: int) -> int:
    """A bound on resident_bytes. AddressSanitizer's shadow, red zones and held-back blocks come on top of it."""
    has_sanitizer = b"__asan_init" in (BIN / "keymill-coordinator").read_bytes()
    return (2 * mib + 128 if has_sanitizer else mib) << 20


def _with_own_mounts(script: str, folder: Path) -> list[object]:
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    return ["unshare", *as_root, "--mount", "sh", "-c", script, folder]


def imitating_kernel_files(folder: Path, swap_areas: str = "") -> list[object]:
    """A launcher whose command has a mount namespace of its own, where that folder is its version 2 control group."""
    (folder / "swaps").write_text(f"Filename Type Size Used Priority\n{swap_areas}")
    (folder / "cgroup").write_text("0::/\n")
    script = ('mount --bind "$0/swaps" /proc/swaps && mount --bind "$0/cgroup" /proc/$$/cgroup && '
              'mount --bind "$0" /sys/fs/cgroup && exec "$@"')
    return _with_own_mounts(script, folder)


def imitating_system_authorities(folder: Path) -> list[object]:
    """A launcher whose command finds the system's certificate authorities in that folder's ca-certificates.crt."""
    return _with_own_mounts('mount --bind "$0" /etc/ssl/certs && exec "$@"', folder)


def log_records(log: str) -> list[dict[str, str]]:
    """The lines of a server's log, parsed. A last line that is still being written is left out."""
    return [json.loads(line) for line in log.split("\n")[:-1]]


class Process(subprocess.Popen):
    """A background process whose output goes to a log file."""

    def __init__(self, *command: object, log: Path, env: Mapping[str, str] | None = None, **options) -> None:
        self.log_path = log
        with log.open("ab") as output:
            super().__init__([str(word) for word in command], stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                             env=with_sanitizer_options(clean_env() if env is None else env), **options)

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            send_signal(self.pid, number)

    def wait_ready(self, ready: Callable[[], object], timeout: float = 120) -> None:
        """Waits for the condition, and fails at once if the process ends first."""
        def running_and_ready() -> object:
            assert self.poll() is None, f"{self.args[0]} ended with {self.returncode}:\n{self.log()[-4000:]}"
            return ready()
        wait_until(running_and_ready, f"{self.args[0]} to be ready (see {self.log_path})", timeout)

    def stop(self, timeout: float = 10) -> int:
        """SIGTERM, then SIGKILL. Returns the exit status."""
        self.terminate()
        try:
            return self.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            return self.wait()
