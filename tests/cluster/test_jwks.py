"""Published keys, announced rotations, and tokens that PyJWT verifies against what is published."""

import contextlib
import http.client
import json
import signal
import socket
import threading
import urllib.parse

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from harness import unique, wait_until
from harness.docs import run_example
from harness.history import History
from harness.keys import new_key
from harness.recovery import empty_database
from harness.rpc import refused


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(scope="module")
def site(make_module_cluster):
    waits = ["--promotion-wait=1s", "--min-rotation-period=1s", "--jwks-max-age=7s"]
    return make_module_cluster("--softhsm", *[f"--coordinator-arg={wait}" for wait in waits], coordinators=2)


def endpoint(cluster, coordinator: int = 1) -> tuple[str, int]:
    url = urllib.parse.urlsplit("//" + cluster.front("vault", coordinator))
    return url.hostname, url.port


def fetch(cluster, path: str, method: str = "GET", coordinator: int = 1, source: str = "127.0.0.1", **headers):
    """The status, the headers and the body. A bare name is a key of the default namespace."""
    link = http.client.HTTPConnection(*endpoint(cluster, coordinator), timeout=60, source_address=(source, 0))
    with contextlib.closing(link):
        link.request(method, "/jwks/" + (path if "/" in path else f"default/{path}"),
                     headers={name.replace("_", "-"): value for name, value in headers.items()})
        reply = link.getresponse()
        return reply.status, dict(reply.getheaders()), reply.read()


def served_versions(cluster, name: str, **options) -> list[int]:
    status, _, body = fetch(cluster, name, **options)
    assert status == 200, body
    return [int(key["kid"].removeprefix(f"{name}:v")) for key in json.loads(body)["keys"]]


def published_key(cluster, key_type: str = "ecdsa-p256", *options: object) -> str:
    name = cluster.new_key(key_type, *options)
    cluster.kmsctl("key", "update", name, "--publish")
    return name


def sign(cluster, name: str, *options: object, **more) -> str:
    return cluster.kmsctl("jwt", "sign", name, *options, **more).decode().strip()


def verify(cluster, name: str, token: str, algorithm: str = "ES256", **expected) -> dict:
    keys = jwt.PyJWKClient(f"http://{cluster.front('vault', 1)}/jwks/default/{name}")
    return jwt.decode(token, keys.get_signing_key_from_jwt(token).key, algorithms=[algorithm], **expected)


# ---- Publishing


def test_a_published_set_is_the_one_that_key_public_gives_with_headers_for_caches(cluster):
    name = published_key(cluster)
    status, headers, body = fetch(cluster, name, X_Vault_Token="wrong", X_Vault_Namespace="other")
    assert status == 200 and body == cluster.kmsctl("key", "public", name, "--jwks").strip()
    assert (headers["Content-Type"], headers["Cache-Control"], headers["Access-Control-Allow-Origin"]) == (
        "application/json", "public, max-age=300", "*")
    assert fetch(cluster, name, "HEAD") == (200, headers, b"")
    assert cluster.grpc(token="").GetJwks(key=name).jwks.encode() == body

    tag = headers["ETag"]
    for offered in (tag, f"W/{tag}", f'"other", {tag}', "*"):
        status, kept, body = fetch(cluster, name, If_None_Match=offered)
        assert (status, body, kept["ETag"], kept["Cache-Control"]) == (304, b"", tag, headers["Cache-Control"])
    cluster.kmsctl("key", "rotate", name)
    assert served_versions(cluster, name, If_None_Match=tag) == [1, 2]
    cluster.kmsctl("key", "update", name, "--min-decryption-version", 2)
    assert served_versions(cluster, name) == [2]

    status, headers, _ = fetch(cluster, name, "OPTIONS", Origin="https://example.org")
    assert (status, headers["Access-Control-Allow-Origin"], headers["Access-Control-Allow-Headers"]) == (204, "*", "*")
    status, headers, _ = fetch(cluster, name, "DELETE")
    assert (status, headers["Allow"]) == (405, "GET, HEAD, OPTIONS")


