"""A JSON null is an absent field, but for the few where Vault harmlessly takes it as zero."""

import hashlib

import pytest

from harness import unique
from harness.transit import Transit, b64


@pytest.fixture(scope="module")
def transit(cluster):
    return Transit(cluster.env["VAULT_ADDR"], cluster.token)


@pytest.mark.parametrize("field", ["auto_rotate_period", "min_decryption_version", "min_encryption_version",
                                   "exportable", "allow_plaintext_backup"])
def test_null_leaves_a_setting_as_it_is(transit, field):
    name = transit.new_key(versions=2, auto_rotate_period="24h", exportable=True, allow_plaintext_backup=True)
    before = transit.post(f"keys/{name}/config", min_decryption_version=2, min_encryption_version=2)
    assert transit.post(f"keys/{name}/config", **{field: None}) == before


def test_null_gives_the_default(transit):
    nulls = dict.fromkeys(["type", "derived", "exportable", "key_size", "auto_rotate_period", "convergent_encryption"])
    key = transit.post(f"keys/{unique()}", **nulls)
    assert (key["type"], key["derived"], key["auto_rotate_period"]) == ("aes256-gcm96", False, 0)
    nulls = dict.fromkeys(["context", "key_version", "associated_data", "nonce", "batch_input"])
    reply = transit.call("POST", f"encrypt/{key['name']}", {"plaintext": "", **nulls})
    assert (reply.status, reply.json["warnings"]) == (200, None)


def test_a_required_field_that_is_null_is_missing(transit):
    name = transit.new_key()
    for path, field in ((f"keys/{name}/trim", "min_available_version"), ("restore", "backup"),
                        (f"keys/{unique()}/import", "ciphertext"), (f"decrypt/{name}", "ciphertext")):
        assert f"'{field}' is missing" in transit.refuses(path, **{field: None})


def test_where_vault_takes_null_as_zero(transit):
    name = transit.new_key()
    assert transit.decrypt(name, transit.post(f"encrypt/{name}", plaintext=None)["ciphertext"]) == b""
    item = transit.post(f"encrypt/{name}", batch_input=[{"plaintext": None}])["batch_results"][0]
    assert transit.decrypt(name, item["ciphertext"]) == b""
    assert transit.post(f"hmac/{name}", input=None) == transit.post(f"hmac/{name}", input="")
    transit.post(f"keys/{name}/config", deletion_allowed=True)
    assert transit.post(f"keys/{name}/config", deletion_allowed=None)["deletion_allowed"] is False


def test_a_null_item_fails_alone(transit):
    name = transit.new_key()
    first, second = transit.post(f"hmac/{name}", batch_input=[None, {"input": ""}])["batch_results"]
    assert "'input' is missing" in first["error"] and second["hmac"] == transit.post(f"hmac/{name}", input="")["hmac"]


def test_a_lookup_without_a_token_is_about_the_caller_unless_the_url_has_one(transit):
    assert transit.post("/auth/token/lookup", token="")["id"] == transit.token
    reply = transit.call("GET", "/auth/token/lookup?token=another")
    assert reply.status == 400 and "token in the URL" in reply.json["errors"][0]


def test_only_ecdsa_takes_a_digest_whose_hash_is_not_named(transit):
    ecdsa, rsa = transit.new_key("ecdsa-p384"), transit.new_key("rsa-2048")
    digest = {"input": b64(hashlib.sha384(b"text").digest()), "prehashed": True}
    signature = transit.post(f"sign/{ecdsa}", **digest)["signature"]
    assert transit.post(f"verify/{ecdsa}/sha2-384", input=b64(b"text"), signature=signature)["valid"]
    for path in (f"sign/{rsa}", f"sign/{ecdsa}/sha2-512"):
        assert "not 48" in transit.refuses(path, **digest)
