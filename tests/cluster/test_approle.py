"""AppRoles and their secrets, and what becomes of them and of issuers in a backup and under new cluster keys."""

import hashlib

import hvac
import pytest

from harness import unique, wait_until
from harness.issuer import Issuer
from harness.rpc import pb, refused
from harness.transit import Transit


@pytest.fixture(scope="module")
def own(make_module_cluster):
    return make_module_cluster(coordinators=2)


@pytest.fixture
def role(own):
    name = unique("role")
    own.kmsctl("role", "write", name, "--policy", "admin", "--approle")
    return name


def log_in(cluster, made, namespace="", **changes):
    return cluster.grpc("", namespace).Login(**{"role_id": made.role_id, "secret_id": made.secret_id, **changes})


def is_refused():
    return refused("UNAUTHENTICATED", "invalid role or secret ID")


def test_vaults_clients_log_in_with_what_kmsctl_prints(own, role):
    made = own.kmsctl_json("role", "secret", role)
    client = hvac.Client(own.env["VAULT_ADDR"], token="")
    client.session.trust_env = False
    lease = client.auth.approle.login(made["role_id"], made["secret_id"])["auth"]
    assert lease["renewable"] and lease["metadata"]["role_name"] == role and client.is_authenticated()
    with pytest.raises(hvac.exceptions.InvalidRequest, match="invalid role or secret ID"):
        client.auth.approle.login(made["role_id"], "wrong")

    anyone = Transit(own.env["VAULT_ADDR"])
    printed = own.kmsctl("role", "secret", role).decode()
    lease = anyone.post("/auth/team/apps/login", role_id=made["role_id"] + "\r\n", secret_id=printed)
    assert lease["metadata"]["principal"] == f"approle:{role}"
    assert "secret_id" in anyone.refuses("/auth/approle/login", role_id=made["role_id"])


def test_a_secret_opens_only_its_own_role_in_its_own_namespace(own, role):
    admin, tenant = own.grpc(), unique("tenant")
    made = admin.CreateRoleSecret(role=role)
    other = admin.PutRole(role=pb.Role(name=unique("role"), policies=["admin"], approle=True)).role
    admin.CreateNamespace(name=tenant)
    own.grpc(namespace=tenant).PutRole(role=pb.Role(name=role, policies=["admin"], approle=True, role_id=made.role_id))

    assert log_in(own, made, role=role).token.role == role
    for changes in ({"role_id": other.role_id}, {"role_id": made.role_id[:-1]}, {"secret_id": made.secret_id[:-1]},
                    {"secret_id": made.secret.accessor}, {"secret_id": own.token}, {"role": other.name},
                    {"namespace": tenant}):
        with is_refused():
            log_in(own, made, **changes)
    with refused("UNAUTHENTICATED"):
        own.grpc(made.secret_id).ListKeys()


def test_uses_are_counted_once_over_all_coordinators(own, role):
    made = own.grpc().CreateRoleSecret(role=role, uses=5)
    with is_refused():
        log_in(own, made, role_id="a wrong id uses nothing up")
    request = pb.LoginRequest(role_id=made.role_id, secret_id=made.secret_id)
    clients = [own.grpc("", address=own.front("grpc", number)) for number in (1, 2)]
    calls = [client.stub.Login.future(request, timeout=60) for _ in range(10) for client in clients]
    assert sorted(call.code().name for call in calls) == ["OK"] * 5 + ["UNAUTHENTICATED"] * 15
    assert not own.grpc().ListRoleSecrets(role=role).secrets


def test_a_retry_gets_the_same_answer_and_no_secret_is_stored(own, role):
    admin, once = own.grpc(), unique("retry")
    made = admin.CreateRoleSecret(role=role, uses=1, idempotency_id=once)
    assert admin.CreateRoleSecret(role=role, uses=1, idempotency_id=once) == made
    assert own.psql(f"SELECT encode(hash, 'hex') FROM role_secrets WHERE role = '{role}'") == \
        hashlib.sha256(made.secret_id.encode()).hexdigest()
    stored = own.psql("SELECT t::text FROM role_secrets t")
    assert log_in(own, made, idempotency_id=once).secret == log_in(own, made, idempotency_id=once).secret
    with is_refused():
        log_in(own, made)

    stored += own.psql("SELECT t::text FROM replies t UNION ALL SELECT t::text FROM audit_records t")
    assert made.secret.accessor in stored and made.secret.accessor.encode().hex() in stored
    assert made.secret_id not in stored and made.secret_id.encode().hex() not in stored


