"""Workers that die, freeze, drain and join, while calls are in flight."""

import json
import random
import signal

import pytest

from harness import BIN, clean_env, wait_until
from harness.load import flawless_load
from harness.nng import RawClient
from harness.rpc import pb, refused


@pytest.fixture(scope="module")
def pair(make_module_cluster):
    return make_module_cluster(workers=2)


@pytest.fixture
def two(pair):
    pair.up()
    wait_until(lambda: len(pair.status()["workers"]) == 2, "both workers")
    return pair


def calls_by_pid(cluster):
    return {worker["pid"]: worker["calls"] for worker in cluster.status()["workers"]}


def test_a_killed_worker_fails_no_call_and_a_new_one_takes_work(two):
    with flawless_load(two, "ecdsa-sign"):
        killed = two.pid("worker-1")
        two.kill("worker-1")
        wait_until(lambda: killed not in calls_by_pid(two), "the dead worker to leave the list")
        two.up()
        wait_until(lambda: calls_by_pid(two).get(two.pid("worker-1")), "the new worker to answer calls")


def test_a_frozen_worker_fails_no_call_and_rejoins(two):
    frozen, retries = two.pid("worker-2"), two.metrics()["keymill_retries_total"]
    try:
        with flawless_load(two, "ecdsa-sign"):
            two.send_signal("worker-2", signal.SIGSTOP)
            wait_until(lambda: frozen not in calls_by_pid(two), "the frozen worker to be dropped")
    finally:
        two.send_signal("worker-2", signal.SIGCONT)
    assert two.metrics()["keymill_retries_total"] > retries
    wait_until(lambda: frozen in calls_by_pid(two), "the worker to rejoin")


def test_a_worker_that_drains_leaves_nothing_to_retry(two):
    retries = two.metrics()["keymill_retries_total"]
    with flawless_load(two, "ecdsa-sign"):
        two.kill("worker-1", signal.SIGTERM)
    assert two.metrics()["keymill_retries_total"] == retries


def test_a_call_that_two_workers_died_with_is_not_tried_on_a_third(make_cluster):
    cluster = make_cluster("--coordinator-arg=--worker-timeout=5m", workers=3)
    api, key = cluster.grpc(), cluster.new_key()
    names = {cluster.pid(name): name for name in cluster.names() if name.startswith("worker")}
    for name in names.values():
        cluster.send_signal(name, signal.SIGSTOP)
    try:
        call = api.stub.Encrypt.future(pb.EncryptRequest(key=key, plaintext=b"x"), metadata=api.metadata)
        for _ in range(2):
            holder = wait_until(lambda: [worker["pid"] for worker in cluster.status()["workers"]
                                         if worker["in_flight"] and worker["pid"] in names], "a worker to hold it")
            cluster.kill(names.pop(holder[0]))
        with refused("INTERNAL", "two workers were lost"):
            call.result()

        slow = pb.Call(id=1, timeout_ms=100, encrypt=pb.EncryptRequest(key=key, plaintext=b"x"))
        result, = api.Batch(calls=[slow]).results
        assert result.code == pb.CODE_DEADLINE_EXCEEDED and "a worker" in result.message
    finally:
        for name in names.values():
            cluster.send_signal(name, signal.SIGCONT)
    assert api.Encrypt(key=key, plaintext=b"x").key_version == 1


def test_without_workers_calls_are_refused_and_the_coordinator_is_not_ready(two):
    api, key = two.grpc(), two.new_key()
    two.kill("worker-1")
    two.kill("worker-2")
    with refused("UNAVAILABLE", "no worker"):
        api.Encrypt(key=key, plaintext=b"x")
    assert two.metrics()["keymill_ready"] == 0
    assert api.DescribeKey(key=key).key.name == key


def test_a_worker_with_the_wrong_root_key_is_refused(two, make_cluster, spawn):
    other = make_cluster()
    worker = spawn(BIN / "keymill-worker", "--coordinator", f"ipc://{two.dir}/run/coordinator-1.sock",
                   "--root-key", other.dir / "root.key", env=clean_env())
    assert worker.wait(60) == 1
    assert "wrong root key" in worker.log()
    wait_until(lambda: "wrong root key" in two.log("coordinator-1"), "the coordinator to log the refusal")
    assert len(two.status()["workers"]) == 2


def test_a_coordinator_that_drains_answers_what_it_has_taken(two):
    api, key = two.grpc(), two.new_key("rsa-2048")
    calls = [pb.Call(id=number, sign=pb.SignRequest(key=key, input=b"x")) for number in range(2000)]
    batch = api.stub.Batch.future(pb.BatchRequest(calls=calls), metadata=api.metadata)
    wait_until(lambda: two.metrics()["keymill_calls_in_flight"] > 0, "the batch to arrive")
    two.kill("coordinator-1", signal.SIGTERM)
    assert [result.code for result in batch.result().results] == [0] * len(calls)
    assert json.loads(two.log("coordinator-1").splitlines()[-1])["message"] == "stopped"


