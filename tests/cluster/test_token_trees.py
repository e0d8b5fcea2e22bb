"""Listing and revoking tokens by tree, principal and role, and children that end with their parents."""

import concurrent.futures
import itertools
import signal
import time

import pytest

from harness import run, unique, wait_until
from harness.recovery import empty_database
from harness.rpc import pb, refused
from harness.tokens import accessors, check_large_tree, listed, make, new_record, plant, valid
from harness.waiting import with_short_lifetime


@pytest.fixture(scope="module")
def pair(make_module_cluster):
    return make_module_cluster(coordinators=2)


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


def test_a_tenant_cannot_have_a_large_tree_of_other_namespaces_searched(pair):
    api, root = pair.grpc(), make(pair)
    namespace, other = (api.CreateNamespace(name=unique()).namespace.name for _ in range(2))
    tenant, neighbour = make(pair, root, namespace), make(pair, root, other)
    client, tree = pair.grpc(tenant.secret), pb.TokenFilter(tree=root.token.accessor)

    # What a neighbour's tokens have made is not searched, so it does not count.
    plant(pair, [new_record(namespace=other, parent_accessor=neighbour.token.accessor) for _ in range(1001)])
    plant(pair, [new_record(parent_accessor=root.token.accessor) for _ in range(998)])
    assert listed(client, tree=root.token.accessor) == accessors(tenant)
    make(pair, root)
    for method in client.ListTokens, client.RevokeTokens:
        with refused("PERMISSION_DENIED", "over 1000 tokens in other namespaces"):
            method(filter=tree)

    plant(pair, [new_record(namespace=namespace, parent_accessor=tenant.token.accessor) for _ in range(1001)])
    assert client.RevokeTokens(filter=pb.TokenFilter(tree=tenant.token.accessor)).count == 1002
    assert api.RevokeTokens(filter=tree).count == 2002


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


@pytest.mark.parametrize("children", [0, 1])
def test_the_audit_log_names_an_expired_token_that_is_revoked_by_its_text(pair, children):
    api, token = pair.grpc(), make(pair)
    for _ in range(children):
        make(pair, token, ends_with_parent=True)
    pair.grpc(token.secret).RenewSelf(ttl_seconds=1)
    wait_until(lambda: valid(pair, token) == [False], "the token to expire")
    api.RevokeTokens(filter=pb.TokenFilter(secret=token.secret))
    [record] = api.ListAudit(operation="token.revoke", subject=token.token.accessor).records
    assert record.detail.endswith(f" accessor={token.token.accessor}")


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


def test_the_tokens_of_release_1_0_0_are_found_in_the_audit_log_also_after_it_is_pruned(make_cluster):
    cluster = make_cluster()
    api, root = cluster.grpc(), make(cluster)
    middle = make(cluster, root)
    leaf = make(cluster, middle)
    cluster.grpc(middle.secret).RevokeSelf()
    cluster.psql("DELETE FROM token_origins")  # That release does not write them.
    assert listed(api, tree=root.token.accessor) == accessors(root, leaf)

    api.PruneAudit(through_head=api.VerifyAudit().head, unshipped=True)
    assert not api.ListAudit(operation="token.create").records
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
    def cache_and_renew(seconds: int):
        parent = make(pair, ttl_seconds=600)
        child = make(pair, parent, ends_with_parent=True)
        first_end = pair.grpc(parent.secret).RenewSelf(ttl_seconds=seconds).token.expire_time
        assert valid(pair, child, coordinator=2) == [True]
        pair.grpc(parent.secret).RenewSelf()
        return child, first_end

    child, first_end = with_short_lifetime(cache_and_renew, 3, 12, 48)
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


# ---- Storage


def test_a_restore_keeps_trees_and_children_and_shuts_out_release_1_0_0(make_cluster, tmp_path):
    cluster = make_cluster()
    root = ["--root-key", cluster.dir / "root.key"]
    make(cluster, make(cluster), ends_with_parent=True)
    cluster.kmsctl("backup", "--out", tmp_path / "backup", *root)
    restored = empty_database(cluster)
    cluster.kmsctl("restore", "--in", tmp_path / "backup", *root, KEYMILL_DATABASE_URL=restored)
    for sql in "SELECT * FROM token_origins ORDER BY 1", "SELECT max(version) FROM schema_migrations":
        assert run("psql", "-XAtq", restored, "-c", sql).stdout.decode().strip() == cluster.psql(sql) != "1"

    # The offline command meets a child that has already gone with its parent, whichever comes first in its listing.
    for _ in range(10):
        make(cluster, ends_with_parent=True)
    last = cluster.kmsctl_json("admin-token", *root, "--revoke-others")
    assert cluster.psql("SELECT accessor FROM tokens") == last["token"]["accessor"]


def test_an_origin_is_pruned_once_it_is_old_and_leads_to_no_token(make_cluster):
    cluster = make_cluster()
    middle, unused, recent = (make(cluster) for _ in range(3))
    leaf = make(cluster, middle)
    for token in middle, unused, recent:
        cluster.grpc(token.secret).RevokeSelf()
    cluster.psql(f"UPDATE token_origins SET create_time = 1 WHERE accessor <> '{recent.token.accessor}'")
    cluster.kill("coordinator-1", signal.SIGTERM)  # It prunes when it starts.
    cluster.up()
    wait_until(lambda: cluster.psql("SELECT accessor FROM token_origins ORDER BY 1").split()
               == accessors(middle, leaf, recent), "the pruning")
