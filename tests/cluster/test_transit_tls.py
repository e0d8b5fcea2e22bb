"""The Transit front over TLS, and logging in through it."""

import contextlib
import http.client
import os
import socket
import ssl
import time

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from harness import BIN, run
from harness.transit import Transit

ISSUER = "https://kubernetes.default.svc"
SIGNER = rsa.generate_private_key(65537, 2048)


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    run(BIN / "kmsctl", "pki", "init", "--dir", folder)
    run(BIN / "kmsctl", "pki", "issue", "coordinator", "kms", "--dir", folder, "--ip", "127.0.0.1")
    for role, name in (("client", "billing"), ("client", "other"), ("worker", "impostor")):
        run(BIN / "kmsctl", "pki", "issue", role, name, "--dir", folder, "--dns", name.replace("impostor", "billing"))
    (folder / "accounts.pem").write_bytes(
        SIGNER.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo))
    return folder


@pytest.fixture(scope="module")
def secure(make_module_cluster, pki):
    flags = {"tls-cert": pki / "kms.crt", "tls-key": pki / "kms.key", "client-ca": pki / "client-ca.crt",
             "jwt-keys": pki / "accounts.pem", "jwt-issuer": ISSUER}
    cluster = make_module_cluster(*(f"--coordinator-arg=--{name}={value}" for name, value in flags.items()))
    cluster.kmsctl("role", "write", "billing", "--policy", "admin", "--certificate-name", "billing",
                   "--service-account", "shop/billing")
    return cluster


def client(cluster, pki, token="", certificate=None):
    context = ssl.create_default_context(cafile=pki / "coordinator-ca.crt")
    if certificate:
        context.load_cert_chain(pki / f"{certificate}.crt", pki / f"{certificate}.key")
    return Transit(cluster.env["VAULT_ADDR"], token, context)


def test_small_and_large_calls(secure, pki):
    transit = client(secure, pki, secure.token)
    for plaintext in (b"a", os.urandom(4 << 20)):
        assert transit.decrypt("k", transit.encrypt("k", plaintext)) == plaintext


def test_requests_in_records_that_arrive_together(secure, pki):
    transit = client(secure, pki)
    with transit.tls.wrap_socket(socket.create_connection(transit.endpoint, 60), server_hostname="127.0.0.1") as link:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        for version in ["1.1"] * 19 + ["1.0"]:
            link.sendall(f"POST /v1/transit/random HTTP/{version}\r\nX-Vault-Token: {secure.token}\r\n\r\n".encode())
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
        assert link.makefile("rb").read().count(b"random_bytes") == 20


def test_records_that_arrive_in_pieces_while_buffers_are_released(secure, pki):
    """The server releases its TLS buffers four times a second. Each piece waits that long, at another stage."""
    transit = client(secure, pki)
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    session = transit.tls.wrap_bio(incoming, outgoing, server_hostname="127.0.0.1")
    with socket.create_connection(transit.endpoint, 60) as link:
        def complete(step):
            while True:
                try:
                    return step()
                except ssl.SSLWantReadError:
                    link.sendall(outgoing.read())
                    received = link.recv(65536)
                    assert received, "the server closed the connection"
                    incoming.write(received)

        complete(session.do_handshake)
        link.sendall(outgoing.read())
        for cut in (0, 3, 5, 20):  # A record's header has five bytes.
            session.write(f"POST /v1/transit/random HTTP/1.1\r\nX-Vault-Token: {secure.token}\r\n\r\n".encode())
            record = outgoing.read()
            link.sendall(record[:cut])
            time.sleep(0.3)
            link.sendall(record[cut:])
            assert b"random_bytes" in complete(lambda: session.read(65536))


def test_more_busy_connections_than_may_keep_their_buffers(secure, pki):
    transit = client(secure, pki)
    with contextlib.ExitStack() as stack:
        links = [stack.enter_context(transit.tls.wrap_socket(socket.create_connection(transit.endpoint, 60),
                                                             server_hostname="127.0.0.1")) for _ in range(300)]
        for link in links:
            link.sendall(f"POST /v1/transit/random HTTP/1.1\r\nX-Vault-Token: {secure.token}\r\n\r\n".encode())
        assert all(b"random_bytes" in link.recv(65536) for link in links)


def test_plaintext_and_old_tls_get_no_answer(secure, pki):
    old = client(secure, pki)
    old.tls.maximum_version = ssl.TLSVersion.TLSv1_2
    for transit in (old, Transit(secure.env["VAULT_ADDR"])):
        with pytest.raises((OSError, http.client.HTTPException)):
            transit.call("GET", "/sys/health")


def test_login_with_a_certificate(secure, pki):
    lease = client(secure, pki, "a stale token", "billing").post("/auth/cert/login", name="billing")
    assert lease["policies"] == ["admin"] and lease["lease_duration"] > 0
    assert client(secure, pki, lease["client_token"]).post("random")
    for certificate in (None, "other"):
        client(secure, pki, certificate=certificate).refuses("/auth/cert/login", 403, name="billing")
    with pytest.raises(OSError):
        client(secure, pki, certificate="impostor").call("POST", "/auth/cert/login", {"name": "billing"})


