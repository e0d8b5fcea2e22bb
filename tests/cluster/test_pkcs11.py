"""Keys in a real SoftHSM2 token, checked from outside with pkcs11-tool and openssl."""

import os

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness import unique, wait_until
from harness.keys import body_of, envelope, new_key
from harness.openssl import sign_and_check
from harness.rpc import pb, refused
from harness.softhsm import Token


@pytest.fixture(scope="module")
def cluster(make_module_cluster):
    return make_module_cluster("--softhsm", "--coordinator-arg=--deletion-wait=1s")


@pytest.fixture(scope="module")
def api(cluster):
    return cluster.grpc()


@pytest.fixture(scope="module")
def token(cluster) -> Token:
    return Token(cluster)


def made_in(api, token: Token, key_type: str, **fields) -> tuple[str, str]:
    """A new key's name, and the id of the one object that it added to the token."""
    before = token.keys()
    key = new_key(api, key_type, backend="pkcs11", **fields)
    after = token.keys()
    (added,) = after.keys() - before.keys()
    assert "never extractable" in after[added]["Access"] and "always sensitive" in after[added]["Access"]
    assert "wrap" not in after[added]["Usage"]
    return key, added


def adopt(api, key_type: str, uri: str, **fields) -> str:
    return new_key(api, key_type, backend="pkcs11", adopt_object=uri, **fields)


@pytest.mark.parametrize("key_type,digest", [("ecdsa-p256", "sha256"), ("ecdsa-p256", "sha512"),
                                             ("ecdsa-p384", "sha384"), ("ecdsa-p521", "sha512")])
def test_openssl_verifies_ecdsa(cluster, api, token, tmp_path, key_type, digest):
    sign_and_check(cluster, tmp_path, made_in(api, token, key_type)[0], digest)


def test_rsa_signatures_are_the_tokens_own(cluster, api, token, tmp_path):
    key, object_id = made_in(api, token, "rsa-2048")
    sign_and_check(cluster, tmp_path, key, "sha384", "pss")
    sign_and_check(cluster, tmp_path, key, "sha512", "pkcs1v15")
    direct = token.tool("--sign", "--mechanism", "SHA256-RSA-PKCS", "--id", object_id, stdin=b"message")
    assert body_of(api.Sign(key=key, input=b"message", padding=pb.PADDING_PKCS1V15).signature) == direct
    with refused("UNIMPLEMENTED", "RSA-PSS (with this salt) with sha3-256"):
        api.Sign(key=key, hash=pb.HASH_ALGORITHM_SHA3_256)


def test_the_token_signs_with_the_hash_none(api, token):
    key, object_id = made_in(api, token, "rsa-2048")
    options = {"input": os.urandom(36), "hash": pb.HASH_ALGORITHM_NONE, "prehashed": True}
    direct = token.tool("--sign", "--mechanism", "RSA-PKCS", "--id", object_id, stdin=options["input"])
    assert body_of(api.Sign(key=key, padding=pb.PADDING_PKCS1V15, **options).signature) == direct
    key = made_in(api, token, "ecdsa-p521")[0]
    for size in (20, 66, 100):
        options["input"] = os.urandom(size)
        assert api.Verify(key=key, signature=api.Sign(key=key, **options).signature, **options).valid


@pytest.mark.parametrize("key_type", ["aes128-gcm96", "aes256-gcm96"])
def test_aes_encrypts_rotates_and_shrugs_off_a_bad_ciphertext(cluster, api, token, key_type):
    options = {"key": made_in(api, token, key_type)[0], "associated_data": b"row"}
    for plaintext in (b"", b"\0", os.urandom(1 << 20)):
        sealed = api.Encrypt(plaintext=plaintext, **options).ciphertext
        with refused("INVALID_ARGUMENT", "decryption failed"):
            api.Decrypt(ciphertext=sealed[:-1] + bytes([sealed[-1] ^ 1]), **options)
        assert api.Decrypt(ciphertext=sealed, **options).plaintext == plaintext
    api.RotateKey(key=options["key"])
    moved = api.Rewrap(ciphertext=sealed, **options)
    assert moved.key_version == 2 and api.Decrypt(ciphertext=moved.ciphertext, **options).plaintext == plaintext
    assert "cannot serve" not in cluster.log("softhsm-worker-1")


