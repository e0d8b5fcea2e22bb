"""Objects beside a worker of release 1.0.0, which must never get one of their jobs."""

import os
import signal

from harness import BIN
from harness.keys import new_key
from harness.material import make, make_pair
from harness.rpc import refused
from harness.workers import is_ready, worker_command, workers_by_pid


def test_only_new_workers_get_objects(make_cluster, release, spawn):
    cluster = make_cluster(start=False)
    cluster.bin = release / "bin"
    cluster.up()
    cluster.kill("coordinator-1", signal.SIGTERM)
    cluster.bin = BIN
    cluster.up()
    api = cluster.grpc()

    def old_workers_calls() -> int:
        return workers_by_pid(cluster)[cluster.pid("worker-1")]["calls"]
    before = old_workers_calls()
    with refused("UNAVAILABLE", "upgrade the workers"):
        make(api, "SecretData", b"secret")

    worker = spawn(*worker_command(cluster))
    worker.wait_ready(lambda: is_ready(cluster, worker.pid))
    aes = make(api, "SymmetricKey", CryptographicAlgorithm="AES", CryptographicLength=256, ActivationDate=1)
    for _ in range(5):
        secret = make(api, "SecretData", b"secret")
        private, _ = make_pair(api, CryptographicAlgorithm="EC", ActivationDate=1)
        assert api.ExportObject(key=secret.name).material == b"secret"
        api.Sign(key=private.name, input=b"text")
        api.SignWithObject(key=private.name, input=b"text")
        api.EncryptWithObject(key=aes.name, nonce=os.urandom(12))

    worker.stop()
    with refused("UNAVAILABLE", "upgrade the workers"):
        api.ExportObject(key=secret.name)
    with refused("UNAVAILABLE", "upgrade the workers"):
        api.Sign(key=private.name, input=b"text")
    with refused("UNAVAILABLE", "upgrade the workers"):
        api.EncryptWithObject(key=aes.name, nonce=os.urandom(12))
    assert old_workers_calls() == before

    api.Sign(key=new_key(api, "ecdsa-p256"), input=b"text")
    assert old_workers_calls() > before
