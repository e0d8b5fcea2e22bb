"""Logins with service-account tokens that PyJWT makes, under --jwt-keys. tests/slow has those of a real server."""

import hashlib
import hmac
import http.client
import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from harness import BIN, run, wait_until
from harness.issuer import base64url, jwk_of
from harness.rpc import pb, refused

ISSUER = "https://kubernetes.default.svc"
KEYS = {"RS256": rsa.generate_private_key(65537, 2048), "ES256": ec.generate_private_key(ec.SECP256R1()),
        "ES384": ec.generate_private_key(ec.SECP384R1()), "ES512": ec.generate_private_key(ec.SECP521R1())}


def pem_of(*algorithms: str) -> bytes:
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    return b"".join(KEYS[name].public_key().public_bytes(*form) for name in algorithms)


def token(algorithm: str = "RS256", headers: dict | None = None, **changes) -> str:
    claims = {"iss": ISSUER, "sub": "system:serviceaccount:shop:billing", "aud": ["other", "keymill"],
              "exp": int(time.time()) + 600, **changes}
    return jwt.encode({name: value for name, value in claims.items() if value is not None}, KEYS[algorithm], algorithm,
                      headers)


@pytest.fixture(scope="module")
def keys_file(tmp_path_factory):
    return tmp_path_factory.mktemp("issuer") / "keys"


@pytest.fixture(scope="module")
def issuing(make_module_cluster, keys_file):
    keys_file.write_bytes(pem_of(*KEYS))
    cluster = make_module_cluster(f"--coordinator-arg=--jwt-keys={keys_file}",
                                  f"--coordinator-arg=--jwt-issuer={ISSUER}")
    cluster.kmsctl("role", "write", "billing", "--policy", "admin", "--service-account", "shop/billing")
    return cluster


@pytest.fixture
def log_in(issuing, keys_file):
    keys_file.write_bytes(pem_of(*KEYS))
    anonymous = issuing.grpc("")
    return lambda text, role="billing": anonymous.Login(role=role, jwt=text)


@pytest.mark.parametrize("algorithm", KEYS)
def test_each_algorithm_logs_in_with_pem_and_with_jwks(log_in, keys_file, algorithm):
    assert log_in(token(algorithm)).token.principal == "kubernetes:shop/billing"
    keys_file.write_text(json.dumps({"keys": [{"kty": "OKP"}, jwk_of(KEYS[algorithm])]}), encoding="utf-16")
    assert log_in(token(algorithm, aud="keymill") + "\r\n").token.policies == ["admin"]


def test_the_issuers_key_may_be_a_pkcs1_key_or_in_a_certificate(log_in, keys_file, tmp_path):
    private = tmp_path / "issuer.key"
    private.write_bytes(KEYS["ES256"].private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                                                    serialization.NoEncryption()))
    certificate = run("openssl", "req", "-x509", "-key", private, "-subj", "/CN=issuer").stdout
    pkcs1 = KEYS["RS256"].public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.PKCS1)
    keys_file.write_bytes(certificate + pkcs1)
    for algorithm in "ES256", "RS256":
        assert log_in(token(algorithm)).token.principal == "kubernetes:shop/billing"
    with refused("UNAUTHENTICATED"):
        log_in(token("ES384"))


@pytest.mark.parametrize("changes, words", [
    ({"exp": 1}, "has expired"), ({"exp": None}, "no expiry"), ({"exp": "never"}, "no expiry"),
    ({"nbf": 1 << 40}, "not valid yet"), ({"iss": "https://elsewhere"}, "another issuer"), ({"iss": None}, "issuer"),
    ({"aud": ["keymill2"]}, "audience 'keymill'"), ({"aud": None}, "audience"),
    ({"sub": "alice"}, "no service account"),
    ({"sub": "system:serviceaccount:shop:billing\0x"}, "no service account"),
    ({"headers": {"crit": ["b64"]}}, "plain RS256"), ({"padding": "x" * 20000}, "over the limit"),
])
def test_a_token_with_a_wrong_claim_is_refused(log_in, changes, words):
    with refused("UNAUTHENTICATED", words):
        log_in(token(**changes))


def test_a_token_that_the_issuer_did_not_sign_is_refused(log_in):
    head, body, signature = token().split(".")
    other_body = token(sub="system:serviceaccount:shop:billing2").split(".")[1]
    symmetric = base64url(b'{"alg":"HS256"}') + "." + body
    for forged in [f"{head}.{other_body}.{signature}", f"{head}.{body}.", f"{head}.{body}.{signature[:-8]}", "..", "x",
                   base64url(b'{"alg":"none"}') + f".{body}.AAAA", token("ES256").rsplit(".", 1)[0] + "." + "A" * 86,
                   symmetric + "." + base64url(hmac.digest(pem_of("RS256"), symmetric.encode(), hashlib.sha256))]:
        with refused("UNAUTHENTICATED", "signed"):
            log_in(forged)


