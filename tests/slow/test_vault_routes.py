"""Every route beside a real Vault's, on requests that leave fields out. Keymill gives no less, except as documented."""

import json
import os
import re
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from harness import REPO, free_port
from harness.certificates import Authority
from harness.comparison import Row, compare, served_routes
from harness.issuer import Issuer
from harness.keys import pkcs8, public_pem, wrap_for_import
from harness.pki import Pki
from harness.transit import Transit, b64, unb64
from harness.vault import dev_vault

# A pattern for what `compare` reports, and the words with which docs/vault.md lists that difference.
KNOWN = {
    r"encrypt/aes batch, .*: refuses: .*associated data beside": "`associated_data` beside `batch_input`",
    r"refuses.*: a prehashed input must be .*, not 0$": "`prehashed` with an input that is not a digest's size",
    r"config, (min_..cryption_version=None|all null): (has data.min_|lacks data.keys.1$)":
        "`null` for `min_decryption_version` or `min_encryption_version`",
    r"keys/.*: lacks data.(backup|restore)_info$": "`backup_info` and `restore_info`",
    r"keys/ed-derived\?context=\w+, in full: refuses": "Reading a derived Ed25519 key with `?context=`",
    r"export/public-key/ecdsa.*: has data.keys.\d '(.*)\\n', not '\1'$": "`export/public-key` of an ECDSA key",
    r"sys/mounts, in full: lacks (data.)?(?!transit)[\w-]+/$": "Lists only the paths in `--vault-mount`",
    r"create-orphan, .*: has auth.lease_duration 3[56]\d\d, not 2764800$": "An orphan's lifetime",
    r"lookup-self, in full: lacks data.(last_renewal|last_renewal_time|period)$":
        "`last_renewal`, `last_renewal_time` and `period`",
    r"lookup-self, in full: has data.explicit_max_ttl 3600, not 0$": "`explicit_max_ttl` of a login's token",
    r"jwt/login, .*: refuses: missing role": "A JWT without `role`",
    r"(cert|kubernetes)/login, .*: lacks auth.metadata.(\w+_key_id|common_name|serial_number|service_account_\w+)$":
        "A login's `metadata`",
}

TEXT, CONTEXT = b64(b"thirty-two bytes, like a digest."), {"context": b64(b"tenant")}
BOUND = {"associated_data": b64(b"row 7")}
MOVABLE = {"exportable": True, "allow_plaintext_backup": True}
# Both servers hold these keys, with the same two versions.
KEYS = {"aes": {}, "derived": {"type": "chacha20-poly1305", "derived": True},
        "convergent": {"derived": True, "convergent_encryption": True}, "rsa": {"type": "rsa-2048"},
        "ecdsa": {"type": "ecdsa-p256"}, "ed": {"type": "ed25519"}, "ed-derived": {"type": "ed25519", "derived": True},
        "p384": {"type": "ecdsa-p384"}, "mac": {"type": "hmac", "key_size": 32}}
LEASE = ("client_token", "accessor", "entity_id", "policies", "token_policies")
TOKEN = ("id", "accessor", "policies", "issue_time", "expire_time", "display_name", "entity_id", "path")


def context_for(key):
    return CONTEXT if KEYS[key].get("derived") else {}


def with_batch(path, fields, item, **options):
    """`fields` are for the whole request, and `item` for each item."""
    yield Row("POST", path, {**fields, **item}, **options)
    yield Row("POST", path, fields, item={**item, "reference": "r"}, **options)


def encryption_rows(vault):
    for key in ("aes", "derived", "convergent", "rsa"):
        varies, context = () if key == "convergent" else ("ciphertext",), context_for(key)
        mode = {"padding_scheme": "oaep"} if key == "rsa" else BOUND
        message = {"plaintext": TEXT, "key_version": 1, **context}
        bound, plain = (vault.post(f"encrypt/{key}", **message, **more)["ciphertext"] for more in (mode, {}))
        partial = {"partial_failure_response_code": 207}
        yield from with_batch(f"encrypt/{key}", partial, {**message, **mode}, varies=varies)
        yield from with_batch(f"decrypt/{key}", partial, {"ciphertext": bound, **context, **mode})
        yield from with_batch(f"rewrap/{key}", {}, {"ciphertext": plain, "key_version": 2, **context}, varies=varies)
        for kind in ("plaintext", "wrapped"):
            yield Row("POST", f"datakey/{kind}/{key}", {"bits": 128, "key_version": 1, **context},
                      varies=("ciphertext", "plaintext"))
    yield Row("POST", "encrypt/aes", BOUND, item={"plaintext": TEXT}, varies=("ciphertext",))
    yield Row("POST", "encrypt/{new}", {"plaintext": TEXT, "type": "aes128-gcm96", "convergent_encryption": True,
                                        **CONTEXT}, varies=("ciphertext",))


