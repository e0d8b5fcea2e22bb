"""Namespaces, policies and tokens: who may do what, and how soon that ends."""

import collections
import os
import random
import time

import grpc
import pytest

from harness import unique, wait_until
from harness.material import attributes
from harness.rpc import pb, refused

SEED = int(os.environ.get("KEYMILL_TEST_SEED", "1"))

# The grant of every method that needs one. A method that is in none of the tables fails the first test.
GRANTS = {
    "Encrypt": "encrypt", "Decrypt": "decrypt", "Rewrap": "rewrap", "GenerateDataKey": "datakey", "Sign": "sign",
    "Verify": "verify", "Hmac": "hmac", "VerifyHmac": "hmac.verify", "GenerateRandom": "random", "Hash": "hash",
    "EncryptWithObject": "encrypt", "DecryptWithObject": "decrypt", "SignWithObject": "sign",
    "VerifyWithObject": "verify", "HmacWithObject": "hmac", "VerifyHmacWithObject": "hmac.verify",
    "CreateKey": "key.create", "DescribeKey": "key.describe", "ListKeys": "key.list", "RotateKey": "key.rotate",
    "UpdateKey": "key.update", "TrimKey": "key.trim", "DeleteKey": "key.delete", "UndeleteKey": "key.undelete",
    "UntrimKey": "key.untrim",
    "GetPublicKey": "key.public", "ExportKey": "key.export", "GetImportKey": "key.import", "ImportKey": "key.import",
    "ImportKeyVersion": "key.import", "CreateNamespace": "namespace.create", "ListNamespaces": "namespace.list",
    "DeleteNamespace": "namespace.delete", "PutPolicy": "policy.write", "GetPolicy": "policy.read",
    "ListPolicies": "policy.read", "DeletePolicy": "policy.delete", "CreateToken": "token.create",
    "ListTokens": "token.list", "RevokeToken": "token.revoke", "PutRole": "role.write", "ListRoles": "role.read",
    "DeleteRole": "role.delete", "ListAudit": "audit.read", "VerifyAudit": "audit.verify",
    "GetClusterStatus": "cluster.status", "Drain": "cluster.drain", "ListCards": "card.list",
    "RevokeCertificate": "certificate.revoke", "ListRevokedCertificates": "certificate.list",
    "CreateCsr": "key.csr", "SetCertificateChain": "key.certificate", "RevokeTokens": "token.revoke",
    "ListIssuers": "issuer.read", "CreateRoleSecret": "role.secret", "ListRoleSecrets": "role.secret",
    "RevokeRoleSecret": "role.secret", "PruneAudit": "audit.prune",
    "SearchKeys": "key.list", "CreateObject": "key.create", "DescribeObject": "key.describe",
    "UpdateObject": "object.update", "SetObjectState": "object.update", "ExportObject": "key.export",
    "DestroyObject": "key.delete", "Agree": "agree", "Encapsulate": "encapsulate", "Decapsulate": "decapsulate",
    "CheckAccess": "policy.read", "ListKeyRules": "policy.read", "CheckPolicy": "policy.write",
}
# No grant is enough for these.
ADMINS_ONLY = {"PutIssuer", "DeleteIssuer"}
WITHOUT_GRANT = {"DescribeSelf", "RenewSelf", "RevokeSelf", "Login", "DescribeLogin", "GetJwks", "Batch", "Stream",
                 "ListOwnGrants", "GetAuthorizationUrl", "LoginWithCode"}
CLUSTER_WIDE = {"CreateNamespace", "ListNamespaces", "DeleteNamespace", "VerifyAudit", "GetClusterStatus", "Drain",
                "ListCards", "RevokeCertificate", "ListRevokedCertificates", "PruneAudit"}
# These take a key's name, but read only policies.
ABOUT_POLICIES = {"CheckAccess", "ListKeyRules"}
ON_A_KEY = [method for method in GRANTS
            if "key" in getattr(pb, f"{method}Request").DESCRIPTOR.fields_by_name and method not in ABOUT_POLICIES]


