"""TLS on every link, `kmsctl pki`, and logins with client certificates."""

import contextlib
import hashlib
import http.client
import json
import signal
import socket
import ssl
import time

import grpc
import hvac
import pytest

from harness import BIN, free_port, log_records, run, unique, wait_until
from harness.http2 import Connection, framed
from harness.nng import RawClient
from harness.pki import Pki
from harness.rpc import Client, pb, refused
from harness.tls_errors import isolating_tls_errors
from harness.tls_node import tls_node
from harness.transit import Transit
from harness.waiting import with_short_lifetime

BILLING = "spiffe://example.org/shop/billing"


@pytest.fixture(scope="module")
def node(make_module_cluster):
    with tls_node(make_module_cluster()) as started:
        started.pki.issue("client", "billing", "--spiffe", BILLING)
        started.pki.issue("client", "shipping", "--dns", "shipping.example.org")
        yield started


@pytest.fixture
def key(node) -> str:
    """A key, and a policy of the same name that may encrypt with it."""
    name = node.cluster.new_key()
    node.cluster.grpc().PutPolicy(policy=pb.Policy(name=name, rules=[pb.Rule(operations=["encrypt"], keys=[name])]))
    return name


def served_certificate(node, port: str, highest=ssl.TLSVersion.TLSv1_3) -> dict:
    context = ssl.create_default_context(cafile=node.pki.ca_file)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.maximum_version = highest
    with socket.create_connection(("127.0.0.1", node.ports[port]), 30) as plain:
        with context.wrap_socket(plain, server_hostname="localhost") as secure:
            return secure.getpeercert()


@pytest.mark.parametrize("port", ["nng", "worker", "grpc", "vault"])
def test_every_port_takes_tls_1_3_and_nothing_older(node, port):
    assert ("IP Address", "127.0.0.1") in served_certificate(node, port)["subjectAltName"]
    with pytest.raises(OSError):
        served_certificate(node, port, ssl.TLSVersion.TLSv1_2)


def test_tls_1_2_can_be_allowed_to_clients_with_ecdhe_and_aead_only(cluster):
    with tls_node(cluster, "--tls-min-version", "1.2") as older:
        def context(ciphers: str = "DEFAULT") -> ssl.SSLContext:
            made = ssl.create_default_context(cafile=older.pki.ca_file)
            made.maximum_version = ssl.TLSVersion.TLSv1_2
            made.set_ciphers(ciphers)
            return made

        def accepts(cipher: str) -> bool:
            with socket.create_connection(("127.0.0.1", older.ports["vault"]), 30) as plain:
                try:
                    with context(f"{cipher}:@SECLEVEL=0").wrap_socket(plain, server_hostname="localhost") as secure:
                        assert not secure.session.has_ticket
                except OSError:
                    return False
            return True

        known = context("ALL:COMPLEMENTOFALL").get_ciphers()
        offered = [each["name"] for each in known if each["protocol"] != "TLSv1.3"]
        assert set(filter(accepts, offered)) == {
            "ECDHE-ECDSA-AES128-GCM-SHA256", "ECDHE-ECDSA-AES256-GCM-SHA384", "ECDHE-ECDSA-CHACHA20-POLY1305"}
        for port in ("nng", "grpc"):
            assert served_certificate(older, port, ssl.TLSVersion.TLSv1_2)
        with pytest.raises(OSError):
            served_certificate(older, "worker", ssl.TLSVersion.TLSv1_2)

        transit, plaintext = Transit(older.vault_url, cluster.token, context()), bytes(range(256)) * 4096
        key = transit.new_key()
        assert transit.decrypt(key, transit.encrypt(key, plaintext)) == plaintext


def test_no_tls_older_than_1_2_can_be_allowed():
    done = run(BIN / "keymill-coordinator", "--worker-listen", "ipc:///nowhere", "--tls-min-version", "1.1",
               env={"KEYMILL_DATABASE_URL": "host=/nowhere"}, status=1)
    assert "--tls-min-version is 1.2 or 1.3" in done.stderr.decode()


def test_the_largest_input_crosses_both_tls_hops(node, key):
    plaintext = bytes(range(256)) * (4 << 12)
    ciphertext = node.run("encrypt", key, stdin=plaintext).stdout
    assert node.run("decrypt", key, stdin=ciphertext).stdout == plaintext


def test_a_client_certificate_cannot_join_as_a_worker(node):
    impostor = node.start_worker("billing")
    impostor.wait_ready(lambda: "it refused our certificate" in impostor.log())
    assert str(impostor.pid) not in [record.get("worker_pid") for record in log_records(node.coordinator.log())]
    impostor.stop()


