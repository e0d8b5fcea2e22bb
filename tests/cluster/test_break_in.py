"""The procedures of docs/break-ins.md for a leaked token, a coordinator and a worker, with the page's own commands."""

import json
import secrets
import shutil
import urllib.parse

import pytest

from harness import run, wait_until
from harness.cluster_keys import forge_admin_token, select_bytes, stolen_keys, wrapping_key_id, wrapping_keys_under
from harness.docs import run_example
from harness.recovery import restart_workers, root_key_id
from harness.rpc import pb, refused
from harness.tls_node import tls_node


@pytest.fixture
def site(make_cluster):
    """A cluster with users' data in two namespaces."""
    cluster = make_cluster()
    cluster.grpc().CreateNamespace(name="payments")
    cluster.sealed = {}
    for namespace in "default", "payments":
        api = cluster.grpc(namespace=namespace)
        api.CreateKey(key="orders")
        cluster.sealed[namespace] = api.Encrypt(key="orders", plaintext=b"an order").ciphertext
    return cluster


@pytest.fixture
def follow(site, tmp_path):
    """Runs a section's commands in a folder that has the root key."""
    shutil.copy(site.dir / "root.key", tmp_path)
    return lambda heading, **env: run_example("break-ins.md", heading, tmp_path, {**site.env, **env})


def assert_data_decrypts(site, token: str, latest_version: int) -> None:
    for namespace, ciphertext in site.sealed.items():
        api = site.grpc(token, namespace)
        assert api.Decrypt(key="orders", ciphertext=ciphertext).plaintext == b"an order"
        assert api.DescribeKey(key="orders").key.latest_version == latest_version


def assert_refused(site, *tokens: str) -> None:
    for token in tokens:
        with refused("UNAUTHENTICATED"):
            site.grpc(token).DescribeSelf()


def test_a_leaked_token(site, follow):
    leaked, bystander = (site.grpc().CreateToken(policies=["admin"]) for _ in range(2))
    child = site.grpc(leaked.secret).CreateToken(policies=["admin"], principal="backup-job")
    grandchild = site.grpc(child.secret, "payments").CreateToken(policies=["admin"])
    last = site.grpc(grandchild.secret).CreateToken(policies=["admin"])
    site.grpc(child.secret).RevokeSelf()  # That must not hide the tokens that it made.
    site.grpc(last.secret).PutPolicy(policy=pb.Policy(name="planted", rules=[pb.Rule(operations=["*"], keys=["*"])]))
    site.grpc(bystander.secret).CreateKey(key="innocent")

    changes = map(json.loads, follow("A token was leaked", ACCESSOR=leaked.token.accessor).splitlines())
    assert {change["subject"] for change in changes} == {
        child.token.accessor, grandchild.token.accessor, last.token.accessor, "planted"}
    assert_refused(site, leaked.secret, child.secret, grandchild.secret, last.secret)
    assert_data_decrypts(site, bystander.secret, latest_version=1)

    again = site.kmsctl_json("token", "revoke", leaked.token.accessor, "--descendants", "--yes")
    assert again["accessors"] == [] and len(again["ended_accessors"]) == 4
    assert "no token has that accessor" in site.kmsctl_fails("token", "revoke", "mistyped", "--descendants", "--yes")


def test_a_token_that_descends_from_the_leaked_one_still_revokes_the_others(site):
    leaked = site.grpc().CreateToken(policies=["admin"])
    own, intruders = (site.grpc(leaked.secret).CreateToken(policies=["admin"]) for _ in range(2))

    said = site.kmsctl_fails("token", "revoke", leaked.token.accessor, "--descendants", "--yes",
                             KEYMILL_TOKEN=own.secret)
    assert_refused(site, leaked.secret, intruders.secret)
    assert "the token in use is among them" in said

    again = site.kmsctl_json("token", "revoke", leaked.token.accessor, "--descendants", "--yes")
    assert again["accessors"] == [own.token.accessor]