def signing_rows(vault):
    for key, options in {
        "rsa": {"hash_algorithm": "sha2-384", "signature_algorithm": "pss", "salt_length": "hash"},
        "rsa/sha2-256": {"signature_algorithm": "pkcs1v15", "prehashed": True},
        "ecdsa": {"hash_algorithm": "sha2-512", "marshaling_algorithm": "jws"},
        "ecdsa/sha2-256": {"signature_algorithm": "pkcs1v15", "prehashed": True},
        "p384": {"hash_algorithm": "sha2-384", "prehashed": True}, "ed": {}, "ed-derived": {},
    }.items():
        message = {"input": b64(bytes(range(48))) if key == "p384" else TEXT, **context_for(key.split("/")[0])}
        signature = vault.post(f"sign/{key}", **options, **message)["signature"]
        yield from with_batch(f"sign/{key}", {**options, "key_version": 1}, message,
                              varies=() if key.startswith("ed") else ("signature",))
        yield from with_batch(f"verify/{key}", options, {**message, "signature": signature})
    for key in ("mac", "derived/sha2-512"):
        options, message = {"algorithm": "sha2-384"}, {"input": TEXT}
        yield from with_batch(f"hmac/{key}", {**options, "key_version": 1}, message)
        yield from with_batch(f"verify/{key}", options, {**message, **vault.post(f"hmac/{key}", **options, **message)})


def keyless_rows():
    for path in ("hash", "hash/sha3-256"):
        yield Row("POST", path, {"input": TEXT, "algorithm": "sha2-512", "format": "base64"})
    for path in ("random", "random/16", "random/platform", "random/platform/16"):
        yield Row("POST", path, {"bytes": 8, "format": "hex"}, varies=("random_bytes",))


def key_rows(vault):
    def copy_of(key, **settings):
        backup = vault.get(f"backup/{key}")["backup"]

        def prepare(server, name):
            server.post(f"restore/{name}", backup=backup)
            if settings:
                server.post(f"keys/{name}/config", **settings)
        return prepare

    generated = ("public_key", "creation_time")
    for fields in ({"type": "aes128-gcm96", "derived": True, "convergent_encryption": True, **MOVABLE, **CONTEXT,
                    "auto_rotate_period": "24h"}, {"type": "ecdsa-p256"}, KEYS["mac"]):
        yield Row("POST", "keys/{new}", fields, varies=generated)
    yield Row("POST", "keys/aes", {"type": "aes256-gcm96"})
    for path in ("keys", "keys/"):
        yield Row("LIST", path, varies=("keys",))
        yield Row("GET", f"{path}?list=true", varies=("keys",))
    for key in KEYS:
        yield Row("GET", f"keys/{key}", varies=("creation_time",))
    for query in ("ed-derived?context=", *(f"{key}?context={CONTEXT['context']}" for key in ("derived", "ed-derived")),
                  "aes?list=false"):
        yield Row("GET", f"keys/{query}", varies=("creation_time",))

    minimums = {"min_decryption_version": 2, "min_encryption_version": 2}
    settings = {**minimums, "deletion_allowed": True, "auto_rotate_period": "24h"}
    yield Row("POST", "keys/{new}/config", {**settings, **MOVABLE}, copy_of("aes"))
    yield Row("POST", "keys/{new}/config", {}, copy_of("derived", **settings))
    yield Row("POST", "keys/{new}/rotate", {}, copy_of("ecdsa"), varies=generated)
    yield Row("POST", "keys/{new}/trim", {"min_available_version": 2}, copy_of("aes", **minimums))
    yield Row("DELETE", "keys/{new}", {}, copy_of("aes", deletion_allowed=True))

    for kind, keys in {"encryption-key": ("aes", "derived", "rsa"), "signing-key": ("rsa", "ecdsa", "ed", "ed-derived"),
                       "hmac-key": ("aes", "mac"), "public-key": ("rsa", "ecdsa", "ed", "ed-derived"),
                       "certificate-chain": ("rsa",)}.items():
        for key in keys:
            for version in ("", "/1", "/latest"):
                yield Row("GET", f"export/{kind}/{key}{version}")