def test_a_secret_expires_or_is_revoked_alone(own, role):
    admin = own.grpc()
    brief, revoked, kept = (admin.CreateRoleSecret(role=role, ttl_seconds=ttl, uses=9) for ttl in (1, 0, 600))
    assert "add --yes" in own.kmsctl_fails("role", "revoke-secret", role, revoked.secret.accessor, status=2)
    own.kmsctl("role", "revoke-secret", role, revoked.secret.accessor, "--yes")
    wait_until(lambda: len(admin.ListRoleSecrets(role=role).secrets) == 1, "the brief secret to expire")
    for made in brief, revoked:
        with is_refused():
            log_in(own, made)
    log_in(own, kept)
    row = own.kmsctl("role", "secrets", role).decode().splitlines()[1].split()
    assert (row[0], row[-1]) == (kept.secret.accessor, "8")
    assert kept.secret_id not in own.kmsctl_fails("role", "revoke-secret", role, kept.secret_id, "--yes")

    records = own.kmsctl_json("audit", "list", "--subject", role, "--outcome", "ok")["records"]
    assert {(each["operation"], made.secret.accessor) for each in records for made in (revoked, kept)
            if made.secret.accessor in each["detail"]} == {
        ("role.secret", revoked.secret.accessor), ("role.secret-revoke", revoked.secret.accessor),
        ("role.secret", kept.secret.accessor), ("login", kept.secret.accessor)}


@pytest.mark.parametrize("end", [("delete", "--yes"), ("write", "--policy", "admin", "--certificate-name", "a")])
def test_secrets_outlast_a_rewrite_of_their_role_but_not_its_end(own, role, end):
    made = own.grpc().CreateRoleSecret(role=role)
    own.kmsctl("role", "write", role, "--policy", "admin", "--approle", "--ttl", "5m")
    assert log_in(own, made).token.ttl_seconds == 300
    own.kmsctl("role", end[0], role, *end[1:])
    own.kmsctl_fails("role", "secret", role)
    own.kmsctl("role", "write", role, "--policy", "admin", "--approle", "--role-id", made.role_id)
    with is_refused():
        log_in(own, made)


def test_making_a_secret_gives_no_more_than_its_maker_holds(own, role):
    admin, maker = own.grpc(), own.grpc(own.new_token(["role.secret", "role.write"], rate_limit=500))
    held = maker.DescribeSelf().token.policies
    admin.PutRole(role=pb.Role(name=role, policies=["admin"], approle=True, rate_limit=500))
    admins = admin.CreateRoleSecret(role=role)
    with refused("PERMISSION_DENIED", "does not hold the policy 'admin'"):
        maker.CreateRoleSecret(role=role)
    admin.PutRole(role=pb.Role(name=role, policies=held, approle=True))
    with refused("PERMISSION_DENIED", "rate limit"):
        maker.CreateRoleSecret(role=role)

    maker.PutRole(role=pb.Role(name=role, policies=held, approle=True, rate_limit=500))
    made = maker.CreateRoleSecret(role=role)
    assert log_in(own, made).token.policies == held
    admin.PutRole(role=pb.Role(name=role, policies=["admin"], approle=True))
    with refused("PERMISSION_DENIED", "policies have changed"):
        log_in(own, made)
    assert log_in(own, admins).token.policies == ["admin"]


def test_issuers_and_secrets_survive_new_cluster_keys_and_a_restore(make_cluster, tmp_path):
    cluster, issuer = make_cluster(), Issuer()
    root = "--root-key", cluster.dir / "root.key"
    try:
        issuer.trust(cluster)
        cluster.kmsctl("role", "write", "job", "--policy", "admin", "--approle")
        made = cluster.grpc().CreateRoleSecret(role="job", uses=9)
        cluster.kmsctl("cluster-keys", "rotate", *root, "--yes")
        assert log_in(cluster, made) and cluster.grpc("").Login(role=issuer.name, jwt=issuer.token())
        cluster.kmsctl("backup", "--out", tmp_path / "backup", *root)

        cluster.psql("UPDATE role_secrets SET expire_time = 1e12; UPDATE issuers SET key_count = 7")
        with refused("DATA_LOSS", "fails authentication"):
            log_in(cluster, made)
        report = cluster.run(cluster.bin / "kmsctl", "doctor", *root, status=1).stdout.decode()
        assert made.secret.accessor in report and issuer.name in report
        assert "fails authentication" in cluster.kmsctl_fails("backup", "--out", tmp_path / "damaged", *root)

        cluster.kill("coordinator-1")
        cluster.psql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        cluster.kmsctl("restore", "--in", tmp_path / "backup", *root)
        cluster.up()
        assert cluster.grpc().ListRoleSecrets(role="job").secrets[0].uses_left == 8
        assert log_in(cluster, made) and cluster.grpc("").Login(role=issuer.name, jwt=issuer.token())

        cluster.kmsctl("admin-token", *root, "--revoke-all")
        with is_refused():
            log_in(cluster, made)
    finally:
        issuer.stop()
