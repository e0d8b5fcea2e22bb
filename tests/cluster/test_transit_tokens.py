"""Transit's routes under auth/token/, and its words for a token that is not valid."""

import pytest

from harness import wait_until
from harness.transit import Transit


@pytest.fixture
def admin(cluster):
    return Transit(cluster.env["VAULT_ADDR"], cluster.token)


def is_valid(transit: Transit) -> bool:
    return transit.call("GET", "/auth/token/lookup-self").status == 200


@pytest.mark.parametrize("path, fields", [
    ("encrypt/orders", {"plaintext": ""}), ("decrypt/orders", {"batch_input": [{"ciphertext": "vault:v1:AAAA"}]}),
    ("encrypt/orders", {"plaintext": "!"}), ("/auth/token/renew-self", {})])
def test_only_a_dead_token_is_called_invalid(admin, api, path, fields):
    revoked, expired = api.CreateToken(), api.CreateToken(ttl_seconds=1)
    api.RevokeToken(accessor=revoked.token.accessor)
    wait_until(lambda: not is_valid(admin.with_token(expired.secret)), "the token to expire")
    for token in revoked.secret, expired.secret, "mistyped", "x" * 900:
        assert admin.with_token(token).refuses(path, 403, **fields).startswith("permission denied invalid token ")
    assert "invalid token" not in admin.with_token("").refuses(path, 403, **fields)


def test_a_missing_grant_or_a_failed_login_does_not_call_the_token_invalid(admin, api):
    powerless = admin.with_token(api.CreateToken().secret)
    assert "invalid token" not in powerless.refuses("encrypt/orders", 403, plaintext="")
    login = powerless.call("POST", "/auth/cert/login", {"name": "any"})
    assert login.status in (400, 403) and "invalid token" not in login.json["errors"]
