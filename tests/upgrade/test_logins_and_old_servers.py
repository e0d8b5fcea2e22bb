"""Roles, issuers and logins beside a coordinator of release 1.0.0."""

import contextlib
import json
import signal

import grpc
import pytest

from harness import BIN, wait_until
from harness.issuer import Issuer
from harness.rpc import pb, refused


@pytest.fixture
def issuer():
    started = Issuer()
    yield started
    started.stop()


@pytest.fixture
def old_cluster(make_cluster, release, issuer, tmp_path):
    """Two coordinators of release 1.0.0 that take the issuer's service accounts."""
    (tmp_path / "keys").write_text(json.dumps(issuer.jwks()))
    cluster = make_cluster(f"--coordinator-arg=--jwt-keys={tmp_path / 'keys'}",
                           f"--coordinator-arg=--jwt-issuer={issuer.url}", start=False, coordinators=2)
    cluster.bin = release / "bin"
    cluster.up()
    return cluster


def test_old_roles_keep_their_lifetime_and_new_kinds_wait_for_the_upgrade(old_cluster, issuer):
    cluster = old_cluster
    cluster.kmsctl("role", "write", "pods", "--policy", "admin", "--service-account", "shop/*", "--ttl", "10m")
    cluster.kill("coordinator-1", signal.SIGTERM)
    cluster.bin = BIN
    cluster.up()
    cluster.use_only_first_coordinator()

    login = cluster.grpc("").Login(role="pods", jwt=issuer.token(sub="system:serviceaccount:shop:billing"))
    assert login.token.principal == "kubernetes:shop/billing"
    renewed = cluster.grpc(login.secret, address=cluster.front("grpc", 2)).RenewSelf().token
    assert renewed.expire_time == login.token.create_time + 600

    with refused("FAILED_PRECONDITION", "cannot take an issuer"):
        cluster.grpc().PutIssuer(issuer=pb.Issuer(name="sso", url=issuer.url))
    with refused("FAILED_PRECONDITION", "cannot take an AppRole"):
        cluster.grpc().PutRole(role=pb.Role(name="job", policies=["admin"], approle=True))
    with refused("FAILED_PRECONDITION", "cannot take a role whose renewals"):
        cluster.grpc().PutRole(role=pb.Role(name="long", policies=["admin"], certificate_names=["a"],
                                            max_ttl_seconds=86400))
    with refused("FAILED_PRECONDITION", "cannot take a role for KMIP clients"):
        cluster.grpc().PutRole(role=pb.Role(name="db", policies=["admin"],
                                            kmip=pb.KmipBinding(common_names=["db"], scope="db")))
    cluster.kill("coordinator-2", signal.SIGTERM)
    wait_until(lambda: len(cluster.status()["coordinators"]) == 1, "the old coordinator to leave")
    issuer.trust(cluster)
    assert cluster.grpc("").Login(role=issuer.name, jwt=issuer.token())


def test_an_old_coordinator_that_was_overlooked_gives_no_more_than_a_role_does(old_cluster, issuer):
    cluster = old_cluster

    def succeeds(call, **fields) -> bool:
        with contextlib.suppress(grpc.RpcError):
            return call(**fields) is not None
        return False

    cluster.bin = BIN
    cluster.kill("coordinator-1")
    cluster.up()
    api, pod = cluster.grpc(), issuer.token(sub="system:serviceaccount:shop:billing")
    job = pb.Role(name="job", policies=["admin"], approle=True, role_id="job", max_ttl_seconds=86400)
    with cluster.frozen("coordinator-2"):
        wait_until(lambda: succeeds(api.PutRole, role=job), "the old coordinator to be overlooked")
        api.PutIssuer(issuer=pb.Issuer(name="other", url="other", static_keys=json.dumps(issuer.jwks())))
        for name, of in ("plain", ""), ("elsewhere", "other"):
            api.PutRole(role=pb.Role(name=name, policies=["admin"], service_accounts=["shop/*"], issuer=of))
    secret = {"role_id": "job", "secret_id": api.CreateRoleSecret(role="job").secret_id}
    lasting = cluster.grpc("").Login(**secret).secret

    def on_old(token: str):
        return cluster.grpc(token, address=cluster.front("grpc", 2))

    wait_until(lambda: succeeds(on_old("").Login, role="plain", jwt=pod), "the old coordinator to serve again")
    with refused("DATA_LOSS"):
        on_old("").Login(role="elsewhere", jwt=pod)

    # That release neither looks at the role in a renewal, nor ends the secrets of a role that it rewrites.
    on_old(cluster.token).PutRole(role=pb.Role(name="job", policies=["admin"], certificate_names=["a"]))
    with refused("UNAUTHENTICATED"):
        on_old(lasting).RenewSelf()
    cluster.kill("coordinator-2", signal.SIGTERM)
    wait_until(lambda: succeeds(api.PutRole, role=job), "the old coordinator to leave")
    with refused("UNAUTHENTICATED", "invalid role or secret ID"):
        cluster.grpc("").Login(**secret)
