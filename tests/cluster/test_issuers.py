"""Issuers: writing them, and how their keys are fetched, refreshed and kept."""

import json
import signal
import ssl
import threading

import grpc
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from harness import unique, wait_until
from harness.issuer import DISCOVERY, Issuer, jwk_of, new_key
from harness.pki import Pki
from harness.rpc import pb, refused


@pytest.fixture(scope="module")
def own(make_module_cluster):
    """Other tests' clusters do not get issuers that have stopped, or a schema that release 1.0.0 refuses."""
    return make_module_cluster(coordinators=2)


@pytest.fixture
def issuer():
    started = Issuer()
    yield started
    started.stop()


def log_in(cluster, issuer, *token, coordinator=1, **changes):
    client = cluster.grpc("", address=cluster.front("grpc", coordinator))
    return client.Login(role=issuer.name, jwt=issuer.token(*token, **changes)).token


def status_of(cluster, issuer):
    return next((each for each in cluster.grpc().ListIssuers().statuses if each.name == issuer.name), None)


def start_write(cluster, issuer):
    request = pb.PutIssuerRequest(issuer=pb.Issuer(name=issuer.name, url=issuer.url))
    return cluster.grpc().stub.PutIssuer.future(request, metadata=[("authorization", f"Bearer {cluster.token}")],
                                                timeout=60)


def test_an_issuer_is_written_listed_deleted_and_audited(own, issuer):
    issuer.trust(own)
    assert issuer.requests == [DISCOVERY, "/keys"]
    row = next(line for line in own.kmsctl("issuer", "list").decode().splitlines() if issuer.name in line)
    assert row.split()[:3] == [issuer.name, issuer.url, "1"]
    assert log_in(own, issuer, coordinator=2).principal == f"oidc:{issuer.name}:alice"
    assert len(issuer.requests) == 2

    own.kmsctl("issuer", "delete", issuer.name, "--yes")
    with refused("PERMISSION_DENIED", "was deleted"):
        log_in(own, issuer, coordinator=2)
    assert "no issuer named" in own.kmsctl_fails("issuer", "delete", issuer.name, "--yes")
    records = own.kmsctl_json("audit", "list", "--subject", issuer.name, "--outcome", "ok")["records"]
    assert sorted(each["operation"] for each in records) == ["issuer.delete", "issuer.write", "login", "role.write"]


def test_only_an_admin_of_default_without_denials_changes_issuers(own, issuer):
    admin, tenant = own.grpc(), unique("tenant")
    admin.CreateNamespace(name=tenant)
    admin.PutPolicy(policy=pb.Policy(name="no-export", deny=[pb.Rule(operations=["key.export"], keys=["*"])]))
    issuer.trust(own)
    for token in (own.new_token(["*"]), own.grpc(namespace=tenant).CreateToken(policies=["admin"]).secret,
                  admin.CreateToken(policies=["admin", "no-export"]).secret):
        with refused("PERMISSION_DENIED"):
            own.grpc(token).PutIssuer(issuer=pb.Issuer(name="other", url=issuer.url))
        with refused("PERMISSION_DENIED"):
            own.grpc(token).DeleteIssuer(name=issuer.name)
    assert len(issuer.requests) == 2


@pytest.mark.parametrize("path, status, body, words", [
    (DISCOVERY, 200, {"issuer": "URL/", "jwks_uri": "URL/keys"}, "must be exactly that"),
    (DISCOVERY, 200, {"issuer": "URL"}, "no jwks_uri"),
    (DISCOVERY, 200, {"issuer": "URL", "jwks_uri": "URL/keys\0x"}, "no jwks_uri"),
    (DISCOVERY, 200, {"issuer": "URL", "jwks_uri": "ftp://127.0.0.1:PORT/keys"}, "not a URL of the form"),
    (DISCOVERY, 200, {"issuer": "URL", "jwks_uri": "http://0.0.0.0:PORT/keys"}, "in the clear"),
    (DISCOVERY, 200, b"<html>", ": the discovery document is not JSON"), (DISCOVERY, 404, b"", "status 404"),
    (DISCOVERY, 302, b"", "redirects are not followed"), ("/keys", 200, {"keys": []}, "holds no"),
    ("/keys", 200, {"keys": [{"kty": "oct", "k": "c2VjcmV0"}]}, "holds no"), ("/keys", 200, None, "larger than"),
    ("/keys", 200, b"<html>", "the key set is not JSON"), ("/keys", 200, {"keys": [{}] * 257}, "more than 256"),
])
def test_an_issuer_that_answers_wrongly_is_not_stored(own, issuer, path, status, body, words):
    if isinstance(body, dict):
        body = json.dumps(body).replace("URL", issuer.url).replace("PORT", str(issuer.server.server_port)).encode()
    issuer.replies[path] = status, b" " * 300000 if body is None else body
    assert words in own.kmsctl_fails("issuer", "write", issuer.name, "--url", issuer.url)
    assert not status_of(own, issuer) and issuer.requests[-1] == path