def test_whatever_is_not_served_gets_the_same_404_on_every_coordinator_at_once(site):
    api = site.grpc()
    name = new_key(api, "ed25519", deletion_allowed=True)
    missing = fetch(site, "missing")
    assert missing[0] == 404 and missing[1]["Cache-Control"] == "no-store"
    for path in (name, f"nowhere/{name}", "default/", f"default/{name}/", "/", "default/a%00b", "x" * 200 + "/y"):
        assert fetch(site, path) == missing

    def is_served() -> bool:
        first, second = (fetch(site, name, coordinator=number) for number in (1, 2))
        assert first == second and (first[0] == 200 or first == missing)
        return first[0] == 200

    assert not is_served()
    for method, fields, served in [
            (api.UpdateKey, {"published": True}, True), (api.UpdateKey, {"enabled": False}, False),
            (api.UpdateKey, {"enabled": True}, True), (api.DeleteKey, {}, False), (api.UndeleteKey, {}, True),
            (api.UpdateKey, {"published": False}, False), (api.UpdateKey, {"published": True}, True),
            (api.DeleteKey, {}, False), (api.CreateKey, {"type": "ed25519"}, False)]:
        method(key=name, **fields)
        assert is_served() == served, fields


def test_namespaces_keep_their_sets_apart_and_a_row_of_the_list_publishes_nothing(site):
    name, namespace = site.new_key("ed25519"), unique("space")
    site.psql(f"INSERT INTO published_keys SELECT id FROM keys WHERE name = '{name}'")
    site.kmsctl("namespace", "create", namespace)
    site.kmsctl("key", "create", name, "--type", "ecdsa-p256", "--namespace", namespace)
    site.kmsctl("key", "update", name, "--publish", "--namespace", namespace)
    assert json.loads(fetch(site, f"{namespace}/{name}")[2])["keys"][0]["kty"] == "EC"
    assert fetch(site, name)[0] == 404
    site.kmsctl("key", "update", name, "--no-publish", "--namespace", namespace)
    assert fetch(site, f"{namespace}/{name}")[0] == 404


def test_publishing_needs_both_grants_and_one_public_key_that_signs(cluster, api):
    name = new_key(api, "ed25519")
    updater = cluster.grpc(cluster.new_token(["key.update"]))
    with refused("PERMISSION_DENIED", "key.public"):
        updater.UpdateKey(key=name, published=True)
    publisher = cluster.grpc(cluster.new_token(["key.update", "key.public"]))
    assert publisher.UpdateKey(key=name, published=True).key.published
    assert not updater.UpdateKey(key=name, published=False).key.published
    details = [record.detail for record in api.ListAudit(subject=name, operation="key.update").records]
    assert [detail for detail in details if detail.startswith("published")] == ["published=yes", "published=no"]

    for key_type, fields, words in [("aes256-gcm96", {}, "does not sign"), ("hmac", {}, "does not sign"),
                                    ("ed25519", {"derived": True}, "each context")]:
        with refused("INVALID_ARGUMENT", words):
            api.UpdateKey(key=new_key(api, key_type, **fields), published=True)


def key_with_long_history(api, versions: int) -> str:
    material = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    history, name = History(api, [material] * versions), unique()
    api.ImportKey(key=name, type="rsa-2048", versions=history.versions, shared_wrapping_key=history.shared,
                  migrated=True)
    api.UpdateKey(key=name, published=True)
    return name


def test_a_set_has_the_newest_hundred_versions_and_the_primary_one(cluster, api):
    name = new_key(api, "ed25519")
    api.RotateKey(key=name)
    for _ in range(102):
        api.RotateKey(key=name, announce_seconds=3600, omit_versions=True)
    api.UpdateKey(key=name, published=True)
    assert served_versions(cluster, name) == [2, *range(5, 105)]


def test_a_flood_from_one_host_is_slowed_and_others_are_served(site):
    api = site.grpc()
    name = key_with_long_history(api, 100)
    role = unique("role")
    site.kmsctl("role", "write", role, "--policy", "admin", "--approle")
    secret = site.kmsctl_json("role", "secret", role)
    slowed, stop = threading.Event(), threading.Event()

    def flood():
        with socket.create_connection(endpoint(site), timeout=60) as link, link.makefile("rb") as replies:
            while not stop.is_set():
                link.sendall(f"HEAD /jwks/default/{name} HTTP/1.1\r\nHost: x\r\n\r\n".encode() * 100)
                for _ in range(100):
                    if b" 429 " in b"".join(iter(replies.readline, b"\r\n")):
                        slowed.set()

    thread = threading.Thread(target=flood, daemon=True)
    thread.start()
    try:
        wait_until(slowed.is_set, "a refusal of the flood")
        assert len(served_versions(site, name, source="127.0.0.2")) == 100
        token = site.grpc(token="").Login(role_id=secret["role_id"], secret_id=secret["secret_id"]).secret
        assert site.grpc(token).Sign(key=name, input=b"x").key_version == 100
    finally:
        stop.set()
        thread.join(60)


