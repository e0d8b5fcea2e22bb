"""Roles, issuers and logins beside a coordinator of release 1.0.0."""

import contextlib
import json
import signal

from harness import BIN, wait_until
from harness.issuer import Issuer
from harness.rpc import pb, refused


def test_old_roles_keep_their_lifetime_and_new_kinds_wait_for_the_upgrade(make_cluster, release, tmp_path):
    with contextlib.ExitStack() as stack:
        issuer = Issuer()
        stack.callback(issuer.stop)
        (tmp_path / "keys").write_text(json.dumps(issuer.jwks()))
        cluster = make_cluster(f"--coordinator-arg=--jwt-keys={tmp_path / 'keys'}",
                               f"--coordinator-arg=--jwt-issuer={issuer.url}", start=False, coordinators=2)
        cluster.bin = release / "bin"
        cluster.up()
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
        cluster.kill("coordinator-2", signal.SIGTERM)
        wait_until(lambda: len(cluster.status()["coordinators"]) == 1, "the old coordinator to leave")
        issuer.trust(cluster)
        assert cluster.grpc("").Login(role=issuer.name, jwt=issuer.token())
