"""People log in with kmsctl and from a web page at a real OpenID Connect provider, npm's oidc-provider."""

import html
import json
import os
import re
import tempfile
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from harness import REPO, Process, free_port, run, unique
from harness.person import Person
from harness.rpc import pb, refused
from harness.web_page import WebPage

# This release runs on Node.js 18 and later. The date fixes the versions of its dependencies.
VERSION, DEPENDENCIES_BEFORE = "8.8.1", "2025-03-08"
SECRET = "a secret: 100% +odd&"
FIXED_URL = f"http://localhost:{free_port()}/oidc/callback"
PAGE_URL = "https://keymill.example/ui/"


def installed_module() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("KEYMILL_TOOLS_DIR") or cache / "keymill") / f"oidc-provider-{VERSION}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
            run("npm", "install", "--prefix", f"{draft}/new", "--ignore-scripts", "--no-audit", "--no-fund",
                "--before", DEPENDENCIES_BEFORE, f"oidc-provider@{VERSION}", env=os.environ, timeout=300)
            Path(draft, "new").rename(folder)
    return folder / "node_modules" / "oidc-provider" / "lib" / "index.js"


@pytest.fixture(scope="module")
def cluster(make_module_cluster):
    return make_module_cluster()


@pytest.fixture(scope="module")
def issuer(cluster, tmp_path_factory):
    grants = ["authorization_code", "urn:ietf:params:oauth:grant-type:device_code"]
    configuration = {
        "clients": [
            {"client_id": "public", "application_type": "native", "token_endpoint_auth_method": "none",
             "redirect_uris": ["http://127.0.0.1/callback"], "grant_types": grants},
            {"client_id": "private", "client_secret": SECRET, "redirect_uris": [FIXED_URL, PAGE_URL],
             "grant_types": grants},
            {"client_id": "page", "token_endpoint_auth_method": "none", "redirect_uris": [PAGE_URL]},
        ],
        "claims": {"email": ["email"], "groups": ["groups"]},
        "conformIdTokenClaims": False,
        "features": {"deviceFlow": {"enabled": True}},
    }
    port, name = free_port(), unique("issuer")
    provider = Process("node", REPO / "tests/slow/oidc_provider.cjs", installed_module(), port,
                       json.dumps(configuration), log=tmp_path_factory.mktemp("provider") / "log")
    try:
        provider.wait_ready(lambda: "listening" in provider.log())
        cluster.kmsctl("issuer", "write", name, "--url", f"http://127.0.0.1:{port}")
        yield name
    finally:
        provider.stop()


@pytest.fixture
def person(cluster, tmp_path, spawn):
    return Person(cluster, tmp_path, spawn)


def new_role(cluster, issuer: str, client: str) -> str:
    role = unique("role")
    cluster.kmsctl("role", "write", role, "--policy", "admin", "--issuer", issuer, "--audience", client,
                   "--scope", "email,groups", "--claim", "groups=team-ada", "--principal-claim", "email")
    return role


class StopAtPage(urllib.request.HTTPRedirectHandler):
    """Nothing serves the page, so the redirect to it ends as an HTTPError."""

    def redirect_request(self, request, body, status, message, headers, url):
        if url.startswith(PAGE_URL):
            return None
        return super().redirect_request(request, body, status, message, headers, url)


def browse(url: str, name: str) -> str:
    """Submits the provider's forms as this person, and returns the last page."""
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(),
                                          StopAtPage())
    form = None
    for _ in range(8):
        with browser.open(url, form, timeout=60) as response:
            page, url = response.read().decode(), response.url
        action = re.search(r'<form[^>]* action="([^"]*)"', page)
        if not action:
            return page
        url = urllib.parse.urljoin(url, html.unescape(action[1]))
        fields = dict(re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page))
        form = urllib.parse.urlencode({**fields, "login": name, "password": "any"}).encode()
    raise AssertionError(f"the forms do not end:\n{page}")


@pytest.mark.parametrize("client, options", [("public", []), ("public", ["--device"]),
                                             ("private", ["--redirect-url", FIXED_URL]), ("private", ["--device"])],
                         ids=["browser", "device", "browser-secret", "device-secret"])
def test_a_person_logs_in_works_and_logs_out(cluster, issuer, person, client, options):
    role, key = new_role(cluster, issuer, client), unique()
    secret = {"KEYMILL_CLIENT_SECRET": SECRET} if client == "private" else {}
    login, url = person.begin_login("--role", role, *options, **secret)
    browse(url, "ada")
    assert login.wait(60) == 0 and re.search("Logged in as .*ada@example.org", login.log())

    person.kmsctl("key", "create", key)
    [record] = [line for line in cluster.kmsctl("audit", "list").decode().splitlines() if key in line]
    assert "ada@example.org" in record
    assert len(cluster.grpc().ListTokens(filter=pb.TokenFilter(role=role)).tokens) == 1
    assert person.kmsctl("logout") == "Logged out.\n"
    assert not cluster.grpc().ListTokens(filter=pb.TokenFilter(role=role)).tokens


def test_a_person_of_another_group_is_refused(cluster, issuer, person):
    login, url = person.begin_login("--role", new_role(cluster, issuer, "public"))
    browse(url, "bob")
    assert login.wait(60) == 1 and "groups" in login.log().splitlines()[-1]
    assert not list(person.folder.iterdir())


def test_a_missing_client_secret_is_named(cluster, issuer, person):
    message = person.kmsctl("login", new_role(cluster, issuer, "private"), "--device", status=1)
    assert "invalid_client" in message and "--client-secret-file" in message


def page_with_code(cluster, role: str) -> WebPage:
    page = WebPage(cluster.grpc(""), role, PAGE_URL)
    with pytest.raises(urllib.error.HTTPError) as redirect:
        browse(page.begin(), "ada")
    page.come_back(redirect.value.headers["Location"])
    return page


def test_a_web_page_logs_a_person_in(cluster, issuer):
    page = page_with_code(cluster, new_role(cluster, issuer, "page"))
    with refused("PERMISSION_DENIED", "invalid_grant"):
        page.finish(code_verifier="v" * 43)
    assert cluster.grpc(page.finish().secret).DescribeSelf().token.principal == f"oidc:{issuer}:ada@example.org"
    with refused("PERMISSION_DENIED", "invalid_grant"):
        page.finish()


def test_a_web_page_is_told_that_its_client_must_be_public(cluster, issuer):
    with refused("PERMISSION_DENIED", "as a public client, which has no client secret"):
        page_with_code(cluster, new_role(cluster, issuer, "private")).finish()