def import_rows(vault):
    def wrapped(material):
        def prepare(server, name):
            return {"ciphertext": b64(wrap_for_import(server.get("wrapping_key")["public_key"], material))}
        return prepare

    def imported(first, then):
        def prepare(server, name):
            server.post(f"keys/{name}/import", type="ecdsa-p256", public_key=public_pem(first))
            return then(server, name)
        return prepare

    def renamed_backup(server, name):
        return {"backup": b64(json.dumps({**backup, "policy": {**backup["policy"], "name": name}}).encode())}

    pair, other = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    backup = json.loads(unb64(vault.get("backup/aes")["backup"]))
    yield Row("GET", "wrapping_key", varies=("public_key",))
    yield Row("POST", "keys/{new}/import", {"type": "aes256-gcm96", "hash_function": "SHA256", "derived": True,
                                            "allow_rotation": True, "auto_rotate_period": "24h", **MOVABLE, **CONTEXT},
              wrapped(os.urandom(32)))
    yield Row("POST", "keys/{new}/import", {"type": "ed25519",
                                            "public_key": public_pem(ed25519.Ed25519PrivateKey.generate())})
    yield Row("POST", "keys/{new}/import_version", {"hash_function": "SHA256", "version": 1},
              imported(pair, wrapped(pkcs8(pair))))
    yield Row("POST", "keys/{new}/import_version", {"public_key": public_pem(other)}, imported(pair, lambda *_: None))
    for path in ("restore", "restore/", "restore/{new}"):
        yield Row("POST", path, {"force": True}, renamed_backup, status=400 if path == "restore/" else None)


def certificate_rows(vault, keymill):
    authority = Authority()
    for key in ("rsa", "ecdsa", "ed"):
        request = vault.post(f"keys/{key}/csr", version=2)["csr"]
        yield Row("POST", f"keys/{key}/csr", {"version": 1, "csr": request}, varies=("csr",))
    for version in (1, 2):
        chain = authority.chain_for(vault.post("keys/rsa/csr", version=version)["csr"])
        for server in (vault, keymill):
            server.post("keys/rsa/set-certificate", version=version, certificate_chain=chain)
    yield Row("POST", "keys/rsa/set-certificate", {"version": 2, "certificate_chain": chain})


def system_rows():
    about_server = ("version", "cluster_name", "cluster_id", "type", "storage_type", "build_date")
    for query in ("", "?standbyok=true&perfstandbyok=true", "?activecode=299&sealedcode=299&uninitcode=299",
                  "?standbyok=false&activecode=200"):
        yield Row("GET", f"/sys/health{query}", varies=about_server, status=299 if "=299" in query else None)
    yield Row("HEAD", "/sys/health")
    for path in ("seal-status", "leader", "init"):
        yield Row("GET", f"/sys/{path}", varies=about_server)
    for path in ("", "/transit", "/transit/"):
        yield Row("GET", f"/sys/mounts{path}", varies=("accessor", "description", "uuid", "running_plugin_version"))
    for path in ("transit", "transit/"):
        yield Row("POST", f"/sys/mounts/{path}", {"type": "transit"}, status=400)