def test_an_issuers_settings_are_checked_before_anything_is_fetched(own, issuer):
    private = new_key().private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                                      serialization.NoEncryption()).decode()
    for fields, words in [
        ({"url": issuer.url.replace("127.0.0.1", "0.0.0.0")}, "in the clear"), ({"url": ""}, "1 to 1024"),
        ({"url": issuer.url.replace("//", "//me:secret@")}, "password"), ({"url": issuer.url + "?a"}, "no query"),
        ({"name": "a:b"}, "issuer"), ({"ca_pem": "text"}, "certificates in PEM"), ({"ca_pem": private}, "private key"),
        ({"static_keys": private}, "not a public"), ({"static_keys": " " * 70000}, "at most 65536"),
        ({"static_keys": json.dumps({"keys": [jwk_of(new_key(), d="AA")]})}, "private or symmetric"),
    ]:
        with refused("INVALID_ARGUMENT", words):
            own.grpc().PutIssuer(issuer=pb.Issuer(**{"name": issuer.name, "url": issuer.url, **fields}))
    assert not issuer.requests


def test_a_url_may_end_in_a_slash_and_unusable_keys_are_passed_over(own, issuer):
    issuer.url += "/"
    weak, for_encryption = rsa.generate_private_key(65537, 1024), new_key()
    issuer.replies["/keys"] = 200, {"keys": [jwk_of(weak, kid="weak"), jwk_of(for_encryption, kid="enc", use="enc"),
                                             {"kty": "EC", "crv": "P-999"}, *issuer.jwks()["keys"]]}
    issuer.trust(own)
    assert status_of(own, issuer).key_count == 1 and log_in(own, issuer)
    for token in ("weak", "RS256", weak), ("enc", "ES256", for_encryption):
        with refused("UNAUTHENTICATED", "not signed by"):
            log_in(own, issuer, *token)


def test_keys_work_as_providers_publish_them(own, issuer):
    key = rsa.generate_private_key(65537, 2048)
    plain = jwk_of(key)
    for_encryption = jwk_of(rsa.generate_private_key(65537, 2048), kid="enc", alg="RSA-OAEP", use="enc")
    for keys in ([plain], [{**plain, "n": plain["n"] + "=="}],
                 [for_encryption, {"kty": "AKP", "alg": "ML-DSA-44"},
                  {**plain, "kid": "k", "use": "sig", "alg": "RS256", "x5c": ["MIIC"], "x5t#S256": "AA"}]):
        issuer.replies["/keys"] = 200, {"keys": keys}
        issuer.trust(own)
        assert status_of(own, issuer).key_count == 1 and log_in(own, issuer, "k", "RS256", key)


def test_https_needs_the_right_authority(own, tmp_path):
    pki = Pki(tmp_path / "pki", "--ip", "127.0.0.1")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pki.dir / "coordinator.crt", pki.dir / "coordinator.key")
    issuer = Issuer(tls)
    try:
        write = "issuer", "write", issuer.name, "--url", issuer.url
        assert "--issuer-ca-file" in own.kmsctl_fails(*write)
        assert "certificate" in own.kmsctl_fails(*write, "--issuer-ca-file", pki.dir / "worker-ca.crt")
        assert "subject name" in own.kmsctl_fails(*write[:4], issuer.url.replace("127.0.0.1", "localhost"),
                                                  "--issuer-ca-file", pki.ca_file)
        (tmp_path / "ca").write_text(pki.ca_file.read_text(), encoding="utf-8-sig", newline="\r\n")
        own.kmsctl(*write, "--issuer-ca-file", tmp_path / "ca")
        own.kmsctl("role", "write", issuer.name, "--policy", "admin", "--issuer", issuer.name, "--claim", "sub=*")
        issuer.keys["second"] = new_key()
        assert log_in(own, issuer, "second")
        assert own.grpc("").DescribeLogin(role=issuer.name).issuer_ca_pem == pki.ca_file.read_text()

        issuer.replies[DISCOVERY] = 200, {"issuer": issuer.url, "jwks_uri": issuer.url.replace("https", "http")}
        assert "must use https" in own.kmsctl_fails(*write, "--issuer-ca-file", pki.ca_file)
    finally:
        issuer.stop()