def test_a_worker_certificate_is_no_client_certificate(node):
    assert "it refused our certificate" in node.refusal("key", "list", certificate="worker")


def test_a_client_names_the_authority_that_it_does_not_trust(node):
    assert "not trusted" in node.refusal("key", "list", "--ca-file", node.dir / "client-ca.crt")


def test_a_coordinator_refuses_one_authority_for_both_clients_and_workers(node):
    shared = node.dir / "worker-ca.crt"
    done = node.cluster.run(BIN / "keymill-coordinator", "--worker-listen", f"tls+tcp://127.0.0.1:{free_port()}",
                            *node.pki.pair("coordinator"), "--client-ca", shared, "--worker-ca", shared, status=1)
    assert b"could join as a worker" in done.stderr


def test_certificates_reload_without_a_restart(node, key):
    before = served_certificate(node, "nng")["serialNumber"]
    node.pki.issue("coordinator", "coordinator", "--ip", "127.0.0.1", "--dns", "localhost", "--replace")
    serials = {served_certificate(node, port)["serialNumber"] for port in node.ports}
    assert len(serials) == 1 and before not in serials
    node.run("encrypt", key)

    # Likewise for a worker, inside its sandbox.
    node.pki.issue("client", "renewed")
    worker = node.start_worker("renewed")
    worker.wait_ready(lambda: "it refused our certificate" in worker.log())
    node.pki.issue("worker", "renewed", "--replace")
    worker.wait_ready(lambda: "serving a coordinator" in worker.log())
    worker.stop()


def test_sighup_has_the_certificates_read_again(node, key):
    node.run("encrypt", key)
    reloads = node.coordinator.log().count("reloaded the TLS files")
    node.coordinator.send_signal(signal.SIGHUP)
    node.coordinator.wait_ready(lambda: "reopening files" in node.coordinator.log())
    node.run("encrypt", key)
    node.coordinator.wait_ready(lambda: node.coordinator.log().count("reloaded the TLS files") > reloads)


def test_a_certificate_logs_in_to_the_role_that_names_it(node, key):
    node.run("role", "write", key, "--policy", key, "--certificate-name", "spiffe://example.org/shop/*")
    login = json.loads(node.run("login", key, "--json", certificate="billing", token="").stdout)
    assert (login["token"]["principal"], login["token"]["policies"]) == (BILLING, [key])
    ciphertext = node.run("encrypt", key, token=login["secret"]).stdout
    assert "permission denied" in node.refusal("decrypt", key, stdin=ciphertext, token=login["secret"])
    node.run("encrypt", key, "--role", key, certificate="billing", token="")

    assert "no role" in node.refusal("login", key, certificate="shipping", token="")
    assert "needs a service-account token, or a client certificate" in node.refusal("login", key, token="")
    node.run("role", "delete", key, "--yes")
    assert "no role" in node.refusal("encrypt", key, "--role", key, certificate="billing", token="")

    def logins() -> set[tuple[str, str]]:
        records = node.cluster.grpc().ListAudit(page_size=1000).records
        return {(each.principal, each.outcome) for each in records if each.operation == "login"}
    assert (BILLING, "ok") in logins()
    wait_until(lambda: any(outcome != "ok" for _, outcome in logins()), "the refused logins to be audited")


def test_a_dns_pattern_does_not_match_a_spiffe_id(node, key):
    node.pki.issue("client", "lookalike", "--spiffe", "spiffe://elsewhere/shipping.example.org")
    node.run("role", "write", key, "--policy", key, "--certificate-name", "*.example.org")
    node.run("login", key, certificate="shipping", token="")
    assert "no role" in node.refusal("login", key, certificate="lookalike", token="")


def test_a_kmip_binding_admits_nobody_to_the_other_ports(node, key):
    node.pki.issue("client", key)
    node.run("role", "write", key, "--policy", key, "--kmip-certificate-name", key, "--kmip-common-name", key,
             "--kmip-scope", "any")
    assert "no role" in node.refusal("login", key, certificate=key, token="")


def test_certificates_log_in_over_grpc_and_vaults_api(node, key):
    node.run("role", "write", key, "--policy", key, "--certificate-name", BILLING)
    files = [node.pki.ca_file, node.dir / "billing.key", node.dir / "billing.crt"]
    client = Client(f"localhost:{node.ports['grpc']}",
                    credentials=grpc.ssl_channel_credentials(*(path.read_bytes() for path in files)))
    assert client.Login(role=key, idempotency_id=key).token.principal == BILLING
    node.run("role", "write", key, "--policy", key, "--certificate-name", "another")
    with refused("PERMISSION_DENIED", "no role"):
        client.Login(role=key, idempotency_id=key)
    node.run("role", "write", key, "--policy", key, "--certificate-name", BILLING)
    client.close()
    vault = hvac.Client(node.vault_url, token="", verify=str(files[0]), cert=(str(files[2]), str(files[1])))
    vault.session.trust_env = False
    vault.login("/v1/auth/cert/login", json={"name": key})
    assert vault.secrets.transit.encrypt_data(key, plaintext="aGk=")["data"]["ciphertext"].startswith("vault:v1:")


