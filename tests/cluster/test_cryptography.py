"""A cluster's results, judged by the openssl command and by Python's cryptography package."""

import hashlib
import hmac
import os

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from harness import run
from harness.keys import OAEP, body_of, envelope, import_key, new_key, pkcs8
from harness.openssl import sign_and_check
from harness.rpc import pb, refused

CIPHERS = {"aes128-gcm96": (AESGCM, 16), "aes256-gcm96": (AESGCM, 32), "chacha20-poly1305": (ChaCha20Poly1305, 32)}
HASHES = ["sha224", "sha256", "sha384", "sha512", "sha3_224", "sha3_256", "sha3_384", "sha3_512"]
RAW = (serialization.Encoding.Raw, serialization.PublicFormat.Raw)


def hkdf(secret: bytes, context: bytes, size: int) -> bytes:
    return HKDF(hashes.SHA256(), size, None, context).derive(secret)


def public_key_of(api, key: str):
    return serialization.load_pem_public_key(api.GetPublicKey(key=key).pem.encode())


@pytest.fixture(scope="module")
def rsa_key(api) -> str:
    return new_key(api, "rsa-2048")


@pytest.mark.parametrize("key_type,digest", [("ecdsa-p256", "sha256"), ("ecdsa-p256", "sha512"),
                                             ("ecdsa-p384", "sha384"), ("ecdsa-p521", "sha3-512")])
def test_openssl_verifies_ecdsa(cluster, api, tmp_path, key_type, digest):
    sign_and_check(cluster, tmp_path, new_key(api, key_type), digest)


@pytest.mark.parametrize("scheme,digest", [("pss", "sha256"), ("pss", "sha512"), ("pkcs1v15", "sha256"),
                                           ("pkcs1v15", "sha3-256")])
def test_openssl_verifies_rsa(cluster, tmp_path, rsa_key, scheme, digest):
    sign_and_check(cluster, tmp_path, rsa_key, digest, scheme)


def test_openssl_verifies_ed25519(cluster, api, tmp_path):
    key = new_key(api, "ed25519")
    (tmp_path / "public").write_bytes(cluster.kmsctl("key", "public", key))
    (tmp_path / "signature").write_bytes(cluster.kmsctl("sign", key, "--raw", stdin=b"message"))
    for message, status in ((b"message", 0), (b"massage", 1)):
        (tmp_path / "message").write_bytes(message)
        run("openssl", "pkeyutl", "-verify", "-pubin", "-inkey", "public", "-rawin", "-in", "message", "-sigfile",
            "signature", cwd=tmp_path, status=status)


def test_we_decrypt_what_openssl_encrypted_to_our_public_key(cluster, api, tmp_path, rsa_key):
    (tmp_path / "public").write_bytes(cluster.kmsctl("key", "public", rsa_key))

    def encrypt(digest: str) -> bytes:
        return envelope(run("openssl", "pkeyutl", "-encrypt", "-pubin", "-inkey", tmp_path / "public", "-pkeyopt",
                            "rsa_padding_mode:oaep", "-pkeyopt", f"rsa_oaep_md:{digest}", stdin=b"\0secret").stdout)
    assert api.Decrypt(key=rsa_key, ciphertext=encrypt("sha256")).plaintext == b"\0secret"
    with refused("INVALID_ARGUMENT", "decryption failed"):
        api.Decrypt(key=rsa_key, ciphertext=encrypt("sha1"))


def test_rsa_encryption_is_oaep_and_states_its_limits(api):
    private = rsa.generate_private_key(65537, 3072)
    key = import_key(api, "rsa-3072", pkcs8(private))
    for plaintext in (b"", os.urandom(318)):
        assert private.decrypt(body_of(api.Encrypt(key=key, plaintext=plaintext).ciphertext), OAEP) == plaintext
    with refused("INVALID_ARGUMENT", "takes 318 bytes"):
        api.Encrypt(key=key, plaintext=bytes(319))
    with refused("INVALID_ARGUMENT", "associated data"):
        api.Encrypt(key=key, plaintext=b"x", associated_data=b"x")


@pytest.mark.parametrize("key_type", CIPHERS)
@pytest.mark.parametrize("derived", [False, True])
def test_ciphertexts_open_with_the_exported_key(api, key_type, derived):
    cipher_class, size = CIPHERS[key_type]
    key = new_key(api, key_type, exportable=True, derived=derived)
    secret = api.ExportKey(key=key).material
    for plaintext, context in ((b"", b"a"), (b"\0\xff" * 33, b"b" * 1024), (os.urandom(4 << 20), b"a")):
        options = {"key": key, "associated_data": b"order 1", "context": context if derived else b""}
        cipher = cipher_class(hkdf(secret, context, size) if derived else secret)
        body = body_of(api.Encrypt(plaintext=plaintext, **options).ciphertext)
        assert cipher.decrypt(body[:12], body[12:], b"order 1") == plaintext
        assert api.Decrypt(ciphertext=envelope(body), **options).plaintext == plaintext
        with refused("INVALID_ARGUMENT", "decryption failed"):
            api.Decrypt(ciphertext=envelope(body), **{**options, "associated_data": b"order 2"})