@pytest.mark.parametrize("form", ["jwks", "pem"])
def test_static_keys_are_all_that_is_used(own, issuer, tmp_path, form):
    pem = issuer.keys["first"].public_key().public_bytes(serialization.Encoding.PEM,
                                                         serialization.PublicFormat.SubjectPublicKeyInfo).decode()
    (tmp_path / "keys").write_text(pem if form == "pem" else json.dumps(issuer.jwks()), "utf-16", newline="\r\n")
    own.kmsctl("issuer", "write", issuer.name, "--url", issuer.url, "--keys-file", tmp_path / "keys")
    own.kmsctl("role", "write", issuer.name, "--policy", "admin", "--issuer", issuer.name, "--claim", "sub=*")
    assert log_in(own, issuer)
    issuer.keys["second"] = new_key()
    with refused("UNAUTHENTICATED", "not signed by"):
        log_in(own, issuer, "second")
    assert not issuer.requests


def test_a_new_key_works_at_its_first_login_and_ends_the_old_one_everywhere(own, issuer):
    issuer.trust(own)
    old = issuer.keys.pop("first")
    issuer.keys["second"] = new_key()
    assert log_in(own, issuer, "second") and log_in(own, issuer, "second", coordinator=2)
    assert issuer.requests.count("/keys") == 2
    with refused("UNAUTHENTICATED", "not signed by"):
        log_in(own, issuer, key=old, coordinator=2)
    records = own.kmsctl_json("audit", "list", "--subject", issuer.name, "--operation", "issuer.keys")["records"]
    assert [each["detail"] for each in records] == ["keys=1 ids=second"]


def test_unknown_key_ids_are_fetched_for_within_a_budget(own, issuer):
    issuer.trust(own)
    for changes in {"key": new_key()}, {"kid": "other", "key": new_key(), "iss": "another"}:
        with refused("UNAUTHENTICATED"):
            log_in(own, issuer, **changes)
    assert issuer.requests.count("/keys") == 1

    anyone, key = own.grpc(""), new_key()
    for number in range(100):
        with refused("UNAUTHENTICATED", "not signed by"):
            anyone.Login(role=issuer.name, jwt=issuer.token(f"made-up-{number}", key=key))
    # Three at once, and one more for every ten seconds that this took.
    assert 3 <= issuer.requests.count("/keys") - 1 < 10


def test_an_issuer_that_is_down_can_be_written_and_keeps_the_keys_that_it_has(own, issuer):
    issuer.replies[DISCOVERY] = 503, b""
    write = own.bin / "kmsctl", "issuer", "write", issuer.name, "--url", issuer.url
    assert b"Warning" in own.run(*write).stderr
    own.kmsctl("role", "write", issuer.name, "--policy", "admin", "--issuer", issuer.name, "--claim", "sub=*")
    with refused("UNAVAILABLE", "could not be fetched yet"):
        log_in(own, issuer)
    issuer.replies.clear()
    assert log_in(own, issuer) and not status_of(own, issuer).fault

    issuer.replies = {DISCOVERY: (503, b""), "/moved" + DISCOVERY: (503, b"")}
    assert b"which has 1 key" in own.run(*write).stderr
    assert "stays as it was" in own.kmsctl_fails(*write[1:5], issuer.url + "/moved")
    assert log_in(own, issuer)


def test_an_issuer_that_hangs_holds_up_no_other_login_and_no_shutdown(own, issuer):
    issuer.trust(own)
    issuer.answering.clear()
    issuer.keys["second"] = new_key()
    anyone = own.grpc("")
    request = pb.LoginRequest(role=issuer.name, jwt=issuer.token("second"))
    waiting = [anyone.stub.Login.future(request, timeout=120) for _ in range(40)]
    wait_until(lambda: len(issuer.requests) == 3, "the fetch to begin")

    # It is behind them in the queue, so it would end after most of them if each kept its turn while it waited.
    assert anyone.Login(role=issuer.name, jwt=issuer.token())
    assert sum(call.done() for call in waiting) < len(waiting) / 2
    assert {call.code() for call in waiting} == {grpc.StatusCode.UNAUTHENTICATED}

    # A coordinator that starts while the issuer hangs has the keys too.
    with refused("DEADLINE_EXCEEDED"):
        anyone.Login(role=issuer.name, jwt=issuer.token("second"), timeout=0.3)
    own.kill("coordinator-1", signal.SIGTERM)
    assert json.loads(own.log("coordinator-1").splitlines()[-1])["message"] == "stopped"
    own.up()
    assert log_in(own, issuer)


