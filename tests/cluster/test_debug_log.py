"""--log-level debug tells an operator what the servers do, and never a secret."""

import base64
import hashlib
import os
import socket

import pytest

from harness import unique, wait_until
from harness.keys import import_key
from harness.processes import log_records
from harness.rpc import refused
from harness.tls_node import tls_node

DEBUG = "--log-level=debug"


@pytest.fixture(scope="module")
def site(make_module_cluster):
    return make_module_cluster(f"--coordinator-arg={DEBUG}", f"--worker-arg={DEBUG}")


def await_line(read_log, message: str, **fields: str) -> dict:
    wanted = {"level": "debug", "message": message, **fields}
    return wait_until(lambda: [line for line in log_records(read_log()) if wanted.items() <= line.items()], wanted)[0]


def coordinator_says(site, message: str, **fields: str) -> dict:
    return await_line(lambda: site.log("coordinator-1"), message, **fields)


def worker_says(site, message: str, **fields: str) -> dict:
    return await_line(lambda: site.log("worker-1"), message, **fields)


def test_calls_are_logged_with_their_caller_and_cause(site):
    api, name = site.grpc(), unique()
    key = api.CreateKey(key=name).key
    assert int(coordinator_says(site, "answered a call", method="CreateKey", key=name)["duration_us"]) > 0
    coordinator_says(site, "took a change from the database", kind="key", namespace="default", name=name)
    worker_says(site, "ran worker tasks", first="TASK_GENERATE")

    with refused("PERMISSION_DENIED"):
        site.grpc(site.new_token(["sign"], principal="billing")).Encrypt(key=name)
    line = coordinator_says(site, "a call ended with an error", key=name, status="PERMISSION_DENIED")
    assert (line["method"], line["principal"]) == ("Encrypt", "billing") and "do not grant" in line["cause"]
    coordinator_says(site, "accepted a connection", address=line["address"])

    sealed = api.Encrypt(key=name).ciphertext
    with refused("INVALID_ARGUMENT"):
        api.Decrypt(key=name, ciphertext=sealed + b"x")
    worker_says(site, "unwrapped a key version", key_id=key.id, version="1")
    cause = worker_says(site, "a job failed", operation="Decrypt")["cause"]
    coordinator_says(site, "a call ended with an error", method="Decrypt", key=name, cause=cause)
    assert not [line for line in log_records(site.log("coordinator-1"))
                if (line.get("method"), line.get("status")) == ("Encrypt", "OK")]


def test_the_database_and_the_link_are_logged(site):
    coordinator_says(site, "connected to the database")
    coordinator_says(site, "read the cluster's keys", generation="1")
    worker_says(site, "dialling")
    worker_says(site, "took the cluster's keys", generation="1")

    site.psql("CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql"
              " AS $$ BEGIN PERFORM pg_sleep(0.2); RETURN NULL; END $$;"
              "CREATE TRIGGER pause AFTER INSERT ON namespaces EXECUTE FUNCTION pause();"
              "ALTER TABLE namespaces ADD CHECK (name <> 'unwanted')")
    site.grpc().CreateNamespace(name=unique())
    with refused("INTERNAL"):
        site.grpc().CreateNamespace(name="unwanted")
    failed = wait_until(lambda: [line for line in log_records(site.log("coordinator-1"))
                                 if "check constraint" in line.get("cause", "") and "statement" in line], "the line")
    coordinator_says(site, "a database statement was slow", statement=failed[0]["statement"])


def test_a_failed_handshake_is_logged_with_its_cause(site):
    with tls_node(site, DEBUG) as node, socket.create_connection(("127.0.0.1", node.ports["vault"])) as plain:
        plain.sendall(b"GET / HTTP/1.1\r\n\r\n")
        address = "%s:%d" % plain.getsockname()
        await_line(node.coordinator.log, "TLS failed on a connection", address=address, cause="http request")
        await_line(node.coordinator.log, "a connection ended", address=address)


def test_the_usual_level_has_none_of_it(cluster):
    with refused("NOT_FOUND"):
        cluster.grpc().Encrypt(key=unique())
    assert not any('"level":"debug"' in log for log in cluster.logs().values())


def test_no_secret_is_logged(site):
    api, material, plaintext = site.grpc(), os.urandom(32), os.urandom(24).hex().encode()
    token = api.CreateToken(policies=["admin"])
    client, name = site.grpc(token.secret), import_key(api, "aes256-gcm96", material, exportable=True)
    sealed = client.Encrypt(key=name, plaintext=plaintext).ciphertext
    assert client.Decrypt(key=name, ciphertext=sealed).plaintext == plaintext
    assert client.ExportKey(key=name).material == material
    with refused("INVALID_ARGUMENT"):
        client.Decrypt(key=name, ciphertext=plaintext)
    api.RevokeToken(accessor=token.token.accessor)
    with refused("UNAUTHENTICATED"):
        client.Encrypt(key=name, plaintext=plaintext)

    site.down()
    logs = site.log("coordinator-1") + site.log("worker-1")
    assert name in logs and "UNAUTHENTICATED" in logs
    token_hash = hashlib.sha256(token.secret.encode()).digest()
    for secret in material, plaintext, token.secret.encode(), site.token.encode(), token_hash:
        for spelling in secret, secret.hex().encode(), base64.b64encode(secret)[:24]:
            assert spelling not in logs.encode()
    site.up()
