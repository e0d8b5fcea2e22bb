"""The counters in GetClusterStatus that the console makes its rates from."""

import time

import grpc

from harness import wait_until
from harness.rpc import refused


def test_operations_are_counted_apart_from_other_calls(make_cluster):
    cluster = make_cluster("--coordinator-arg=--front-threads=2")
    api, key = cluster.grpc(), cluster.new_key()
    limited = cluster.grpc(cluster.new_token(["encrypt"], rate_limit=1))
    began, before = time.monotonic(), api.GetClusterStatus()
    assert before.coordinators[0].operations == 0 < before.coordinators[0].calls

    with refused("NOT_FOUND"):
        api.Encrypt(key="missing")
    refusals = 0
    for _ in range(30):
        try:
            limited.Encrypt(key=key)
        except grpc.RpcError as error:
            assert error.code().name == "RESOURCE_EXHAUSTED"
            refusals += 1
    wait_until(lambda: api.GetClusterStatus().workers[0].uptime_us > before.workers[0].uptime_us, "a worker's report")

    own = api.GetClusterStatus().coordinators[0]
    assert (own.operations, own.failed_operations, own.refused_operations) == (31, refusals + 1, refusals)
    assert refusals > 0 and sum(own.operation_latency_counts) == 31 and len(own.operation_latency_counts) == 20
    assert 0 < own.uptime_us - before.coordinators[0].uptime_us < (time.monotonic() - began) * 1e6
    assert before.coordinators[0].main_thread_cpu_us < own.main_thread_cpu_us < own.cpu_us
    assert own.front_threads == 2 and own.usable_cpus >= 1
