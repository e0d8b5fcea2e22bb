"""Convergent keys, and long contexts. tests/slow/test_vault.py compares both with a running Vault."""

import json
import os

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ed25519
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from harness import unique
from harness.keys import body_of, envelope, import_key, new_key, pkcs8
from harness.rpc import refused
from harness.transit import Transit, b64, unb64

TEXT = b"alice@example.org"
TENANT = {"context": b64(b"tenant")}
CONVERGENT = {"derived": True, "convergent": True}
OPTIONS = [TENANT, {**TENANT, "associated_data": b64(b"row")}, {"context": b64(b"x" * 65536)}]
# What Vault 2.0 made of TEXT with each of OPTIONS, under the key 00 01 02 and so on. The number is that of the type.
FROM_VAULT = {
    ("aes128-gcm96", 8, 16): ["0L7YSZur4St0Ny18MTHFccvpbetIm0GPv0xwE/xdfd6pXaBadAiz7HTXTn+K",
                              "0L7YSZur4St0Ny18MTHFccvpbetIm0GPv0xwE/zs0/RUhVkR1Ii/ZHoe02dv",
                              "Bag9lVvs+qjUvzHqOtIKYyd0e37Crzwx6U1gSmvkJTIHuX5Xdy+/DTT+mDmX"],
    ("aes256-gcm96", 0, 32): ["eZ9N3CoKTBjY11b2eHMUvDKlcQb/upAkRYdXehll1JJXxGLmH9Og4IZMNduE",
                              "eZ9N3CoKTBjY11b2eHMUvDKlcQb/upAkRYdXehm72iSn1EZjqI5Rh1ptYSN1",
                              "bw/FkPrM/A9c8do1OS9GIH7rlr1aiYsVlTXhKQOgy28LNr9V9WOB1OaPKcEt"],
    ("chacha20-poly1305", 5, 32): ["eZ9N3CoKTBjY11b2GtK4TKBsFoVUJBRt6muK9CjJi8Gxi911Gu3w2RZY8NPN",
                                   "eZ9N3CoKTBjY11b2GtK4TKBsFoVUJBRt6muK9Cgt7kcDAHUE46/phRe6XSL9",
                                   "bw/FkPrM/A9c8do1RZfmfqpkRjLBybBaiJ7fEaDjaxIfbpHIv2hiQ9R9sRqO"],
}


@pytest.fixture(scope="module")
def transit(cluster):
    return Transit(cluster.env["VAULT_ADDR"], cluster.token)


def backup_of(vault_type: int, size: int, key_scheme: int = -1, version_scheme: int = 3) -> str:
    entry = {"key": b64(bytes(range(size))), "convergent_version": version_scheme}
    return b64(json.dumps({"policy": {"type": vault_type, "derived": True, "kdf": 1, "convergent_encryption": True,
                                      "convergent_version": key_scheme, "latest_version": 1,
                                      "keys": {"1": entry}}}).encode())


def hkdf(secret: bytes, context: bytes) -> bytes:
    return HKDF(hashes.SHA256(), 32, None, context).derive(secret)


@pytest.mark.parametrize("kind", FROM_VAULT, ids=lambda kind: kind[0])
def test_ciphertexts_are_vaults_byte_for_byte(transit, kind):
    name, expected = unique(), [f"vault:v1:{body}" for body in FROM_VAULT[kind]]
    transit.post(f"restore/{name}", backup=backup_of(*kind[1:]))
    assert transit.get(f"keys/{name}")["convergent_encryption"] is True
    for options, ciphertext in zip(OPTIONS, expected):
        assert transit.encrypt(name, TEXT, **options) == ciphertext
        assert transit.decrypt(name, ciphertext, **options) == TEXT
    batch = transit.post(f"encrypt/{name}", batch_input=[{"plaintext": b64(TEXT), **each} for each in OPTIONS * 2])
    assert [item["ciphertext"] for item in batch["batch_results"]] == expected * 2


def test_rewraps_and_data_keys_converge_on_a_rotated_key(transit):
    name = transit.new_key(derived=True, convergent_encryption=True)
    first = transit.encrypt(name, b"", **TENANT)
    transit.post(f"keys/{name}/rotate")
    second = transit.post(f"rewrap/{name}", ciphertext=first, **TENANT)["ciphertext"]
    assert second.startswith("vault:v2:") and second == transit.encrypt(name, b"", **TENANT)
    assert transit.encrypt(name, b"", key_version=1, **TENANT) == first
    made = transit.post(f"datakey/plaintext/{name}", **TENANT)
    assert transit.encrypt(name, unb64(made["plaintext"]), **TENANT) == made["ciphertext"]


