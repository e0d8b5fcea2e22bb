"""Listing and revoking tokens by tree, principal and role, and children that end with their parents."""

import concurrent.futures
import hashlib
import itertools
import secrets
import time

import grpc
import pytest

from harness import unique, wait_until
from harness.cluster_keys import mac, stolen_keys
from harness.rpc import pb, refused


@pytest.fixture(scope="module")
def pair(make_module_cluster):
    return make_module_cluster(coordinators=2)


def make(cluster, parent=None, namespace="", **fields):
    """An admin token that `parent`, or else the first admin, makes."""
    return cluster.grpc(parent and parent.secret, namespace).CreateToken(policies=["admin"], **fields)


def valid(cluster, *tokens, coordinator=1) -> list[bool]:
    def answers(token) -> bool:
        try:
            cluster.grpc(token.secret, address=cluster.front("grpc", coordinator)).DescribeSelf()
            return True
        except grpc.RpcError as error:
            assert error.code().name == "UNAUTHENTICATED", error
            return False
    return [answers(token) for token in tokens]


def accessors(*tokens) -> list[str]:
    return sorted(token.token.accessor for token in tokens)


def listed(client, page_size=2, **conditions) -> list[str]:
    found, page_token = [], ""
    while True:
        page = client.ListTokens(filter=pb.TokenFilter(**conditions), page_size=page_size, page_token=page_token)
        found += [token.accessor for token in page.tokens]
        if not (page_token := page.next_page_token):
            return found


def plant(cluster, tokens: list) -> list:
    """Stores tokens as a coordinator would have, for those that would take too long or a login to make."""
    key, made, rows, origins = stolen_keys(cluster)["row-mac"], [], [], []
    for token in tokens:
        secret = f"km1_{secrets.token_urlsafe(32)}"
        row = [hashlib.sha256(secret.encode()).digest(), token.namespace, token.accessor, 0, token.SerializeToString()]
        row.append(mac(key, "keymill row v1 tokens", *row))
        rows.append("\t".join(rf"\\x{cell.hex()}" if isinstance(cell, bytes) else str(cell) for cell in row) + "\n")
        if token.parent_accessor:
            origins.append(f"{token.accessor}\t{token.namespace}\t{token.parent_accessor}\t"
                           f"{int(token.ends_with_parent)}\t{int(time.time())}\n")
        made.append(pb.CreateTokenResponse(secret=secret, token=token))
    cluster.psql(f"COPY tokens FROM STDIN;\n{''.join(rows)}\\.\n"
                 f"COPY token_origins FROM STDIN;\n{''.join(origins)}\\.\n")
    return made


def new_record(**fields):
    return pb.Token(**{"accessor": secrets.token_hex(12), "namespace": "default", "principal": "planted",
                       "policies": ["admin"], **fields})


# ---- Filters


def test_a_tree_is_followed_through_tokens_that_have_ended_and_into_other_namespaces(pair):
    api = pair.grpc()
    namespace = api.CreateNamespace(name=unique()).namespace.name
    root, bystander = make(pair), make(pair)
    revoked, expired = make(pair, root), make(pair, root)
    abroad, below_expired = make(pair, revoked, namespace), make(pair, expired)
    last = make(pair, abroad)
    assert (last.token.parent_accessor, last.token.ends_with_parent) == (abroad.token.accessor, False)
    pair.grpc(revoked.secret).RevokeSelf()
    pair.grpc(expired.secret).RenewSelf(ttl_seconds=1)
    wait_until(lambda: valid(pair, expired) == [False], "the token to expire")

    alive = [root, abroad, below_expired, last]
    assert valid(pair, *alive, coordinator=2) == [True] * 4
    assert listed(api, tree=root.token.accessor) == accessors(*alive)
    assert listed(pair.grpc(last.secret), tree=root.token.accessor) == accessors(abroad, last)

    outcome = api.RevokeTokens(filter=pb.TokenFilter(tree=root.token.accessor))
    assert valid(pair, *alive, bystander, coordinator=2) == [False] * 4 + [True]
    assert (outcome.count, sorted(outcome.accessors)) == (4, accessors(*alive))
    assert (outcome.ended_count, sorted(outcome.ended_accessors)) == (2, accessors(revoked, expired))
    [record] = api.ListAudit(operation="token.revoke", subject=root.token.accessor).records
    assert record.detail == f"tokens=4 tree={root.token.accessor}"


def test_only_an_admin_of_the_default_namespace_reaches_beyond_its_own(pair):
    namespace = pair.grpc().CreateNamespace(name=unique()).namespace.name
    root = make(pair)
    tenant, at_home = make(pair, root, namespace), make(pair, root)
    accessor = at_home.token.accessor
    for conditions in {"accessor": accessor}, {"secret": at_home.secret}, {"tree": accessor}:
        assert listed(pair.grpc(tenant.secret), **conditions) == []
        assert pair.grpc(tenant.secret).RevokeTokens(filter=pb.TokenFilter(**conditions)).count == 0
    pair.grpc(pair.new_token(["token.revoke"])).RevokeTokens(filter=pb.TokenFilter(tree=root.token.accessor))
    assert valid(pair, root, at_home, tenant) == [False, False, True]


