"""Logins to a real Vault, and to the same roles in Keymill, with an issuer, a cluster and an authority that answer."""

import contextlib
import ssl
import time
import urllib.parse
import urllib.request

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from harness import free_port, unique, wait_until
from harness.issuer import DISCOVERY, Issuer
from harness.keys import public_pem
from harness.migration import Migration, add_roles, admits, assert_left_out, keymill_of
from harness.person import Person
from harness.pki import Pki
from harness.tls_node import tls_node
from harness.transit import Transit
from harness.vault import dev_vault

JWT_ROLE = {"role_type": "jwt", "user_claim": "sub", "bound_audiences": ["keymill"], "bound_subject": "alice"}


@pytest.fixture(scope="module")
def cluster(make_module_cluster):
    """Not the shared one, which would keep issuers whose servers are gone."""
    return make_module_cluster()


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    return Pki(tmp_path_factory.mktemp("pki") / "pki", "--ip", "127.0.0.1")


@pytest.fixture
def move(cluster, tmp_path):
    with dev_vault(tmp_path) as vault:
        migration = Migration(cluster, vault, tmp_path)
        migration.add_keys("a")
        migration.add_policy("app", {"transit/encrypt/*": "update"})
        yield migration


@pytest.fixture
def make_issuer(pki):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pki.dir / "coordinator.crt", pki.dir / "coordinator.key")
    with contextlib.ExitStack() as stack:
        def make() -> Issuer:
            issuer = Issuer(tls)
            stack.callback(issuer.stop)
            return issuer
        yield make


def test_issuers_by_discovery_and_by_jwks_url(move, make_issuer, pki):
    plain, slashed, silent, split = (make_issuer() for _ in range(4))
    slashed.url += "/"
    silent.replies[DISCOVERY] = 404, b""
    split.replies["/some-keys"] = 200, split.jwks()
    authority = pki.ca_file.read_text()

    def by_jwks(issuer, path="/keys"):
        return {"jwks_url": issuer.url.rstrip("/") + path, "jwks_ca_pem": authority, "bound_issuer": issuer.url}

    working = {"found": (plain, {"oidc_discovery_url": plain.url, "oidc_discovery_ca_pem": authority}),
               "listed": (plain, by_jwks(plain)), "slashed": (slashed, by_jwks(slashed))}
    weak = {"jwt_validation_pubkeys": [public_pem(rsa.generate_private_key(65537, 1024))], "bound_issuer": "weak"}
    left_out = {"silent": (by_jwks(silent), "names its jwks_url"), "weak": (weak, "static keys"),
                "split": (by_jwks(split, "/some-keys"), "names its jwks_url")}
    configs = ({role: config for role, (_, config) in working.items()} |
               {role: config for role, (config, _) in left_out.items()})
    mounts = {role: add_roles(move, "jwt", {role: {}}, config, **JWT_ROLE) for role, config in configs.items()}
    notes = move.run()

    for role, (_, words) in left_out.items():
        assert_left_out(move, notes, mounts[role], {role: words})
    for role, (issuer, _) in working.items():
        tokens = [issuer.token(iat=int(time.time()), **changes)
                  for changes in ({}, {"sub": "bob"}, {"aud": "other"}, {"key": split.keys["first"]})]
        for server in move.vault, keymill_of(move):
            assert [admits(server, mounts[role], role, token) for token in tokens] == [True, False, False, False], role


def test_an_oidc_role_admits_people_with_a_browser_and_no_machine(move, make_issuer, pki, tmp_path, spawn):
    issuer, back = make_issuer(), "http://localhost:8250/oidc/callback"
    issuer.keys = {"first": rsa.generate_private_key(65537, 2048)}
    issuer.replies[DISCOVERY] = 200, {"issuer": issuer.url, "jwks_uri": f"{issuer.url}/keys",
                                      "authorization_endpoint": f"{issuer.url}/auth",
                                      "token_endpoint": f"{issuer.url}/token"}
    config = {"oidc_discovery_url": issuer.url, "oidc_discovery_ca_pem": pki.ca_file.read_text(),
              "oidc_client_id": "vault", "oidc_client_secret": "secret"}
    mount = add_roles(move, "oidc", {"staff": {}}, config, user_claim="email", allowed_redirect_uris=[back],
                      oidc_scopes=["email"], bound_claims={"staff": True})
    notes = move.run()[f"role {mount}/staff"]

    def id_token(**claims):
        return issuer.token(algorithm="RS256", aud="vault", email="ada@example.org", iat=int(time.time()), **claims)

    def answer(url, staff):
        """Plays the provider's part, and returns the query with which the browser comes back."""
        asked = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(url).query))
        assert (asked["client_id"], asked["scope"]) == ("vault", "openid email")
        issuer.replies["/token"] = 200, {"access_token": "a", "token_type": "Bearer",
                                         "id_token": id_token(nonce=asked["nonce"], staff=staff)}
        return asked["redirect_uri"], urllib.parse.urlencode({"state": asked["state"], "code": "c"})

    person = Person(move.cluster, tmp_path, spawn)
    for staff in False, True:
        _, query = answer(move.vault.post(f"/auth/{mount}/oidc/auth_url", role="staff", redirect_uri=back)["auth_url"],
                          staff)
        assert (move.vault.call("GET", f"/auth/{mount}/oidc/callback?{query}").status == 200) == staff
        login, url = person.begin_login("--role", "staff", "--namespace", move.namespace)
        redirect, query = answer(url, staff)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{redirect}?{query}", timeout=60):
            assert (login.wait(60) == 0) == staff, login.log()
    for server in move.vault, keymill_of(move):
        assert not admits(server, mount, "staff", id_token(staff=True))
    assert "wider than in Vault: an ID token" in notes and "'staff' matches true both" in notes


