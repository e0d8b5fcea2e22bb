"""The roles of a real Vault in Keymill: each admits nobody whom Vault refused."""

import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness.migration import Migration, add_roles, admits, assert_left_out, keymill_of
from harness.pki import Pki
from harness.vault import dev_vault

ISSUER = "https://issuer.invalid"
KEY = ec.generate_private_key(ec.SECP256R1())
PEM = KEY.public_key().public_bytes(serialization.Encoding.PEM,
                                    serialization.PublicFormat.SubjectPublicKeyInfo).decode()


@pytest.fixture
def move(cluster, tmp_path):
    with dev_vault(tmp_path) as vault:
        migration = Migration(cluster, vault, tmp_path)
        migration.add_keys("a", "b")
        migration.add_policy("app", {"transit/encrypt/*": "update"})
        yield migration


def signed(**claims):
    now = int(time.time())
    claims = {"iss": ISSUER, "sub": "repo:x", "aud": "one", "iat": now, "exp": now + 600, **claims}
    return jwt.encode({name: value for name, value in claims.items() if value is not None}, KEY, "ES256")


def test_jwt_roles_admit_the_same_tokens_or_fewer(move):
    same = {
        "open": {}, "subject": {"bound_subject": "repo:x"}, "groups": {"groups_claim": "groups"},
        "glob": {"bound_claims_type": "glob", "bound_claims": {"ref": ["tags/*", "main"], "sub": "repo:*"}},
        "nested": {"bound_claims": {"/team/name": "a b", "verified": True}}, "named": {"user_claim": "email"},
        "both": {"bound_subject": "repo:x", "bound_claims": {"sub": ["repo:x", "repo:y"]}},
    }
    narrowed = {"literal": {"bound_claims": {"ref": ["tags/*", "main"]}}, "two": {"bound_audiences": ["one", "two"]}}
    left_out = {"star": {"bound_subject": "repo:*"}, "cidr": {"token_bound_cidrs": "10.0.0.0/8"},
                "deaf": {"bound_audiences": [], "bound_subject": "x"}, "strict": {"clock_skew_leeway": -1},
                "many": {"bound_claims": {f"c{number}": "x" for number in range(100)}}}
    mount = add_roles(move, "jwt", {**same, **narrowed, **left_out},
                      {"jwt_validation_pubkeys": [PEM], "bound_issuer": ISSUER},
                      role_type="jwt", user_claim="sub", bound_audiences=["one"])
    notes = move.run()
    assert_left_out(move, notes, mount, {"star": "'sub'", "cidr": "token_bound_cidrs", "deaf": "no audience",
                                         "strict": "clock_skew_leeway", "many": "would refuse"})

    tokens = [signed(**claims) for claims in (
        {}, {"sub": "repo:y"}, {"aud": "two"}, {"aud": None}, {"iss": "https://other.invalid"}, {"ref": "main"},
        {"ref": "tags/1"}, {"ref": "tags/*"}, {"ref": ["x", "main"]}, {"ref": "main", "sub": "other"},
        {"groups": ["g"]}, {"email": "a@example.org"}, {"team": {"name": "a b"}, "verified": True},
        {"team": {"name": "a b"}, "verified": False})]
    for role in (*same, *narrowed):
        theirs, ours = ({number for number, token in enumerate(tokens) if admits(server, mount, role, token)}
                        for server in (move.vault, keymill_of(move)))
        assert ours and (ours == theirs if role in same else ours < theirs), role
    assert "'tags/*' is left out" in notes[f"role {mount}/literal"] and "first" in notes[f"role {mount}/two"]


