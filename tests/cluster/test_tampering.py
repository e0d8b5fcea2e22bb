"""What someone who can write to the database, but has no key, achieves: refusals and alarms."""

import contextlib
import hashlib

import pytest

from harness import unique, wait_until
from harness.rpc import pb, refused


@pytest.fixture(scope="module")
def cluster(make_module_cluster):
    return make_module_cluster()


@pytest.fixture(scope="module")
def api(cluster):
    return cluster.grpc()


@contextlib.contextmanager
def tampered(cluster, table: str, sql: str):
    """Runs the statements, and afterwards puts the table back as it was."""
    cluster.psql(f"CREATE TABLE saved AS TABLE {table}; {sql}")
    try:
        yield
    finally:
        cluster.psql(f"BEGIN; DELETE FROM {table}; INSERT INTO {table} TABLE saved; COMMIT; DROP TABLE saved")


def digest(token: str) -> str:
    return f"'\\x{hashlib.sha256(token.encode()).hexdigest()}'"


@pytest.mark.parametrize("table, sql", [
    ("keys", "UPDATE keys SET state = 'enabled', record = {other_record} WHERE id = '{key}'"),
    ("keys", "UPDATE keys SET (record, mac) = (SELECT record, mac FROM keys WHERE id = '{other}') WHERE id = '{key}'"),
    ("keys", "UPDATE keys SET name = 'x' || name WHERE id = '{key}';"
             "UPDATE keys SET name = '{name}' WHERE id = '{other}'"),
    ("keys", "UPDATE keys SET due_time = 4102444800 WHERE id = '{key}'"),
    ("keys", "UPDATE keys SET mac = '' WHERE id = '{key}'"),
    ("key_versions", "DELETE FROM key_versions WHERE key_id = '{key}' AND number = 2"),
    ("key_versions", "DELETE FROM key_versions WHERE key_id = '{key}' AND number = 1;"
                     "UPDATE key_versions SET key_id = '{key}' WHERE key_id = '{other}'"),
    ("key_versions", "UPDATE key_versions SET public_key_pem = (SELECT public_key_pem FROM key_versions"
                     " WHERE key_id = '{other}') WHERE key_id = '{key}'"),
    ("key_versions", "UPDATE key_versions SET number = number + 2 WHERE key_id = '{key}';"
                     "UPDATE key_versions SET number = 5 - number WHERE key_id = '{key}'"),
], ids=["record", "record and mac", "renamed", "due time", "no mac", "version dropped", "version moved", "public key",
        "versions swapped"])
def test_a_forged_key_is_refused(cluster, api, table, sql):
    key, other = (api.CreateKey(key=unique(), type="ed25519").key for _ in range(2))
    api.RotateKey(key=key.name)
    other_record = f"(SELECT record FROM keys WHERE id = '{other.id}')"
    with tampered(cluster, table, sql.format(key=key.id, other=other.id, name=key.name, other_record=other_record)):
        for call in (api.Sign, api.GetPublicKey, api.RotateKey):
            with refused("DATA_LOSS", "authentication"):
                call(key=key.name)
    assert api.Sign(key=key.name).key_version == 2


def test_a_key_moved_to_another_namespace_or_brought_back_is_refused(cluster, api):
    tenant = api.CreateNamespace(name=unique()).namespace.name
    moved, deleted = (api.CreateKey(key=unique(), deletion_allowed=True).key for _ in range(2))
    api.DeleteKey(key=deleted.name)
    with tampered(cluster, "keys", f"UPDATE keys SET namespace = '{tenant}' WHERE id = '{moved.id}';"
                                   f"UPDATE keys SET state = 'enabled' WHERE id = '{deleted.id}'"):
        with refused("DATA_LOSS"):
            cluster.grpc(namespace=tenant).Encrypt(key=moved.name)
        with refused("DATA_LOSS"):
            api.Encrypt(key=deleted.name)


def test_a_forged_token_is_refused(cluster, api):
    chosen, weak = "a token of the forger's own choosing", api.CreateToken().secret
    admins_row = f"FROM tokens WHERE hash = {digest(cluster.token)}"
    with tampered(cluster, "tokens",
                  f"INSERT INTO tokens SELECT {digest(chosen)}, namespace, 'x', 0, record, mac {admins_row};"
                  f"UPDATE tokens SET (record, mac) = (SELECT record, mac {admins_row}) WHERE hash = {digest(weak)}"):
        for token in (chosen, weak):
            with refused("UNAUTHENTICATED", "authentication"):
                cluster.grpc(token).ListKeys()


def test_a_forged_policy_is_refused(cluster, api):
    weak, strong = unique(), unique()
    api.PutPolicy(policy=pb.Policy(name=weak))
    api.PutPolicy(policy=pb.Policy(name=strong, rules=[pb.Rule(operations=["*"], keys=["*"])]))
    client = cluster.grpc(api.CreateToken(policies=[weak]).secret)
    with tampered(cluster, "policies", f"DELETE FROM policies WHERE name = '{weak}';"
                                       f"UPDATE policies SET name = '{weak}' WHERE name = '{strong}'"):
        with refused("UNAUTHENTICATED", "'policies'"):
            client.ListKeys()