def test_a_slow_answer_does_not_bring_back_replaced_keys(own, issuer):
    issuer.trust(own)
    issuer.answering.clear()
    issuer.keys["second"] = new_key()
    waiting = own.grpc("").stub.Login.future(pb.LoginRequest(role=issuer.name, jwt=issuer.token("second")), timeout=60)
    wait_until(lambda: len(issuer.requests) == 3, "the fetch to begin")
    static = json.dumps({"keys": [jwk_of(new_key()), jwk_of(new_key()), jwk_of(new_key())]})
    own.grpc().PutIssuer(issuer=pb.Issuer(name=issuer.name, url=issuer.url, static_keys=static))
    issuer.answering.set()
    assert waiting.code() == grpc.StatusCode.UNAUTHENTICATED and status_of(own, issuer).key_count == 3


def test_a_slow_write_does_not_bring_back_a_withdrawn_key(own, issuer):
    issuer.trust(own)
    reply, asked, released = issuer._reply, threading.Event(), threading.Event()

    def delay_the_first_keys(path):
        answer = reply(path)
        if path == "/keys" and not asked.is_set():
            asked.set()
            released.wait(60)
        return answer

    issuer._reply = delay_the_first_keys
    writing = start_write(own, issuer)
    assert asked.wait(60)
    old = issuer.keys.pop("first")
    issuer.keys["second"] = new_key()
    assert log_in(own, issuer, "second")
    released.set()
    assert writing.result().status.key_count == 1
    with refused("UNAUTHENTICATED", "not signed by"):
        log_in(own, issuer, key=old)


def test_writes_that_wait_for_an_issuer_hold_up_no_new_key(own, issuer):
    issuer.answering.clear()
    writes = [start_write(own, issuer) for _ in range(2)]
    wait_until(lambda: len(issuer.requests) == 2, "both fetches to begin")
    own.grpc().CreateKey(key=unique("key"))
    issuer.answering.set()
    assert [write.result().status.fault for write in writes] == ["", ""]


def test_many_issuers_that_hang_do_not_keep_another_from_its_new_key(make_cluster, issuer):
    quick, hanging = make_cluster("--coordinator-arg=--issuer-refresh=1s"), Issuer()
    hanging.server.socket.listen(128)
    try:
        for number in range(64):
            quick.grpc().PutIssuer(issuer=pb.Issuer(name=f"hanging-{number}", url=hanging.url))
        hanging.answering.clear()
        hanging.requests.clear()
        wait_until(lambda: len(hanging.requests) >= 16, "the background fetches to hang")
        issuer.trust(quick)
        issuer.keys["second"] = new_key()
        assert log_in(quick, issuer, "second")
    finally:
        hanging.stop()


def test_a_proxy_from_the_environment_is_used_except_for_loopback(own, issuer):
    proxy = Issuer()
    try:
        own.kill("coordinator-1", signal.SIGTERM)
        own.env.update(http_proxy=proxy.url, HTTPS_PROXY=proxy.url)
        own.up()
        admin = own.grpc(address=own.front("grpc", 1))
        assert admin.PutIssuer(issuer=pb.Issuer(name=issuer.name, url=issuer.url)).status.key_count == 1
        assert not proxy.requests
        # This proxy has no CONNECT, and says so with the status 501.
        remote = pb.Issuer(name="remote", url=f"https://0.0.0.0:{issuer.server.server_port}")
        assert "response 501" in admin.PutIssuer(issuer=remote).status.fault
        admin.DeleteIssuer(name="remote")
    finally:
        proxy.stop()


def test_keys_are_refreshed_in_the_background_and_the_last_good_ones_kept(make_cluster, issuer):
    quick = make_cluster("--coordinator-arg=--issuer-refresh=1s")
    issuer.keys["second"] = new_key()
    issuer.trust(quick)
    old = issuer.keys.pop("first")
    wait_until(lambda: status_of(quick, issuer).key_count == 1, "the withdrawn key to go")
    with refused("UNAUTHENTICATED", "not signed by"):
        log_in(quick, issuer, key=old)

    for reply, words in ((500, b""), "status 500"), ((200, {"keys": []}), "holds no"):
        issuer.replies["/keys"] = reply
        wait_until(lambda: words in status_of(quick, issuer).fault, "the fault")
        assert log_in(quick, issuer, "second")
    wait_until(lambda: quick.metrics()["keymill_issuers_failing"] == 1, "the metric to rise")
    issuer.replies.clear()
    wait_until(lambda: quick.metrics()["keymill_issuers_failing"] == 0, "the metric to fall")


def test_keys_that_were_put_in_the_database_sign_nothing(own, issuer):
    issuer.trust(own)
    planted = new_key()
    text = json.dumps({"keys": [jwk_of(planted, kid="first")]})
    own.psql(f"UPDATE issuers SET fetched_keys = '{text}' WHERE name = '{issuer.name}'")
    with refused("DATA_LOSS", "fails authentication"):
        log_in(own, issuer, key=planted)
    issuer.trust(own)
    assert log_in(own, issuer)
