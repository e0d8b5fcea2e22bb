"""Policies that deny: what a denial reaches, and that its holder cannot get rid of it."""

import json

import grpc
import pytest

from harness import unique
from harness.rpc import pb, refused
from harness.transit import Transit


def denying_policy(api, operations: list[str], keys: list[str]) -> str:
    policy = pb.Policy(name=unique("deny"), deny=[pb.Rule(operations=operations, keys=keys)])
    return api.PutPolicy(policy=policy).policy.name


def restricted_admin(cluster, operations: list[str], keys: list[str]):
    """The policy's name, and the text of an admin token that also holds it."""
    policy = denying_policy(cluster.grpc(), operations, keys)
    return policy, cluster.grpc().CreateToken(policies=["admin", policy]).secret


def is_denied(call, **fields) -> bool:
    try:
        call(**fields)
    except grpc.RpcError as error:
        return error.code().name == "PERMISSION_DENIED"
    return False


@pytest.mark.parametrize("granted_by", ["the same policy", "an earlier policy", "a later policy", "admin"])
def test_a_denial_wins_over_every_grant(cluster, api, granted_by):
    hidden, other = (api.CreateKey(key=unique()).key.name for _ in range(2))
    everything = [pb.Rule(operations=["*"], keys=["*"])]
    denying = pb.Policy(name=unique(), deny=[pb.Rule(operations=["decrypt"], keys=[hidden])],
                        rules=everything * (granted_by == "the same policy"))
    granting = pb.Policy(name=unique(), rules=everything)
    for policy in denying, granting:
        assert api.PutPolicy(policy=policy).policy == policy
    policies = {"the same policy": [denying.name], "an earlier policy": [granting.name, denying.name],
                "a later policy": [denying.name, granting.name], "admin": ["admin", denying.name]}[granted_by]
    client = cluster.grpc(api.CreateToken(policies=policies).secret)

    assert client.Decrypt(key=other, ciphertext=client.Encrypt(key=other, plaintext=b"a").ciphertext).plaintext == b"a"
    sealed = client.Encrypt(key=hidden).ciphertext
    with refused("PERMISSION_DENIED", "deny 'decrypt' on that key"):
        client.Decrypt(key=hidden, ciphertext=sealed)


def test_a_new_denial_reaches_a_token_in_use(cluster, api):
    key = api.CreateKey(key=unique()).key.name
    policy = api.PutPolicy(policy=pb.Policy(name=unique())).policy.name
    client = cluster.grpc(api.CreateToken(policies=["admin", policy]).secret)
    client.Encrypt(key=key)
    api.PutPolicy(policy=pb.Policy(name=policy, deny=[pb.Rule(operations=["encrypt"])]))
    assert is_denied(client.Encrypt, key=key)
    api.DeletePolicy(name=policy)
    client.Encrypt(key=key)


@pytest.mark.parametrize("operations, keys, expected", [
    (["*"], ["PREFIX-a"], {"a"}),
    (["*"], ["*"], {"a", "b", "random", "list"}),
    (["*"], [], {"a", "b", "random", "list"}),
    (["encrypt"], [], {"a", "b"}),
    (["encrypt", "random"], ["PREFIX-a"], {"a", "random"}),
    (["key.list"], ["*"], {"list"}),
])
def test_what_a_denial_reaches(cluster, operations, keys, expected):
    prefix = unique()
    client = cluster.grpc(restricted_admin(cluster, operations, [key.replace("PREFIX", prefix) for key in keys])[1])
    denied = {"a": is_denied(client.Encrypt, key=f"{prefix}-a"), "b": is_denied(client.Encrypt, key=f"{prefix}-b"),
              "random": is_denied(client.GenerateRandom, size_bytes=1), "list": is_denied(client.ListKeys)}
    assert {name for name in denied if denied[name]} == expected
    client.RenewSelf()


def test_a_listing_leaves_out_denied_keys(cluster, api):
    prefix = unique()
    for suffix in "abc":
        api.CreateKey(key=f"{prefix}-{suffix}")
    client = cluster.grpc(restricted_admin(cluster, ["key.*"], [f"{prefix}-b"])[1])
    assert [key.name for key in client.ListKeys(prefix=prefix).keys] == [f"{prefix}-a", f"{prefix}-c"]


@pytest.mark.parametrize("operation", ["datakey", "datakey.wrapped"])
def test_denying_either_kind_of_data_key_denies_both(cluster, operation):
    client = cluster.grpc(restricted_admin(cluster, [operation], ["orders"])[1])
    for wrapped_only in False, True:
        assert is_denied(client.GenerateDataKey, key="orders", wrapped_only=wrapped_only)
        assert not is_denied(client.GenerateDataKey, key="other", wrapped_only=wrapped_only)


@pytest.mark.parametrize("operation", ["key.create", "encrypt"])
def test_transit_makes_no_key_against_a_denial(cluster, api, operation):
    key = unique()
    transit = Transit(cluster.env["VAULT_ADDR"], restricted_admin(cluster, [operation], [key])[1])
    assert transit.call("POST", f"encrypt/{key}", {"plaintext": ""}).status in (400, 403)
    with refused("NOT_FOUND"):
        api.DescribeKey(key=key)
    transit.encrypt(unique(), b"")


