"""What ML-DSA and ML-KEM keys do on the system's OpenSSL. tests/slow/test_post_quantum.py has them on OpenSSL 3.5."""

import ssl

import pytest

from harness import unique
from harness.keys import import_key, new_key
from harness.rpc import refused

# PKCS#8 up to the seed.
MLDSA_65 = bytes.fromhex("3034020100300b060960864801650304031204228020")
MLKEM_768 = bytes.fromhex("3054020100300b060960864801650304040204428040")


@pytest.mark.parametrize("key_type, material",
                         [("mldsa-65", MLDSA_65 + bytes(32)), ("mlkem-768", MLKEM_768 + bytes(64))],
                         ids=["mldsa", "mlkem"])
def test_a_key_is_made_or_the_error_names_the_version_of_openssl(api, key_type, material):
    for make in (lambda: new_key(api, key_type), lambda: import_key(api, key_type, material)):
        if ssl.OPENSSL_VERSION_INFO >= (3, 5):
            assert api.DescribeKey(key=make()).key.type == key_type
        else:
            with refused("UNAVAILABLE", f"no worker has keys of type {key_type}, which need OpenSSL 3.5 or later"):
                make()


def test_a_public_key_is_imported_or_the_error_names_the_version_of_openssl(cluster):
    public_key = bytes.fromhex("308207b2300b0609608648016503040312038207a100") + bytes(1952)
    command = "key", "import", unique(), "--public", "--in", "-"
    if ssl.OPENSSL_VERSION_INFO >= (3, 5):
        cluster.kmsctl(*command, stdin=public_key)
    else:
        assert "mldsa-65, which need OpenSSL 3.5 or later" in cluster.kmsctl_fails(*command, stdin=public_key)


@pytest.mark.parametrize("words, content, options", [
    ("of type mldsa-65, not mldsa-44", MLDSA_65 + bytes(32), ["--type=mldsa-44"]),
    ("of type mlkem-768, not ed25519", MLKEM_768 + bytes(64), ["--type=ed25519"]),
    ("cut short", MLDSA_65 + bytes(31), []),
    ("not a whole mldsa-65 key", MLDSA_65[:-2] + b"\x81\x20" + bytes(32), []),
    ("a key of type mlkem-1024 has 64", bytes(32), ["--type=mlkem-1024"]),
], ids=["set", "family", "short", "tag", "seed"])
def test_kmsctl_judges_a_key_file_without_the_algorithm(cluster, words, content, options):
    assert words in cluster.kmsctl_fails("key", "import", unique(), "--in", "-", *options, stdin=content)


def test_other_keys_refuse_what_only_these_take(api):
    key = new_key(api, "ed25519")
    with refused("INVALID_ARGUMENT", "only ML-DSA signatures take a signature_context"):
        api.Sign(key=key, signature_context=b"a")
    with refused("INVALID_ARGUMENT", "only ML-DSA signatures take an external mu"):
        api.Sign(key=new_key(api, "ecdsa-p256"), input=bytes(64), external_mu=True)
    with refused("INVALID_ARGUMENT", "cannot encapsulate"):
        api.Encapsulate(key=key)
    with refused("INVALID_ARGUMENT", "cannot decapsulate"):
        api.Decapsulate(key=key, ciphertext=bytes(1088), raw=True)
