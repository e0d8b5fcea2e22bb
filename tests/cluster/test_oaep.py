"""Encrypt and Decrypt with a mechanism that chooses the parameters of OAEP, checked against another library."""

import grpc
import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from harness import unique
from harness.keys import OAEP, body_of, envelope, import_key, new_key, pkcs8, public_pem
from harness.material import make
from harness.rpc import pb, refused

PRIVATE = rsa.generate_private_key(65537, 2048)
SHA1 = {"hash": "HASH_ALGORITHM_SHA1"}


@pytest.fixture(scope="module")
def key(cluster) -> str:
    return import_key(cluster.grpc(), "rsa-2048", pkcs8(PRIVATE), rotation_allowed=True)


def oaep(hash_name: str, mgf1_name: str, label: bytes) -> tuple[dict, padding.OAEP]:
    """The same parameters for Keymill and for the other library. An empty name is the default."""
    mechanism = {field: f"HASH_ALGORITHM_{name}" for field, name in (("hash", hash_name), ("mgf1_hash", mgf1_name))
                 if name}
    own, mgf1 = (getattr(hashes, name or "SHA256")() for name in (hash_name, mgf1_name or hash_name))
    return {**mechanism, "label": label}, padding.OAEP(padding.MGF1(mgf1), own, label or None)


@pytest.mark.parametrize("parameters", [
    ("SHA1", "", b""), ("SHA256", "SHA1", b""), ("", "SHA512", b"a"), ("SHA512", "", b"\0" * 1024), ("", "", b"label"),
    ("SHA224", "SHA384", b""), ("", "", b"")], ids=lambda each: f"{each[0]}-{each[1]}-{len(each[2])}")
def test_each_side_decrypts_what_the_other_encrypts(api, key, parameters):
    mechanism, theirs = oaep(*parameters)
    sealed = api.Encrypt(key=key, plaintext=b"secret", mechanism=mechanism).ciphertext
    assert PRIVATE.decrypt(body_of(sealed), theirs) == b"secret"
    sealed = envelope(PRIVATE.public_key().encrypt(b"secret", theirs))
    assert api.Decrypt(key=key, ciphertext=sealed, mechanism=mechanism).plaintext == b"secret"
    # The next request inherits none of the parameters.
    assert PRIVATE.decrypt(body_of(api.Encrypt(key=key, plaintext=b"x").ciphertext), OAEP) == b"x"
    assert api.Decrypt(key=key, ciphertext=envelope(PRIVATE.public_key().encrypt(b"x", OAEP))).plaintext == b"x"


def test_failed_decryptions_look_alike(api, key):
    right = {**SHA1, "label": b"a"}
    sealed = api.Encrypt(key=key, plaintext=b"secret", mechanism=right).ciphertext
    attempts = [(sealed, wrong) for wrong in (None, SHA1, {**SHA1, "label": b"b"}, {"label": b"a"},
                                              {**right, "mgf1_hash": "HASH_ALGORITHM_SHA256"})]
    attempts += [(envelope(body), right) for body in (bytes(256), b"\xff" * 256, body_of(sealed)[1:],
                                                      PRIVATE.public_key().encrypt(b"x", padding.PKCS1v15()))]
    answers = set()
    for ciphertext, mechanism in attempts:
        with pytest.raises(grpc.RpcError) as failure:
            api.Decrypt(key=key, ciphertext=ciphertext, mechanism=mechanism)
        answers.add((failure.value.code().name, failure.value.details()))
    [(code, details)] = answers
    assert code == "INVALID_ARGUMENT" and "decryption failed" in details


def test_the_hash_decides_how_much_fits(api, key):
    sealed = api.Encrypt(key=key, plaintext=bytes(214), mechanism=SHA1).ciphertext
    assert api.Decrypt(key=key, ciphertext=sealed, mechanism=SHA1).plaintext == bytes(214)
    with refused("INVALID_ARGUMENT", "takes 214 bytes, not 215"):
        api.Encrypt(key=key, plaintext=bytes(215), mechanism=SHA1)


def test_the_envelope_names_the_version(api):
    name = import_key(api, "rsa-2048", pkcs8(PRIVATE), rotation_allowed=True)
    api.RotateKey(key=name)
    for asked, used in ((0, 2), (1, 1)):
        sealed = api.Encrypt(key=name, plaintext=b"x", key_version=asked, mechanism=SHA1).ciphertext
        assert api.Decrypt(key=name, ciphertext=sealed, mechanism=SHA1) == pb.DecryptResponse(plaintext=b"x",
                                                                                              key_version=used)
    api.UpdateKey(key=name, min_decryption_version=2)
    with refused("FAILED_PRECONDITION", "version 1"):
        api.Decrypt(key=name, ciphertext=sealed, mechanism=SHA1)


def test_a_public_key_only_encrypts(api):
    name = api.ImportKey(key=unique(), type="rsa-2048", versions=[{"public_key_pem": public_pem(PRIVATE)}]).key.name
    mechanism, theirs = oaep("SHA1", "", b"a")
    sealed = api.Encrypt(key=name, plaintext=b"x", mechanism=mechanism).ciphertext
    assert PRIVATE.decrypt(body_of(sealed), theirs) == b"x"
    with refused("FAILED_PRECONDITION", "public key"):
        api.Decrypt(key=name, ciphertext=sealed, mechanism=mechanism)


def refuses_both(api, name: str, words: str, **fields) -> None:
    with refused("INVALID_ARGUMENT", words):
        api.Encrypt(key=name, **fields)
    with refused("INVALID_ARGUMENT", words):
        api.Decrypt(key=name, ciphertext=envelope(bytes(256)), **fields)


@pytest.mark.parametrize("field", sorted({each.name for each in pb.Mechanism.DESCRIPTOR.fields}
                                         - {"hash", "mgf1_hash", "label"}))
def test_other_fields_of_the_mechanism_are_refused(api, key, field):
    refuses_both(api, key, f"mechanism's {field}", mechanism={field: 2})


def test_what_oaep_cannot_take_is_refused(api, key):
    refuses_both(api, key, "label is over the limit of 1024", mechanism={"label": bytes(1025)})
    refuses_both(api, key, "hash is over the limit", mechanism={"hash": "HASH_ALGORITHM_NONE"})
    refuses_both(api, key, "associated data", mechanism=SHA1, associated_data=b"a")


def test_only_an_rsa_key_that_is_no_object_takes_a_mechanism(api):
    refuses_both(api, new_key(api, "aes256-gcm96"), "only an RSA key takes a mechanism", mechanism=SHA1)
    stored = make(api, "PrivateKey", pkcs8(PRIVATE), ActivationDate=1)
    refuses_both(api, stored.name, "WithObject takes a mechanism", mechanism=SHA1)