def test_kubernetes_roles_admit_the_same_accounts_but_for_deleted_ones(move, kube):
    for account in "web-1", "web-2", "db":
        kube.kubectl("create", "serviceaccount", account)
    config = {"kubernetes_host": kube.url, "kubernetes_ca_cert": kube.ca_file.read_text(),
              "token_reviewer_jwt": kube.token, "disable_local_ca_jwt": True}
    mount = add_roles(move, "kubernetes", {"web": {}}, config, bound_service_account_names=["web-*"],
                      bound_service_account_namespaces=["default"], audience="vault")
    issuer, keys = unique("cluster"), move.folder / "jwks.json"
    keys.write_text(kube.kubectl("get", "--raw", "/openid/v1/jwks"))
    move.cluster.kmsctl("issuer", "write", issuer, "--url", kube.url, "--keys-file", keys)
    notes = move.run(f"--issuer={mount}={issuer}")

    tokens = [kube.kubectl("create", "token", account, f"--audience={audience}").strip()
              for account, audience in (("web-1", "vault"), ("web-1", "other"), ("db", "vault"), ("web-2", "vault"))]
    kube.kubectl("delete", "serviceaccount", "web-2")
    wait_until(lambda: not admits(move.vault, mount, "web", tokens[3]), "the cluster to refuse the deleted account")
    assert [admits(move.vault, mount, "web", token) for token in tokens] == [True, False, False, False]
    assert [admits(keymill_of(move), mount, "web", token) for token in tokens] == [True, False, False, True]
    assert "wider than in Vault: Keymill does not ask the cluster" in notes[f"role {mount}/web"]


def test_certificate_roles_admit_the_same_clients_or_fewer(cluster, tmp_path):
    port = free_port()
    with tls_node(cluster) as node:
        pki, listener = node.pki, tmp_path / "listener.hcl"
        listener.write_text(f'listener "tcp" {{\n address = "127.0.0.1:{port}"\n'
                            f' tls_cert_file = "{pki.dir}/coordinator.crt"\n'
                            f' tls_key_file = "{pki.dir}/coordinator.key"\n}}\n')
        clients = {"shop": ("--dns", "shop.example.org"), "bank": ("--dns", "bank.example.com"),
                   "job": ("--spiffe", "spiffe://a/job"), "lookalike": ("--spiffe", "spiffe://b/shop.example.org")}
        for name, options in clients.items():
            pki.issue("client", name, *options)

        def admitted(address, mount, role, **headers):
            def admits_client(name):
                tls = ssl.create_default_context(cafile=pki.ca_file)
                tls.load_cert_chain(pki.dir / f"{name}.crt", pki.dir / f"{name}.key")
                reply = Transit(address, tls=tls, **headers).call("POST", f"/auth/{mount}/login", {"name": role})
                return reply.status == 200
            return {name for name in clients if admits_client(name)}

        with dev_vault(tmp_path, f"-config={listener}") as vault:
            move = Migration(cluster, vault, tmp_path)
            move.add_keys("a")
            move.add_policy("app", {"transit/encrypt/*": "update"})
            roles = {"any": {}, "dns": {"allowed_dns_sans": "*.example.org"},
                     "uri": {"allowed_uri_sans": "spiffe://a/*"}, "names": {"allowed_names": "*.example.com,job"}}
            mount = add_roles(move, "cert", roles, certificate=(pki.dir / "client-ca.crt").read_text())
            move.run("--client-ca", pki.dir / "client-ca.crt")

            expected = {"any": set(clients), "dns": {"shop"}, "uri": {"job"}, "names": {"bank"}}
            for role, names in expected.items():
                assert admitted(node.vault_url, mount, role, X_Vault_Namespace=move.namespace) == names
                assert admitted(f"https://127.0.0.1:{port}", mount, role) >= names