def outcome(client, method: str, key: str = "", **fields) -> tuple[str, str]:
    """Calls the method with nothing but a key's name and those fields."""
    try:
        getattr(client, method)(**({"key": key} if method in ON_A_KEY else {}), **fields)
    except grpc.RpcError as error:
        return error.code().name, error.details()
    return "OK", ""


def new_namespace(cluster) -> tuple[str, str]:
    """Its name, and an admin token of it."""
    name = cluster.grpc().CreateNamespace(name=unique("tenant")).namespace.name
    return name, cluster.grpc(namespace=name).CreateToken(policies=["admin"]).secret


def test_the_table_has_every_method():
    service = pb.EncryptRequest.DESCRIPTOR.file.pool.FindServiceByName("keymill.v1.KeymillService")
    assert set(service.methods_by_name) == set(GRANTS) | ADMINS_ONLY | WITHOUT_GRANT


@pytest.mark.parametrize("method", GRANTS)
def test_a_method_needs_its_own_grant_and_no_other(cluster, api, method):
    key = api.CreateKey(key=unique()).key.name
    others = sorted(set(GRANTS.values()) - {GRANTS[method]})
    assert outcome(cluster.grpc(cluster.new_token(others)), method, key)[0] == "PERMISSION_DENIED"
    assert outcome(cluster.grpc(""), method, key)[0] == "UNAUTHENTICATED"
    holder = cluster.grpc(cluster.new_token([GRANTS[method]], [key[:-1] + "*"]))
    assert outcome(holder, method, key)[0] not in ("PERMISSION_DENIED", "UNAUTHENTICATED", "UNIMPLEMENTED", "INTERNAL")
    if method in ON_A_KEY:
        assert outcome(holder, method, "another")[0] == "PERMISSION_DENIED"


@pytest.mark.parametrize("method", ["GetAuthorizationUrl", "LoginWithCode"])
def test_single_sign_on_needs_no_token(cluster, method):
    assert outcome(cluster.grpc(""), method) == outcome(cluster.grpc(), method)


def test_listing_ones_own_grants_needs_a_token_and_no_grant(cluster, api):
    assert outcome(cluster.grpc(api.CreateToken().secret), "ListOwnGrants")[0] == "OK"
    assert outcome(cluster.grpc(""), "ListOwnGrants")[0] == "UNAUTHENTICATED"


def test_no_method_crosses_namespaces(cluster, api):
    (_, tenant_admin), (other, _) = new_namespace(cluster), new_namespace(cluster)
    key = api.CreateKey(key=unique()).key.name
    cluster.grpc(namespace=other).CreateKey(key=key)
    trespassers = [cluster.grpc(tenant_admin, "default"), cluster.grpc(tenant_admin, other),
                   cluster.grpc(cluster.new_token(["*"]), other)]
    for client in trespassers:
        assert {method for method in GRANTS if outcome(client, method, key)[0] != "PERMISSION_DENIED"} <= (
            CLUSTER_WIDE if client is trespassers[2] else set())
    at_home = cluster.grpc(tenant_admin)
    assert {outcome(at_home, method)[0] for method in CLUSTER_WIDE} == {"PERMISSION_DENIED"}
    assert outcome(at_home, "Encrypt", key)[0] == "NOT_FOUND"
    with refused("INVALID_ARGUMENT"):
        cluster.grpc(namespace=other).Decrypt(key=key, ciphertext=api.Encrypt(key=key).ciphertext)
    with refused("NOT_FOUND"):
        at_home.RevokeToken(accessor=api.DescribeSelf().token.accessor)