def test_a_client_with_a_role_outlasts_its_tokens(node, key):
    node.run("role", "write", key, "--policy", "admin", "--certificate-name", BILLING, "--ttl", "2s")
    done = node.cluster.run(BIN / "keymill-bench", "load", "--key", key, "--rate", 200, "--seconds", 3, "--json",
                            KEYMILL_ADDR=node.url, KEYMILL_TOKEN="", KEYMILL_ROLE=key,
                            **node.pki.client_env("billing"))
    result = json.loads(done.stdout)
    assert result["errors"] == 0 and result["ops"] > 0


def test_a_role_is_checked_and_gives_no_more_than_its_writer_holds(node, key):
    admin, writer = node.cluster.grpc(), node.cluster.grpc(node.cluster.new_token(["role.write"]))
    with refused("PERMISSION_DENIED", "does not hold the policy 'admin'"):
        writer.PutRole(role=pb.Role(name=key, policies=["admin"], certificate_names=["*"]))
    for fields, words in [({}, "1 to 64"), ({"service_accounts": ["billing"]}, "NAMESPACE/NAME"),
                          ({"certificate_names": ["a b"]}, "not a SPIFFE id"),
                          ({"certificate_names": ["a"], "ttl_seconds": 1 << 40}, "30 days")]:
        with refused("INVALID_ARGUMENT", words):
            admin.PutRole(role=pb.Role(name=key, policies=[key], **fields))
    admin.PutRole(role=pb.Role(name=key, policies=[key], service_accounts=["shop/billing"]))
    assert f"{key} ".encode() in node.run("role", "list").stdout
    with refused("FAILED_PRECONDITION", "--jwt-keys"):
        node.cluster.grpc("").Login(role=key, jwt="a.b.c")


def test_a_role_that_was_changed_in_the_database_gives_no_token(node, key):
    other = unique("role")
    node.run("role", "write", key, "--policy", key, "--certificate-name", BILLING)
    node.run("role", "write", other, "--policy", "admin", "--certificate-name", BILLING)
    node.cluster.psql(f"UPDATE roles SET (record, mac) = (SELECT record, mac FROM roles WHERE name = '{other}') "
                      f"WHERE name = '{key}'")
    assert "fails authentication" in node.refusal("login", key, certificate="billing", token="")
    node.run("role", "delete", key, "--yes")


def test_pki_never_overwrites_unasked_and_checks_names(tmp_path):
    pki = Pki(tmp_path / "a folder")
    before = {path.name: path.read_bytes() for path in pki.dir.iterdir()}
    assert all(path.stat().st_mode & 0o077 == 0 for path in pki.dir.glob("*.key"))
    run(BIN / "kmsctl", "pki", "init", "--dir", pki.dir)
    for args, words in [(["worker", "worker"], "--replace"), (["client", "worker-ca", "--replace"], "authority's"),
                        (["admin", "a"], "coordinator, worker or client"), (["client", "../a"], "name"),
                        (["client", "a", "--dns", "a b"], "not a DNS name"),
                        (["client", "a", "--ip", "10.0.0"], "not an IP address"),
                        (["client", "a", "--spiffe", "https://a"], "not a SPIFFE id")]:
        done = run(BIN / "kmsctl", "pki", "issue", *args, "--dir", pki.dir, status=None)
        assert done.returncode in (1, 2) and words in done.stderr.decode()
    assert {path.name: path.read_bytes() for path in pki.dir.iterdir()} == before
    run("openssl", "verify", "-x509_strict", "-purpose", "sslclient", "-CAfile", pki.dir / "worker-ca.crt",
        pki.dir / "worker.crt")