def test_by_principal(pair):
    api, name = pair.grpc(), unique()
    namespace = api.CreateNamespace(name=unique()).namespace.name
    own = [make(pair, principal=name) for _ in range(3)]
    others = [make(pair, principal=f"{name}-2"), make(pair, display_name=name),
              make(pair, None, namespace, principal=name)]
    assert valid(pair, *own, coordinator=2) == [True] * 3
    assert listed(api, principal=name) == accessors(*own)
    assert listed(api, principal=name, tree=own[0].token.accessor) == accessors(own[0])

    attempt = {"filter": pb.TokenFilter(principal=name), "idempotency_id": unique()}
    assert api.RevokeTokens(**attempt).count == 3
    assert valid(pair, *own, *others, coordinator=2) == [False] * 3 + [True] * 3
    assert api.RevokeTokens(**attempt).count == 3
    assert api.RevokeTokens(filter=pb.TokenFilter(principal=name)).count == 0


def test_by_role_with_descendants_wherever_they_are(pair):
    api, role = pair.grpc(), unique()
    namespace = api.CreateNamespace(name=unique()).namespace.name
    login, namesake, other = plant(pair, [new_record(role=role), new_record(role=role, namespace=namespace),
                                          new_record(role=f"{role}-2")])
    child = make(pair, login, principal="another")
    abroad = make(pair, child, namespace)
    last = make(pair, abroad)
    assert [each.token.role for each in (child, abroad, last)] == [role, f"default/{role}", f"default/{role}"]
    assert listed(pair.grpc(namespace=namespace), role=role) == accessors(namesake)

    rows = pair.kmsctl_json("token", "list", "--from-role", role)["tokens"]
    assert [row["accessor"] for row in rows] == accessors(login, child, abroad, last)
    printed = pair.kmsctl("token", "revoke", "--from-role", role, "--yes").decode().split()
    assert sorted(printed) == accessors(login, child, abroad, last)
    assert valid(pair, login, child, abroad, last, namesake, other) == [False] * 4 + [True] * 2


def test_an_empty_filter_revokes_nothing(pair):
    api = pair.grpc()
    for conditions in None, {}, {"tree": " "}, {"accessor": "\n"}, {"principal": "p" * 600}:
        with refused("INVALID_ARGUMENT", "filter"):
            api.RevokeTokens(filter=conditions)
    with refused("NOT_FOUND"):
        api.RevokeToken(accessor=" ")
    for flags in [], ["--principal", ""], ["", "--descendants"], ["--descendants"], ["--self", "--principal", "admin"]:
        pair.kmsctl_fails("token", "revoke", *flags, "--yes", status=2)
    assert "--yes" in pair.kmsctl_fails("token", "revoke", "--principal", "admin", status=None)
    assert "no token matches" in pair.kmsctl_fails("token", "revoke", "--principal", "nobody", "--yes")
    api.DescribeSelf()


def test_no_token_that_is_made_during_a_revocation_survives_it(pair):
    root = make(pair)
    made = []

    def multiply(coordinator: int) -> None:
        token = root
        with refused("UNAUTHENTICATED"):
            for _ in range(500):
                client = pair.grpc(token.secret, address=pair.front("grpc", coordinator))
                made.append(token := client.CreateToken(policies=["admin"]))

    with concurrent.futures.ThreadPoolExecutor() as pool:
        makers = [pool.submit(multiply, coordinator) for coordinator in (1, 2, 1, 2)]
        wait_until(lambda: len(made) >= 20, "some tokens")
        outcome = pair.grpc().RevokeTokens(filter=pb.TokenFilter(tree=root.token.accessor))
        for maker in makers:
            maker.result()
    assert sorted(outcome.accessors) == accessors(root, *made)


def test_the_tokens_of_release_1_0_0_are_found_in_the_audit_log(make_cluster):
    cluster = make_cluster()
    api, root = cluster.grpc(), make(cluster)
    middle = make(cluster, root)
    leaf = make(cluster, middle)
    cluster.grpc(middle.secret).RevokeSelf()
    cluster.psql("DELETE FROM token_origins")  # That release does not write them.
    assert listed(api, tree=root.token.accessor) == accessors(root, leaf)
    assert sorted(api.RevokeTokens(filter=pb.TokenFilter(tree=root.token.accessor)).accessors) == accessors(root, leaf)


# ---- Children that end with their parents


