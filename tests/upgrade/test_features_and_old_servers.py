"""Convergent keys, public-only versions, long contexts, the hash none, OAEP and newer types, beside release 1.0.0."""

import signal

from cryptography.hazmat.primitives.asymmetric import ed25519

from harness import BIN, unique, wait_until
from harness.keys import envelope, new_key, public_pem
from harness.post_quantum import der_of
from harness.rpc import pb, refused
from harness.workers import is_ready, worker_command

CONVERGENT = {"derived": True, "convergent": True}


def test_old_servers_never_get_to_use_them(make_cluster, release, spawn):
    cluster = make_cluster(start=False, coordinators=2)
    cluster.bin = release / "bin"
    cluster.up()
    cluster.kill("coordinator-1", signal.SIGTERM)
    cluster.bin = BIN
    cluster.up()
    cluster.use_only_first_coordinator()
    api, pair = cluster.grpc(), ed25519.Ed25519PrivateKey.generate()
    public = {"type": "ed25519", "versions": [{"public_key_pem": public_pem(pair)}]}

    with refused("FAILED_PRECONDITION", "upgrade the workers first"):
        new_key(api, "aes256-gcm96", **CONVERGENT)
    with refused("FAILED_PRECONDITION", "upgrade the workers first"):
        api.ImportKey(key=unique(), **public)
    rsa, sha1 = new_key(api, "rsa-2048"), {"hash": pb.HASH_ALGORITHM_SHA1}
    with refused("UNIMPLEMENTED", "those of release 1.0.0 do not"):
        api.Encrypt(key=rsa, mechanism=sha1)

    with refused("UNAVAILABLE", "ecdh-p256, which need one that is newer than release 1.0.0"):
        new_key(api, "ecdh-p256")
    with refused("UNAVAILABLE", "need OpenSSL 3.5"):
        new_key(api, "mldsa-65")

    worker = spawn(*worker_command(cluster))
    worker.wait_ready(lambda: is_ready(cluster, worker.pid))
    wait_until(lambda: worker.log().count("serving a coordinator") == 2, "the worker to join both coordinators")
    with refused("FAILED_PRECONDITION", "release 1.0.0, which cannot take convergent encryption"):
        new_key(api, "aes256-gcm96", **CONVERGENT)
    with refused("FAILED_PRECONDITION", "release 1.0.0, which cannot take versions that are only a public key"):
        api.ImportKey(key=unique(), **public)
    with refused("FAILED_PRECONDITION", "release 1.0.0, which cannot take a key of type x25519"):
        new_key(api, "x25519")
    cluster.kill("coordinator-2", signal.SIGTERM)

    # The old worker is still in the pool, and would fail each of these.
    convergent, derived = new_key(api, "aes256-gcm96", **CONVERGENT), new_key(api, "aes256-gcm96", derived=True)
    verifier, signer = api.ImportKey(key=unique(), **public).key.name, new_key(api, "ecdsa-p256")
    sealed = api.Encrypt(key=convergent, context=b"a").ciphertext
    agreeing = new_key(api, "x25519")
    peer_key = der_of(api.GetPublicKey(key=agreeing).pem)
    for _ in range(10):
        assert len(api.Agree(key=agreeing, peer_public_key=peer_key).secret) == 32
        api.Hmac(key=agreeing)
        assert api.Encrypt(key=convergent, context=b"a").ciphertext == sealed
        assert api.Verify(key=verifier, signature=envelope(pair.sign(b""))).valid
        api.Encrypt(key=derived, context=bytes(1025))
        api.Sign(key=signer, input=b"x", hash=pb.HASH_ALGORITHM_NONE, prehashed=True)
        api.Decrypt(key=rsa, ciphertext=api.Encrypt(key=rsa, mechanism=sha1).ciphertext, mechanism=sha1)

    worker.stop()
    with refused("DATA_LOSS", "from a newer Keymill"):
        api.Encrypt(key=convergent, context=b"a")