def test_a_denial_does_not_tell_whether_the_key_exists(cluster, api):
    name = unique()
    client = cluster.grpc(cluster.new_token(["*"], [f"{name}-mine"]))
    before = {method: outcome(client, method, name) for method in ON_A_KEY}
    for suffix in ("", "-mine", "-other"):
        api.CreateKey(key=name + suffix)
    assert {method: outcome(client, method, name) for method in ON_A_KEY} == before
    page = client.ListKeys(prefix=name, page_size=1)
    assert ([key.name for key in page.keys], page.next_page_token) == ([f"{name}-mine"], "")


@pytest.mark.parametrize("rules, words", [
    ([pb.Rule(operations=["encrpyt"], keys=["*"])], "matches no grant"),
    ([pb.Rule(operations=["keys.*"], keys=["*"])], "matches no grant"),
    ([pb.Rule(operations=["encrypt"])], "needs keys"),
    ([pb.Rule(keys=["*"])], "no operations"),
    ([pb.Rule(operations=["sign"], keys=["a/b"])], "key pattern"),
    ([pb.Rule(operations=["random"])] * 65, "at most 64 rules"),
    ([pb.Rule(operations=["sign"], keys=["k"] * 256)], "256"),
])
def test_a_policy_that_cannot_be_meant_is_refused(api, rules, words):
    with refused("INVALID_ARGUMENT", words):
        api.PutPolicy(policy=pb.Policy(name=unique(), rules=rules))


def test_the_built_in_policy_can_be_read_and_grants_everything(api):
    assert api.GetPolicy(name="admin").policy == pb.Policy(name="admin", rules=[pb.Rule(operations=["*"], keys=["*"])])


def test_a_namespace_does_not_inherit_the_audit_records_of_an_earlier_one_with_its_name(cluster, api):
    name = unique("space")

    def create_namespace_and_admin():
        api.CreateNamespace(name=name)
        return cluster.grpc(cluster.grpc(namespace=name).CreateToken(policies=["admin"]).secret)

    def policies_written(client) -> list[str]:
        return [record.subject for record in client.ListAudit(operation="policy.write").records]

    first = create_namespace_and_admin()
    first.PutPolicy(policy=pb.Policy(name="earlier", rules=[pb.Rule(operations=["hash"])]))
    assert policies_written(first) == ["earlier"]
    first.DeletePolicy(name="earlier")
    api.DeleteNamespace(name=name)
    deleted = int(time.time())
    wait_until(lambda: int(time.time()) > deleted, "the next second, since records are dated in seconds")
    assert policies_written(create_namespace_and_admin()) == []
    assert policies_written(cluster.grpc(namespace=name)) == ["earlier"]


def test_changing_a_policy_changes_its_tokens(cluster, api):
    policy = pb.Policy(name=unique(), rules=[pb.Rule(operations=["random"])])
    api.PutPolicy(policy=policy)
    assert api.GetPolicy(name=policy.name).policy == policy and policy.name in api.ListPolicies().names
    client = cluster.grpc(api.CreateToken(policies=[policy.name]).secret)
    client.GenerateRandom(size_bytes=1)
    api.PutPolicy(policy=pb.Policy(name=policy.name, rules=[pb.Rule(operations=["hash"])]))
    assert [outcome(client, method)[0] for method in ("GenerateRandom", "Hash")] == ["PERMISSION_DENIED", "OK"]
    api.DeletePolicy(name=policy.name)
    assert outcome(client, "Hash")[0] == "PERMISSION_DENIED"
    with refused("INVALID_ARGUMENT", "built in"):
        api.PutPolicy(policy=pb.Policy(name="admin"))
    with refused("NOT_FOUND", "no policy"):
        api.CreateToken(policies=[policy.name])


