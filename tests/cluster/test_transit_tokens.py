"""Transit's routes under auth/token/, and its words for a token that is not valid."""

import pytest

from harness import unique, wait_until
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


def create(parent: Transit, route: str = "create", **fields) -> Transit:
    return parent.with_token(parent.post(f"/auth/token/{route}", **fields)["client_token"])


@pytest.fixture
def parent(cluster, admin):
    return admin.with_token(cluster.new_token(["token.create", "hash"], principal=unique(), ttl_seconds=3600))


def test_a_child_has_its_parents_policies_and_principal_and_ends_with_it(parent, api):
    own = parent.get("/auth/token/lookup-self")
    auth = parent.post("/auth/token/create", display_name="terraform", ttl="20m", explicit_max_ttl=1200,
                       renewable=False)
    assert (auth["policies"], auth["orphan"], auth["renewable"]) == (own["policies"], False, False)
    assert auth["metadata"]["principal"] == own["display_name"]
    child = parent.with_token(auth["client_token"])
    shown = child.get("/auth/token/lookup-self")
    assert (shown["display_name"], shown["creation_ttl"], shown["explicit_max_ttl"]) == ("token-terraform", 1200, 1200)
    child.post("hash", input="")

    orphans = [create(parent, "create-orphan"), create(parent, no_parent=True)]
    grandchild = create(child)
    assert is_valid(grandchild)
    parent.post("/auth/token/revoke-self")
    assert [is_valid(each) for each in (child, grandchild, *orphans)] == [False, False, True, True]


@pytest.mark.parametrize("fields, seconds", [
    ({}, 768 * 3600), ({"ttl": "2h"}, 7200), ({"lease": 90}, 90), ({"period": "1h", "ttl": "10m"}, 3600),
    ({"explicit_max_ttl": "1h"}, 3600),
    ({"ttl": "0s", "period": "0s", "num_uses": 0, "meta": {}, "id": "", "type": "service", "policies": []},
     768 * 3600)])
def test_lifetimes(parent, fields, seconds):
    shown = create(parent, **fields).get("/auth/token/lookup-self")
    assert (shown["creation_ttl"], shown["renewable"]) == (seconds, True)


def test_an_admin_that_never_expires_makes_its_like(admin):
    assert admin.post("/auth/token/create")["lease_duration"] == 0
    assert admin.post("/auth/token/create", policies=["default"])["lease_duration"] > 0


def test_policies(parent):
    [own] = parent.get("/auth/token/lookup-self")["policies"]
    for named, given in (own, [own]), (["default", own], [own]), (["default"], []), ("", [own]):
        assert parent.post("/auth/token/create", policies=named)["policies"] == given
    assert "does not hold" in parent.refuses("/auth/token/create", 403, policies=["admin"])
    assert "token.create" in create(parent, policies=["default"]).refuses("/auth/token/create", 403)


def test_an_admin_gives_a_real_policy_named_default_without_holding_it(cluster, admin, api):
    inside = cluster.grpc(namespace=api.CreateNamespace(name=unique()).namespace.name)
    tenant = admin.with_token(inside.CreateToken(policies=["admin"]).secret)
    assert tenant.post("/auth/token/create", policies=["admin", "default"])["policies"] == ["admin"]
    inside.PutPolicy(policy={"name": "default", "deny": [{"operations": ["hash"]}]})
    assert "deny 'hash'" in create(tenant, policies=["admin", "default"]).refuses("hash", 403, input="")
    create(tenant, policies=["admin", "default"], no_default_policy=True).post("hash", input="")


@pytest.mark.parametrize("field, value", [
    ("num_uses", 1), ("id", "chosen"), ("meta", {"team": "a"}), ("entity_alias", "a"), ("type", "batch"),
    ("ttl", "soon"), ("policies", [1]), ("policies", {"a": "b"}), ("policies", ["a"] * 65),
    ("display_name", "a\nb")])
def test_what_cannot_be_honoured_is_refused(parent, field, value):
    assert field.replace("display_", "display ") in parent.refuses("/auth/token/create", **{field: value})


@pytest.mark.parametrize("suffix, field, source", [("", "token", "id"), ("-accessor", "accessor", "accessor")])
def test_another_token_is_looked_up_and_revoked(admin, parent, api, suffix, field, source):
    child, own = create(parent), parent.get("/auth/token/lookup-self")
    reference = {field: own[source]}
    shown = admin.post(f"/auth/token/lookup{suffix}", **reference)
    assert (shown["accessor"], shown["id"]) == (own["accessor"], reference.get("token", ""))
    assert "token.list" in child.refuses(f"/auth/token/lookup{suffix}", 403, **reference)
    assert "token.revoke" in child.refuses(f"/auth/token/revoke{suffix}", 403, **reference)
    assert "missing" in admin.refuses(f"/auth/token/revoke{suffix}")

    assert admin.call("POST", f"/auth/token/revoke{suffix}", reference).status == 204
    assert (is_valid(parent), is_valid(child)) == (False, False)
    [record] = api.ListAudit(operation="token.revoke", subject=own["accessor"]).records
    assert record.detail == f"tokens=2 accessor={own['accessor']}"
    assert admin.call("POST", f"/auth/token/revoke{suffix}", reference).status == (200 if suffix else 204)
    assert "invalid token" not in admin.refuses(f"/auth/token/lookup{suffix}", 400 if suffix else 403, **reference)


def test_only_a_child_token_is_told_vaults_version(admin):
    def version(transit: Transit, route: str = "seal-status") -> str:
        return transit.call("GET", f"/sys/{route}").json["version"]

    child, own = create(admin, ttl=60), version(admin, "health")
    assert (version(child), version(child, "health")) == ("1.12.0+keymill", own)
    assert {version(admin.with_token(token)) for token in (admin.token, "", "mistyped")} == {own}
