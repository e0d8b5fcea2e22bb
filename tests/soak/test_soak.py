"""No wrong answer, no lost key, and flat memory and descriptors, over a long run of mixed load and faults.

coordinator-1 and worker-1 are never killed, so that their memory can be followed, and the gRPC and Vault callers use
that coordinator: none of their calls may fail. libkeymill's callers use both coordinators, and may not fail either.
"""

import base64
import collections
import concurrent.futures
import http.client
import json
import os
import random
import signal
import statistics
import threading
import time

import grpc

from harness import BIN, resident_bytes, unique, wait_until
from harness.kms_plugin import Plugin
from harness.rpc import pb

SECONDS = 60 * float(os.environ.get("KEYMILL_SOAK_MINUTES", "30"))
SEED = int(os.environ.get("KEYMILL_TEST_SEED", "1"))
FIXED_KEYS = ["aes256-gcm96", "aes128-gcm96", "chacha20-poly1305", "rsa-2048"]
SIGNING_KEYS = ["ecdsa-p256", "ed25519"]
FLAT_WITHIN_BYTES, FLAT_WITHIN_DESCRIPTORS = 4 << 20, 8


def b64(data):
    return base64.b64encode(data).decode()


def as_text(envelope):
    return f"vault:v{int.from_bytes(envelope[1:5], 'big')}:{b64(envelope[5:])}"