def test_an_encryption_can_create_a_convergent_key(transit):
    name = unique()
    assert "must also be derived" in transit.refuses(f"encrypt/{name}", plaintext="", convergent_encryption=True)
    first = transit.encrypt(name, TEXT, convergent_encryption=True, **TENANT)
    assert transit.encrypt(name, TEXT, **TENANT) == first


def test_kmsctl_makes_and_imports_them(cluster):
    name = cluster.new_key("aes128-gcm96", "--convergent")
    assert len({cluster.kmsctl("encrypt", name, "--context", "a", stdin=TEXT) for _ in range(2)}) == 1
    assert b"convergent" in cluster.kmsctl("key", "describe", name)
    name = unique()
    cluster.kmsctl("key", "import", name, "--type", "aes256-gcm96", "--convergent", "--in", "-",
                   stdin=bytes(range(32)).hex())
    assert cluster.kmsctl("encrypt", name, "--context", "tenant", stdin=TEXT).decode().strip() == \
        "vault:v1:" + FROM_VAULT["aes256-gcm96", 0, 32][0]


def test_a_good_tag_under_another_nonce_does_not_decrypt(api):
    secret, nonce = os.urandom(32), os.urandom(12)
    sealed = envelope(nonce + AESGCM(hkdf(secret, b"a")).encrypt(nonce, TEXT, None))
    plain = import_key(api, "aes256-gcm96", secret, derived=True)
    assert api.Decrypt(key=plain, ciphertext=sealed, context=b"a").plaintext == TEXT
    with refused("INVALID_ARGUMENT", "decryption failed"):
        api.Decrypt(key=import_key(api, "aes256-gcm96", secret, **CONVERGENT), ciphertext=sealed, context=b"a")


def test_what_cannot_converge_is_refused_by_name(api, transit):
    with refused("INVALID_ARGUMENT", "must also be derived"):
        new_key(api, "aes256-gcm96", convergent=True)
    with refused("INVALID_ARGUMENT", "ed25519 cannot be convergent"):
        new_key(api, "ed25519", **CONVERGENT)
    with refused("UNIMPLEMENTED", "pkcs11 backend does not support convergent"):
        new_key(api, "aes256-gcm96", backend="pkcs11", **CONVERGENT)
    for key_scheme, version_scheme, named in ((0, 0, 1), (1, 0, 1), (2, 0, 2), (-1, 2, 2)):
        assert f"version {named} of Vault's convergent encryption" in transit.refuses(
            f"restore/{unique()}", backup=backup_of(0, 32, key_scheme, version_scheme))


def test_a_worn_convergent_key_warns_and_does_not_rotate(cluster, api):
    key = api.CreateKey(key=unique(), **CONVERGENT).key
    count = "UPDATE key_versions SET encryptions = {} WHERE key_id = '" + key.id + "'"
    cluster.psql(count.format(2 ** 31))
    try:
        assert f"{key.name} has passed half of its nonce limit and cannot rotate" in json.dumps(cluster.status())
    finally:
        cluster.psql(count.format(0))


# ---- Long contexts


@pytest.mark.parametrize("size", [1024, 1025, 32769, 65536])
def test_a_long_context_derives_by_hkdf(api, size):
    secret, context = os.urandom(32), os.urandom(size)
    key = import_key(api, "aes256-gcm96", secret, derived=True)
    sealed = api.Encrypt(key=key, plaintext=TEXT, context=context).ciphertext
    assert AESGCM(hkdf(secret, context)).decrypt(body_of(sealed)[:12], body_of(sealed)[12:], None) == TEXT
    with refused("INVALID_ARGUMENT", "decryption failed"):
        api.Decrypt(key=key, ciphertext=sealed, context=context[:-1] + bytes([context[-1] ^ 1]))

    pair = ed25519.Ed25519PrivateKey.from_private_bytes(secret)
    seed = hkdf(secret + pair.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw), context)
    signed = api.Sign(key=import_key(api, "ed25519", pkcs8(pair), derived=True), input=TEXT, context=context)
    assert body_of(signed.signature) == ed25519.Ed25519PrivateKey.from_private_bytes(seed).sign(TEXT)


def test_the_longest_context_goes_with_the_largest_request(cluster, api, tmp_path):
    plaintext, row, context = os.urandom(4 << 20), os.urandom(1 << 20), os.urandom(65536)
    key = new_key(api, "aes256-gcm96", derived=True)
    (tmp_path / "row").write_bytes(row)
    (tmp_path / "context").write_bytes(context)
    sealed = api.Encrypt(key=key, plaintext=plaintext, associated_data=row, context=context).ciphertext
    assert cluster.kmsctl("decrypt", key, "--aad-file", tmp_path / "row", "--context-file", tmp_path / "context",
                          stdin=f"vault:v1:{b64(body_of(sealed))}") == plaintext
    with refused("INVALID_ARGUMENT", "context is too large: 65537 bytes"):
        api.Encrypt(key=key, context=context + b"!")
