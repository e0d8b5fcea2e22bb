"""FIPS mode on a real FIPS provider. The default provider is active beside it, so the worker must keep off it."""

import os
import shlex
import shutil
import signal

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness import BIN, REPO, TEST_BIN, clean_env, run, wait_until
from harness.keys import body_of, import_key, new_key, pkcs8
from harness.kmip import Endpoint, Kmip, symmetric_key
from harness.material import make, make_pair, private_der, public_der
from harness.openssl import sign_and_check
from harness.rpc import pb, refused
from harness.workers import is_ready, worker_command, workers_by_pid


@pytest.fixture(scope="module")
def setup(make_module_cluster):
    """A cluster whose only worker is in FIPS mode, and a ciphertext of each kind from before it was."""
    exports = run(REPO / "tests" / "fips-provider", BIN.parent / "fips", timeout=280).stdout.decode()
    cluster = make_module_cluster("--kmip", workers=1)
    api = cluster.grpc()
    keys = {name: new_key(api, name) for name in ("aes256-gcm96", "chacha20-poly1305")}
    old = {name: {"key": key, "ciphertext": api.Encrypt(key=key, plaintext=b"old").ciphertext}
           for name, key in keys.items()}
    cluster.kill("worker-1", signal.SIGTERM)
    cluster.env.update(pair.split("=", 1) for pair in shlex.split(exports)[1:])
    cluster.up("--worker-arg=--fips")
    assert [worker["fips"] for worker in cluster.status()["workers"]] == [True]
    return cluster, api, old


def test_it_does_not_start_without_the_provider(setup, tmp_path):
    env = {**clean_env(), "OPENSSL_CONF": os.devnull, "OPENSSL_MODULES": str(tmp_path)}
    assert b"needs OpenSSL's FIPS provider" in run(*worker_command(setup[0], "--fips"), env=env, status=1).stderr


def test_unapproved_types_are_refused_by_name(setup):
    _, api, old = setup
    with refused("FAILED_PRECONDITION", "chacha20-poly1305 is not approved in FIPS mode"):
        new_key(api, "chacha20-poly1305")
    with refused("FAILED_PRECONDITION", "chacha20-poly1305 is not approved in FIPS mode"):
        api.Decrypt(**old["chacha20-poly1305"])
    assert api.Decrypt(**old["aes256-gcm96"]).plaintext == b"old"


def test_a_type_that_the_provider_lacks_is_not_advertised_and_is_refused_by_name(setup, spawn, tmp_path):
    """The provider is a MODEL of OpenSSL 3.1's: tests/modules/older_fips.c hides Ed25519 from the real one."""
    cluster, api, _ = setup
    key, real = new_key(api, "ed25519"), BIN.parent / "fips"
    env = {**clean_env(), "OLDER_FIPS_MODULE": str(real / "fips.so")}
    module = shutil.copy(TEST_BIN / "older_fips.so", tmp_path / "fips.so")
    section = run("openssl", "fipsinstall", "-quiet", "-module", module, "-out", "-", env=env).stdout.decode()
    config = (real / "openssl.cnf").read_text().replace((real / "fipsmodule.cnf").read_text(), section)
    (tmp_path / "openssl.cnf").write_text(config)
    env.update(OPENSSL_CONF=str(tmp_path / "openssl.cnf"), OPENSSL_MODULES=str(tmp_path))

    older = spawn(*worker_command(cluster, "--fips"), env=env)
    older.wait_ready(lambda: is_ready(cluster, older.pid))
    capabilities = workers_by_pid(cluster)[older.pid]["capabilities"]
    assert "ecdsa-p256:sign" in capabilities and not [each for each in capabilities if each.startswith("ed25519")]
    assert all(api.Sign(key=key).signature for _ in range(4))

    cluster.kill("worker-1", signal.SIGTERM)
    try:
        wait_until(lambda: "need Ed25519, which this worker's FIPS provider does not approve" in
                   api.Batch(calls=[pb.Call(sign=pb.SignRequest(key=key))]).results[0].message, "the refusal")
        with refused("FAILED_PRECONDITION", "keys of type ed25519 need Ed25519"):
            new_key(api, "ed25519")
    finally:
        older.stop()
        cluster.env.update(OPENSSL_CONF=str(real / "openssl.cnf"), OPENSSL_MODULES=str(real))
        cluster.up("--worker-arg=--fips")


def test_unapproved_features_are_refused_by_name(setup):
    _, api, _ = setup
    with refused("FAILED_PRECONDITION", "FIPS mode does not support convergent encryption"):
        new_key(api, "aes256-gcm96", derived=True, convergent=True)
    key = new_key(api, "aes256-gcm96", derived=True)
    api.Encrypt(key=key, context=bytes(1024))
    with refused("FAILED_PRECONDITION", "FIPS mode does not support contexts over 1,024 bytes"):
        api.Encrypt(key=key, context=bytes(1025))
    with refused("FAILED_PRECONDITION", "FIPS mode does not support the hash none"):
        api.Sign(key=new_key(api, "ecdsa-p256"), input=bytes(32), hash="HASH_ALGORITHM_NONE", prehashed=True)