def test_a_swapped_import_key_is_not_handed_out(cluster, api):
    pem = api.CreateKey(key=unique(), type="rsa-2048").key.versions[0].public_key_pem
    with tampered(cluster, "cluster_keys",
                  f"UPDATE cluster_keys SET public_key_pem = '{pem}' WHERE purpose = 'import'"):
        with refused("DATA_LOSS"):
            api.GetImportKey()


def test_changes_and_denials_are_audited(cluster, api):
    name = api.CreateKey(key=unique()).key.name
    api.UpdateKey(key=name, enabled=False)
    with refused("ALREADY_EXISTS"):
        api.CreateKey(key=name)
    with refused("PERMISSION_DENIED"):
        cluster.grpc(api.CreateToken(principal="nosy").secret).Decrypt(key=name)
    wait_until(lambda: api.ListAudit(subject=name, outcome="denied").records, "the denial's record")
    records = cluster.kmsctl_json("audit", "list", "--subject", name, "--since", "1h")["records"]
    assert [(record["principal"], record["operation"], record["outcome"]) for record in records] == [
        ("admin", "key.create", "ok"), ("admin", "key.update", "ok"), ("nosy", "decrypt", "denied")]
    assert b"enabled=no" in cluster.kmsctl("audit", "list", "--subject", name)
    assert cluster.kmsctl_json("audit", "list", "--subject", name, "--until", "1h")["records"] == []
    page = api.ListAudit(subject=name, page_size=2)
    assert [record.operation for record in api.ListAudit(subject=name, page_token=page.next_page_token).records] == [
        "decrypt"]


def test_a_change_that_cannot_be_audited_is_not_made(cluster, api):
    name = unique()
    cluster.psql(f"ALTER TABLE audit_records ADD CONSTRAINT full_up CHECK (subject <> '{name}')")
    with refused("INTERNAL"):
        api.CreateKey(key=name)
    cluster.psql("ALTER TABLE audit_records DROP CONSTRAINT full_up")
    with refused("NOT_FOUND"):
        api.DescribeKey(key=name)


@pytest.mark.parametrize("sql, fault", [
    ("UPDATE audit_records SET principal = 'nobody' WHERE sequence = 2", "record 2 was edited"),
    ("DELETE FROM audit_records WHERE sequence = 2", "record 2 is missing"),
    ("DELETE FROM audit_records WHERE sequence = 1", "record 1 is missing"),
    ("UPDATE audit_records SET sequence = -sequence WHERE sequence < 3;"
     "UPDATE audit_records SET sequence = 3 + sequence WHERE sequence < 0", "record 1 was edited, or is out of order"),
    ("DELETE FROM audit_records WHERE sequence > 1", "the log was cut"),
], ids=["edited", "dropped", "first dropped", "reordered", "cut"])
def test_verification_finds_the_fault(cluster, sql, fault):
    with tampered(cluster, "audit_records", sql):
        assert fault in cluster.kmsctl_fails("audit", "verify")
    assert cluster.kmsctl_json("audit", "verify")["fault"] == ""


def test_a_kept_head_shows_a_cut_that_was_covered_up(cluster, api):
    api.CreateKey(key=unique())
    head = cluster.kmsctl("audit", "verify").decode()
    cluster.kmsctl("audit", "verify", "--head", head)
    last = int(head.split(":")[0])
    cluster.psql(f"DELETE FROM audit_records WHERE sequence >= {last}; UPDATE head SET (audit_sequence, audit_mac) ="
                 f" (SELECT sequence, mac FROM audit_records WHERE sequence = {last - 1})")
    api.CreateKey(key=unique())
    cluster.kmsctl("audit", "verify")
    assert "cut or replaced" in cluster.kmsctl_fails("audit", "verify", "--head", head)
    assert "SEQUENCE:MAC" in cluster.kmsctl_fails("audit", "verify", "--head", "7")


@pytest.mark.parametrize("moved_on", [False, True], ids=["went back", "went back and moved on"])
def test_a_database_that_lost_changes_raises_the_alarm_and_empties_the_caches(cluster, api, moved_on):
    api.CreateKey(key=unique())
    before = cluster.psql("SELECT revision FROM head")
    key = api.CreateKey(key=unique()).key
    api.Encrypt(key=key.name)
    alarms = cluster.metrics()["keymill_database_rollbacks_total"]
    cluster.psql(f"""BEGIN;
        UPDATE head SET revision = {"revision + 1" if moved_on else before};
        DELETE FROM key_versions WHERE key_id = '{key.id}'; DELETE FROM keys WHERE id = '{key.id}';
        DELETE FROM changes WHERE revision > {before};
        INSERT INTO changes SELECT revision, 'revision', '', '' FROM head WHERE revision > {before};
        COMMIT""")
    wait_until(lambda: cluster.metrics()["keymill_database_rollbacks_total"] > alarms, "the alarm")
    with refused("NOT_FOUND"):
        api.Encrypt(key=key.name)
