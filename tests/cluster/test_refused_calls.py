"""Calls that are refused for a rate limit or for overload are in the audit logs, within a bound."""

import signal

from harness import wait_until
from harness.nng import RawClient
from harness.rpc import pb

RESOURCE_EXHAUSTED = 8


def refused_in_batch(api, key, count):
    results = api.Batch(calls=[pb.Call(encrypt=pb.EncryptRequest(key=key))] * count).results
    return sum(result.code == RESOURCE_EXHAUSTED for result in results)


def records_of(cluster, principal):
    return cluster.kmsctl_json("audit", "list", "--principal", principal, "--outcome", "denied")["records"]


def counted(records):
    return sum(int(record["detail"].split()[0]) for record in records)


def restart(cluster):
    """A coordinator that stops writes the counts that it holds."""
    cluster.kill("coordinator-1", signal.SIGTERM)
    cluster.up()


def test_rate_limited_calls_are_all_counted_in_few_records(make_cluster):
    cluster = make_cluster(start=False)
    cluster.up(f"--coordinator-arg=--audit-dir={cluster.scratch / 'usage'}")
    key, limited = cluster.new_key(), cluster.grpc(cluster.new_token(["encrypt"], principal="hasty", rate_limit=2))
    refusals = sum(refused_in_batch(limited, key, 5000) for _ in range(10))
    first = wait_until(lambda: records_of(cluster, "hasty"), "the first record")[0]
    assert (first["operation"], first["subject"]) == ("encrypt", key)
    assert "refused: RESOURCE_EXHAUSTED: the rate limit of 2" in first["detail"] and first["accessor"]
    cluster.grpc().Encrypt(key=key)

    restart(cluster)
    records = records_of(cluster, "hasty")
    assert counted(records) == refusals > 49000 and len(records) < 20
    usage = cluster.kmsctl_json("audit", "list-usage", cluster.scratch / "usage", "--principal", "hasty", "--key", key,
                                "--code", "RESOURCE_EXHAUSTED")["records"]
    assert 1000 <= len(usage) < refusals
    cluster.kmsctl("audit", "verify")


def test_calls_refused_for_overload_are_counted(make_cluster):
    cluster = make_cluster("--coordinator-arg=--max-calls=4")
    key, token = cluster.new_key(), cluster.new_token(["hmac"], principal="crowd")
    cluster.kmsctl("hmac", key, KEYMILL_TOKEN=token)
    cluster.run(cluster.bin / "kmsctl", "hmac", key, "--batch", "--timeout", "1s", stdin="eA==\n" * 20, status=None,
                KEYMILL_TOKEN=token)
    refusals = cluster.metrics()['keymill_calls_total{method="Hmac",code="RESOURCE_EXHAUSTED"}']

    restart(cluster)
    records = records_of(cluster, "crowd")
    assert counted(records) == refusals > 0
    assert all("overloaded" in record["detail"] and record["operation"] == "hmac" for record in records)


def test_calls_in_a_frame_that_finds_no_room_are_counted(make_cluster):
    cluster = make_cluster("--coordinator-arg=--max-call-bytes=8MiB", "--coordinator-arg=--worker-timeout=5m")
    token = cluster.new_token(["hash"], principal="bulky")
    cluster.kmsctl("hash", KEYMILL_TOKEN=token)
    # The small call waits for the frozen worker, and so keeps in memory the frame that the invalid one makes large.
    calls = [pb.Call(id=1, hash=pb.HashRequest()), pb.Call(id=2, encrypt=pb.EncryptRequest(plaintext=bytes(3 << 20)))]
    cluster.send_signal("worker-1", signal.SIGSTOP)
    with RawClient(int(cluster.address().rsplit(":", 1)[1])) as client:
        for _ in range(4):
            client.send(pb.RequestFrame(protocol=1, token=token, calls=calls).SerializeToString())
        records = wait_until(lambda: records_of(cluster, "bulky"), "the refusals' records")
    assert sorted(record["operation"] for record in records) == ["encrypt", "hash"]
    assert all("1 refused: RESOURCE_EXHAUSTED" in each["detail"] and "frames" in each["detail"] for each in records)
