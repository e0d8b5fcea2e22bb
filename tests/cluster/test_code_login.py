"""A web page's login: GetAuthorizationUrl and LoginWithCode. tests/slow has one at a real provider."""

import http.client
import json
import ssl
import urllib.parse
from pathlib import Path

import grpc
import pytest

from harness import unique, wait_until
from harness.issuer import DISCOVERY, Issuer, challenge_of, fields_of, new_key
from harness.pki import Pki
from harness.processes import imitating_system_authorities
from harness.rpc import Client, pb, refused
from harness.tls_node import tls_node
from harness.web_page import WebPage


@pytest.fixture(scope="module")
def own(make_module_cluster):
    """Not the shared cluster, which would keep issuers whose servers are gone."""
    return make_module_cluster()


@pytest.fixture
def issuer(own):
    server = Issuer()
    server.trust(own)
    yield server
    server.stop()


@pytest.fixture
def pki(tmp_path):
    return Pki(tmp_path / "pki", "--ip", "127.0.0.1")


@pytest.fixture
def secure(pki):
    """An HTTPS issuer, which no cluster knows yet."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pki.dir / "coordinator.crt", pki.dir / "coordinator.key")
    server = Issuer(tls)
    yield server
    server.stop()


def page_with_code(cluster, issuer) -> WebPage:
    page = WebPage(cluster.grpc(""), issuer.name)
    page.come_back(issuer.authorize(page.begin()))
    return page


def login_records(cluster, *options: object) -> list[dict]:
    records = cluster.kmsctl_json("audit", "list", *options)["records"]
    return [record for record in records if record["operation"] == "login"]


def live_tokens(cluster, issuer) -> int:
    return len(cluster.grpc().ListTokens(filter=pb.TokenFilter(role=issuer.name)).tokens)


def test_a_page_logs_a_person_in(own, issuer):
    issuer.trust(own, "--claim", "groups=staff", "--audience", "console", "--scope", "email,openid",
                 "--principal-claim", "email")
    issuer.person = {"groups": ["staff"], "email": "alice@example.org"}
    page = WebPage(own.grpc(""), issuer.name, "http://localhost:8200/ui/?a=b&c")
    url = urllib.parse.urlsplit(page.begin())
    assert f"{url.scheme}://{url.netloc}{url.path}" == f"{issuer.url}/auth"
    assert fields_of(url.query) == {
        "tenant": "a", "client_id": "console", "scope": "openid email", "response_type": "code", "state": page.state,
        "nonce": page.fields["nonce"], "redirect_uri": "http://localhost:8200/ui/?a=b&c",
        "code_challenge": challenge_of(page.verifier), "code_challenge_method": "S256"}

    browser = http.client.HTTPConnection(url.netloc, timeout=60)
    browser.request("GET", f"{url.path}?{url.query}")
    page.come_back(browser.getresponse().headers["Location"])
    browser.close()
    token = own.grpc(page.finish().secret).DescribeSelf().token
    assert (token.principal, token.role) == (f"oidc:{issuer.name}:alice@example.org", issuer.name)

    own.grpc("").Login(role=issuer.name, jwt=issuer.token(aud="console", **issuer.person))
    by_code, by_jwt = login_records(own, "--subject", issuer.name)
    assert (by_code["principal"], by_code["outcome"]) == (token.principal, "ok")
    assert by_code["detail"].endswith("sub=alice") and by_jwt["detail"].endswith("sub=alice")


@pytest.mark.parametrize("person, code, words", [
    ({"nonce": "another"}, "PERMISSION_DENIED", "has another nonce"),
    ({"nonce": None}, "PERMISSION_DENIED", "has another nonce"),
    ({"sub": "bob"}, "PERMISSION_DENIED", "the claim 'sub' does not match"),
    ({"aud": "another"}, "UNAUTHENTICATED", "is not for the audience"),
    ({"iss": "https://other.example"}, "UNAUTHENTICATED", "is from another issuer"),
    ({"exp": 1}, "UNAUTHENTICATED", "has expired"),
    ({"key": new_key()}, "UNAUTHENTICATED", "is not signed by any"),
])
def test_the_id_token_is_checked_as_a_jwt_is_and_for_its_nonce(own, issuer, person, code, words):
    issuer.person = person
    with refused(code, words):
        page_with_code(own, issuer).finish()
    assert live_tokens(own, issuer) == 0


def test_a_new_key_is_waited_for_and_the_code_sent_once(own, issuer):
    page = WebPage(own.grpc(""), issuer.name)
    issuer.keys, issuer.person = {"second": new_key()}, {"kid": "second"}
    page.come_back(issuer.authorize(page.begin()))
    assert page.finish().token.role == issuer.name
    assert issuer.requests[-3:] == ["/token", DISCOVERY, "/keys"] and len(issuer.posted) == 1


def test_a_code_works_once_and_only_with_its_verifier_and_address(own, issuer):
    for change in {"code_verifier": "v" * 43}, {"redirect_uri": "https://other.example/ui/"}:
        with refused("PERMISSION_DENIED", "invalid_grant: the code has expired, was used before"):
            page_with_code(own, issuer).finish(**change)
    page = page_with_code(own, issuer)
    assert page.finish(issuer_url="").secret
    with refused("PERMISSION_DENIED", "invalid_grant"):
        page.finish()


def test_the_code_of_another_issuer_is_not_sent(own, issuer):
    with refused("PERMISSION_DENIED", "came back from another issuer"):
        page_with_code(own, issuer).finish(issuer_url=issuer.url + "/other")
    assert not issuer.posted


def test_a_retry_gets_the_same_token_but_only_with_the_verifier(own, issuer):
    page, attempt = page_with_code(own, issuer), unique("attempt").ljust(16, "x")
    first = page.finish(idempotency_id=attempt)
    assert page.finish(idempotency_id=attempt).secret == first.secret
    with refused("INVALID_ARGUMENT", "used for another request"):
        page.finish(idempotency_id=attempt, code_verifier="v" * 43)
    assert len(issuer.posted) == 1 and live_tokens(own, issuer) == 1

    kept = own.psql("TABLE replies")
    assert first.token.accessor.encode().hex() in kept
    for secret in first.secret, page.verifier, page.grant["code"]:
        assert secret.encode().hex() not in kept


def test_refusals_are_audited_and_no_secret_is_written_down(own, issuer):
    page = page_with_code(own, issuer)
    id_token = issuer.token(sub=unique("nobody"), nonce=page.fields["nonce"])
    said = []
    for reply in [(400, {"error": "invalid_scope", "error_description": page.grant["code"]}),
                  (400, {"error": page.verifier}), (200, id_token.encode()), (200, {"id_token": id_token})]:
        issuer.replies["/token"] = reply
        with pytest.raises(grpc.RpcError) as failure:
            page.finish()
        said.append(failure.value.details())

    wait_until(lambda: {said[0], said[-1]} <= {record["detail"] for record in login_records(own)}, "the denials")
    written = json.dumps([said, login_records(own), own.logs()])
    for secret in page.grant["code"], page.verifier, *id_token.split(".")[1:]:
        assert secret[:24] not in written


@pytest.mark.parametrize("status, body, code, words", [
    (401, {"error": "invalid_client"}, "PERMISSION_DENIED", "invalid_client: it does not know the client, or demands"),
    (400, {"error": "invalid_request", "error_description": "client_secret is missing."}, "PERMISSION_DENIED",
     "it demands a client secret; register the role's audience there as a public client"),
    (401, b"", "PERMISSION_DENIED", "as a public client"),
    (503, {"error": "temporarily_unavailable"}, "UNAVAILABLE", "HTTP status 503"),
    (307, b"", "FAILED_PRECONDITION", "HTTP status 307"),
    (200, {"access_token": "a"}, "FAILED_PRECONDITION", "gave no ID token"),
    (200, {"id_token": "\0"}, "FAILED_PRECONDITION", "gave no ID token"),
    (200, {"id_token": "x" * 20_000}, "UNAUTHENTICATED", "over the limit"),
    (200, {"id_token": "x" * 300_000}, "FAILED_PRECONDITION", "cannot use the token endpoint"),
])
def test_a_wrong_answer_of_the_token_endpoint_is_named(own, issuer, status, body, code, words):
    issuer.replies["/token"] = status, body
    with refused(code, words):
        page_with_code(own, issuer).finish()
    assert issuer.requests[-1] == "/token"


def test_each_field_is_checked_before_the_issuer_is_asked(own, issuer):
    page = page_with_code(own, issuer)
    asked = len(issuer.requests)
    addresses = ["", "/ui/", "http://keymill.example/ui/", "https://keymill.example/ui/#", "javascript:void(0)",
                 "https://me@keymill.example/", "https://keymill.example/a b", "https://keymill.example/" + "a" * 2048]
    both = {"redirect_uri": addresses, "nonce": ["n" * 21, "n" * 257, "n" * 42 + "&"]}
    of_begin = {"state": ["", "s" * 257, "s" * 42 + " "], "code_challenge": ["c" * 42, "c" * 43 + "=", "c" * 42 + "~"]}
    of_finish = {"code_verifier": ["v" * 42, "v" * 129, "v" * 42 + "+"], "code": ["", "c" * 4097, "c\n", "é"],
                 "issuer_url": ["u" * 2049]}
    for call, fields in (page.begin, both | of_begin), (page.finish, both | of_finish):
        for name, values in fields.items():
            for value in values:
                with refused("INVALID_ARGUMENT", name):
                    call(**{name: value})
    assert len(issuer.requests) == asked and page.finish().secret


def test_roles_that_are_not_for_people_look_like_missing_ones(own, issuer):
    page, for_pods, for_services = page_with_code(own, issuer), unique("role"), unique("role")
    own.kmsctl("role", "write", for_pods, "--policy", "admin", "--issuer", issuer.name, "--service-account", "a/b")
    own.kmsctl("role", "write", for_services, "--policy", "admin", "--approle")
    for role in "mistyped", for_pods, for_services:
        for call in page.begin, page.finish:
            with refused("NOT_FOUND", f"no role '{role}' has an issuer that people can log in at"):
                call(role=role)
    assert not issuer.posted


def test_an_issuer_with_static_keys_is_never_called(own, issuer):
    page = page_with_code(own, issuer)
    own.grpc().PutIssuer(issuer=pb.Issuer(name=issuer.name, url=issuer.url, static_keys=json.dumps(issuer.jwks())))
    issuer.requests.clear()
    for call in page.begin, page.finish:
        with refused("FAILED_PRECONDITION", "has static keys"):
            call()
    assert not issuer.requests


def test_endpoints_and_failures_are_cached_until_the_issuer_is_written(own, issuer):
    page = WebPage(own.grpc(""), issuer.name)
    issuer.requests.clear()
    issuer.replies[DISCOVERY] = 503, b""
    for _ in range(3):
        with refused("UNAVAILABLE", "did not answer at its discovery document"):
            page.begin()
    assert issuer.requests == [DISCOVERY]

    issuer.replies.clear()
    for path in "/one", "/two":
        issuer.discovery = {"authorization_endpoint": issuer.url + path}
        issuer.trust(own)
        issuer.requests.clear()
        for _ in range(3):
            assert page.begin().startswith(f"{issuer.url}{path}?client_id=")
        assert issuer.requests == [DISCOVERY]


def test_an_https_issuer_is_called_with_its_authority_and_may_name_only_https(own, issuer, pki, secure):
    secure.name = issuer.name
    written = pb.Issuer(name=secure.name, url=secure.url, ca_pem=pki.ca_file.read_text())
    own.grpc().PutIssuer(issuer=written)
    page = page_with_code(own, secure)
    assert page.finish().secret

    issuer.requests.clear()
    concealed = "the coordinator cannot use the discovery document of the role's issuer; its log says why"
    for member, url, said, logged in [
        ("token_endpoint", f"{issuer.url}/token", concealed, "token_endpoint must use https://"),
        ("authorization_endpoint", issuer.url, concealed, "authorization_endpoint must use https://"),
        ("authorization_endpoint", "javascript:void(0)", concealed, "'javascript:void(0)' is not a URL"),
        ("authorization_endpoint", f"{secure.url}/#a", concealed, "or a fragment"),
        ("authorization_endpoint", None, "has no authorization_endpoint", ""),
    ]:
        secure.discovery = {member: url}
        own.grpc().PutIssuer(issuer=written)
        for call in page.begin, page.finish:
            with refused("FAILED_PRECONDITION", said):
                call()
        wait_until(lambda: logged in own.log("coordinator-1"), "the cause in the log")
    assert not issuer.requests and len(secure.posted) == 1


def test_the_systems_authorities_are_read_once_and_again_when_they_change(own, pki, secure, tmp_path, request):
    folder, padding = tmp_path / "certs", "# This makes each reading of the file stand out.\n" * 40_000
    folder.mkdir()
    bundle = folder / "ca-certificates.crt"
    bundle.write_text(padding + pki.ca_file.read_text())
    with tls_node(own, launcher=imitating_system_authorities(folder)) as node:
        client = Client(f"localhost:{node.ports['grpc']}", own.token,
                        credentials=grpc.ssl_channel_credentials(node.pki.ca_file.read_bytes()))
        request.addfinalizer(client.close)

        def bytes_read() -> int:
            return int(Path(f"/proc/{node.coordinator.pid}/io").read_text().split()[1])

        def log_in():
            page = WebPage(client, secure.name)
            page.come_back(secure.authorize(page.begin()))
            return page.finish()

        at_start = bytes_read()
        client.PutIssuer(issuer=pb.Issuer(name=secure.name, url=secure.url))
        client.PutRole(role=pb.Role(name=secure.name, policies=["admin"], issuer=secure.name,
                                    claims=[pb.Claim(name="sub", patterns=["alice"])]))
        assert all(log_in().secret for _ in range(3))
        assert (bytes_read() - at_start) // len(padding) == 1

        for changes in {"url": secure.url.replace("127.0.0.1", "localhost")}, {"ca_pem": node.pki.ca_file.read_text()}:
            with refused("FAILED_PRECONDITION", "certificate"):
                client.PutIssuer(issuer=pb.Issuer(**{"name": "other", "url": secure.url, **changes}))
        bundle.write_text(node.pki.ca_file.read_text())
        with refused("FAILED_PRECONDITION", "cannot use the token endpoint"):
            log_in()
        assert len(secure.posted) == 3


def test_an_issuer_that_is_gone_is_reported_without_its_address(own, issuer):
    page = page_with_code(own, issuer)
    issuer.stop()
    with pytest.raises(grpc.RpcError) as failure:
        page.finish()
    assert failure.value.code() == grpc.StatusCode.UNAVAILABLE
    assert "did not answer at its token endpoint" in failure.value.details()
    assert "127.0.0.1" not in failure.value.details()


@pytest.mark.parametrize("change, words", [
    (lambda admin, name: admin.DeleteIssuer(name=name), "the role's issuer, '{}', was deleted"),
    (lambda admin, name: admin.DeleteRole(name=name), "the role '{}' was deleted during the login"),
    (lambda admin, name: admin.PutRole(role=pb.Role(name=name, policies=["admin"], approle=True)),
     "the role '{}' lost its issuer during the login"),
], ids=["issuer deleted", "role deleted", "role rewritten"])
def test_an_issuer_or_role_that_went_during_the_exchange_gives_no_token(own, issuer, change, words):
    page = page_with_code(own, issuer)
    issuer.answering.clear()
    call = page.client.stub.LoginWithCode.future(pb.LoginWithCodeRequest(**page.grant), timeout=60)
    wait_until(lambda: issuer.posted, "the exchange to begin")
    change(own.grpc(), issuer.name)
    issuer.answering.set()
    assert call.code() == grpc.StatusCode.PERMISSION_DENIED and words.format(issuer.name) in call.details()
    assert live_tokens(own, issuer) == 0


def test_an_issuer_that_hangs_holds_up_nothing_else_and_is_given_up_on(own, issuer, request):
    # The coordinator waits 5 s for the issuer, so all that is slow comes first.
    other = Issuer()
    request.addfinalizer(other.stop)
    other.trust(own)
    page, other_page, admin = page_with_code(own, issuer), page_with_code(own, other), own.grpc()
    issuer.answering.clear()
    with refused("DEADLINE_EXCEEDED"):
        page.finish(timeout=0.3, code="expired")
    grant = pb.LoginWithCodeRequest(**page.grant)
    calls = [page.client.stub.LoginWithCode.future(grant, timeout=60) for _ in range(40)]

    def places_are_full() -> bool:
        """The call that expired keeps its place, unless a busy machine let it expire before it had one."""
        kept = sum(fields_of(form.decode())["code"] == "expired" for form in issuer.posted)
        return len(issuer.posted) == 8 and sum(call.done() for call in calls) == 32 + kept
    wait_until(places_are_full, "the places to fill")
    waiting = [call for call in calls if not call.done()]
    assert {call.code() for call in calls if call.done()} == {grpc.StatusCode.RESOURCE_EXHAUSTED}

    assert other_page.finish().secret
    assert page.begin() and page.client.Login(role=issuer.name, jwt=issuer.token()).secret
    admin.RevokeTokens(filter=pb.TokenFilter(role=issuer.name))
    admin.CreateKey(key=unique())
    assert not any(call.done() for call in waiting)

    assert {call.code() for call in waiting} == {grpc.StatusCode.UNAVAILABLE}
    issuer.answering.set()
    assert page_with_code(own, issuer).finish().secret