def test_objects_work_but_gcm_encrypts_only_with_the_modules_nonces(setup):
    cluster, api, _ = setup
    secret = os.urandom(24)
    with Kmip(Endpoint.of(cluster)) as kmip:
        key = kmip.register(symmetric_key(secret), active=True)
        pair, _ = kmip.create_pair(active=True, private={"CryptographicUsageMask": "Encrypt Decrypt Sign Verify"})
    for nonce_bytes in 12, 12, 16:
        sealed = api.EncryptWithObject(key=key, plaintext=b"x", mechanism=pb.Mechanism(nonce_bytes=nonce_bytes))
        assert AESGCM(secret).decrypt(sealed.nonce, sealed.ciphertext + sealed.tag, None) == b"x"
        assert api.DecryptWithObject(key=key, ciphertext=sealed.ciphertext, tag=sealed.tag,
                                     nonce=sealed.nonce).plaintext == b"x"
    with refused("FAILED_PRECONDITION", "FIPS mode does not support a GCM nonce that the caller chooses"):
        api.EncryptWithObject(key=key, nonce=bytes(12))

    cbc = {"key": key, "nonce": bytes(16), "mechanism": pb.Mechanism(mode="MECHANISM_MODE_CBC")}
    oaep = {"key": pair, "mechanism": pb.Mechanism(hash="HASH_ALGORITHM_SHA1", label=b"label")}
    for options in cbc, oaep:
        ciphertext = api.EncryptWithObject(plaintext=bytes(16), **options).ciphertext
        assert api.DecryptWithObject(ciphertext=ciphertext, **options).plaintext == bytes(16)
    assert api.VerifyWithObject(key=pair, signature=api.SignWithObject(key=pair).signature).valid
    assert api.VerifyHmacWithObject(key=key, hmac=api.HmacWithObject(key=key).hmac).valid


def test_it_makes_stores_and_exports_objects(setup):
    api = setup[1]
    assert len(api.ExportObject(key=make(api, "SymmetricKey", CryptographicAlgorithm="AES").name).material) == 32
    active = {"ActivationDate": 1}
    for algorithm in "RSA", "EC", "Ed25519":
        private, public = make_pair(api, CryptographicAlgorithm=algorithm, public=active, **active)
        assert api.Verify(key=public.name, signature=api.Sign(key=private.name).signature).valid

    # It only stores the short key, so that needs no approval.
    pair, short = rsa.generate_private_key(65537, 2048), rsa.generate_private_key(65537, 1024)
    for object_type, material in [("PrivateKey", private_der(pair, "PKCS_1")),
                                  ("PublicKey", public_der(pair, "PKCS_1")),
                                  ("PrivateKey", private_der(ec.generate_private_key(ec.SECP256R1()), "ECPrivateKey")),
                                  ("PrivateKey", private_der(short, "PKCS_1")), ("SecretData", b"password")]:
        assert api.ExportObject(key=make(api, object_type, material).name).material == material


def test_beside_an_ordinary_worker_it_gets_only_what_it_approves(setup, spawn):
    cluster, api, old = setup
    ordinary = spawn(*worker_command(cluster))
    ordinary.wait_ready(lambda: is_ready(cluster, ordinary.pid))

    def fips_calls() -> int:
        return workers_by_pid(cluster)[cluster.pid("worker-1")]["calls"]
    before = fips_calls()
    for _ in range(4):
        secret = os.urandom(32)
        key = import_key(api, "chacha20-poly1305", secret, exportable=True)
        assert api.ExportKey(key=key).material == secret
        new_key(api, "chacha20-poly1305")
        assert api.Decrypt(**old["chacha20-poly1305"]).plaintext == b"old"
    assert fips_calls() == before

    # No worker announces GenerateRandom, so it goes to either.
    for _ in range(4):
        api.GenerateRandom(size_bytes=1)
    assert fips_calls() > before


def test_the_modules_own_nonces_differ_and_open_anywhere(setup):
    api, secret = setup[1], os.urandom(32)
    key = import_key(api, "aes256-gcm96", secret)
    bodies = []
    for size in range(100):
        sealed = api.Encrypt(key=key, plaintext=bytes(size), associated_data=b"a" * (size % 2)).ciphertext
        assert api.Decrypt(key=key, ciphertext=sealed, associated_data=b"a" * (size % 2)).plaintext == bytes(size)
        bodies.append(body_of(sealed))
        assert AESGCM(secret).decrypt(bodies[-1][:12], bodies[-1][12:], b"a" * (size % 2)) == bytes(size)
    assert len({body[:12] for body in bodies}) == len(bodies)


def test_every_approved_kind_of_key_works(setup, tmp_path):
    cluster, api, _ = setup
    rsa_key = new_key(api, "rsa-2048")
    sign_and_check(cluster, tmp_path, rsa_key, padding="pkcs1v15")
    sign_and_check(cluster, tmp_path, rsa_key, padding="pss", salt="digest")
    sign_and_check(cluster, tmp_path, new_key(api, "ecdsa-p256"))
    sign_and_check(cluster, tmp_path, import_key(api, "ecdsa-p384", pkcs8(ec.generate_private_key(ec.SECP384R1()))))
    for options in ({"key": rsa_key}, {"key": new_key(api, "aes128-gcm96", derived=True), "context": b"c"}):
        assert api.Decrypt(ciphertext=api.Encrypt(plaintext=b"x", **options).ciphertext, **options).plaintext == b"x"
    options = {"key": new_key(api, "ed25519"), "input": b"m"}
    assert api.Verify(signature=api.Sign(**options).signature, **options).valid
    assert api.VerifyHmac(hmac=api.Hmac(**options).hmac, **options).valid
