"""A JSON null is an absent field, but for the few where Vault harmlessly takes it as zero."""

import pytest

from harness import unique
from harness.transit import Transit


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