def test_a_connection_to_the_client_port_ends_with_its_certificate(node):
    ping = pb.RequestFrame(protocol=1, ping=True).SerializeToString()

    def is_answered(client: RawClient) -> bool:
        with contextlib.suppress(OSError, EOFError):
            return not client.ask(ping).fault
        return False

    def dial(name: str) -> RawClient:
        context = ssl.create_default_context(cafile=node.pki.ca_file)
        context.load_cert_chain(node.dir / f"{name}.crt", node.dir / f"{name}.key")
        return stack.enter_context(RawClient(node.ports["nng"], tls=context))

    def connect_in_time() -> RawClient | None:
        node.pki.issue("client", "brief", "--valid-for", "3s", "--replace")
        with contextlib.suppress(OSError, EOFError):
            client = dial("brief")
            return client if is_answered(client) else None

    with contextlib.ExitStack() as stack:
        lasting, brief = dial("billing"), wait_until(connect_in_time, "a connection before the certificate expires")
        isolating_tls_errors(wait_until, lambda: not is_answered(brief), "the connection to end")
        assert is_answered(lasting)


def test_grpc_and_http_connections_stop_logging_in_and_end_gracefully_with_their_certificate(node, key):
    node.run("role", "write", key, "--policy", key, "--certificate-name", key, "--certificate-name", BILLING)
    login, grpc_login = "/keymill.v1.KeymillService/Login", framed(pb.LoginRequest(role=key))
    bodies = {"/v1/auth/cert/login": json.dumps({"name": key}), login: json.dumps({"role": key})}

    def context_of(name: str, protocol: str) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=node.pki.ca_file)
        context.load_cert_chain(node.dir / f"{name}.crt", node.dir / f"{name}.key")
        context.set_alpn_protocols([protocol])
        return context

    def begin_login(link: http.client.HTTPSConnection, path: str) -> None:
        link.request("POST", path, headers={"Content-Type": "application/json", "Content-Length": len(bodies[path])})

    def end_login(link: http.client.HTTPSConnection, path: str) -> tuple[int, str | None, bool]:
        link.send(bodies[path].encode())
        reply = link.getresponse()
        return reply.status, reply.getheader("Connection"), b"has not expired" in reply.read()

    def logged_in_over_http(name: str, path: str) -> http.client.HTTPSConnection:
        link = http.client.HTTPSConnection("localhost", node.ports["vault"], timeout=60,
                                           context=context_of(name, "http/1.1"))
        stack.callback(link.close)
        begin_login(link, path)
        assert end_login(link, path) == (200, None, False)
        return link

    def logged_in_over_grpc(name: str) -> Connection:
        link = stack.enter_context(Connection(f"127.0.0.1:{node.ports['grpc']}", tls=context_of(name, "h2")))
        assert link.call(login, grpc_login).outcome == (0, "") and not link.goaways
        return link

    def begin_calls(seconds: int):
        node.pki.issue("client", key, "--dns", key, "--valid-for", f"{seconds}s", "--replace")
        expired_by = time.time() + seconds + 1
        over_grpc, idle = logged_in_over_grpc(key), logged_in_over_http(key, login)
        streams = over_grpc.open(login), over_grpc.open(
            "/keymill.v1.KeymillService/Stream", ("authorization", f"Bearer {node.cluster.token}"))
        over_http = {path: logged_in_over_http(key, path) for path in bodies}
        for path, link in over_http.items():
            begin_login(link, path)
        over_grpc.round_trip()
        assert not over_grpc.goaways
        return expired_by, over_grpc, streams, over_http, idle

    with contextlib.ExitStack() as stack:
        lasting_grpc, lasting_http = logged_in_over_grpc("billing"), logged_in_over_http("billing", login)
        expired_by, over_grpc, (late_login, other), over_http, idle = with_short_lifetime(begin_calls, 2, 6, 15)
        wait_until(lambda: time.time() > expired_by, "the certificate to expire")

        for (path, link), status in zip(over_http.items(), (403, 401)):
            assert end_login(link, path) == (status, "close", True)
        over_grpc.send(late_login, grpc_login, end=True)
        code, message = over_grpc.reply(late_login).outcome
        assert code == grpc.StatusCode.UNAUTHENTICATED.value[0] and "has not expired" in message

        over_grpc.read_until(lambda: len(over_grpc.goaways) == 2)
        assert over_grpc.goaways == [(2**31 - 1, 0), (other, 0)]
        calls = pb.Call(id=1, login=pb.LoginRequest(role=key)), pb.Call(id=2, hash=pb.HashRequest())
        over_grpc.send(other, framed(pb.StreamRequest(calls=calls)), end=True)
        reply = over_grpc.reply(other)
        assert reply.outcome == (0, "") and b"certificate has expired" in reply.body
        assert hashlib.sha256().digest() in reply.body
        assert idle.sock.recv(1) == b""

        assert lasting_grpc.call(login, grpc_login).outcome == (0, "") and not lasting_grpc.goaways
        begin_login(lasting_http, login)
        assert end_login(lasting_http, login) == (200, None, False)
