"""CheckAccess, ListOwnGrants, CheckPolicy and ListKeyRules, and their commands in kmsctl."""

import json

import pytest

from harness import unique, wait_until
from harness.rpc import pb, refused
from harness.tokens import new_record, plant


def rule(operations: str, keys: str = "") -> pb.Rule:
    return pb.Rule(operations=operations.split(), keys=keys.split())


def places(rules) -> list[tuple[str, bool, int]]:
    return [(each.policy, each.deny, each.number) for each in rules]


def allowed_grants(client, key: str = "") -> set[str]:
    return {grant.name for grant in client.ListOwnGrants(key=key).grants if grant.allowed}


POLICIES = [
    pb.Policy(name="shop", rules=[rule("random", "*"), rule("encrypt datakey.wrapped", "orders-*"),
                                  rule("enc* key.list key.import", "*-eu"), rule("aes.*", "*")]),
    pb.Policy(name="no-pci", deny=[rule("key.export"), rule("*", "pci-*"), rule("hash", "orders-eu")]),
    pb.Policy(name="reader", rules=[rule("policy.read")]),
]


@pytest.fixture
def namespace(api) -> str:
    return api.CreateNamespace(name=unique("team")).namespace.name


@pytest.fixture
def team(cluster, namespace):
    """The admin of the default namespace, acting in a new one that has the POLICIES."""
    client = cluster.grpc(namespace=namespace)
    for policy in POLICIES:
        client.PutPolicy(policy=policy)
    return client


def test_a_decision_names_its_rules_and_its_reason(team):
    for policies, question, allowed, rules, words in [
        ("shop", "encrypt orders-eu", True, [("shop", False, 2), ("shop", False, 3)],
         "Rule 2 of the policy 'shop' grants 'encrypt' on the key 'orders-eu'."),
        ("shop", "decrypt orders-eu", False, [], "No rule grants 'decrypt' on the key 'orders-eu'."),
        ("shop", "random any", True, [("shop", False, 1)], "grants 'random'."),
        ("shop no-pci", "encrypt pci-eu", False, [("no-pci", True, 2)], "Deny rule 2 of the policy 'no-pci'"),
        ("admin no-pci", "key.export pci-eu", False, [("no-pci", True, 1), ("no-pci", True, 2)], "even the policy"),
        ("admin no-pci", "hash", False, [("no-pci", True, 3)], "denies 'hash'"),
        ("admin no-pci", "random", True, [("admin", False, 0)], "The built-in policy 'admin'"),
        ("admin", "cluster.status", False, [], "needs a token of the default namespace"),
        ("no-pci", "self.renew", True, [], "needs no grant"),
        ("no-pci", "login", True, [], "needs no token"),
        ("shop", "datakey orders-us", False, [], "'datakey.wrapped' is allowed"),
        ("shop", "datakey.wrapped orders-us", True, [("shop", False, 2)], "grants 'datakey.wrapped'"),
        ("shop", "aes.nonce orders-us", True, [("shop", False, 4)], "grants 'aes.nonce'"),
        ("shop", "aes.nonce other", False, [("shop", False, 4)], "only on top of 'encrypt'"),
        ("shop", "aes.cbc other", False, [("shop", False, 4)], "only on top of 'encrypt' or 'decrypt'"),
        ("shop", "key.list", True, [("shop", False, 3)], "only the keys"),
        ("shop", "key.list orders-us", False, [], "No rule grants"),
        ("shop", "key.import", True, [("shop", False, 3)], "An import needs the grant on the key"),
        ("admin", "token.create", True, [("admin", False, 0)], "stronger than itself"),
        ("shop gone", "hash", False, [], "The policy 'gone' does not exist"),
    ]:
        operation, _, key = question.partition(" ")
        answer = team.CheckAccess(operation=operation, key=key, policies=policies.split())
        decision, = answer.decisions
        assert (answer.allowed, decision.allowed, places(decision.rules)) == (allowed, allowed, rules), question
        assert words in decision.reason, question