def test_data_keys_and_rewraps_keep_their_associated_data(api):
    options = {"key": new_key(api, "aes256-gcm96", derived=True), "associated_data": b"row 1", "context": b"tenant"}
    data_key = api.GenerateDataKey(size_bytes=64, **options)
    assert len(data_key.plaintext) == 64
    assert api.GenerateDataKey(wrapped_only=True, **options).plaintext == b""
    api.RotateKey(key=options["key"])
    moved = api.Rewrap(ciphertext=data_key.ciphertext, **options)
    assert moved.key_version == 2
    assert api.Decrypt(ciphertext=moved.ciphertext, **options).plaintext == data_key.plaintext
    for wrong in ({"associated_data": b""}, {"context": b"other"}):
        with refused("INVALID_ARGUMENT", "decryption failed"):
            api.Rewrap(ciphertext=data_key.ciphertext, **{**options, **wrong})
    with refused("INVALID_ARGUMENT", "16, 32 or 64"):
        api.GenerateDataKey(size_bytes=24, **options)


def test_derived_ed25519_keys_follow_vaults_derivation(api):
    seed = os.urandom(32)
    private = ed25519.Ed25519PrivateKey.from_private_bytes(seed)
    key = import_key(api, "ed25519", pkcs8(private), derived=True)
    for context in (b"one", b"two", b"one"):
        expected = ed25519.Ed25519PrivateKey.from_private_bytes(
            hkdf(seed + private.public_key().public_bytes(*RAW), context, 32))
        signed = api.Sign(key=key, input=b"message", context=context)
        assert body_of(signed.signature) == expected.sign(b"message")
        assert signed.public_key == expected.public_key().public_bytes(*RAW)


def test_a_derived_key_gives_out_no_public_key_of_its_own(api):
    imported = import_key(api, "ed25519", pkcs8(ed25519.Ed25519PrivateKey.generate()), derived=True)
    for key in (imported, new_key(api, "ed25519", derived=True)):
        with refused("INVALID_ARGUMENT", "a public key for each context"):
            api.GetPublicKey(key=key)
    with refused("INVALID_ARGUMENT", "which has no public key"):
        api.GetPublicKey(key=new_key(api, "aes256-gcm96", derived=True))


def test_pss_salts(api, rsa_key):
    public = public_key_of(api, rsa_key)
    for size, options in ((222, {}), (32, {"salt": pb.SALT_HASH}), (0, {"salt": pb.SALT_EXACT}),
                          (9, {"salt": pb.SALT_EXACT, "salt_bytes": 9})):
        signature = api.Sign(key=rsa_key, input=b"m", **options).signature
        public.verify(body_of(signature), b"m", padding.PSS(padding.MGF1(hashes.SHA256()), size), hashes.SHA256())
        assert api.Verify(key=rsa_key, input=b"m", signature=signature).valid
        assert api.Verify(key=rsa_key, input=b"m", signature=signature, salt=pb.SALT_HASH).valid == (size == 32)
    with refused("INVALID_ARGUMENT", "allows 222"):
        api.Sign(key=rsa_key, salt=pb.SALT_EXACT, salt_bytes=223)


def test_digests_can_be_signed_and_signatures_can_be_fixed_width(api):
    key = new_key(api, "ecdsa-p521")
    options = {"key": key, "input": hashlib.sha256(b"m").digest(), "prehashed": True}
    signature = api.Sign(encoding=pb.SIGNATURE_ENCODING_FIXED, **options).signature
    body = body_of(signature)
    assert len(body) == 132
    der = utils.encode_dss_signature(int.from_bytes(body[:66], "big"), int.from_bytes(body[66:], "big"))
    public_key_of(api, key).verify(der, b"m", ec.ECDSA(hashes.SHA256()))
    with refused("INVALID_ARGUMENT", "check its encoding"):
        api.Verify(signature=signature, **options)
    with refused("INVALID_ARGUMENT", "digest of 48 bytes"):
        api.Sign(hash=pb.HASH_ALGORITHM_SHA384, **options)
    with refused("INVALID_ARGUMENT", "padding"):
        api.Sign(padding=pb.PADDING_PSS, **options)
    with refused("INVALID_ARGUMENT", "prehashed"):
        api.Sign(**{**options, "key": new_key(api, "ed25519")})


def test_hmacs_and_digests_with_every_hash(api):
    keys = [new_key(api, "hmac", exportable=True, size_bytes=200), new_key(api, "ed25519", exportable=True)]
    secrets = {key: api.ExportKey(key=key, hmac_key=True).material for key in keys}
    assert [len(secret) for secret in secrets.values()] == [200, 32]
    for name in HASHES:
        options = {"input": b"message", "hash": f"HASH_ALGORITHM_{name.upper()}"}
        assert api.Hash(**options).digest == hashlib.new(name, b"message").digest()
        for key, secret in secrets.items():
            mac = api.Hmac(key=key, **options).hmac
            assert body_of(mac) == hmac.digest(secret, b"message", name)
            assert not api.VerifyHmac(key=key, hmac=mac[:-1], **options).valid


def test_an_import_must_be_a_sound_key_of_its_type(api):
    p256, other = (pkcs8(ec.generate_private_key(ec.SECP256R1())) for _ in range(2))
    for key_type, material, words in (
            ("aes256-gcm96", bytes(16), "has 32 bytes, not 16"), ("hmac", bytes(31), "32 to 512"),
            ("ecdsa-p384", p256, "of type ecdsa-p256"), ("ecdsa-p256", p256 + b"\0", "PKCS#8"),
            ("ecdsa-p256", pkcs8(ec.generate_private_key(ec.SECP256K1())), "not supported"),
            ("ecdsa-p256", p256[:-65] + other[-65:], "do not belong together")):
        with refused("INVALID_ARGUMENT", words):
            import_key(api, key_type, material)