def test_forged_rows_can_neither_hide_from_the_revocation_of_all_tokens_nor_stop_it(site, follow, tmp_path):
    unlisted = forge_admin_token(site, stolen_keys(site)["row-mac"], expire_time_column=-1)
    seen = site.grpc(namespace="payments").CreateToken(policies=["admin"]).secret
    for token in unlisted, seen:
        site.grpc(token).DescribeSelf()
    assert "forger" not in [token.principal for token in site.grpc().ListTokens().tokens]

    follow("Replace the keys and tokens that it knew")
    assert_refused(site, site.token, unlisted, seen)

    # A row that fails authentication makes the listing of its namespace fail.
    admin = (tmp_path / "new-admin.token").read_text().strip()
    forge_admin_token(site, bytes(32))
    site.kmsctl_fails("token", "list", KEYMILL_TOKEN=admin)
    last = site.kmsctl_json("admin-token", "--root-key", tmp_path / "root.key", "--revoke-all")
    assert_refused(site, admin)
    assert [token.accessor for token in site.grpc(last["secret"]).ListTokens().tokens] == [last["token"]["accessor"]]
    records = site.grpc(last["secret"]).ListAudit(operation="token.revoke-all").records
    assert [record.detail for record in records] == ["tokens=3", "tokens=2"]


def test_a_compromised_coordinator(site, follow, tmp_path):
    old_url, stolen = site.env["KEYMILL_DATABASE_URL"], stolen_keys(site)
    seen = [site.token, site.grpc(namespace="payments").CreateToken(policies=["admin"]).secret]
    forged = forge_admin_token(site, stolen["row-mac"])
    site.grpc(forged).PutPolicy(policy=pb.Policy(name="planted", rules=[pb.Rule(operations=["*"], keys=["*"])]))

    site.kill("coordinator-1")
    url, password = urllib.parse.urlsplit(old_url), secrets.token_hex(16)
    (tmp_path / "new.password").write_text(f"{password}\n")
    follow("Cut the coordinator off", PGHOST=url.hostname, PGPORT=str(url.port), PGDATABASE=url.path[1:],
           PGUSER=url.username, PGPASSWORD=url.password)
    settings = site.dir / "settings"
    settings.write_text(settings.read_text().replace(url.password, password))
    site.up()
    assert b"password authentication failed" in run("psql", old_url, "-c", "SELECT 1", status=2).stderr

    follow("Replace the keys and tokens that it knew")
    admin = (tmp_path / "new-admin.token").read_text().strip()
    assert "planted" in follow("Review the rows", KEYMILL_TOKEN=admin)
    follow("Rotate the users' keys", KEYMILL_TOKEN=admin)

    # Even with its way into the database back, the intruder has nothing.
    assert_refused(site, *seen, forged, forge_admin_token(site, stolen["row-mac"]))
    assert_data_decrypts(site, admin, latest_version=2)
    site.kmsctl("audit", "verify", KEYMILL_TOKEN=admin)


def test_a_compromised_worker(site, follow, tmp_path):
    stolen_root = tmp_path / "root.key"
    site.kmsctl("root-key", "add", tmp_path / "recovery.key", "--recovery", "--root-key", stolen_root)
    stolen, stolen_wrapping_keys = stolen_keys(site), wrapping_keys_under(site, stolen_root)

    with tls_node(site) as node:
        def suspects() -> list[str]:
            return [worker["id"] for worker in site.status()["workers"] if worker["pid"] == node.worker.pid]
        follow("Shut the worker out", WORKER=wait_until(suspects, "the worker to be listed")[0])
        wait_until(lambda: not suspects(), "the worker to be shut out")
        node.worker.wait_ready(lambda: "revoked" in node.worker.log())

        shutil.copy(tmp_path / "new.key", site.dir / "root.key")
        restart_workers(site)
        # `root-key retire` goes by what the coordinators last wrote to the database, as this listing does.
        wait_until(lambda: {row["id"]: row["workers"] for row in site.kmsctl_json("root-key", "list")["root_keys"]}
                   [root_key_id(stolen_root)] == 0, "the old worker to be forgotten")
        follow("Retire the stolen root key")
        restart_workers(site)
        follow("Rotate the users' keys")

        # Its certificate is of no use even with the new root key, nor its root key with a new certificate.
        returning = node.start_worker()
        wait_until(lambda: "revoked" in returning.log(), "the certificate to be refused")
        node.pki.issue("worker", "other")
        returning = node.start("keymill-worker", "--coordinator", node.worker_url, "--root-key", stolen_root,
                               *node.pki.worker_options("other"))
        assert returning.wait(60) == 1 and "wrong root key" in returning.log()

    records = select_bytes(site, "SELECT record FROM key_versions UNION ALL SELECT record FROM cluster_keys")
    assert len(records) == 8 and not any(wrapping_key_id(record) in stolen_wrapping_keys for [record] in records)
    assert not wrapping_keys_under(site, stolen_root) and not set(stolen.values()) & set(stolen_keys(site).values())
    assert_refused(site, forge_admin_token(site, stolen["row-mac"]))
    assert_data_decrypts(site, site.token, latest_version=2)
