"""How the Transit front reads a path: mounts of several segments, namespaces, and routes that it does not serve."""

import pytest

from harness import BIN, run, unique
from harness.transit import Transit, b64

NESTED = "team/a/transit"


@pytest.fixture(scope="module")
def mounted(make_module_cluster):
    return make_module_cluster(f"--coordinator-arg=--vault-mount=transit,{NESTED},shop/transit", coordinators=2)


@pytest.fixture(scope="module")
def transit(mounted):
    return Transit(mounted.address("VAULT_ADDR"), mounted.token)


def namespace_of(transit, prefix: str = "", header: str = "") -> str:
    """Where a key lands that is made through this path and header."""
    name = unique()
    transit.with_token(transit.token, X_Vault_Namespace=header).post(f"/{prefix}transit/keys/{name}")
    found = [space for space in ("default", "payments", "root")
             if transit.with_token(transit.token, X_Vault_Namespace=space).call("GET", f"keys/{name}").status == 200]
    return found[0]


def test_a_mount_may_have_several_segments(transit):
    key = transit.new_key()
    assert transit.decrypt(key, transit.post(f"/{NESTED}/encrypt/{key}", plaintext=b64(b"a"))["ciphertext"]) == b"a"
    assert sorted(transit.get("/sys/mounts")) == ["shop/transit/", f"{NESTED}/", "transit/"]
    for path in (NESTED, f"{NESTED}/"):
        assert transit.get(f"/sys/mounts/{path}")["type"] == "transit"
        assert f"already in use at {NESTED}/" in transit.refuses(f"/sys/mounts/{path}", type="transit")
    assert "No secret engine mount" in transit.call("GET", "/sys/mounts/team/a").json["errors"][0]
    assert transit.call("GET", f"/team/a/keys/{key}").status == 404


@pytest.mark.parametrize("mounts, words", [
    ("a//b", "mount"), ("a/", "mount"), ("/a", "mount"), ("a/b c", "mount"), ("sys/a", "keeps for itself"),
    ("auth", "keeps for itself"), ("a/b,a", "'a' and 'a/b' inside it"),
])
def test_a_mount_that_cannot_be_served_is_refused_at_the_start(mounted, short_tmp, mounts, words):
    done = run(BIN / "keymill-coordinator", "--worker-listen", f"ipc://{short_tmp}/w", "--vault-listen", "127.0.0.1:1",
               "--vault-mount", mounts, env={"KEYMILL_DATABASE_URL": mounted.env["KEYMILL_DATABASE_URL"]}, status=1)
    assert words in done.stderr.decode().splitlines()[-1]


def test_a_namespace_is_named_in_the_header_or_in_the_path(mounted, transit):
    api = mounted.grpc()
    api.CreateNamespace(name="payments")
    for prefix, header in [("", "root"), ("", "root/"), ("", "/"), ("root/", ""), ("root/", "root")]:
        assert namespace_of(transit, prefix, header) == "default", (prefix, header)
    for prefix, header in [("payments/", ""), ("payments/", "root"), ("root/payments/", ""), ("", "root/payments/")]:
        assert namespace_of(transit, prefix, header) == "payments", (prefix, header)

    tenant = transit.with_token(mounted.grpc(namespace="payments").CreateToken(policies=["admin"]).secret)
    key = tenant.post(f"/payments/{NESTED}/keys/{unique()}")["name"]
    assert tenant.with_token(tenant.token, X_Vault_Namespace="root").get(f"keys/{key}")["name"] == key
    assert tenant.get("/payments/auth/token/lookup-self")["policies"] == ["admin"]
    assert tenant.call("GET", "/payments/sys/health").status == 200
    tenant.refuses(f"/default/transit/keys/{key}", 403)
    both = transit.with_token(transit.token, X_Vault_Namespace="payments")
    assert "do not nest" in both.refuses("/payments/transit/random")
    assert transit.call("POST", "/payments/more/transit/random").status == 404

    # A mount wins over a namespace of the same name.
    api.CreateNamespace(name="shop")
    assert namespace_of(transit, "shop/") == "default"


def test_a_namespace_that_is_really_named_root_keeps_its_name(mounted):
    """Its users could reach it by that name in release 1.0.0, and must not be sent to other keys now."""
    fronts = [Transit("http://" + mounted.front("vault", n), mounted.token, X_Vault_Namespace="root") for n in (1, 2)]
    outside = mounted.new_key()
    mounted.grpc().CreateNamespace(name="root")
    assert {front.call("GET", f"keys/{outside}").status for front in fronts} == {404}
    mounted.grpc().DeleteNamespace(name="root")
    assert {front.call("GET", f"keys/{outside}").status for front in fronts} == {200}


@pytest.mark.parametrize("method, path, status, words", [
    ("GET", "nowhere", 404, "unsupported path"),
    ("GET", "keys/-x", 404, "unsupported path"),
    ("GET", "/secret/data/app", 404, "unsupported path"),
    ("POST", "/auth/userpass/login/ada", 404, "unsupported path"),
    ("GET", "encrypt/k", 405, "unsupported operation"),
    ("POST", "cmac/k", 400, "does not support CMAC"),
    ("POST", "/sys/wrapping/unwrap", 400, "does not support response wrapping"),
    ("GET", f"/sys/mounts/{NESTED}/tune", 400, "does not support tuning"),
])
def test_an_unsupported_route_says_so_with_any_token_or_none(transit, method, path, status, words):
    for token in (transit.token, "", "not-a-token"):
        reply = transit.with_token(token).call(method, path)
        assert reply.status == status and words in reply.json["errors"][0], reply