def test_only_an_admin_without_denials_is_said_to_change_issuers(api):
    everything, denying = unique(), unique()
    api.PutPolicy(policy=pb.Policy(name=everything, rules=[rule("*", "*")]))
    api.PutPolicy(policy=pb.Policy(name=denying, deny=[rule("hash")]))
    assert api.CheckAccess(operation="issuer.write", policies=["admin"]).allowed
    for policies, words in ([everything], "but only an admin"), (["admin", denying], "have denials"):
        answer = api.CheckAccess(operation="issuer.write", policies=policies)
        assert not answer.allowed and words in answer.decisions[0].reason


def test_a_principal_gets_a_decision_for_each_set_of_policies(team):
    sets = [["shop", "no-pci"], ["no-pci", "shop", "shop"], ["shop"]]
    accessors = [team.CreateToken(principal="till", policies=each).token.accessor for each in sets]
    team.CreateToken(principal="till-2", policies=["admin"])
    answer = team.CheckAccess(operation="encrypt", key="pci-eu", principal="till")
    assert answer.allowed and not answer.more
    assert {tuple(each.policies): (each.allowed, each.token_count, each.accessors) for each in answer.decisions} == {
        ("no-pci", "shop"): (False, 2, sorted(accessors[:2])), ("shop",): (True, 1, accessors[2:])}


def test_a_token_that_has_ended_may_only_log_in(cluster, team):
    parent, revoked = (team.CreateToken(principal="gone", policies=["admin"]) for _ in range(2))
    child = cluster.grpc(parent.secret).CreateToken(policies=["shop"], ends_with_parent=True)
    assert team.CheckAccess(operation="random", accessor=child.token.accessor).allowed
    team.RevokeToken(accessor=revoked.token.accessor)
    cluster.grpc(parent.secret).RenewSelf(ttl_seconds=1)
    wait_until(lambda: not team.CheckAccess(operation="random", principal="gone").allowed, "the parent to expire")

    for subject in [{"principal": "gone"}, *({"accessor": each.token.accessor} for each in (parent, child, revoked))]:
        decision, = team.CheckAccess(operation="self.describe", **subject).decisions
        assert (decision.allowed, decision.token_count) == (False, 0) and "valid token" in decision.reason
        assert team.CheckAccess(operation="login", **subject).allowed


def test_tokens_and_roles_are_shown_only_with_their_grants(cluster, team):
    team.PutRole(role=pb.Role(name="till", policies=["shop"], approle=True))
    made = team.CreateToken(policies=["reader"])
    reader = cluster.grpc(made.secret)
    assert team.CheckAccess(operation="random", role="till").allowed
    assert reader.CheckAccess(operation="random", policies=["shop"]).allowed
    for subject, grant in [({"role": "till"}, "role.read"), ({"principal": "any"}, "token.list"),
                           ({"accessor": made.token.accessor}, "token.list")]:
        with refused("PERMISSION_DENIED", grant):
            reader.CheckAccess(operation="random", **subject)


def test_only_an_admin_of_the_default_namespace_sees_across_namespaces(cluster, api, team):
    name = unique()
    api.PutPolicy(policy=pb.Policy(name=name, rules=[rule("*", "*")]))
    api.PutRole(role=pb.Role(name=name, policies=[name], approle=True))
    admin, plain = (api.CreateToken(principal=name, policies=[policy]) for policy in ("admin", name))
    made = team.CreateToken(policies=["admin"])
    tenant = cluster.grpc(made.secret)

    def ask(client, **subject):
        return client.CheckAccess(operation="random", **subject)

    assert ask(tenant, accessor=admin.token.accessor) == ask(tenant, accessor="00")
    assert ask(cluster.grpc(plain.secret), accessor=made.token.accessor) == ask(api, accessor="00")
    assert ask(tenant, principal=name) == ask(tenant, principal="nobody")
    assert "does not exist" in ask(tenant, policies=[name]).decisions[0].reason
    assert {each.policy for each in tenant.ListKeyRules(key="k").rules} == {"no-pci", "shop"}
    with refused("NOT_FOUND", "no role"):
        ask(tenant, role=name)

    visitor, = ask(team, accessor=admin.token.accessor).decisions
    assert visitor.allowed and visitor.namespace == "default" and "every namespace" in visitor.reason
    stranger, = ask(team, accessor=plain.token.accessor).decisions
    assert not stranger.allowed and "belongs to the namespace 'default'" in stranger.reason


