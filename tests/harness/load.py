"""keymill-bench load in the background, for tests that break something under it."""

import contextlib
import json
import subprocess
from typing import Iterator

from harness.cluster import Cluster
from harness.commands import BIN
from harness.waiting import wait_until


def calls_answered(cluster: Cluster) -> float:
    return sum(value for name, value in cluster.metrics().items() if name.startswith("keymill_calls_total"))


@contextlib.contextmanager
def flawless_load(cluster: Cluster, op: str, seconds: int, in_flight: int = 64) -> Iterator[None]:
    """The body runs once calls are flowing. The load must outlast it, and no call may fail."""
    before = calls_answered(cluster)
    command = [BIN / "keymill-bench", "load", "--op", op, "--in-flight", str(in_flight), "--seconds", str(seconds)]
    with subprocess.Popen([*command, "--json"], env=cluster.env, stdout=subprocess.PIPE) as load:
        try:
            wait_until(lambda: calls_answered(cluster) > before + 4 * in_flight, "the load to begin")
            yield
            assert load.poll() is None, "the load ended before the fault"
            result = json.loads(load.communicate(timeout=120)[0])
        finally:
            load.kill()
    assert result["errors"] == 0 and result["ops"] > 0, result