def test_cached_keys_serve_while_postgresql_restarts(two):
    api, cached, uncached = two.grpc(), two.new_key(), two.new_key()
    sealed = api.Encrypt(key=cached, plaintext=b"kept").ciphertext
    two.run(BIN / "keymill-bench", "load", "--op", "aes-gcm-encrypt", "--seconds", "1")
    with flawless_load(two, "aes-gcm-encrypt", in_flight=512):
        two.kill("postgres", signal.SIGINT)
        wait_until(lambda: two.metrics()["keymill_database_up"] == 0, "the coordinator to notice")
        assert api.Decrypt(key=cached, ciphertext=sealed).plaintext == b"kept"
        assert api.Encrypt(key=cached, plaintext=b"more").key_version == 1
        for name in uncached, "never-made":
            with refused("UNAVAILABLE", "database"):
                api.Encrypt(key=name, plaintext=b"x")
        two.up()
    assert api.Encrypt(key=uncached, plaintext=b"x").key_version == 1


def test_what_one_coordinator_made_works_on_another_at_once(make_cluster):
    cluster = make_cluster(coordinators=2)
    first, second = cluster.grpc(), cluster.grpc(address=cluster.front("grpc", 2))
    for name in (f"key-{number}" for number in range(5)):
        with refused("NOT_FOUND"):
            second.Encrypt(key=name)
        first.CreateKey(key=name)
        for version in 1, 2, 3:
            sealed = first.Encrypt(key=name, plaintext=b"x")
            assert sealed.key_version == version
            assert second.Decrypt(key=name, ciphertext=sealed.ciphertext).plaintext == b"x"
            first.RotateKey(key=name)


def test_a_flood_of_denials_is_counted_whole_but_recorded_within_a_bound(make_cluster):
    cluster = make_cluster()
    denied = cluster.grpc(cluster.new_token(["sign"]))
    denied.Batch(calls=[pb.Call(encrypt=pb.EncryptRequest(key="any"))] * 5000)

    def tally():
        records = cluster.kmsctl_json("audit", "list", "--outcome", "denied")["records"]
        counted = [int(record["detail"].split()[0]) for record in records if record["operation"] == "audit.overflow"]
        return len(records) - len(counted), sum(counted)
    wait_until(lambda: sum(tally()) == 5000, "every denial to be recorded or counted")
    assert 100 <= tally()[0] < 2500


def test_a_cache_that_is_too_small_still_answers_rightly(make_cluster):
    cluster = make_cluster("--coordinator-arg=--key-cache-size=2KiB")
    api, names = cluster.grpc(), [f"key-{number}" for number in range(40)]
    for name in names:
        api.CreateKey(key=name)
    calls = [pb.Call(encrypt=pb.EncryptRequest(key=name, plaintext=name.encode())) for name in names * 3]
    sealed = [result.encrypt.ciphertext for result in api.Batch(calls=calls).results]
    calls = [pb.Call(decrypt=pb.DecryptRequest(key=name, ciphertext=text)) for name, text in zip(names * 3, sealed)]
    assert [result.decrypt.plaintext.decode() for result in api.Batch(calls=calls).results] == names * 3
    assert 0 < cluster.metrics()["keymill_cached_keys"] < 10

    def leased():
        return sum(api.DescribeKey(key=name).key.versions[0].encryptions for name in names)
    cluster.kill("coordinator-1", signal.SIGTERM)
    cluster.up()
    api = cluster.grpc()
    assert leased() == 3 * len(names)


def test_each_call_of_a_frame_meets_its_own_key_and_grant(two):
    admin = two.grpc()
    names = [f"{kind}-{number}" for kind in ("mine", "theirs") for number in range(20)]
    for name in names:
        admin.CreateKey(key=name, type="aes256-gcm96")
    admin.UpdateKey(key="mine-3", enabled=False)
    token = two.new_token(["hmac"], ["mine-*"])
    expected = {name: admin.Hmac(key=name, input=b"x").hmac for name in names[:20] if name != "mine-3"}
    codes = {"mine-3": 9, "mine-missing": 5, **dict.fromkeys(names[20:], 7)}
    asked = random.Random(1).choices([*names, "mine-missing"], k=500)
    frame = pb.RequestFrame(protocol=1, token=token, calls=[
        pb.Call(id=place + 1, hmac=pb.HmacRequest(key=name, input=b"x")) for place, name in enumerate(asked)])
    with RawClient(int(two.address().rsplit(":", 1)[1])) as raw:
        results = list(raw.ask(frame.SerializeToString()).results)
        while len(results) < len(asked):
            results += pb.ReplyFrame.FromString(raw.receive()).results
    assert sorted((result.id, result.code, result.hmac.hmac) for result in results) == [
        (place + 1, codes.get(name, 0), expected.get(name, b"")) for place, name in enumerate(asked)]
