"""What each of a coordinator's reports of readiness says."""

import http.client
import json
import urllib.parse
from typing import NamedTuple

from harness.cluster import Cluster
from harness.rpc import open_channel
from harness.waiting import wait_until

from grpc.health.v1 import health_pb2, health_pb2_grpc  # isort: skip. harness.rpc generates them.


class Report(NamedTuple):
    serving: bool
    state: str
    cause: str


def http_get(address: str, path: str, timeout: float = 30) -> tuple[int, str]:
    link = http.client.HTTPConnection(address, timeout=timeout)
    try:
        link.request("GET", path)
        response = link.getresponse()
        return response.status, response.read().decode()
    finally:
        link.close()


def sys_health(cluster: Cluster, coordinator: int) -> Report:
    status, text = http_get(cluster.front("vault", coordinator), "/v1/sys/health")
    body = json.loads(text)
    assert (status, body["sealed"]) in ((200, False), (503, True))
    return Report(status == 200, body["keymill_state"], "".join(body.get("warnings", [])))


def grpc_health(cluster: Cluster, coordinator: int) -> Report:
    with open_channel(cluster.front("grpc", coordinator)) as channel:
        reply, call = health_pb2_grpc.HealthStub(channel).Check.with_call(health_pb2.HealthCheckRequest(), timeout=30)
        trailer = dict(call.trailing_metadata()).get("keymill-readiness", "ready: ")
    return Report(reply.status == reply.SERVING, *urllib.parse.unquote(trailer).split(": ", 1))


def readyz(cluster: Cluster, coordinator: int) -> tuple[int, str]:
    return http_get(cluster.front("metrics", coordinator), "/readyz")


def expect_state(cluster: Cluster, state: str, words: str = "", coordinator: int = 1, listed: bool = True) -> None:
    """Waits until the probes, and unless `listed` is false `cluster status` too, give this state and these words."""
    serving = state in ("ready", "degraded")

    def all_agree() -> bool:
        status, body = readyz(cluster, coordinator)
        reports = [sys_health(cluster, coordinator), grpc_health(cluster, coordinator)]
        print(status, body, *reports)
        if not (status == (200 if serving else 503) and words in body and all(
                report[:2] == (serving, state) and words in report.cause for report in reports)):
            return False
        pid = cluster.pid(f"coordinator-{coordinator}")
        return not listed or any(row["pid"] == pid and row["state"] == state and words in row["detail"]
                                 for row in cluster.status()["coordinators"])
    wait_until(all_agree, f"every report to say {state}: {words}")
