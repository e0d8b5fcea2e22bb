"""A pool whose workers differ in what they can do, as during an upgrade.

The workers are real, and share one real SoftHSM2 token. tests/modules/faulty_token hides a mechanism from some.
"""

import signal

import pytest

from harness import wait_until
from harness.faulty_token import FaultyToken
from harness.keys import new_key
from harness.rpc import pb, refused
from harness.workers import is_ready, workers_by_pid

NO_ECDSA = "the pkcs11 backend does not support 'sign' for keys of type ecdsa-p256"
NO_CAPABLE_WORKER = "no worker that can serve this call is available"


@pytest.fixture(scope="module")
def cluster(make_module_cluster):
    return make_module_cluster("--softhsm")


@pytest.fixture(scope="module")
def api(cluster):
    return cluster.grpc()


@pytest.fixture(scope="module")
def keys(cluster, api) -> dict[str, str]:
    """A key of each kind in the token. The worker that made them is stopped: each test starts its own."""
    made = {"ecdsa": new_key(api, "ecdsa-p256", backend="pkcs11"), "rsa": new_key(api, "rsa-2048", backend="pkcs11"),
            "aes": new_key(api, "aes256-gcm96", backend="pkcs11")}
    cluster.kill("softhsm-worker-1", signal.SIGTERM)
    return made


@pytest.fixture
def start(cluster, keys, spawn, tmp_path_factory):
    """start("no-ecdsa") gives a worker with that fault. Files in its folder `faults` switch others on."""
    def start_worker(*faults: str):
        token = FaultyToken(cluster, tmp_path_factory.mktemp("faults"), *faults)
        worker = token.start_worker(spawn, "--pkcs11-sessions=2", "--pkcs11-timeout=2m")
        worker.faults = token.folder
        return worker
    return start_worker


def sign_later(api, key: str, count: int) -> list:
    return [api.stub.Sign.future(pb.SignRequest(key=key), metadata=api.metadata, timeout=120) for _ in range(count)]


def wait_for_jobs(cluster, worker, in_flight: int, queued: int) -> None:
    def has_them() -> bool:
        status = workers_by_pid(cluster)[worker.pid]
        return (status["in_flight"], status["queued"]) == (in_flight, queued)
    wait_until(has_them, f"{in_flight} jobs at the worker and {queued} in the queue")


def test_each_call_goes_to_a_worker_that_announced_it(cluster, api, keys, start):
    workers = start("no-ecdsa"), start("no-gcm")
    calls = [pb.Call(sign=pb.SignRequest(key=keys["ecdsa"])), pb.Call(encrypt=pb.EncryptRequest(key=keys["aes"]))]
    assert {result.message for result in api.Batch(calls=calls * 50).results} == {""}
    assert [workers_by_pid(cluster)[worker.pid]["calls"] for worker in workers] == [50, 50]

    for _ in range(10):
        api.Sign(key=keys["rsa"])
    assert all(workers_by_pid(cluster)[worker.pid]["calls"] > 50 for worker in workers)


def test_a_key_is_generated_by_a_worker_that_announced_its_type(api, start):
    start("no-ecdsa")
    start("no-gcm")
    for key_type in "ecdsa-p256", "aes128-gcm96":
        key = new_key(api, key_type, backend="pkcs11")
        for _ in range(3):
            api.RotateKey(key=key)


def test_a_worker_explains_what_none_has_announced(api, keys, start):
    start("no-ecdsa")
    start("no-ecdsa", "no-gcm")
    with refused("UNIMPLEMENTED", NO_ECDSA):
        api.Sign(key=keys["ecdsa"])
    with refused("UNIMPLEMENTED", "'generate' for keys of type ed25519"):
        new_key(api, "ed25519", backend="pkcs11")


def test_calls_that_wait_for_one_worker_hold_up_no_others(cluster, api, keys, start):
    start("no-ecdsa")
    capable = start("hang")
    waiting = sign_later(api, keys["ecdsa"], 10)
    wait_for_jobs(cluster, capable, in_flight=2, queued=8)

    for _ in range(10):
        assert api.Sign(key=keys["rsa"]).signature
    assert not any(call.done() for call in waiting)
    (capable.faults / "hang").unlink()
    assert all(call.result().signature for call in waiting)


def test_the_calls_of_a_lost_worker_go_to_another_that_can_do_them(cluster, api, keys, start):
    limited, lost = start("no-ecdsa"), start("hang")
    heir = start("hang")
    waiting = sign_later(api, keys["ecdsa"], 10)
    wait_for_jobs(cluster, lost, in_flight=2, queued=6)

    lost.kill()
    wait_until(lambda: lost.pid not in workers_by_pid(cluster), "the worker to leave the list")
    (heir.faults / "hang").unlink()
    assert all(call.result().signature for call in waiting)
    assert workers_by_pid(cluster)[limited.pid]["calls"] == 0


def test_a_fault_of_the_only_capable_worker_is_not_hidden_by_a_retry_on_another(api, keys, start):
    start("no-ecdsa")
    start("garble")
    with refused("UNAVAILABLE", "does not verify"):
        api.Sign(key=keys["ecdsa"])


def test_when_the_only_capable_worker_dies_another_explains(cluster, api, keys, start):
    start("no-ecdsa")
    capable = start("hang")
    waiting = sign_later(api, keys["ecdsa"], 10)
    wait_for_jobs(cluster, capable, in_flight=2, queued=8)

    capable.kill()
    for call in waiting:
        with refused("UNIMPLEMENTED", NO_ECDSA):
            call.result()


def test_while_the_only_capable_worker_is_drained_its_calls_can_be_tried_again(cluster, api, keys, start):
    start("no-ecdsa")
    capable = start("hang")
    in_flight = sign_later(api, keys["ecdsa"], 2)
    wait_for_jobs(cluster, capable, in_flight=2, queued=0)
    queued = sign_later(api, keys["ecdsa"], 5)
    wait_for_jobs(cluster, capable, in_flight=2, queued=5)

    worker_id = workers_by_pid(cluster)[capable.pid]["id"]
    cluster.kmsctl("cluster", "drain", "--worker", worker_id)
    for call in queued:
        with refused("UNAVAILABLE", NO_CAPABLE_WORKER):
            call.result()
    with refused("UNAVAILABLE", NO_CAPABLE_WORKER):
        api.Sign(key=keys["ecdsa"])
    assert api.Sign(key=keys["rsa"]).signature

    (capable.faults / "hang").unlink()
    assert all(call.result().signature for call in in_flight)
    cluster.kmsctl("cluster", "drain", "--worker", worker_id, "--undo")
    capable.wait_ready(lambda: is_ready(cluster, capable.pid))
    assert api.Sign(key=keys["ecdsa"]).signature
