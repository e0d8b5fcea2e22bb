"""Signatures over the caller's bytes as they are. test_pkcs11.py and test_cryptech.py try them on HSMs."""

import hashlib

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

from harness.keys import body_of, envelope, import_key, new_key, pkcs8
from harness.rpc import pb, refused
from harness.transit import Transit, b64

NONE = {"hash": pb.HASH_ALGORITHM_NONE, "prehashed": True}
RAW = {**NONE, "padding": pb.PADDING_PKCS1V15}
SHA512_DIGEST_INFO = bytes.fromhex("3051300d060960864801650304020305000440")


@pytest.fixture(scope="module")
def pair():
    return rsa.generate_private_key(65537, 2048)


@pytest.fixture(scope="module")
def key(api, pair):
    return import_key(api, "rsa-2048", pkcs8(pair))


def by_hand(pair, data: bytes) -> bytes:
    numbers = pair.private_numbers()
    padded = int.from_bytes(b"\0\1" + b"\xff" * (253 - len(data)) + b"\0" + data, "big")
    return pow(padded, numbers.d, numbers.public_numbers.n).to_bytes(256, "big")


@pytest.mark.parametrize("size", [1, 36, 83])
def test_rsa_pads_the_input_as_it_is(api, pair, key, size):
    data = bytes(range(size))
    signature = api.Sign(key=key, input=data, **RAW).signature
    assert body_of(signature) == by_hand(pair, data)
    assert api.Verify(key=key, input=data, signature=signature, **RAW).valid
    assert not api.Verify(key=key, input=data + b"\0", signature=signature, **RAW).valid


def test_a_callers_digest_info_gives_the_ordinary_signature(cluster, api, pair, key):
    info = SHA512_DIGEST_INFO + hashlib.sha512(b"message").digest()
    ordinary = pair.sign(b"message", padding.PKCS1v15(), hashes.SHA512())
    transit = Transit(cluster.env["VAULT_ADDR"], cluster.token)
    fields = {"input": b64(info), "prehashed": True, "signature_algorithm": "pkcs1v15"}
    text = transit.post(f"sign/{key}/none", **fields)["signature"]
    assert text == f"vault:v1:{b64(ordinary)}"
    assert transit.post(f"verify/{key}", hash_algorithm="none", signature=text, **fields)["valid"]
    options = ["--hash", "none", "--prehashed", "--padding", "pkcs1v15"]
    assert cluster.kmsctl("sign", key, *options, stdin=info).decode().strip() == text
    # The key's context for the hash none is not the one for a hash.
    assert body_of(api.Sign(key=key, input=b"message", hash=pb.HASH_ALGORITHM_SHA512,
                            padding=pb.PADDING_PKCS1V15).signature) == ordinary


def test_an_input_too_long_to_sign_safely_still_verifies(api, pair, key):
    with refused("INVALID_ARGUMENT", "at most 83 bytes, not 84, since signing more would let a signer decrypt"):
        api.Sign(key=key, input=bytes(84), **RAW)
    signature = envelope(by_hand(pair, bytes(245)))
    assert api.Verify(key=key, input=bytes(245), signature=signature, **RAW).valid
    with refused("INVALID_ARGUMENT", "at most 245 bytes"):
        api.Verify(key=key, input=bytes(246), signature=signature, **RAW)


def test_ecdsa_takes_a_digest_of_any_size(api):
    pair = ec.generate_private_key(ec.SECP256R1())
    key = import_key(api, "ecdsa-p256", pkcs8(pair))
    for algorithm in (hashes.SHA1(), hashes.SHA512()):
        digest = hashlib.new(algorithm.name, b"message").digest()
        signature = api.Sign(key=key, input=digest, **NONE).signature
        pair.public_key().verify(body_of(signature), b"message", ec.ECDSA(algorithm))
        assert api.Verify(key=key, input=digest, signature=signature, **NONE).valid


def test_other_uses_are_refused(api, key):
    for options in (NONE, {**RAW, "prehashed": False}):
        with refused("INVALID_ARGUMENT", "needs a prehashed input, and with an RSA key the padding pkcs1v15"):
            api.Sign(key=key, input=bytes(32), **options)
    with refused("INVALID_ARGUMENT", "cannot be empty"):
        api.Sign(key=key, **RAW)
    with refused("INVALID_ARGUMENT", "ed25519 signs the message itself"):
        api.Sign(key=new_key(api, "ed25519"), input=bytes(32), **NONE)
    with refused("INVALID_ARGUMENT", "only for signatures"):
        api.Hmac(key=key, hash=pb.HASH_ALGORITHM_NONE)
    with refused("INVALID_ARGUMENT", "only for signatures"):
        api.Hash(hash=pb.HASH_ALGORITHM_NONE)
    with refused("INVALID_ARGUMENT", "hash of the import's wrapping"):
        import_key(api, "aes256-gcm96", bytes(32), hash=pb.HASH_ALGORITHM_NONE)
    with refused("INVALID_ARGUMENT", "hash 9 is not supported"):
        api.Sign(key=key, hash=pb.HASH_ALGORITHM_SHA1)