def test_a_token_makes_none_that_is_stronger(cluster):
    maker = cluster.grpc(cluster.new_token(["token.create"], ttl_seconds=600, rate_limit=500, principal="broker"))
    own = maker.DescribeSelf().token
    for stronger in [{"policies": ["admin"]}, {"never_expires": True}, {"rate_limit": 501}, {"principal": "admin"}]:
        with refused("PERMISSION_DENIED"):
            maker.CreateToken(**stronger)
    made = maker.CreateToken(policies=own.policies, ttl_seconds=86400, max_ttl_seconds=10**6)
    assert (made.token.principal, made.token.rate_limit, made.token.expire_time) == ("broker", 500, own.expire_time)
    assert cluster.grpc(made.secret).RenewSelf().token.expire_time == own.expire_time
    with refused("PERMISSION_DENIED"):
        cluster.grpc(cluster.grpc().CreateToken(policies=["admin"]).secret).CreateToken(never_expires=True)


def test_a_token_is_renewed_within_bounds_and_expires(cluster, api):
    made = api.CreateToken(ttl_seconds=600)
    client = cluster.grpc(made.secret)
    assert client.RenewSelf(ttl_seconds=10**6).token.expire_time - time.time() == pytest.approx(600, abs=60)
    client.RenewSelf(ttl_seconds=1)
    wait_until(lambda: outcome(client, "DescribeSelf")[0] == "UNAUTHENTICATED", "the token to expire")
    with refused("UNAUTHENTICATED", "expired"):
        client.RenewSelf()
    client = cluster.grpc(api.CreateToken(not_renewable=True).secret)
    with refused("FAILED_PRECONDITION", "not renewable"):
        client.RenewSelf()
    client.RevokeSelf()
    assert outcome(client, "DescribeSelf")[0] == "UNAUTHENTICATED"


def test_a_namespace_lists_its_own_tokens_and_takes_them_along(cluster, api):
    name, token = new_namespace(cluster)
    tenant = cluster.grpc(token)
    accessors = sorted([tenant.DescribeSelf().token.accessor] + [tenant.CreateToken().token.accessor for _ in range(2)])
    first = tenant.ListTokens(page_size=2)
    second = tenant.ListTokens(page_size=2, page_token=first.next_page_token)
    assert [each.accessor for each in [*first.tokens, *second.tokens]] == accessors and not second.next_page_token
    api.DeleteNamespace(name=name)
    assert outcome(tenant, "DescribeSelf")[0] == "UNAUTHENTICATED"
    with refused("NOT_FOUND", "no namespace"):
        cluster.grpc(namespace=name).CreateKey(key="k")

    api.CreateNamespace(name=name)
    cluster.grpc(namespace=name).CreateKey(key="k", deletion_allowed=True)
    cluster.grpc(namespace=name).DeleteKey(key="k")
    with refused("FAILED_PRECONDITION", "still has keys"):
        api.DeleteNamespace(name=name)
    with refused("INVALID_ARGUMENT", "default"):
        api.DeleteNamespace(name="default")


def test_a_principals_tokens_share_its_rate_limit(cluster):
    principal = unique()
    clients = [cluster.grpc(cluster.new_token(["hash"], rate_limit=5, principal=principal)) for _ in range(2)]
    start = time.monotonic()
    codes = [outcome(clients[i % 2], "Hash")[0] for i in range(60)]
    assert set(codes) == {"OK", "RESOURCE_EXHAUSTED"}
    assert codes.count("OK") <= 5 * (time.monotonic() - start + 1) + 1
    wait_until(lambda: outcome(clients[0], "Hash")[0] == "OK", "the limit to let a call through")


@pytest.fixture(scope="module")
def pair(make_module_cluster):
    return make_module_cluster(coordinators=2)


def second_of(pair, token=None):
    return pair.grpc(token, address=pair.front("grpc", 2))


def test_revoking_and_disabling_reach_the_other_coordinator_within_a_second(pair):
    admin = pair.grpc()
    key = admin.CreateKey(key=unique()).key.name
    made = admin.CreateToken(policies=["admin"])
    holder, other_admin = second_of(pair, made.secret), second_of(pair)
    holder.Encrypt(key=key)
    admin.RevokeToken(accessor=made.token.accessor)
    admin.UpdateKey(key=key, enabled=False)
    # The promise is itself a time, so here a test must sleep.
    time.sleep(1)
    assert outcome(holder, "Encrypt", key)[0] == "UNAUTHENTICATED"
    assert outcome(other_admin, "Encrypt", key)[0] == "FAILED_PRECONDITION"