def token_rows():
    def new_token(server):
        return server.post("/auth/token/create", policies=["app"], ttl="1h", explicit_max_ttl="2h")

    def as_new_token(server, name):
        return {"caller": server.with_token(new_token(server)["client_token"])}

    def as_renewed_token(server, name):
        caller = server.with_token(server.post("/auth/token/create", policies=["app"], period="1h")["client_token"])
        caller.post("/auth/token/renew-self")
        return {"caller": caller}

    def naming(field, member):
        return lambda server, name: {field: new_token(server)[member]}

    for route in ("create", "create-orphan"):
        yield Row("POST", f"/auth/token/{route}", {
            "policies": ["app"], "ttl": "10m", "explicit_max_ttl": "20m", "renewable": True, "display_name": "job",
            "no_default_policy": True, "type": "service"}, as_new_token, varies=LEASE)
    for method in ("GET", "POST"):
        for route in ("lookup-self", "lookup"):
            yield Row(method, f"/auth/token/{route}", {}, as_new_token, varies=TOKEN)
    yield Row("GET", "/auth/token/lookup?token=", {}, as_new_token, varies=TOKEN)
    yield Row("GET", "/auth/token/lookup-self", {}, as_renewed_token, varies=TOKEN)
    yield Row("POST", "/auth/token/renew-self", {"increment": "10m"}, as_new_token, varies=LEASE)
    yield Row("POST", "/auth/token/revoke-self", {}, as_new_token)
    for route in ("lookup", "revoke"):
        yield Row("POST", f"/auth/token/{route}", {}, naming("token", "client_token"), varies=TOKEN)
        yield Row("POST", f"/auth/token/{route}-accessor", {}, naming("accessor", "accessor"), varies=TOKEN)


def login_rows(cluster, vault, keymill, issuer):
    lease = {"token_policies": ["app"], "token_ttl": "1h"}
    for kind in ("approle", "jwt", "kubernetes"):
        vault.post(f"/sys/auth/{kind}", type=kind)
    vault.post("/auth/approle/role/job", **lease)
    vault.post("/auth/jwt/config", jwt_validation_pubkeys=[public_pem(issuer.keys["first"])], default_role="person")
    vault.call("POST", "/auth/jwt/role/person", {"role_type": "jwt", "user_claim": "sub", "bound_audiences": "keymill",
                                                 **lease})
    account = {"name": "web", "uid": "1"}
    subject = "system:serviceaccount:shop:web"
    # Vault has the cluster review the token, and the issuer stands in for it.
    issuer.replies["/apis/authentication.k8s.io/v1/tokenreviews"] = (200, {"status": {
        "authenticated": True, "user": {"username": subject, "uid": "1"}, "audiences": ["keymill"]}})
    vault.post("/auth/kubernetes/config", kubernetes_host=issuer.url, disable_local_ca_jwt=True)
    vault.call("POST", "/auth/kubernetes/role/pod", {"bound_service_account_names": "web", "audience": "keymill",
                                                     "bound_service_account_namespaces": "shop", **lease})
    cluster.kmsctl("issuer", "write", issuer.name, "--url", issuer.url)
    cluster.kmsctl("role", "write", "job", "--policy", "app", "--approle")
    cluster.kmsctl("role", "write", "person", "--policy", "app", "--issuer", issuer.name, "--claim", "sub=alice")
    cluster.kmsctl("role", "write", "pod", "--policy", "app", "--issuer", issuer.name, "--claim", f"sub={subject}")
    secrets = {keymill: cluster.kmsctl_json("role", "secret", "job"),
               vault: {**vault.get("/auth/approle/role/job/role-id"), **vault.post("/auth/approle/role/job/secret-id")}}

    now = int(time.time())
    person = {"role": "person", "jwt": issuer.token(iat=now)}
    pod = {"role": "pod", "jwt": issuer.token(iat=now, sub=subject, aud=["keymill"], **{
        "kubernetes.io": {"namespace": "shop", "serviceaccount": account}})}

    yield Row("POST", "/auth/approle/login", {}, lambda server, name: {
        "caller": server.with_token(""), **{field: secrets[server][field] for field in ("role_id", "secret_id")}},
        varies=LEASE)
    yield Row("GET", "/auth/token/lookup-self", {}, lambda server, name: {
        "caller": server.with_token(server.post("/auth/jwt/login", **person)["client_token"])}, varies=TOKEN)
    for mount, fields in (("jwt", person), ("kubernetes", pod)):
        yield Row("POST", f"/auth/{mount}/login", fields, lambda server, name: {"caller": server.with_token("")},
                  varies=LEASE)