class Soak:
    """Each public method is one round of one caller, and returns the pause before its next."""

    def __init__(self, cluster, plugin):
        self.cluster, self.plugin, self.api = cluster, plugin, cluster.grpc()
        self.vault = http.client.HTTPConnection(cluster.front("vault", 1), timeout=60)
        self.counts = collections.Counter()
        self.acknowledged = []
        self.samples = collections.defaultdict(list)
        for name in FIXED_KEYS + SIGNING_KEYS:
            self.api.CreateKey(key=name, type=name)

    def _transit(self, path, **body):
        self.vault.request("POST", f"/v1/transit/{path}", json.dumps(body), {"X-Vault-Token": self.cluster.token})
        reply = self.vault.getresponse()
        answer = json.loads(reply.read())
        assert reply.status == 200, answer
        return answer["data"]

    def _remember(self, key, plaintext):
        self.acknowledged.append((key, self.api.Encrypt(key=key, plaintext=plaintext).ciphertext, plaintext))

    def libkeymill(self, rng):
        op, rate = rng.choice([("aes-gcm-encrypt", 5000), ("aes-gcm-decrypt", 5000), ("ecdsa-sign", 1000),
                               ("ed25519-sign", 500), ("rsa-oaep-decrypt", 50)])
        output = self.cluster.run(BIN / "keymill-bench", "load", "--op", op, "--rate", rate, "--seconds", 10, "--json")
        result = json.loads(output.stdout)
        assert result["errors"] == 0, result
        self.counts["libkeymill calls"] += result["ops"]
        return 0

    def grpc_and_vault(self, rng):
        key = rng.choice(FIXED_KEYS)
        plaintext = rng.randbytes(rng.choice([0, 64, 190] if key == "rsa-2048" else [0, 64, 4096, 100000]))
        sealed = self.api.Encrypt(key=key, plaintext=plaintext).ciphertext
        assert self._transit(f"decrypt/{key}", ciphertext=as_text(sealed))["plaintext"] == b64(plaintext)
        signer = rng.choice(SIGNING_KEYS)
        signature = as_text(self.api.Sign(key=signer, input=plaintext).signature)
        assert self._transit(f"verify/{signer}", input=b64(plaintext), signature=signature)["valid"]
        assert not self._transit(f"verify/{signer}", input=b64(plaintext + b"x"), signature=signature)["valid"]
        return 0.05

    def grpc_batch(self, rng):
        texts = [rng.randbytes(32) for _ in range(100)]
        calls = [pb.Call(encrypt=pb.EncryptRequest(key="aes256-gcm96", plaintext=text)) for text in texts]
        calls = [pb.Call(decrypt=pb.DecryptRequest(key="aes256-gcm96", ciphertext=result.encrypt.ciphertext))
                 for result in self.api.Batch(calls=calls).results]
        assert [result.decrypt.plaintext for result in self.api.Batch(calls=calls).results] == texts
        return 0.5

    def kms_plugin(self, rng):
        seed = rng.randbytes(32)
        self.plugin.status()
        wrapped = self.plugin.encrypt(seed)
        assert self.plugin.decrypt(wrapped.ciphertext, wrapped.key_id) == seed
        return 0.5

    def rotation(self, rng):
        key = rng.choice(FIXED_KEYS[:3])
        self.cluster.kmsctl("key", "rotate", rng.choice([key, key, self.plugin.key, *SIGNING_KEYS]))
        self._remember(key, rng.randbytes(16))
        self._remember(self.cluster.new_key(), rng.randbytes(16))
        return 2

    def revocation(self, _):
        made = self.api.CreateToken(policies=["admin"], principal=unique("caller"))
        holder = self.cluster.grpc(made.secret)
        holder.Encrypt(key="aes256-gcm96")
        self.api.RevokeToken(accessor=made.token.accessor)
        try:
            holder.Encrypt(key="aes256-gcm96")
            raise AssertionError("a revoked token was served")
        except grpc.RpcError as error:
            assert error.code().name == "UNAUTHENTICATED"
        holder.close()
        return 2

    def fault(self, rng):
        self.cluster.kill(rng.choice(["worker-2", "worker-3", "coordinator-2"]),
                          rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
        self.cluster.kmsctl("dev", "up", "--dir", self.cluster.dir)
        return 10

    def sample(self, _):
        for name, pid in (("coordinator-1", self.cluster.pid("coordinator-1")),
                          ("worker-1", self.cluster.pid("worker-1")), ("plugin", self.plugin.process.pid)):
            self.samples[name].append((resident_bytes(pid), len(os.listdir(f"/proc/{pid}/fd"))))
        return 2


def run_callers(soak, callers):
    end, failed = time.monotonic() + SECONDS, threading.Event()

    def repeat(caller):
        rng = random.Random(f"{SEED} {caller.__name__}")
        try:
            while time.monotonic() < end and not failed.wait(caller(rng)):
                soak.counts[caller.__name__] += 1
        except BaseException:
            failed.set()
            raise

    with concurrent.futures.ThreadPoolExecutor(len(callers)) as pool:
        list(pool.map(repeat, callers))


def test_soak(make_cluster, spawn, short_tmp):
    print(f"\nKEYMILL_TEST_SEED={SEED}, {SECONDS / 60:g} minutes")
    cluster = make_cluster(workers=3, coordinators=2)
    plugin = Plugin(cluster, spawn, short_tmp, cluster.new_key())
    plugin.start()
    soak = Soak(cluster, plugin)
    run_callers(soak, [soak.libkeymill, soak.grpc_and_vault, soak.grpc_batch, soak.kms_plugin, soak.rotation,
                       soak.revocation, soak.fault, soak.sample])
    print(dict(soak.counts))

    # From the database, not from any cache.
    for name in cluster.names():
        cluster.kill(name)
    cluster.up()
    api = cluster.grpc()
    wait_until(lambda: cluster.metrics()["keymill_ready"], "the cluster")
    assert soak.acknowledged
    for key, ciphertext, plaintext in soak.acknowledged:
        assert api.Decrypt(key=key, ciphertext=ciphertext).plaintext == plaintext

    for name, samples in soak.samples.items():
        quarter = len(samples) // 4
        early, late = ([statistics.median(column) for column in zip(*part)]
                       for part in (samples[quarter:2 * quarter], samples[-quarter:]))
        print(f"{name}: {early[0] / 2 ** 20:.1f} then {late[0] / 2 ** 20:.1f} MiB, {early[1]:g} then {late[1]:g} "
              "descriptors (medians of the second and the last quarter)")
        assert late[0] - early[0] < FLAT_WITHIN_BYTES and late[1] - early[1] < FLAT_WITHIN_DESCRIPTORS
