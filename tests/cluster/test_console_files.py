"""How the HTTP port serves the console's files, through real curl."""

import gzip

import pytest

from harness import BIN, run
from harness.curl import curl

DIST = BIN.parent / "client" / "console" / "dist"
TYPES = {"index.html": "text/html; charset=utf-8", "icon.svg": "image/svg+xml",
         "console.js": "text/javascript; charset=utf-8", "charts.js": "text/javascript; charset=utf-8",
         "console.css": "text/css; charset=utf-8"}
SECURITY = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
                               "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                               "require-trusted-types-for 'script'; trusted-types 'none'",
    "x-frame-options": "DENY", "x-content-type-options": "nosniff", "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin", "cross-origin-resource-policy": "same-origin"}


@pytest.fixture
def get(cluster):
    """Every response must have the security headers."""
    def fetch(path: str, *options: str, **headers: str):
        response = curl(cluster.env["VAULT_ADDR"] + path, *options, **headers)
        assert SECURITY.items() <= response.headers.items()
        return response
    return fetch


def test_every_file_of_the_bundle_is_served_plain_and_gzipped(get):
    assert {path.name for path in DIST.iterdir()} == set(TYPES)
    for name, content_type in TYPES.items():
        plain, packed = get(f"/ui/{name}"), get(f"/ui/{name}", Accept_Encoding="gzip, deflate, br")
        assert plain.body == gzip.decompress(packed.body) == (DIST / name).read_bytes()
        assert packed.body[3:8] == bytes(5), "a name or a time in the gzip header would differ between builds"
        assert packed.headers["content-encoding"] == "gzip" and "content-encoding" not in plain.headers
        assert plain.headers["etag"] != packed.headers["etag"]
        for response in plain, packed:
            assert {"content-type": content_type, "cache-control": "no-cache", "vary": "Accept-Encoding"}.items() <= (
                response.headers.items())


@pytest.mark.parametrize("accepted, is_gzipped", [
    ("GZIP", True), ("br, gzip;q=0.5", True), ("*", True), ("br", False), ("gzip;q=0", False),
    ("*, gzip; q=0.000", False), ("*;q=0", False), ("gzipped", False)])
def test_gzip_only_goes_to_a_client_that_allows_it(get, accepted, is_gzipped):
    assert ("content-encoding" in get("/ui/", Accept_Encoding=accepted).headers) == is_gzipped


def test_a_file_that_the_browser_has_is_not_sent_again(get):
    first = get("/ui/console.js")
    tag = first.headers["etag"]
    again = get("/ui/console.js", If_None_Match=f'"other", W/{tag}')
    assert (again.status, again.body, again.headers["etag"]) == (304, b"", tag)
    assert get("/ui/charts.js", If_None_Match=tag).status == 200
    assert get("/ui/console.js", "--head") == first._replace(body=b"")


def test_paths(get):
    assert get("/ui/?code=1&state=2").body == (DIST / "index.html").read_bytes()
    for path in ("/", "/ui"):
        assert (get(path).status, get(path).headers["location"]) == (302, "ui/")
    for path in ("/ui/keys", "/ui/../ui/", "/ui/index.html/", "/ui/index.html%00"):
        assert get(path).status == 404
    refused = get("/ui/", "-X", "POST")
    assert (refused.status, refused.headers["allow"]) == (405, "GET, HEAD")


def test_dev_up_says_where_it_is_and_not_if_it_is_off(make_cluster):
    own = make_cluster(workers=0)
    address, up = own.env["VAULT_ADDR"], ("dev", "up", "--dir", own.dir)
    said = own.run(BIN / "kmsctl", *up).stderr.decode()
    assert f"{address}/ui/ " in said and str(own.dir / "admin.token") in said and own.token not in said
    assert own.kmsctl_json(*up) == {"env_file": str(own.dir / "env"), "token_file": str(own.dir / "admin.token"),
                                    "console_url": f"{address}/ui/"}

    own.kill("coordinator-1")
    assert own.kmsctl_json(*up, "--coordinator-arg=--no-console")["console_url"] is None
    for path in ("/ui", "/ui/", "/ui/console.js"):
        response = curl(address + path)
        assert response.status == 404 and b"--console" in response.body
    assert "errors" in curl(address + "/").json


def test_it_needs_the_http_port(short_tmp):
    env = {"KEYMILL_DATABASE_URL": f"postgresql:///none?host={short_tmp}", "KEYMILL_CONSOLE": "true"}
    done = run(BIN / "keymill-coordinator", "--worker-listen", f"ipc://{short_tmp}/w", env=env, status=1)
    assert b"--console needs the HTTP port; add --vault-listen" in done.stderr