def test_an_issuer_that_vault_does_not_state_must_be_chosen(move, tmp_path):
    fields = {"role_type": "jwt", "user_claim": "sub", "bound_audiences": ["one"]}
    keys = {"jwt_validation_pubkeys": [PEM]}
    unbound = add_roles(move, "jwt", {"any": {}}, keys, **fields)
    picky = add_roles(move, "jwt", {"es": {}}, {**keys, "bound_issuer": ISSUER, "jwt_supported_algs": "ES256"},
                      **fields)
    # Vault calls the cluster only at a login, and none is made there.
    host = {"kubernetes_host": move.vault.address, "disable_local_ca_jwt": True}
    pods = {"bound_service_account_names": ["web-*", "job"], "bound_service_account_namespaces": ["shop"]}
    by_labels = {"bound_service_account_namespaces": [],
                 "bound_service_account_namespace_selector": '{"matchLabels": {"a": "b"}}'}
    asked = add_roles(move, "kubernetes", {"pods": {"audience": "vault"}, "labels": by_labels}, host, **pods)
    add_roles(move, "kubernetes", {"known": {}}, {**host, "pem_keys": [PEM], "issuer": ISSUER}, **pods)
    notes = move.run()
    for mount, role in ((unbound, "any"), (picky, "es"), (asked, "pods")):
        assert_left_out(move, notes, mount, {role: f"--issuer {mount}=NAME"})

    issuer = move.roles()["known"].issuer
    notes = move.run(*(f"--issuer={mount}={issuer}" for mount in (unbound, picky, asked)))
    assert_left_out(move, notes, asked, {"labels": "labels"})
    assert admits(keymill_of(move), picky, "es", signed())
    for role, account, audience, admitted in (
            ("pods", "shop:web-1", "vault", True), ("pods", "shop:job", "vault", True),
            ("pods", "shop:job", "keymill", False), ("pods", "shop:db", "vault", False),
            ("pods", "bank:job", "vault", False), ("known", "shop:job", "keymill", True)):
        token = signed(sub=f"system:serviceaccount:{account}", aud=audience)
        assert admits(keymill_of(move), asked, role, token) == admitted


def test_approles_keep_their_ids_and_their_limits(move):
    move.add_policy("other", {"secret/*": "read"})
    mount = add_roles(move, "approle", {
        "plain": {}, "short": {"token_ttl": "10m", "token_max_ttl": "2h", "token_explicit_max_ttl": "1h"},
        "periodic": {"token_period": "5m"}, "batch": {"token_type": "batch", "token_ttl": "5m"},
        "once": {"secret_id_num_uses": 1, "secret_id_ttl": "1h"}, "twice": {}, "uses": {"token_num_uses": 3},
        "cidr": {"secret_id_bound_cidrs": "10.0.0.0/8"}, "unrelated": {"token_policies": ["other"]}})
    move.vault.post(f"/sys/auth/{mount}/tune", default_lease_ttl="3h", max_lease_ttl="4h")
    add_roles(move, "approle", {"twice": {}}, mount="team/second")
    move.vault.post("/sys/auth/userpass", type="userpass")
    notes = move.run()

    assert_left_out(move, notes, mount, {"uses": "token_num_uses", "cidr": "secret_id_bound_cidrs"})
    month = 30 * 86400
    assert {name: (role.ttl_seconds, role.max_ttl_seconds) for name, role in move.roles().items()} == {
        "plain": (10800, 14400), "short": (600, 3600), "periodic": (300, month), "batch": (300, 300),
        "once": (10800, 14400), f"{mount}-twice": (10800, 14400), "team_second-twice": (month, month)}
    assert f"role {mount}/unrelated" not in notes and "userpass" in notes["auth mount userpass"]

    command = notes[f"role {mount}/once"].split("'")[1].split()[1:]
    login = {"role_id": move.vault.get(f"/auth/{mount}/role/once/role-id")["role_id"],
             "secret_id": json.loads(move.kmsctl(*command, "--json"))["secret_id"]}
    logins = [keymill_of(move).call("POST", f"/auth/{mount}/login", login).status == 200 for _ in range(2)]
    assert logins == [True, False]
    assert move.file.stat().st_mode & 0o777 == 0o600