def test_a_principal_with_very_many_tokens_gets_a_bounded_answer(cluster, namespace, team):
    plant(cluster, [new_record(namespace=namespace, principal="many") for _ in range(1001)]
          + [new_record(namespace=namespace, principal="varied", policies=[f"p{n}"]) for n in range(33)])
    many, varied = (team.CheckAccess(operation="random", principal=name) for name in ("many", "varied"))
    assert many.more and [(each.token_count, len(each.accessors)) for each in many.decisions] == [(1000, 10)]
    assert varied.more and len(varied.decisions) == 32
    assert "may allow more" in cluster.kmsctl_fails("access", "check", "random", "--principal", "varied",
                                                    "--namespace", namespace)


def test_a_question_that_cannot_be_meant_is_refused(cluster, api):
    for fields, words in [
        ({"operation": "key.*", "role": "r"}, "one grant"),
        ({"operation": "encrypt", "role": "r"}, "must name a key"),
        ({"operation": "encrypt", "key": "a*", "role": "r"}, "key name is not valid"),
        ({"operation": "hash"}, "exactly one"),
        ({"operation": "hash", "role": "r", "principal": "p"}, "exactly one"),
        ({"operation": "hash", "principal": "p" * 257}, "256 bytes"),
        ({"operation": "hash", "policies": ["p"] * 17}, "16 policies"),
        ({"operation": "hash", "policies": [""]}, "policy name is missing"),
    ]:
        with refused("INVALID_ARGUMENT", words):
            api.CheckAccess(**fields)
    for method in api.ListOwnGrants, api.ListKeyRules:
        with refused("INVALID_ARGUMENT", "key name is not valid"):
            method(key="a*")
    nowhere = cluster.grpc(namespace=unique())
    with refused("NOT_FOUND", "no namespace"):
        nowhere.CheckAccess(operation="hash", policies=["admin"])
    with refused("NOT_FOUND", "no namespace"):
        nowhere.ListKeyRules(key="k")
    with refused("NOT_FOUND", "no namespace"):
        nowhere.CheckPolicy(policy=POLICIES[0])


def test_own_grants_follow_the_key_and_the_namespace_and_leave_no_record(cluster, api, team):
    team.PutPolicy(policy=pb.Policy(name="void", rules=[rule("sign", "pci-a* pci-b"), rule("verify", "pci-a pc*")]))
    made = team.CreateToken(policies=["shop", "no-pci", "void"])
    holder = cluster.grpc(made.secret)
    assert allowed_grants(holder) == {"random", "encrypt", "encapsulate", "datakey.wrapped", "key.list", "key.import",
                                      "aes.cbc", "aes.nonce", "verify"}
    assert allowed_grants(holder, "orders-us") == {"random", "encrypt", "datakey.wrapped", "aes.cbc", "aes.nonce"}
    assert allowed_grants(holder, "pci-eu") == {"random"}
    assert allowed_grants(cluster.grpc(made.secret, "default")) == set()

    names = [grant.name for grant in holder.ListOwnGrants().grants]
    assert names == sorted(allowed_grants(team)) and not {"login", "self.describe"} & set(names)
    # Denials are written in order, so any that the questions had caused would be there before this one.
    with refused("PERMISSION_DENIED"):
        holder.ListRoles()
    records = wait_until(lambda: api.ListAudit(principal=made.token.principal, all_namespaces=True).records, "a denial")
    assert [record.operation for record in records] == ["role.read"]


def test_own_grants_try_fewer_patterns_against_larger_denials(cluster, team):
    def patterns(count: int) -> str:
        return " ".join(f"pci-{n}" for n in range(count))

    team.PutPolicy(policy=pb.Policy(name="void", rules=[
        rule("sign", patterns(32)), rule("verify", patterns(64)), rule("encrypt", patterns(65))]))
    team.PutPolicy(policy=pb.Policy(name="large", deny=[rule("*", patterns(255))]))
    for denials, expected in ("no-pci", {"encrypt"}), ("large", {"encrypt", "verify"}):
        assert allowed_grants(cluster.grpc(team.CreateToken(policies=["void", denials]).secret)) == expected