@pytest.mark.parametrize("how", ["accessor", "self", "principal"])
def test_a_child_is_revoked_with_its_parent(pair, how):
    api = pair.grpc()
    namespace = api.CreateNamespace(name=unique()).namespace.name
    parent = make(pair, principal=unique())
    child = make(pair, parent, ends_with_parent=True, principal="child")
    grandchild, independent = make(pair, child, namespace, ends_with_parent=True), make(pair, child)
    assert grandchild.token.principal == "child"
    family = [parent, child, grandchild, independent]
    assert valid(pair, *family, coordinator=2) == [True] * 4

    if how == "accessor":
        api.RevokeToken(accessor=parent.token.accessor)
    elif how == "self":
        pair.grpc(parent.secret).RevokeSelf()
    else:
        assert api.RevokeTokens(filter=pb.TokenFilter(principal=parent.token.principal)).count == 3
    assert valid(pair, *family, coordinator=2) == [False, False, False, True]


def test_a_cached_child_expires_when_a_renewal_has_shortened_its_ancestor(pair):
    parent = make(pair, ttl_seconds=600)
    child = make(pair, parent, ends_with_parent=True, ttl_seconds=6000)
    grandchild = make(pair, child, ends_with_parent=True)
    assert child.token.expire_time > parent.token.expire_time
    assert make(pair, grandchild).token.max_expire_time == parent.token.expire_time
    assert valid(pair, child, grandchild, coordinator=2) == [True, True]

    pair.grpc(parent.secret).RenewSelf(ttl_seconds=1)
    wait_until(lambda: valid(pair, parent, coordinator=2) == [False], "the parent to expire")
    assert valid(pair, child, grandchild, coordinator=2) == [False, False]
    assert not set(accessors(child, grandchild)) & set(listed(pair.grpc(), tree=parent.token.accessor))


def test_a_cached_child_lives_on_when_its_parent_is_renewed(pair):
    parent = make(pair, ttl_seconds=600)
    child = make(pair, parent, ends_with_parent=True)
    first_end = pair.grpc(parent.secret).RenewSelf(ttl_seconds=5).token.expire_time
    assert valid(pair, child, coordinator=2) == [True]
    pair.grpc(parent.secret).RenewSelf()
    wait_until(lambda: time.time() > first_end + 0.5, "the parent's first lifetime to pass")
    assert valid(pair, child, coordinator=2) == [True]


def test_a_child_does_not_outlive_its_parent_by_a_missing_origin(pair):
    parent = make(pair)
    child = make(pair, parent, ends_with_parent=True)
    pair.psql(f"DELETE FROM token_origins WHERE accessor = '{child.token.accessor}'")
    pair.grpc().RevokeToken(accessor=parent.token.accessor)
    assert valid(pair, child) == [False]


def test_children_nest_only_so_deep(cluster):
    *_, deepest = itertools.accumulate(range(16), lambda parent, _: make(cluster, parent, ends_with_parent=True),
                                       initial=make(cluster))
    with refused("FAILED_PRECONDITION", "16 deep"):
        make(cluster, deepest, ends_with_parent=True)


def test_the_token_in_use_is_not_kept_if_it_ends_with_one_that_is_revoked(cluster):
    parent = make(cluster)
    child = make(cluster, parent, ends_with_parent=True)
    outcome = cluster.grpc(child.secret).RevokeTokens(filter=pb.TokenFilter(tree=parent.token.accessor),
                                                      keep_own_token=True)
    assert (outcome.count, outcome.own_token_kept, valid(cluster, child)) == (2, False, [False])


# ---- Many tokens


@pytest.mark.parametrize("shape", ["children", "chain"])
def test_more_tokens_than_a_batch_or_the_feed_of_changes_holds(pair, shape):
    check_large_tree(pair, shape, 4500)


def check_large_tree(pair, shape: str, size: int) -> None:
    api, root = pair.grpc(), make(pair, ttl_seconds=600)
    records = []
    for _ in range(size):
        parent = records[-1] if records and shape == "chain" else root.token
        records.append(new_record(parent_accessor=parent.accessor, ends_with_parent=shape == "children"))
    sample = plant(pair, records)[::size // 10]
    pair.psql("ANALYZE")
    assert all(valid(pair, *sample, coordinator=2))
    page = api.ListTokens(filter=pb.TokenFilter(tree=root.token.accessor), page_size=1000)
    assert [token.accessor for token in page.tokens] == sorted(each.accessor for each in [root.token, *records])[:1000]
    pair.grpc(root.secret).RenewSelf()
    assert all(valid(pair, *sample, coordinator=2))

    outcome = api.RevokeTokens(filter=pb.TokenFilter(tree=root.token.accessor))
    assert not any(valid(pair, *sample, coordinator=2))
    assert (outcome.count, len(outcome.accessors)) == (size + 1, min(size + 1, 10000))
    assert listed(api, tree=root.token.accessor) == []