def test_the_token_decrypts_with_the_oaep_parameters_that_it_has(api):
    key, sha1 = new_key(api, "rsa-2048", backend="pkcs11"), {"hash": pb.HASH_ALGORITHM_SHA1}
    public = serialization.load_pem_public_key(api.GetPublicKey(key=key).pem.encode())
    theirs = envelope(public.encrypt(b"secret", padding.OAEP(padding.MGF1(hashes.SHA1()), hashes.SHA1(), None)))
    for sealed in (theirs, api.Encrypt(key=key, plaintext=b"secret", mechanism=sha1).ciphertext):
        assert api.Decrypt(key=key, ciphertext=sealed, mechanism=sha1).plaintext == b"secret"
    for body in (bytes(256), b"\xff" * 256, body_of(theirs)[1:], public.encrypt(b"secret", padding.PKCS1v15())):
        with refused("INVALID_ARGUMENT", "decryption failed"):
            api.Decrypt(key=key, ciphertext=envelope(body), mechanism=sha1)

    # SoftHSM would ignore the label of a decryption.
    for mechanism, words in [({**sha1, "label": b"l"}, "OAEP with a label"),
                             ({**sha1, "mgf1_hash": pb.HASH_ALGORITHM_SHA3_256}, "sha1, and sha3-256 for MGF1")]:
        with refused("UNIMPLEMENTED", words):
            api.Encrypt(key=key, mechanism=mechanism)
        with refused("UNIMPLEMENTED", words):
            api.Decrypt(key=key, ciphertext=theirs, mechanism=mechanism)


def test_what_the_token_lacks_is_neither_advertised_nor_done_in_software(cluster, api):
    (worker,) = [each for each in cluster.status()["workers"] if each["backend"] == "pkcs11"]
    assert worker["card"].startswith("keymill-dev") and worker["sandboxed"]
    assert {"aes256-gcm96:encrypt", "rsa-4096:sign", "ecdsa-p521:generate"} <= set(worker["capabilities"])
    assert not [each for each in worker["capabilities"] if each.endswith(("hmac", "export", "import"))]
    with refused("UNIMPLEMENTED", "'generate' for keys of type chacha20-poly1305"):
        new_key(api, "chacha20-poly1305", backend="pkcs11")
    key = new_key(api, "rsa-2048", backend="pkcs11")
    with refused("UNIMPLEMENTED", "'hmac'"):
        api.Hmac(key=key)
    if "rsa-2048:decrypt" in worker["capabilities"]:  # SoftHSM 2.6 has OAEP only with SHA-1.
        assert api.Decrypt(key=key, ciphertext=api.Encrypt(key=key, plaintext=b"x").ciphertext).plaintext == b"x"
    else:
        with refused("UNIMPLEMENTED", "'encrypt' for keys of type rsa-2048"):
            api.Encrypt(key=key, plaintext=b"x")


@pytest.mark.parametrize("key_type,theirs,wrong_type,padding", [
    ("ecdsa-p256", "EC:prime256v1", "ecdsa-p384", ""), ("rsa-2048", "RSA:2048", "rsa-3072", "pss")])
def test_a_key_pair_that_is_there_is_adopted(cluster, api, token, tmp_path, key_type, theirs, wrong_type, padding):
    label = unique()
    token.tool("--keypairgen", "--key-type", theirs, "--label", label, "--id", os.urandom(4).hex())
    with refused("INVALID_ARGUMENT", wrong_type):
        adopt(api, wrong_type, f"pkcs11:object={label}")
    key = cluster.new_key(key_type, "--backend", "pkcs11", "--adopt", f"pkcs11:token=keymill-dev;object={label}")
    ours = serialization.load_pem_public_key(cluster.kmsctl("key", "public", key))
    direct = serialization.load_der_public_key(token.tool("--read-object", "--type", "pubkey", "--label", label))
    assert ours.public_numbers() == direct.public_numbers()
    sign_and_check(cluster, tmp_path, key, padding=padding)


def test_another_namespace_cannot_adopt(cluster, api):
    tenant = api.CreateNamespace(name=unique("tenant")).namespace.name
    secret = cluster.grpc(namespace=tenant).CreateToken(policies=["admin"]).secret
    with refused("PERMISSION_DENIED", "default namespace"):
        adopt(cluster.grpc(secret), "aes256-gcm96", "pkcs11:object=any")


