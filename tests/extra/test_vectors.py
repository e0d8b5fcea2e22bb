"""Every NIST and RFC case in the shared data gives its published result through a running cluster."""

import functools
import json

import pytest
from cryptography.hazmat.primitives import serialization

from harness.keys import body_of, envelope, import_key, pkcs8
from harness.rpc import pb, refused

unhex = bytes.fromhex


def der(case: dict) -> bytes:
    return pkcs8(serialization.load_pem_private_key(case["private_key_pem"].encode(), None))


def check_aead(api, imported, case: dict, key_type: str) -> None:
    key, associated_data = imported(key_type, unhex(case["key"])), unhex(case["aad"])
    ciphertext = envelope(unhex(case["iv"] + case["ciphertext"] + case["tag"]))
    if case["valid"]:
        opened = api.Decrypt(key=key, ciphertext=ciphertext, associated_data=associated_data)
        assert opened.plaintext == unhex(case["plaintext"])
    else:
        with refused("INVALID_ARGUMENT", "decryption failed"):
            api.Decrypt(key=key, ciphertext=ciphertext, associated_data=associated_data)


def check_signature(api, key: str, case: dict, deterministic: bool, **options) -> None:
    message, signature = unhex(case["message"]), envelope(unhex(case["signature"]))
    assert api.Verify(key=key, input=message, signature=signature, **options).valid
    assert not api.Verify(key=key, input=message + b".", signature=signature, **options).valid
    if deterministic:
        assert api.Sign(key=key, input=message, **options).signature == signature


def check_aes_gcm(api, imported, case):
    check_aead(api, imported, case, f"aes{len(case['key']) * 4}-gcm96")


def check_chacha(api, imported, case):
    check_aead(api, imported, case, "chacha20-poly1305")


def check_ecdsa(api, imported, case):
    key = imported("ecdsa-" + case["curve"].replace("-", "").lower(), der(case))
    check_signature(api, key, case, False, hash="HASH_ALGORITHM_" + case["hash"].replace("-", ""))


def check_ed25519(api, imported, case):
    check_signature(api, imported("ed25519", der(case)), case, True)


def check_rsa(api, imported, case):
    key = imported(f"rsa-{len(case['signature']) * 4}", der(case))
    check_signature(api, key, case, True, padding=pb.PADDING_PKCS1V15)


def check_hmac(api, imported, case):
    key, message, mac = imported("hmac", unhex(case["key"])), unhex(case["message"]), unhex(case["mac"])
    assert body_of(api.Hmac(key=key, input=message).hmac) == mac
    assert api.VerifyHmac(key=key, input=message, hmac=envelope(mac)).valid


CHECKS = {"aes-gcm": check_aes_gcm, "chacha20-poly1305": check_chacha, "ecdsa": check_ecdsa, "ed25519": check_ed25519,
          "hmac-sha256": check_hmac, "rsa-pkcs1v15": check_rsa}
# Keymill has no key type or operation for these.
NOT_OFFERED = {"ecdh", "x25519", "ml-kem-decapsulation", "ml-kem-keygen", "ml-dsa-sigver", "ml-dsa-keygen",
               "ml-dsa-signatures"}


def test_every_file_has_a_check(shared):
    assert {path.stem for path in (shared / "data" / "vectors").iterdir()} - NOT_OFFERED == set(CHECKS)


@pytest.mark.parametrize("name", CHECKS)
def test_published_results(api, shared, name):
    cases = json.loads((shared / "data" / "vectors" / f"{name}.json").read_text())["cases"]
    assert cases
    imported = functools.cache(functools.partial(import_key, api))
    for case in cases:
        print(case["id"])
        CHECKS[name](api, imported, case)
