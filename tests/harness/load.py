"""keymill-bench load in the background, for tests that break something under it."""

import contextlib
import json
import signal
import subprocess
from typing import Iterator

from harness.cluster import Cluster
from harness.commands import BIN
from harness.waiting import wait_until


def calls_answered(cluster: Cluster) -> float:
    return sum(value for name, value in cluster.metrics().items() if name.startswith("keymill_calls_total"))


def wait_for_calls(cluster: Cluster, count: int) -> None:
    before = calls_answered(cluster)
    wait_until(lambda: calls_answered(cluster) > before + count, "the load to flow")


@contextlib.contextmanager
def flawless_load(cluster: Cluster, op: str, in_flight: int = 64) -> Iterator[None]:
    """Calls flow before the body, during it and after it, and none may fail."""
    command = [BIN / "keymill-bench", "load", "--op", op, "--in-flight", str(in_flight), "--seconds", "300", "--json"]
    with subprocess.Popen(command, env=cluster.env, stdout=subprocess.PIPE) as load:
        try:
            wait_for_calls(cluster, 20 * in_flight)
            yield
            wait_for_calls(cluster, 20 * in_flight)
            load.send_signal(signal.SIGINT)
            result = json.loads(load.communicate(timeout=120)[0])
        finally:
            load.kill()
    assert result["errors"] == 0 and result["ops"] > 0, result