def test_denials_follow_an_admin_into_other_namespaces(cluster, api):
    namespace = api.CreateNamespace(name=unique()).namespace.name
    policy, token = restricted_admin(cluster, ["encrypt"], ["orders"])
    abroad = cluster.grpc(token, namespace)
    abroad.CreateKey(key="orders")
    assert is_denied(abroad.Encrypt, key="orders")

    abroad.PutPolicy(policy=pb.Policy(name=policy))
    for policies in ["admin"], ["admin", policy]:
        with refused("PERMISSION_DENIED", "another namespace"):
            abroad.CreateToken(policies=policies)


def test_a_token_or_role_must_keep_its_makers_denials(cluster):
    policy, token = restricted_admin(cluster, ["key.export"], [])
    client = cluster.grpc(token)
    for ends_with_parent in False, True:
        with refused("PERMISSION_DENIED", f"'{policy}' has denials"):
            client.CreateToken(policies=["admin"], ends_with_parent=ends_with_parent)
    with refused("PERMISSION_DENIED", f"'{policy}' has denials"):
        client.PutRole(role=pb.Role(name=unique(), policies=["admin"], certificate_names=["app"]))

    client.PutRole(role=pb.Role(name=unique(), policies=["admin", policy], certificate_names=["app"]))
    assert is_denied(cluster.grpc(client.CreateToken(policies=["admin", policy]).secret).ExportKey, key="orders")


def test_a_token_cannot_weaken_its_own_denials(cluster, api):
    name, token = restricted_admin(cluster, ["key.export"], ["*"])
    client = cluster.grpc(token)
    with refused("PERMISSION_DENIED", "holds the policy"):
        client.DeletePolicy(name=name)
    for deny in [], [pb.Rule(operations=["key.export"], keys=["one"])]:
        with refused("PERMISSION_DENIED", "holds the policy"):
            client.PutPolicy(policy=pb.Policy(name=name, deny=deny))

    stricter = [pb.Rule(operations=["hash"]), *api.GetPolicy(name=name).policy.deny]
    client.PutPolicy(policy=pb.Policy(name=name, deny=stricter))
    assert is_denied(client.Hash)
    client.DeletePolicy(name=denying_policy(api, ["hash"], []))


@pytest.mark.parametrize("deny, words", [
    ([pb.Rule(operations=["decrpyt"])], "deny rule 1: the operation 'decrpyt' matches no grant"),
    ([pb.Rule(operations=["hash"]), pb.Rule(operations=["self.renew"])], "deny rule 2: the operation 'self.renew'"),
    ([pb.Rule(operations=["login"])], "cannot be denied"),
    ([pb.Rule(keys=["*"])], "no operations"),
    ([pb.Rule(operations=["sign"], keys=["a/b"])], "key pattern"),
    ([pb.Rule(operations=["random"])] * 64, "at most 64 rules"),
])
def test_a_denial_that_cannot_be_meant_is_refused(api, deny, words):
    with refused("INVALID_ARGUMENT", words):
        api.PutPolicy(policy=pb.Policy(name=unique(), rules=[pb.Rule(operations=["hash"])], deny=deny))


def test_kmsctl_writes_and_prints_denials(cluster, api):
    first, copy = unique(), unique()
    cluster.kmsctl("policy", "put", first, "--deny", "decrypt,key.export", "--keys", "pci-*")
    printed = cluster.kmsctl("policy", "get", first)
    assert json.loads(printed) == {"rules": [], "deny": [{"operations": ["decrypt", "key.export"], "keys": ["pci-*"]}]}
    cluster.kmsctl("policy", "put", copy, "--in", "-", stdin=printed)
    assert api.GetPolicy(name=copy).policy.deny == api.GetPolicy(name=first).policy.deny
    assert api.ListAudit(subject=copy).records[0].detail == "deny decrypt,key.export on pci-*"
    assert "one of" in cluster.kmsctl_fails("policy", "put", first, "--allow", "hash", "--deny", "random", status=2)


def test_a_token_with_denials_gets_no_way_to_log_in_without_them(cluster, api):
    client = cluster.grpc(restricted_admin(cluster, ["key.export"], [])[1])
    role = api.PutRole(role=pb.Role(name=unique(), policies=["admin"], approle=True)).role
    with refused("PERMISSION_DENIED", "has denials"):
        client.CreateRoleSecret(role=role.name)
    with refused("PERMISSION_DENIED", "have denials"):
        client.PutIssuer(issuer=pb.Issuer(name=unique()))


def test_a_secret_that_an_admin_with_denials_made_ends_when_its_role_loses_them(cluster, api):
    policy, token = restricted_admin(cluster, ["key.export"], [])
    client, name = cluster.grpc(token), unique()
    client.PutRole(role=pb.Role(name=name, policies=["admin", policy], approle=True))
    made = client.CreateRoleSecret(role=name)
    cluster.grpc("").Login(role_id=made.role_id, secret_id=made.secret_id)
    api.PutRole(role=pb.Role(name=name, policies=["admin"], approle=True))
    with refused("PERMISSION_DENIED", "policies have changed"):
        cluster.grpc("").Login(role_id=made.role_id, secret_id=made.secret_id)