def test_sets_and_refusals_need_no_database(make_cluster):
    site = make_cluster()
    name, disabled, never_fetched = (published_key(site) for _ in range(3))
    site.kmsctl("key", "disable", disabled)
    before, missing = fetch(site, name), fetch(site, disabled)
    site.kill("postgres", signal.SIGINT)

    assert before[0] == 200 and fetch(site, name) == before
    for path in (disabled, *(unique() for _ in range(20)), f"nowhere/{name}"):
        assert fetch(site, path) == missing
    status, headers, body = fetch(site, never_fetched)
    assert (status, headers["Cache-Control"]) == (503, "no-store") and b"database" not in body


def test_a_restored_key_is_still_published(site, tmp_path):
    name, root = published_key(site), ["--root-key", site.dir / "root.key"]
    site.kmsctl("backup", "--out", tmp_path / "backup", *root)
    before = fetch(site, name)
    site.psql(f"DELETE FROM key_versions WHERE key_id = (SELECT id FROM keys WHERE name = '{name}');"
              f"DELETE FROM keys WHERE name = '{name}'")
    published_key(site)
    assert fetch(site, name)[0] == 404
    site.kmsctl("restore", "--in", tmp_path / "backup", *root)
    wait_until(lambda: fetch(site, name) == before, "the restored set")

    url = empty_database(site)
    site.kmsctl("restore", "--in", tmp_path / "backup", *root, KEYMILL_DATABASE_URL=url)
    listed = site.run("psql", "-XAt", url, "-c", "SELECT name FROM keys JOIN published_keys ON id = key_id")
    assert name in listed.stdout.decode().split()


# ---- Announced rotations


def test_an_announced_version_is_served_before_it_signs(cluster, api):
    name = published_key(cluster)
    said = cluster.run("kmsctl", "key", "rotate", name, "--announce", "1h").stderr.decode()
    key = api.DescribeKey(key=name).key
    assert "Version 2" in said and (key.primary_version, key.latest_version) == (1, 2)
    assert key.promote_time - key.versions[1].create_time == 3601
    assert b"2, primary at 20" in cluster.kmsctl("key", "describe", name)
    assert served_versions(cluster, name) == [1, 2]
    old = sign(cluster, name, "--subject", "a")
    assert jwt.get_unverified_header(old)["kid"] == f"{name}:v1"

    cluster.kmsctl("key", "rotate", name, "--announce", "1s")
    wait_until(lambda: api.DescribeKey(key=name).key.primary_version == 3, "the promotion")
    assert api.DescribeKey(key=name).key.promote_time == 0
    assert b"announced" not in cluster.kmsctl("key", "describe", name)
    new = sign(cluster, name, "--subject", "b")
    assert jwt.get_unverified_header(new)["kid"] == f"{name}:v3"
    assert [verify(cluster, name, token)["sub"] for token in (old, new)] == ["a", "b"]


def test_an_announcement_can_be_cut_short_and_has_a_limit(cluster, api):
    name = published_key(cluster)
    assert api.RotateKey(key=name, announce_seconds=3600).key.promote_time > 0
    key = api.UpdateKey(key=name, min_encryption_version=2).key
    assert (key.primary_version, key.promote_time) == (2, 0)
    api.RotateKey(key=name, announce_seconds=3600)
    assert b"--announce" in cluster.run("kmsctl", "key", "rotate", name).stderr
    key = api.DescribeKey(key=name).key
    assert (key.primary_version, key.promote_time) == (4, 0)
    with refused("INVALID_ARGUMENT", "365 days"):
        api.RotateKey(key=name, announce_seconds=2**63)


def test_a_long_announcement_does_not_hide_that_the_primary_runs_out_of_nonces(cluster, api):
    name = new_key(api, "aes256-gcm96")
    api.RotateKey(key=name)
    key = api.RotateKey(key=name, announce_seconds=30 * 86400).key
    wear = f"UPDATE key_versions SET encryptions = {2 ** 31} WHERE key_id = '{key.id}' AND number = "

    def warned() -> bool:
        return f"{name} has passed half of its nonce limit" in json.dumps(cluster.status())

    cluster.psql(wear + "1")
    assert not warned()
    cluster.psql(wear + "2")
    try:
        assert warned()
    finally:
        api.RotateKey(key=name)
    assert not warned()


def test_an_automatic_rotation_is_announced_for_longer_than_the_set_is_cached(site):
    api, name = site.grpc(), published_key(site)
    api.UpdateKey(key=name, rotation_period_seconds=1)
    wait_until(lambda: api.DescribeKey(key=name).key.latest_version == 2, "the rotation")
    key = api.DescribeKey(key=name).key
    assert key.primary_version == 1 and key.promote_time - key.versions[1].create_time == 300 + 2 * 7
    assert fetch(site, name)[1]["Cache-Control"] == "public, max-age=7"
    wait_until(lambda: served_versions(site, name) == [1, 2], "the announced version")


