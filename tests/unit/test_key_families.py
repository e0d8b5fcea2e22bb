"""Code reads a key type's row or calls its family's hooks. It does not ask which family a key has."""

import re

from harness import REPO

FOLDERS = ("bench", "client", "common", "coordinator", "store", "worker")
# The families themselves, and the table of types that points to them.
DEFINITIONS = ("common/crypto/families/", "common/crypto/key_type.c")

MAY_COMPARE = {
    "worker/backends/pkcs11/families.c": "lists the families that a token can hold",
    "worker/backends/cryptech/key_types.c": "lists the types that a card can hold",
    "common/crypto/pkcs8_import.c": "repairs other programs' encodings of particular algorithms",
    # These look at keys that are not versions of a Keymill key.
    "common/crypto/import_wrap.c": "checks that the cluster's import key is RSA",
    "common/crypto/issuer_keys.c": "reads the keys of a JWT's issuer",
    "coordinator/control/login/jwt.c": "ties a JWT's algorithm to the issuer's key",
}

TABLE = (REPO / "common/crypto/key_type.c").read_text().partition("km_hash_types[]")[0]
FAMILIES = set(re.findall(r"\.family = &(\w+)", TABLE))
NAMES = set(re.findall(r'\.(?:name|algorithm|curve) = "([^"]+)"', TABLE))
# "hmac" is also the name of an operation and of a JSON field, so it counts only beside a key's type.
NAME = '"(?i:{}|AES-|rsa-|ecdsa-)"'.format("|".join(re.escape(name) for name in NAMES if name.lower() != "hmac"))
COMPARISON = r"\b(?:str\w*cmp|strstr|memcmp|km_span_is|km_span_starts_with|km_span_equal)\("

SPELLINGS = [re.compile(pattern) for pattern in (
    rf"\b(?:{'|'.join(FAMILIES)})\b",
    r"\b(?:type|key)(?:->|\.)family *[!=]=|[!=]= *[\w>.-]*(?:type|key)(?:->|\.)family\b(?!->)",
    rf"{COMPARISON}[^;]*{NAME}",
    rf'{COMPARISON}[^;]*type\b[^;]*"hmac"',
    rf"{COMPARISON}.*type->(?:algorithm|curve)\b",
    rf"\.name = {NAME}",
    r"type->bits *[!=]= *\d",
    r'EVP_PKEY_is_a\([^;,]*, "',
    r"EVP_PKEY_get_(?:base_)?id\(",
    r"[!=]= NID_(?:rsa|X9_62_id_ec|ED\d)",
)]


def compares_family(text):
    code = re.sub(r"^\s*//.*", "", text, flags=re.MULTILINE)
    return any(spelling.search(code) for spelling in SPELLINGS)


def test_at_most_six_files_compare_a_family():
    sources = {path.relative_to(REPO).as_posix(): path
               for folder in FOLDERS for path in (REPO / folder).rglob("*.[ch]")}
    found = {name for name, path in sources.items()
             if not name.startswith(DEFINITIONS) and compares_family(path.read_text())}
    assert found == set(MAY_COMPARE), "add a field to km_key_type, or a hook to km_key_family, instead"
    assert len(found) <= 6


def test_a_comparison_is_found_however_it_is_spelt():
    for code in ("type->family == &km_rsa_family", "key->type->family != other", "wanted == key->type->family",
                 'strcmp(key->type, "ed25519") == 0', 'strcmp(key->type, "hmac")', 'km_span_is(name, "rsa-2048")',
                 'km_span_starts_with(km_span_of(type->algorithm), "ML-")', 'EVP_PKEY_is_a(key, "ED448")',
                 '{.name = "ecdsa-p256"}', "type->bits == 4096", "id == NID_rsaEncryption"):
        assert compares_family(code), code
    for code in ("type->family->sign(pair)", "type->uses & KM_USE_SIGN", 'km_key_type_find(km_span_of("rsa-4096"), &t)',
                 "EVP_PKEY_is_a(key, type->algorithm)", "address.sin_family == AF_INET", 'km_span_is(field, "hmac")'):
        assert not compares_family(code), code