def test_what_entities_and_groups_refuse_stays_refused(move):
    move.add_policy("not-b", {"transit/encrypt/b": "deny", "transit/decrypt/a": "update"})
    apps = add_roles(move, "approle", {"free": {}, "member": {}, "disabled": {}})
    people = add_roles(move, "jwt", {"people": {}}, {"jwt_validation_pubkeys": [PEM], "bound_issuer": ISSUER},
                       role_type="jwt", user_claim="sub", bound_audiences=["one"])
    guarded = add_roles(move, "approle", {"mfa": {}})
    vault = move.vault
    accessors = {path.rstrip("/"): mount["accessor"] for path, mount in vault.get("/sys/auth").items()}

    def entity(role, **fields):
        made = vault.post("/identity/entity", name=role, **fields)["id"]
        vault.post("/identity/entity-alias", canonical_id=made, mount_accessor=accessors[apps],
                   name=vault.get(f"/auth/{apps}/role/{role}/role-id")["role_id"])
        return made

    entity("disabled", disabled=True)
    inner = vault.post("/identity/group", name="inner", member_entity_ids=[entity("member")])["id"]
    external = vault.post("/identity/group", name="contractors", type="external")["id"]
    vault.post("/identity/group-alias", name="contractors", canonical_id=external, mount_accessor=accessors[people])
    vault.post("/identity/group", name="outer", member_group_ids=[inner, external], policies=["not-b"])
    method = vault.post("/identity/mfa/method/totp", issuer="x")["method_id"]
    vault.post("/identity/mfa/login-enforcement/x", mfa_method_ids=[method], auth_method_accessors=[accessors[guarded]])
    notes = move.run()

    assert_left_out(move, notes, apps, {"disabled": "disabled"})
    assert_left_out(move, notes, guarded, {"mfa": "MFA"})
    assert {name: move.allowed_in_keymill(role.policies, ["a", "b"]) for name, role in move.roles().items()} == {
        "free": {"encrypt a", "encrypt b"}, "member": {"encrypt a"}, "people": {"encrypt a"}}
    assert "not-b" in notes["entities and groups"]


def test_a_certificate_role_comes_only_with_its_own_authority(move, tmp_path):
    pki = Pki(tmp_path / "pki", "--dns", "localhost")
    ours, other = ((pki.dir / f"{name}-ca.crt").read_text() for name in ("client", "worker"))
    mount = add_roles(move, "cert", {
        "any": {}, "dns": {"allowed_dns_sans": "*.example.org"}, "uri": {"allowed_uri_sans": "spiffe://a/*,*b"},
        "foreign": {"certificate": other}, "both": {"allowed_dns_sans": "a", "allowed_uri_sans": "spiffe://a"},
        "unit": {"allowed_organizational_units": "x"}, "ocsp": {"ocsp_enabled": True}}, certificate=ours)
    assert_left_out(move, move.run(), mount, {"any": "--client-ca"})
    (tmp_path / "two.crt").write_text(ours + other)
    assert_left_out(move, move.run("--client-ca", tmp_path / "two.crt"), mount, {"any": "not the role's own"})

    notes = move.run("--client-ca", pki.dir / "client-ca.crt")
    assert_left_out(move, notes, mount, {"foreign": "not the role's own", "both": "both", "ocsp": "ocsp_enabled",
                                         "unit": "allowed_organizational_units"})
    assert {name: list(role.certificate_names) for name, role in move.roles().items()} == {
        "any": ["*", "spiffe://*"], "dns": ["*.example.org"], "uri": ["spiffe://a/*"]}


def test_a_token_that_cannot_read_all_of_vault_gives_no_file(move, tmp_path):
    move.add_policy("most", {"*": "read list update", "identity/*": "deny"})
    move.vault = move.vault.with_token(move.vault.post("/auth/token/create", policies=["most"])["client_token"])
    said = move.cluster.kmsctl_fails("migrate", "vault", "--namespace", move.namespace,
                                     "--access-out", tmp_path / "out",
                                     VAULT_ADDR=move.vault.address, VAULT_TOKEN=move.vault.token)
    assert "no access file was written: Vault answered 403 to identity/" in said and not (tmp_path / "out").exists()