def test_a_retry_on_any_coordinator_is_answered_and_not_applied(pair):
    first, second = pair.grpc(), second_of(pair)
    name, create_id, rotate_id = unique(), unique(), unique()
    assert first.CreateKey(key=name, idempotency_id=create_id) == second.CreateKey(key=name, idempotency_id=create_id)
    twins = [client.stub.RotateKey.future(pb.RotateKeyRequest(key=name), timeout=60,
                                          metadata=client.metadata + [("keymill-idempotency-id", rotate_id)])
             for client in (first, second) * 3]
    assert {twin.result().key.latest_version for twin in twins} == {2}
    assert [record.operation for record in first.ListAudit(subject=name).records] == ["key.create", "key.rotate"]
    with refused("INVALID_ARGUMENT", "another request"):
        first.CreateKey(key=unique(), idempotency_id=create_id)
    stranger = pair.grpc(pair.new_token(["key.rotate"]))
    assert stranger.RotateKey(key=name, idempotency_id=rotate_id).key.latest_version == 3


def test_a_retried_token_is_the_same_one_and_is_not_stored(pair):
    attempt = unique()
    made = pair.grpc().CreateToken(idempotency_id=attempt)
    assert second_of(pair).CreateToken(idempotency_id=attempt) == made
    assert pair.grpc(made.secret).DescribeSelf().token == made.token
    dump = pair.run("pg_dump", pair.env["KEYMILL_DATABASE_URL"]).stdout.decode()
    assert made.token.accessor.encode().hex() in dump
    for secret in (made.secret, pair.token, attempt):
        assert secret not in dump and secret.encode().hex() not in dump


KEYS = ["a-1", "ab-2", "b-1"]
KEY_PATTERNS = KEYS + ["*", "a*", "*-1", "*b*", "none"]
OPERATION_PATTERNS = ["*", "key.*", "*.list", "*.read", "*crypt", "encrypt", "decrypt", "datakey", "datakey.wrapped",
                      "aes.*", "aes.cbc", "aes.nonce", "key.list", "key.import", "random", "h*", "issuer.*", "audit.*"]


def draw_policy(draw: random.Random) -> pb.Policy:
    def rules(count: int, fewest_keys: int) -> list[pb.Rule]:
        return [pb.Rule(operations=draw.sample(OPERATION_PATTERNS, draw.randint(1, 3)),
                        keys=draw.sample(KEY_PATTERNS, draw.randint(fewest_keys, 2))) for _ in range(count)]
    return pb.Policy(name=unique(), rules=rules(draw.randint(1, 4), 1), deny=rules(draw.choice([0, 0, 1, 2]), 0))


def passes(client, method: str, key: str = "", **fields) -> bool:
    code, details = outcome(client, method, key, **fields)
    assert code not in ("UNAUTHENTICATED", "UNAVAILABLE", "INTERNAL", "RESOURCE_EXHAUSTED"), details
    # CreateToken's refusal to drop the caller's denials depends on the request, which CheckAccess does not see.
    return code != "PERMISSION_DENIED" or "has denials, so" in details