def certificate_login_row(make_cluster, vault, pki, vault_port):
    """It needs TLS, which would slow the other rows, so it has a cluster of its own."""
    flags = {"tls-cert": "coordinator.crt", "tls-key": "coordinator.key", "client-ca": "client-ca.crt"}
    cluster = make_cluster(*(f"--coordinator-arg=--{name}={pki.dir / file}" for name, file in flags.items()))
    cluster.kmsctl("role", "write", "billing", "--policy", "admin", "--certificate-name", "billing")
    vault.post("/sys/auth/cert", type="cert")
    vault.post("/auth/cert/certs/billing", certificate=(pki.dir / "client-ca.crt").read_text(), token_ttl="1h")
    tls = ssl.create_default_context(cafile=pki.ca_file)
    tls.load_cert_chain(pki.dir / "billing.crt", pki.dir / "billing.key")
    return Row("POST", "/auth/cert/login", {"name": "billing"}, lambda server, name: {"caller": Transit(
        f"https://127.0.0.1:{vault_port}" if server is vault else cluster.env["VAULT_ADDR"], "", tls)}, varies=LEASE)


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    made = Pki(tmp_path_factory.mktemp("pki"), "--ip", "127.0.0.1")
    made.issue("client", "billing", "--dns", "billing")
    return made


@pytest.fixture(scope="module")
def tls_port():
    return free_port()


@pytest.fixture(scope="module")
def servers(make_module_cluster, pki, tls_port):
    cluster, issuer, home = make_module_cluster(), Issuer(), pki.dir
    (home / "tls.json").write_text(json.dumps({"listener": {"tcp": {
        "address": f"127.0.0.1:{tls_port}", "tls_cert_file": f"{home}/coordinator.crt",
        "tls_key_file": f"{home}/coordinator.key"}}}))
    with dev_vault(home, f"-config={home}/tls.json") as vault:
        keymill = Transit(cluster.env["VAULT_ADDR"], cluster.token)
        for key, options in KEYS.items():
            vault.post(f"keys/{key}", **options, **MOVABLE)
            vault.post(f"keys/{key}/rotate")
            keymill.post("restore", backup=vault.get(f"backup/{key}")["backup"])
        # Vault's policy "default" lets only a GET look up the token itself.
        rules = [f'path "auth/token/{path}" {{ capabilities = ["read", "update", "sudo"] }}'
                 for path in ("*", "lookup-self")]
        vault.post("/sys/policy/app", policy="\n".join(rules))
        cluster.grpc().PutPolicy(policy={"name": "app", "rules": [{"operations": ["token.create"], "keys": ["*"]}]})
        yield cluster, vault, keymill, issuer
    issuer.stop()


@pytest.fixture(scope="module")
def rows(servers, make_module_cluster, pki, tls_port):
    _, vault, keymill, _ = servers
    return [*certificate_rows(vault, keymill), *token_rows(), *key_rows(vault), *import_rows(vault),
            *encryption_rows(vault), *signing_rows(vault), *keyless_rows(), *system_rows(), *login_rows(*servers),
            certificate_login_row(make_module_cluster, vault, pki, tls_port)]


@pytest.fixture(scope="module")
def found(servers, rows):
    _, vault, keymill, _ = servers
    openapi = vault.call("GET", "/sys/internal/specs/openapi").json
    with ThreadPoolExecutor(4) as pool:
        return [line for lines in pool.map(lambda row: compare(row, vault, keymill, openapi), rows) for line in lines]


def test_every_served_route_has_a_row(rows):
    served = served_routes()
    assert ("WRITE", "/transit/encrypt/[^/]+") in served
    assert [(verb, path) for verb, path in served
            if not any(row.verb == verb and re.fullmatch(path, row.route) for row in rows)] == []


def test_keymill_gives_no_less_than_vault(found):
    unknown = [line for line in found if not any(re.search(pattern, line) for pattern in KNOWN)]
    assert not unknown, "\n".join(unknown)


def test_the_known_differences_are_real_and_documented(found):
    page = " ".join((REPO / "docs/vault.md").read_text().split())
    assert [pattern for pattern in KNOWN if not any(re.search(pattern, line) for line in found)] == []
    assert [words for words in KNOWN.values() if words not in page] == []
