"""A long audit log, and coordinators that ship their logs to readers which the test controls."""

import json
import signal
import socket
import subprocess
import threading
import time
import urllib.request
from pathlib import Path

from harness.cluster import Cluster
from harness.cluster_keys import literal, mac, stolen_keys
from harness.commands import BIN, clean_env
from harness.processes import free_port
from harness.sanitizers import with_sanitizer_options
from harness.waiting import unique, wait_until


def newest_head(cluster: Cluster) -> str:
    return cluster.psql("SELECT audit_sequence || ':' || encode(audit_mac, 'hex') FROM head")


def newest_sequence(cluster: Cluster) -> int:
    return int(newest_head(cluster).split(":")[0])


def add_records(cluster: Cluster, count: int, time_us: int | None = None, text: str = "filler") -> None:
    """Authentic records, much faster than calls would make them. The text is in each field that a caller can fill."""
    key, added = stolen_keys(cluster)["audit"], False
    while not added:  # A coordinator may write a record meanwhile.
        first, previous = newest_head(cluster).split(":")
        previous, rows = bytes.fromhex(previous), []
        for sequence in range(int(first) + 1, int(first) + 1 + count):
            row = [sequence, time_us or time.time_ns() // 1000, text, text, "", "", "filler", text, "denied", text]
            previous = mac(key, "keymill audit v1", *row, previous)
            rows.append(f"({', '.join(map(literal, [*row, previous]))})")
        added = cluster.psql(
            f"WITH moved AS (UPDATE head SET audit_sequence = {sequence}, audit_mac = {literal(previous)}"
            f" WHERE audit_sequence = {first} RETURNING 1), added AS (INSERT INTO audit_records SELECT s::bigint,"
            f" t::bigint, a, b, c, d, e, f, g, h, m::bytea FROM moved, (VALUES {', '.join(rows)})"
            " rows (s, t, a, b, c, d, e, f, g, h, m)) TABLE moved")


class Syslog:
    """A datagram socket that is read until it is closed."""

    def __init__(self, path: Path, reading: bool = True) -> None:
        self.path, self.datagrams, self.reading = path, [], threading.Event()
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(str(path))
        self.socket.settimeout(0.05)
        self.closing = False
        if reading:
            self.reading.set()
        self.thread = threading.Thread(target=self._read)
        self.thread.start()

    def _read(self) -> None:
        self.reading.wait()
        while True:
            try:
                self.datagrams.append(self.socket.recv(1 << 16))
            except TimeoutError:
                if self.closing:
                    return

    def lines(self, log: str) -> list[dict]:
        lines = [json.loads(datagram.split(b": ", 1)[1]) for datagram in list(self.datagrams)]
        return [line for line in lines if line["log"] == log]

    def close(self) -> None:
        self.closing = True
        self.reading.set()
        self.thread.join()
        self.socket.close()
        self.path.unlink(missing_ok=True)


class ShippingCoordinator:
    """One more coordinator for a cluster, with a worker of its own."""

    def __init__(self, cluster: Cluster, folder: Path, *options: object, stdout=None, stderr=None) -> None:
        name = unique("node")
        self.cluster, self.log_path = cluster, folder / f"{name}.log"
        self.grpc_port, self.metrics_port, link = free_port(), free_port(), f"ipc://{folder}/{name}.sock"
        env = with_sanitizer_options({**clean_env(), "KEYMILL_DATABASE_URL": cluster.env["KEYMILL_DATABASE_URL"]})
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [BIN / "keymill-coordinator", "--worker-listen", link, f"--listen=tcp://127.0.0.1:{free_port()}",
                 f"--grpc-listen=127.0.0.1:{self.grpc_port}", f"--metrics-listen=127.0.0.1:{self.metrics_port}",
                 f"--syslog-socket={folder}/syslog", *map(str, options)],
                stdin=subprocess.DEVNULL, stdout=stdout or log, stderr=stderr or log, env=env)
            self.worker = subprocess.Popen(
                [BIN / "keymill-worker", "--coordinator", link, "--root-key", cluster.dir / "root.key", "--node", name],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=with_sanitizer_options(clean_env()))

    def _get(self, path: str) -> str:
        assert self.process.poll() is None, self.log()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self.metrics_port}{path}", timeout=30) as reply:
                return reply.read().decode()
        except OSError:
            return ""

    def await_ready(self):
        """Returns a client."""
        wait_until(lambda: self._get("/readyz"), "the coordinator to be ready")
        return self.cluster.grpc(address=f"127.0.0.1:{self.grpc_port}")

    def metric(self, name: str) -> float:
        text = wait_until(lambda: self._get("/metrics"), "metrics")
        return float(text.split(f"\nkeymill_{name} ")[1].split()[0])

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def stop(self) -> int:
        """The coordinator's exit status."""
        for process in self.process, self.worker:
            process.send_signal(signal.SIGTERM)
            try:
                process.wait(60)
            finally:
                process.kill()
        return self.process.returncode