def real_answers(client, key: str):
    """A grant, the key that a call named, and whether the call passed."""
    for method, grant in {**GRANTS, "PutIssuer": "issuer.write", "DeleteIssuer": "issuer.delete"}.items():
        yield grant, key if method in ON_A_KEY else "", passes(client, method, key)
    yield "key.list", key, passes(client, "ListKeys") and key in [each.name for each in client.ListKeys().keys]
    yield "datakey.wrapped", key, passes(client, "GenerateDataKey", key, wrapped_only=True)
    yield "aes.nonce", key, passes(client, "EncryptWithObject", key, nonce=bytes(12))
    cbc = pb.Mechanism(mode="MECHANISM_MODE_CBC")
    yield "aes.cbc", key, (passes(client, "EncryptWithObject", key, plaintext=bytes(16), mechanism=cbc) or passes(
        client, "DecryptWithObject", key, ciphertext=bytes(16), nonce=bytes(16), mechanism=cbc))


def test_questions_about_access_get_the_answers_that_real_calls_get(pair):
    print(f"KEYMILL_TEST_SEED={SEED}")
    draw, (tenant, _), seen = random.Random(SEED), new_namespace(pair), collections.Counter()
    admins = {namespace: pair.grpc(namespace=namespace) for namespace in ("default", tenant)}
    for admin in admins.values():
        for key in KEYS:
            admin.CreateObject(key=key, attributes=attributes(
                ObjectType="SymmetricKey", CryptographicAlgorithm="AES", CryptographicLength=256,
                CryptographicUsageMask=12))
            admin.SetObjectState(key=key, state="OBJECT_STATE_ACTIVE")

    for _ in range(24):
        home, key = draw.choice(list(admins)), draw.choice(KEYS)
        place = draw.choice([home, home, tenant, "default"])
        policies = [admins[home].PutPolicy(policy=draw_policy(draw)).policy for _ in range(draw.randint(1, 3))]
        names = [policy.name for policy in policies] + ["admin"] * (draw.random() < 0.3)
        made = admins[home].CreateToken(policies=names)
        if draw.random() < 0.2:
            admins[home].DeletePolicy(name=names[0])

        holder = pair.grpc(made.secret, place)
        own = {name: {grant.name: grant.allowed for grant in holder.ListOwnGrants(key=name).grants}
               for name in ("", key)}
        for grant, named_key, passed in dict.fromkeys(real_answers(holder, key)):
            answer = admins[place].CheckAccess(operation=grant, key=named_key, accessor=made.token.accessor)
            case = (grant, named_key, home, place, names, policies, answer)
            assert answer.allowed == own[named_key][grant] == passed, case
            assert own[""][grant] or not passed, case
            rules = answer.decisions[0].rules
            assert not passed or (rules and not any(each.deny for each in rules)), case
            seen[passed, any(each.deny for each in rules)] += 1
    assert len(seen) == 3, "the policies should allow some calls, deny some, and leave some without a grant"


def test_a_flood_does_not_starve_another_principal(pair):
    """Counts turns, not time: in one shared queue, each quiet call would wait out all that the flood has queued."""
    admin = pair.grpc()
    key = admin.CreateKey(key=unique(), type="rsa-2048").key.name
    flooder, quiet = pair.grpc(pair.new_token(["*"])), pair.grpc(pair.new_token(["*"]))
    sign = pb.Call(sign=pb.SignRequest(key=key), timeout_ms=120000)
    generations = [flooder.stub.CreateKey.future(pb.CreateKeyRequest(key=unique(), type="rsa-3072"),
                                                 metadata=flooder.metadata) for _ in range(60)]
    batches = [flooder.stub.Batch.future(pb.BatchRequest(calls=[sign] * 5000), metadata=flooder.metadata)
               for _ in range(8)]
    try:
        wait_until(lambda: pair.metrics()["keymill_calls_queued"] > 3000, "the flood to queue")
        before = pair.metrics()["keymill_dispatched_total"]
        for _ in range(5):
            quiet.Sign(key=key)
        after = pair.metrics()
        assert after["keymill_calls_queued"] > 3000 and after["keymill_dispatched_total"] - before < 2 * 3000
        for batch in batches:
            batch.cancel()
        quiet.CreateKey(key=unique())
        assert sum(generation.done() for generation in generations) < 30
    finally:
        for call in generations + batches:
            call.cancel()