def test_a_denied_key_cannot_be_adopted_under_another_name(cluster, api, token):
    label = unique()
    token.tool("--keygen", "--key-type", "AES:32", "--label", label, "--id", os.urandom(4).hex())
    denial = pb.Rule(operations=["*"], keys=[adopt(api, "aes256-gcm96", f"pkcs11:object={label}")])
    policy = api.PutPolicy(policy=pb.Policy(name=unique(), deny=[denial])).policy.name
    restricted = cluster.grpc(api.CreateToken(policies=["admin", policy]).secret)
    with refused("PERMISSION_DENIED", "have denials"):
        adopt(restricted, "aes256-gcm96", f"pkcs11:object={label}")


def trim_first_version(api, key: str) -> None:
    api.RotateKey(key=key)
    api.UpdateKey(key=key, min_decryption_version=2, min_encryption_version=2)
    api.TrimKey(key=key, min_available_version=2)


def test_trimming_destroys_our_objects_but_leaves_an_adopted_one(api, token, tmp_path):
    secret, label = os.urandom(32), unique()
    (tmp_path / "secret").write_bytes(secret)
    token.tool("--write-object", tmp_path / "secret", "--type", "secrkey", "--key-type", "AES:32", "--label", label,
               "--id", "c0ffee", "--usage-decrypt")
    adopted = adopt(api, "aes256-gcm96", "pkcs11:id=%c0%ff%ee")
    body = body_of(api.Encrypt(key=adopted, plaintext=b"hello", associated_data=b"row").ciphertext)
    assert AESGCM(secret).decrypt(body[:12], body[12:], b"row") == b"hello"
    ours, object_id = made_in(api, token, "ecdsa-p256")
    trim_first_version(api, adopted)
    trim_first_version(api, ours)
    wait_until(lambda: object_id.encode() not in token.tool("--list-objects"), "both halves to be destroyed")
    assert "c0ffee" in token.keys()
    assert api.Sign(key=ours).key_version == 2


def test_the_loser_of_a_race_for_a_name_leaves_no_key_on_the_token(cluster, api, token):
    before, name = token.keys().keys(), unique()
    create = pb.Call(create_key=pb.CreateKeyRequest(key=name, type="rsa-2048", backend="pkcs11"))
    results = api.Batch(calls=[create, create]).results
    assert sorted(result.code for result in results) == [pb.CODE_UNSPECIFIED, pb.CODE_ALREADY_EXISTS]
    wait_until(lambda: len(token.keys().keys() - before) == 1, "the loser's key to be destroyed")
    signature = api.Sign(key=name, input=b"kept").signature
    assert api.Verify(key=name, input=b"kept", signature=signature).valid


def test_root_keys_and_other_keys_versions_cannot_be_adopted(cluster, api, token):
    cluster.kmsctl("root-key", "add", token.uri("root"), "--root-key", cluster.dir / "root.key", **token.env)
    with refused("FAILED_PRECONDITION", "root key"):
        adopt(api, "aes256-gcm96", "pkcs11:object=root")
    object_id = bytes.fromhex(made_in(api, token, "aes256-gcm96")[1])
    with refused("FAILED_PRECONDITION", "Keymill key already"):
        adopt(api, "aes256-gcm96", "pkcs11:id=" + "".join(f"%{byte:02x}" for byte in object_id))
    for uri, words in (("pkcs11:object=absent", "has no secret key"), ("pkcs11:", "names no key"),
                       ("pkcs11:token=other;object=root", "another token"), ("root", "looks like"),
                       ("pkcs11:object=root?pin-value=1234", "pin-source")):
        with refused("INVALID_ARGUMENT", words):
            adopt(api, "aes256-gcm96", uri)


def test_doctor_lists_a_key_that_was_made_but_never_committed(cluster, api, token):
    committed = made_in(api, token, "aes128-gcm96")[1]
    label = token.keys()[committed]["label"]
    orphan = os.urandom(16)
    token.tool("--keygen", "--key-type", "AES:32", "--label", label, "--id", orphan.hex())
    name = f"pkcs11:object={label};id=" + "".join(f"%{byte:02x}" for byte in orphan)

    def doctor() -> str:
        return cluster.kmsctl("doctor", "--root-key", cluster.dir / "root.key").decode()
    assert wait_until(lambda: [line for line in doctor().splitlines() if name in line], "the orphan")