def test_a_policy_is_checked_as_it_would_be_stored(cluster, team):
    def mistakes(policy, client=team) -> list[tuple[bool, int]]:
        found = client.CheckPolicy(policy=policy).mistakes
        with refused("INVALID_ARGUMENT" if client is team else "PERMISSION_DENIED", found[0].message):
            client.PutPolicy(policy=policy)
        return [(each.deny, each.number) for each in found]

    faulty = pb.Policy(name="admin", rules=[rule("hash"), rule("encrpyt nor", "*"), rule("sign")], deny=[rule("login")])
    assert mistakes(faulty) == [(False, 0), (False, 2), (False, 3), (True, 1)]
    assert mistakes(pb.Policy(name="a b", rules=[rule("sign")] * 64)) == [(False, n) for n in range(65)]
    assert mistakes(pb.Policy(name="large", rules=[rule("sign")] * 65)) == mistakes(None) == [(False, 0)]
    bound = cluster.grpc(team.CreateToken(policies=["admin", "no-pci"]).secret)
    assert mistakes(pb.Policy(name="no-pci"), bound) == [(False, 0)]

    assert not team.CheckPolicy(policy=pb.Policy(name="fine", rules=[rule("hash")])).mistakes
    assert "fine" not in team.ListPolicies().names


def test_the_rules_that_reach_a_key_are_listed(team):
    assert places(team.ListKeyRules(key="orders-eu").rules) == [
        ("no-pci", True, 1), ("shop", False, 2), ("shop", False, 3), ("shop", False, 4)]
    found = team.ListKeyRules(key="pci-us")
    assert places(found.rules) == [("no-pci", True, 1), ("no-pci", True, 2), ("shop", False, 4)]
    assert found.rules[1].rule == POLICIES[1].deny[1] and not found.more


def test_many_rules_are_cut_off(cluster, namespace):
    team, names = cluster.grpc(namespace=namespace), [f"p{n:03}" for n in range(110)]
    for name in names:
        team.PutPolicy(policy=pb.Policy(name=name, rules=[rule("sign", "few")] + [rule("sign", "many")] * 60))
    few, many = team.ListKeyRules(key="few"), team.ListKeyRules(key="many")
    assert ([each.policy for each in few.rules], few.more) == (names, False)
    assert (len(many.rules), many.more) == (1000, True)
    assert len(team.CheckAccess(operation="sign", key="many", policies=names[:2]).decisions[0].rules) == 100


def test_kmsctl_asks_each_question(cluster, namespace, team):
    def kmsctl(words: str, status: int = 0, **options) -> list[str]:
        done = cluster.run(cluster.bin / "kmsctl", *words.split(), "--namespace", namespace, status=status, **options)
        return [" ".join(line.split()) for line in done.stdout.decode().splitlines()]

    team.PutRole(role=pb.Role(name="till", policies=["shop"], approle=True))
    made = team.CreateToken(principal="till", policies=["shop"])
    for subject in "--principal till", f"--accessor {made.token.accessor}", "--from-role till", "--policy shop,reader":
        lines = kmsctl(f"access check encrypt orders-us {subject}")
        assert (lines[0], lines[-1]) == ("allowed yes", "shop allow 2 encrypt, datakey.wrapped orders-*")
    assert kmsctl("access check hash --policy shop", 1)[:2] == ["allowed no", "reason No rule grants 'hash'."]
    assert json.loads(kmsctl("access check hash --policy shop --json", 1)[0])["allowed"] is False

    assert {"encrypt yes orders-us", "random yes -", "sign no -"} <= set(
        kmsctl("access grants orders-us", KEYMILL_TOKEN=made.secret))
    assert kmsctl("access rules other")[1:] == ["no-pci deny 1 key.export -", "shop allow 4 aes.* *"]

    assert kmsctl("policy check new --allow hash") == [] and "new" not in team.ListPolicies().names
    text = json.dumps({"rules": [{"operations": ["sign"]}], "deny": [{"operations": ["nothing"]}]})
    assert [line.split(":")[0] for line in kmsctl("policy check new --in -", 1, stdin=text)] == [
        "rule 1", "deny rule 1"]