def test_another_account_and_a_missing_role_get_the_same_refusal(log_in):
    with refused("PERMISSION_DENIED", "no role 'billing' admits 'shop/shipping'"):
        log_in(token(sub="system:serviceaccount:shop:shipping"))
    with refused("PERMISSION_DENIED", "no role 'missing' admits 'shop/billing'"):
        log_in(token(), role="missing")


def test_a_key_that_leaves_the_file_stops_working_at_once(log_in, keys_file, issuing):
    log_in(token())
    keys_file.write_bytes(pem_of("ES256"))
    with refused("UNAUTHENTICATED", "issuer's keys"):
        log_in(token())
    keys_file.write_bytes(pem_of("ES256")[:90])
    with refused("UNAVAILABLE", "--jwt-keys"):
        log_in(token("ES256"))
    wait_until(lambda: "PEM is damaged" in issuing.log("coordinator-1"), "the cause to be logged")


@pytest.mark.parametrize("text, issuer, words", [
    (None, ISSUER, "No such file"), (pem_of("ES256")[:90], ISSUER, "PEM is damaged"),
    (b'{"keys": []}', ISSUER, "no RSA or EC public key"), (pem_of("ES256"), None, "--jwt-issuer"),
], ids=["missing", "cut", "empty", "no-issuer"])
def test_a_coordinator_does_not_start_with_keys_that_it_cannot_use(issuing, short_tmp, text, issuer, words):
    if text:
        (short_tmp / "keys").write_bytes(text)
    said = issuing.run(BIN / "keymill-coordinator", "--listen", f"ipc://{short_tmp}/c", "--worker-listen",
                       f"ipc://{short_tmp}/w", "--jwt-keys", short_tmp / "keys",
                       *(["--jwt-issuer", issuer] if issuer else []), status=1, timeout=20).stderr.decode()
    assert "--jwt-keys" in said and words in said


def test_a_role_belongs_to_its_namespace(log_in, issuing):
    issuing.grpc().CreateNamespace(name="tenant")
    with refused("PERMISSION_DENIED", "no role"):
        issuing.grpc("", "tenant").Login(role="billing", jwt=token())
    issuing.grpc(namespace="tenant").PutRole(role=pb.Role(name="billing", policies=["admin"], service_accounts=["*/*"]))
    login = issuing.grpc("", "tenant").Login(role="billing", jwt=token())
    with refused("PERMISSION_DENIED"):
        issuing.grpc(login.secret, "default").ListKeys()


def test_a_renewal_gives_no_more_than_the_roles_lifetime_unless_it_has_a_maximum(log_in, issuing):
    login = log_in(token())
    assert login.token.renewable and login.token.role == "billing"
    assert issuing.grpc(login.secret).RenewSelf().token.max_expire_time == login.token.create_time + 3600

    issuing.kmsctl("role", "write", "long", "--policy", "admin", "--service-account", "*/*", "--ttl", "10m",
                   "--max-ttl", "1d")
    login = log_in(token(), "long")
    assert login.token.expire_time == login.token.create_time + 600
    assert login.token.max_expire_time == login.token.create_time + 86400
    holder = issuing.grpc(login.secret)
    wait_until(lambda: holder.RenewSelf().token.expire_time > login.token.expire_time, "a renewal to gain time")


def test_a_flood_of_logins_from_one_address_does_not_hold_up_another(make_cluster, keys_file):
    keys_file.write_bytes(pem_of(*KEYS))
    own = make_cluster(f"--coordinator-arg=--jwt-keys={keys_file}", f"--coordinator-arg=--jwt-issuer={ISSUER}")
    own.kmsctl("role", "write", "billing", "--policy", "admin", "--service-account", "shop/billing")
    # Each reading of a role takes half a second, so that the flood stays in the queue.
    own.psql("ALTER TABLE roles RENAME TO stored; CREATE VIEW roles AS SELECT stored.* FROM stored, pg_sleep(0.5)")
    stranger = pb.LoginRequest(role="billing", jwt=token(sub="system:serviceaccount:shop:stranger"))
    flood = [client.stub.Login.future(stranger, timeout=120) for client in (own.grpc(""), own.grpc(""))
             for _ in range(100)]
    wait_until(lambda: own.metrics()["keymill_calls_in_flight"] + sum(call.done() for call in flood) >= len(flood),
               "the flood to arrive")
    large, client = pb.LoginRequest(role="billing", jwt="x" * (1 << 20)), own.grpc("")
    excess = [client.stub.Login.future(large, timeout=120) for _ in range(20)]
    wait_until(lambda: any(call.done() for call in excess), "the address to reach its limit")
    assert all("from this address" in call.details() for call in excess if call.done())

    link = http.client.HTTPConnection(own.front("vault", 1), timeout=60, source_address=("127.0.0.2", 0))
    link.request("POST", "/v1/auth/kubernetes/login", json.dumps({"role": "billing", "jwt": token()}))
    assert link.getresponse().status == 200 and sum(call.done() for call in flood) < len(flood) / 2
    link.close()
    own.kill("coordinator-1")  # A drain would wait for the flood.