# ---- Tokens

IN_HSMS = [("ecdsa-p256", ["ES256"]), ("ecdsa-p384", ["ES384"]), ("ecdsa-p521", ["ES512"]),
           ("rsa-2048", ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"])]


@pytest.mark.parametrize("backend, key_type, algorithms", [
    ("software", "ed25519", ["EdDSA"]), *[(backend, *kind) for backend in ("software", "pkcs11") for kind in IN_HSMS]])
def test_pyjwt_verifies_every_algorithm_by_the_url(site, backend, key_type, algorithms):
    name = published_key(site, key_type, "--backend", backend)
    for algorithm in algorithms:
        chosen = [] if algorithm == algorithms[0] else ["--algorithm", algorithm]
        token = sign(site, name, "--issuer", "me", "--subject", "alice", "--audience", "api", *chosen)
        assert jwt.get_unverified_header(token) == {"alg": algorithm, "kid": f"{name}:v1", "typ": "JWT"}
        claims = verify(site, name, token, algorithm, issuer="me", audience="api")
        assert claims["sub"] == "alice" and claims["exp"] - claims["iat"] == 3600 and len(claims["jti"]) == 32


def test_a_token_names_the_version_that_signed_it_while_the_key_rotates(cluster, api):
    name, stop = published_key(cluster), threading.Event()

    def rotate():
        for _ in range(90):
            if not stop.is_set():
                api.RotateKey(key=name, omit_versions=True)

    thread = threading.Thread(target=rotate)
    thread.start()
    try:
        tokens = [sign(cluster, name, "--subject", "a") for _ in range(6)]
    finally:
        stop.set()
        thread.join()
    assert [verify(cluster, name, token)["sub"] for token in tokens] == ["a"] * 6


def test_claims_come_from_a_file_as_it_was_saved_and_options_replace_them(cluster, tmp_path):
    name = published_key(cluster)
    given = {"sub": "Zoë \"\n", "exp": 2**40, "iat": 5, "jti": "j", "big": 2**70 + 1,
             "deep": {"a": [1.5, None, True, {}]}}
    text = json.dumps(given, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / "claims").write_bytes(text.encode(encoding))
        assert verify(cluster, name, sign(cluster, name, "--in", tmp_path / "claims")) == given

    made = cluster.kmsctl_json("jwt", "sign", name, "--in", "-", "--subject", "bob", "--audience", "a,b", "--audience",
                               "c", "--claim", "scope=x=y", "--ttl", "15m", "--type", "at+jwt", stdin='{"sub": "a"}')
    assert (made["algorithm"], made["key_id"], made["key_version"]) == ("ES256", f"{name}:v1", 1)
    assert jwt.get_unverified_header(made["token"])["typ"] == "at+jwt"
    claims = verify(cluster, name, made["token"], audience="c")
    assert (claims["sub"], claims["aud"], claims["scope"]) == ("bob", ["a,b", "c"], "x=y")
    assert claims["exp"] - claims["iat"] == 900
    assert "exp" not in verify(cluster, name, sign(cluster, name, "--subject", "a", "--ttl", 0))


def test_a_token_that_could_be_misread_is_refused_with_the_cause(cluster):
    name = cluster.new_key("ecdsa-p256")
    for claims, words in [("[]", "one JSON object"), ("", "claims"), ('{"a":', "claims"), ('{"a":1,"a":2}', "twice"),
                          ('{"exp":"soon"}', "a number"), ('{"sub":1}', "a string"), ('{"aud":[1]}', "list"),
                          (b'{"a":"\xe9"}', "UTF-8"), (json.dumps(dict.fromkeys(map(str, range(1001)))), "1000")]:
        assert words in cluster.kmsctl_fails("jwt", "sign", name, "--in", "-", stdin=claims)
    assert "--in -" in cluster.kmsctl_fails("jwt", "sign", name, stdin='{"sub": "a"}', status=2)
    assert "--ttl" in cluster.kmsctl_fails("jwt", "sign", name, "--claim", "exp=1", status=2)
    for algorithm in ("ES384", "RS256", "none"):
        message = cluster.kmsctl_fails("jwt", "sign", name, "--subject", "a", "--algorithm", algorithm)
        assert "only with ES256" in message
    assert "no public key" in cluster.kmsctl_fails("jwt", "sign", cluster.new_key(), "--subject", "a")


def test_the_manuals_example_runs(site, tmp_path):
    assert run_example("signing.md", "Sign and verify a token", tmp_path, {**site.env, "no_proxy": "*"}) == "alice\n"