@pytest.mark.parametrize("method, headers, status", [
    ("POST", {"Origin": "https://other.example"}, 403),
    ("POST", {"Origin": "null", "Content-Type": "application/x-www-form-urlencoded"}, 403),
    ("POST", {"Origin": "https://other.example", "Content-Type": "text/plain; application/json"}, 403),
    ("POST", {"Origin": "https://127.0.0.1:1", "Sec-Fetch-Site": "same-site", "Content-Type": "text/plain"}, 403),
    ("POST", {"Origin": "https://kms.example", "Sec-Fetch-Site": "same-origin", "Content-Type": "text/plain"}, 200),
    ("POST", {"Origin": "https://tool.example", "Content-Type": "application/json"}, 200),
    ("PUT", {"Origin": "https://tool.example"}, 200),
    ("POST", {"Sec-Fetch-Mode": "cors", "Content-Type": "text/plain"}, 200),  # As Node.js sends it.
])
def test_another_site_cannot_log_in_with_a_browsers_certificate(secure, pki, method, headers, status):
    browser = client(secure, pki, certificate="billing").with_token("", **headers)
    for body in {"name": "billing"}, None:
        reply = browser.call(method, "/auth/cert/login", body)
        assert reply.status == status and (status == 200 or "another origin" in reply.json["errors"][-1]), reply
    assert browser.call("OPTIONS", "/auth/cert/login").status == 405  # So a browser's preflight fails.


def test_a_certificate_that_names_no_role_gets_the_first_that_admits_it(secure, pki):
    for role, name in ("audit", "nobody"), ("shop", "bill*"):
        secure.kmsctl("role", "write", role, "--policy", "admin", "--certificate-name", name)
    assert client(secure, pki, certificate="billing").post("/auth/team/pki/login")["metadata"]["role"] == "billing"
    assert "no role admits" in client(secure, pki, certificate="other").refuses("/auth/cert/login", 403)
    client(secure, pki).refuses("/auth/cert/login", 400)


def test_a_certificates_token_is_renewed_only_while_the_role_names_it(secure, pki):
    write = "role", "write", "renewing", "--policy", "admin", "--max-ttl", "1d", "--certificate-name"
    secure.kmsctl(*write, "bill*")
    token = client(secure, pki, certificate="billing").post("/auth/cert/login", name="renewing")["client_token"]
    holder = client(secure, pki, token)
    assert holder.post("/auth/token/renew-self")["metadata"]["principal"] == "billing"
    secure.kmsctl(*write, "nobody")
    assert "no longer admits" in holder.refuses("/auth/token/renew-self")


def certify_uri(pki, name, uri):
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", f"/CN={name}", "-days", "1",
        "-CA", pki / "client-ca.crt", "-CAkey", pki / "client-ca.key", "-addext", f"subjectAltName=URI:{uri}",
        "-addext", "basicConstraints=CA:false", "-keyout", pki / f"{name}.key", "-out", pki / f"{name}.crt")


def test_a_certificate_named_like_another_kind_of_caller_logs_in_as_another_principal(secure, pki):
    secure.kmsctl("role", "write", "uris", "--policy", "admin", "--max-ttl", "1d", "--certificate-name", "*:*")
    reserved = ["kmip:cn:nas", "kmip:san:db", "oidc:sso:alice", "kubernetes:shop/billing", "approle:ci"]
    for number, uri in enumerate([*reserved, "kmip://nas", "urn:sso:alice"]):
        certify_uri(pki, f"uri-{number}", uri)
        token = client(secure, pki, certificate=f"uri-{number}").post("/auth/cert/login", name="uris")["client_token"]
        principal = client(secure, pki, token).post("/auth/token/renew-self")["metadata"]["principal"]
        assert principal == (f"uri {uri}" if uri in reserved else uri)


def test_login_with_a_service_account(secure, pki):
    """The token is signed here in the form that kube-apiserver uses."""
    def token(**changes):
        claims = {"iss": ISSUER, "aud": ["keymill"], "sub": "system:serviceaccount:shop:billing",
                  "exp": int(time.time()) + 600}
        return jwt.encode({**claims, **changes}, SIGNER, "RS256")

    transit = client(secure, pki)
    lease = transit.post("/auth/kubernetes/login", role="billing", jwt=token())
    assert transit.with_token(lease["client_token"]).post("random")
    for changes in ({"aud": ["other"]}, {"exp": 1}):
        transit.refuses("/auth/kubernetes/login", 403, role="billing", jwt=token(**changes))
    assert "'jwt'" in client(secure, pki, certificate="billing").refuses("/auth/kubernetes/login", role="billing")
