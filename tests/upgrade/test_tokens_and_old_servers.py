"""Denials and token trees beside the programs of release 1.0.0."""

import grpc

from harness import BIN, clean_env, free_port, run, wait_until
from harness.rpc import pb, refused

DENYING = pb.Policy(name="no-export", deny=[pb.Rule(operations=["key.export"])])


def succeeds(call, **fields) -> bool:
    try:
        call(**fields)
    except grpc.RpcError:
        return False
    return True


def test_old_tokens_join_trees_and_old_coordinators_never_meet_a_denial(make_cluster, release):
    cluster = make_cluster(start=False, coordinators=2)
    cluster.bin = release / "bin"
    cluster.up()

    def make(parent: str | None, coordinator: int, **fields):
        client = cluster.grpc(parent, address=cluster.front("grpc", coordinator))
        return client.CreateToken(policies=["admin"], principal="team", **fields)

    root = make(None, 1)
    cluster.bin = BIN
    cluster.kill("coordinator-1")
    cluster.up()
    api = cluster.grpc()
    new, old = 1, 2
    first = make(root.secret, new)
    second = make(first.secret, old)
    third = make(second.secret, new)
    on_old = cluster.grpc(third.secret, address=cluster.front("grpc", old))
    on_old.RenewSelf()
    cluster.grpc(second.secret).RevokeSelf()
    assert cluster.grpc(third.secret).DescribeSelf().token.parent_accessor == second.token.accessor
    assert len(api.ListTokens(filter=pb.TokenFilter(principal="team")).tokens) == 3

    revoked = api.RevokeTokens(filter=pb.TokenFilter(tree=root.token.accessor)).accessors
    assert sorted(revoked) == sorted(each.token.accessor for each in (root, first, third))
    with refused("UNAUTHENTICATED"):
        on_old.DescribeSelf()

    with refused("FAILED_PRECONDITION", "a policy that denies"):
        api.PutPolicy(policy=DENYING)
    with refused("FAILED_PRECONDITION", "ends with its parent"):
        make(None, new, ends_with_parent=True)

    cluster.kill("coordinator-2")
    wait_until(lambda: succeeds(api.PutPolicy, policy=DENYING), "the old coordinator to be forgotten")
    env = {**clean_env(), "KEYMILL_DATABASE_URL": cluster.env["KEYMILL_DATABASE_URL"]}
    assert b"upgrade Keymill" in run(release / "bin/keymill-coordinator", "--listen", f"tcp://127.0.0.1:{free_port()}",
                                     "--worker-listen", f"ipc://{cluster.scratch}/old.sock", env=env, status=1).stderr


def test_an_old_coordinator_that_was_overlooked_refuses_the_tokens_that_it_would_mishandle(make_cluster, release):
    cluster = make_cluster(start=False, coordinators=2)
    cluster.bin = release / "bin"
    cluster.up()
    cluster.bin = BIN
    cluster.kill("coordinator-1")
    cluster.up()
    api = cluster.grpc()
    with cluster.frozen("coordinator-2"):
        wait_until(lambda: succeeds(api.PutPolicy, policy=DENYING), "the old coordinator to be overlooked")
        restricted = api.CreateToken(policies=["admin", DENYING.name])
        child, plain = (api.CreateToken(policies=["admin"], ends_with_parent=ends) for ends in (True, False))

    def on_old(token):
        return cluster.grpc(token.secret, address=cluster.front("grpc", 2))

    wait_until(lambda: succeeds(on_old(plain).DescribeSelf), "the old coordinator to serve again")
    for token in restricted, child:
        cluster.grpc(token.secret).DescribeSelf()
        with refused("UNAUTHENTICATED"):
            on_old(token).DescribeSelf()
