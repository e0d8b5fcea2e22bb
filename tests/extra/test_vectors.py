"""Every NIST and RFC case in the shared data gives its published result through a running cluster."""

import functools
import json

import pytest
from cryptography.hazmat.primitives import serialization

from harness import unique
from harness.keys import body_of, envelope, import_key, pkcs8
from harness.post_quantum import der_of, on_openssl_3_5, openssl_3_5
from harness.rpc import pb, refused

unhex = bytes.fromhex


@pytest.fixture(scope="module")
def api(make_module_cluster):
    cluster = make_module_cluster(start=False)
    cluster.kmsctl("dev", "up", "--dir", cluster.dir, **on_openssl_3_5())
    cluster.up()
    return cluster.grpc()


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


def check_agreement(api, imported, case):
    key_type = "ecdh-" + case["curve"].replace("-", "").lower() if "curve" in case else "x25519"
    request = {"key": imported(key_type, der_of(case["private_key_pem"])),
               "peer_public_key": der_of(case["peer_public_key_pem"])}
    if case.get("valid", True):
        assert api.Agree(**request).secret == unhex(case["shared_secret"])
    else:
        with refused("INVALID_ARGUMENT", "the peer's public key is not valid"):
            api.Agree(**request)


def type_of(case: dict) -> str:
    return case["parameter_set"].lower().replace("-", "", 1)


def with_seed(check):
    """Keymill has no ML-KEM-512, and must say so."""
    def run_check(api, imported, case):
        material = der_of(case["private_key_pem"])
        if case["parameter_set"] == "ML-KEM-512":
            with refused("INVALID_ARGUMENT", "not supported"):
                imported("mlkem-768", material)
        else:
            check(api, imported(type_of(case), material), case)
    return run_check


def check_public_key(api, key, case):
    assert api.GetPublicKey(key=key).pem == case["public_key_pem"]


def check_decapsulation(api, key, case):
    opened = api.Decapsulate(key=key, ciphertext=unhex(case["ciphertext"]), raw=True)
    assert opened.secret == unhex(case["shared_secret"])


def check_ml_dsa(api, key, case):
    fields = ({"input": unhex(case["mu"]), "external_mu": True} if "mu" in case
              else {"input": unhex(case["message"]), "signature_context": unhex(case["context"])})
    assert api.Verify(key=key, signature=envelope(unhex(case["signature"])), **fields).valid == case["valid"]


def check_ml_dsa_without_seed(api, imported, case):
    """The private key cannot be imported, but its public key is enough to verify with."""
    with refused("INVALID_ARGUMENT", "no seed"):
        imported(type_of(case), der_of(case["private_key_pem"]))
    versions = [{"public_key_pem": openssl_3_5("pkey", "-pubout", stdin=case["private_key_pem"])}]
    check_ml_dsa(api, api.ImportKey(key=unique(), type=type_of(case), versions=versions).key.name, case)


CHECKS = {"aes-gcm": check_aes_gcm, "chacha20-poly1305": check_chacha, "ecdsa": check_ecdsa, "ed25519": check_ed25519,
          "hmac-sha256": check_hmac, "rsa-pkcs1v15": check_rsa, "ecdh": check_agreement, "x25519": check_agreement,
          "ml-dsa-keygen": with_seed(check_public_key), "ml-dsa-signatures": with_seed(check_ml_dsa),
          "ml-dsa-sigver": check_ml_dsa_without_seed, "ml-kem-keygen": with_seed(check_public_key),
          "ml-kem-decapsulation": with_seed(check_decapsulation)}


def test_every_file_has_a_check(shared):
    assert {path.stem for path in (shared / "data" / "vectors").iterdir()} == set(CHECKS)


@pytest.mark.parametrize("name", CHECKS)
def test_published_results(api, shared, name):
    cases = json.loads((shared / "data" / "vectors" / f"{name}.json").read_text())["cases"]
    assert cases
    imported = functools.cache(functools.partial(import_key, api))
    for case in cases:
        print(case["id"])
        CHECKS[name](api, imported, case)
