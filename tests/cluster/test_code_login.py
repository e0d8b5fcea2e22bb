"""A web page's login: GetAuthorizationUrl and LoginWithCode. tests/slow has one at a real provider."""

import http.client
import urllib.parse

import pytest

from harness.issuer import Issuer, challenge_of, fields_of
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
