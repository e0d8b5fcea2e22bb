"""Logins with the JWTs of an issuer: what a role admits, what it refuses, and whom the audit log names."""

import hashlib
import hmac
import json
import time

import hvac
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa

from harness import unique
from harness.issuer import Issuer, base64url, jwk_of, new_key
from harness.rpc import pb, refused
from harness.transit import Transit

RSA = rsa.generate_private_key(65537, 2048)
GOOD = {"repository": "acme/shop", "groups": ["staff", "Release Managers"], "ref_protected": True, "run": 42,
        "https://acme.example/org": {"teams": [{"name": "payments"}]}}
CLAIMS = ["repository=acme/*", "repository=partner/site", "groups=Release *", "ref_protected=true", "run=42",
          "/https:~1~1acme.example~1org/teams/0/name=payments"]


@pytest.fixture(scope="module")
def own(make_module_cluster):
    return make_module_cluster()


@pytest.fixture(scope="module")
def issuer(own):
    started = Issuer()
    started.keys.update(rsa=RSA, p384=ec.generate_private_key(ec.SECP384R1()), ed448=ed448.Ed448PrivateKey.generate(),
                        p521=ec.generate_private_key(ec.SECP521R1()), ed25519=ed25519.Ed25519PrivateKey.generate())
    started.replies["/keys"] = 200, {"keys": [*started.jwks()["keys"], jwk_of(RSA, kid="pss-only", alg="PS256")]}
    started.trust(own, *(f"--claim={claim}" for claim in CLAIMS))
    yield started
    started.stop()


@pytest.fixture(scope="module")
def log_in(own, issuer):
    anyone = own.grpc("")
    return lambda role=issuer.name, **changes: anyone.Login(role=role, jwt=issuer.token(**{**GOOD, **changes})).token


@pytest.fixture
def new_role(own, issuer):
    def write(*options: object) -> str:
        name = unique("role")
        own.kmsctl("role", "write", name, "--policy", "admin", "--issuer", issuer.name, *options)
        return name
    return write


@pytest.mark.parametrize("kid, algorithm", [
    *(("rsa", family + bits) for family in ("RS", "PS") for bits in ("256", "384", "512")),
    ("first", "ES256"), ("p384", "ES384"), ("p521", "ES512"), ("ed25519", "EdDSA"), ("ed448", "EdDSA"),
])
def test_each_algorithm_logs_in(log_in, issuer, kid, algorithm):
    token = log_in(kid=kid, algorithm=algorithm)
    assert (token.principal, token.role, token.policies) == (f"oidc:{issuer.name}:alice", issuer.name, ["admin"])


@pytest.mark.parametrize("changes", [
    {"repository": "partner/site"}, {"groups": "Release Managers"}, {"ref_protected": "true"}, {"run": "42"},
    {"aud": ["other", "keymill"]}, {"exp": 2.0 ** 33 + 0.5}, {"nbf": 1, "iat": 1}, {"sub": 12345},
    {"sub": "alice\U0001f600"}, {"sub": "alice\\ud800"},
], ids=str)
def test_each_form_of_a_right_claim_is_admitted(log_in, changes):
    assert log_in(**changes).policies == ["admin"]


DENIED, UNPROVEN = "PERMISSION_DENIED", "UNAUTHENTICATED"


@pytest.mark.parametrize("changes, code, words", [
    *(({"repository": wrong}, DENIED, "'repository' does not match") for wrong in (
        "evil/shop", "evil/acme/shop", "Acme/shop", "\u0430cme/shop", "partner/site2", "partner/site\0", "*",
        {"acme/shop": "acme/shop"})),
    ({"repository": None}, DENIED, "'repository' is missing"),
    ({"repository": None, "repository\0": "acme/shop"}, DENIED, "'repository' is missing"),
    ({"groups": ["staff"]}, DENIED, "'groups'"), ({"groups": []}, DENIED, "'groups'"),
    ({"groups": [["Release Managers"]]}, DENIED, "'groups'"), ({"ref_protected": False}, DENIED, "'ref_protected'"),
    ({"run": 420}, DENIED, "'run'"), ({"https://acme.example/org": {"teams": []}}, DENIED, "teams/0/name"),
    ({"https://acme.example/org": {"teams": [{"name": "x"}, {"name": "payments"}]}}, DENIED, "teams/0/name"),

    ({"aud": "other"}, UNPROVEN, "audience"), ({"aud": ["keymill2"]}, UNPROVEN, "audience"),
    ({"aud": None}, UNPROVEN, "audience"), ({"aud": []}, UNPROVEN, "audience"), ({"aud": "*"}, UNPROVEN, "audience"),
    ({"aud": {"a": "keymill"}}, UNPROVEN, "audience"), ({"aud": "keymill\0"}, UNPROVEN, "audience"),
    ({"aud": "other", "azp": "keymill"}, UNPROVEN, "audience"),

    ({"iss": "https://elsewhere.example"}, UNPROVEN, "another issuer"), ({"iss": None}, UNPROVEN, "another issuer"),
    ({"key": new_key()}, UNPROVEN, "not signed by"), ({"kid": "unknown", "key": new_key()}, UNPROVEN, "not signed by"),
    ({"kid": "first", "key": RSA, "algorithm": "RS256"}, UNPROVEN, "not signed by"),
    ({"kid": "pss-only", "key": RSA, "algorithm": "RS256"}, UNPROVEN, "not signed by"),
    ({"kid": "p384", "algorithm": "ES256"}, UNPROVEN, "not signed by"),
    ({"key": "a shared secret of at least 32 bytes", "algorithm": "HS256"}, UNPROVEN, "plain RS256"),

    ({"exp": int(time.time()) - 1}, UNPROVEN, "has expired"), ({"exp": 0}, UNPROVEN, "has expired"),
    ({"exp": None}, UNPROVEN, "no expiry"), ({"exp": "9999999999"}, UNPROVEN, "no expiry"),
    ({"exp": 10 ** 400}, UNPROVEN, "no expiry"), ({"nbf": 1 << 40}, UNPROVEN, "not valid yet"),
    ({"nbf": "soon"}, UNPROVEN, "not valid yet"), ({"iat": 1 << 40}, UNPROVEN, "not valid yet"),

    ({"sub": None}, UNPROVEN, "names its holder"), ({"sub": ""}, UNPROVEN, "names its holder"),
    ({"sub": ["alice"]}, UNPROVEN, "names its holder"), ({"sub": "alice\0bob"}, UNPROVEN, "not printable"),
    ({"sub": "alice\u202e"}, UNPROVEN, "not printable"), ({"padding": "x" * 20000}, UNPROVEN, "over the limit"),
    ({"sub": "alice\ud800"}, UNPROVEN, "surrogate"), ({"sub": "alice\ud83dA"}, UNPROVEN, "surrogate"),
    ({"sub": "alice\ud83d\u0100"}, UNPROVEN, "surrogate"), ({"sub": "alice\udc00"}, UNPROVEN, "not printable"),
    ({"repository": "acme/\ud800"}, UNPROVEN, "surrogate"),
], ids=lambda value: "-".join(value) if isinstance(value, dict) else "")
def test_each_wrong_claim_audience_issuer_algorithm_and_expiry_is_refused(log_in, changes, code, words):
    with refused(code, words):
        log_in(**changes)


def test_a_token_that_is_unsigned_or_was_altered_is_refused(own, issuer):
    head, body, signature = issuer.token(**GOOD).split(".")
    symmetric = base64url(b'{"alg":"HS256","kid":"rsa"}') + "." + body
    public = json.dumps(jwk_of(RSA, kid="rsa")).encode()
    unsigned = [base64url(b'{"alg":"%s"}' % none) + f".{body}." for none in (b"none", b"None")]
    for words, tokens in {
        "is not a signed JWT": [*unsigned, f"{head}.{body}", f"{head}.{body}.{signature}.{signature}"],
        "plain RS256": [*(each + signature for each in unsigned),
                        symmetric + "." + base64url(hmac.digest(public, symmetric.encode(), hashlib.sha256))],
        "not signed by": [f"{head}.{issuer.token(**GOOD, sub='bob').split('.')[1]}.{signature}",
                          f"{head}.{body}.{'A' * 86}"],
    }.items():
        for forged in tokens:
            with refused(UNPROVEN, words):
                own.grpc("").Login(role=issuer.name, jwt=forged)


def test_the_issuer_is_named_exactly_and_its_clock_may_be_only_a_little_ahead(issuer, log_in):
    for near in issuer.url + "/", issuer.url + "\0", issuer.url[:-1], issuer.url.upper():
        with refused(UNPROVEN, "another issuer"):
            log_in(iss=near)
    for claim in "nbf", "iat":
        assert log_in(**{claim: int(time.time()) + 50}).policies == ["admin"]
        with refused(UNPROVEN, "not valid yet"):
            log_in(**{claim: int(time.time()) + 180})


def test_the_last_of_two_members_with_one_name_counts(own, issuer):
    def log_in_with(first: str, last: str):
        claims = json.dumps({**GOOD, "iss": issuer.url, "sub": "alice", "aud": "keymill", "exp": 1 << 33,
                             "repository": first})[:-1] + f', "repositor\\u0079": "{last}"}}'
        token = jwt.api_jws.encode(claims.encode(), issuer.keys["first"], "ES256", {"kid": "first"})
        return own.grpc("").Login(role=issuer.name, jwt=token).token

    assert log_in_with("evil/shop", "acme/shop").policies == ["admin"]
    with refused(DENIED, "'repository' does not match"):
        log_in_with("acme/shop", "evil/shop")


def test_two_issuers_vouch_neither_for_each_others_roles_nor_for_the_same_name(own, issuer):
    other = Issuer()
    try:
        other.trust(own, "--claim", "sub=*")
        anyone = own.grpc("")
        assert anyone.Login(role=other.name, jwt=other.token()).token.principal == f"oidc:{other.name}:alice"
        for token, words in (other.token(**GOOD), "another issuer"), (other.token(**GOOD, iss=issuer.url), "signed by"):
            with refused(UNPROVEN, words):
                anyone.Login(role=issuer.name, jwt=token)
    finally:
        other.stop()


def test_the_audit_log_names_the_person_and_an_unverified_address_names_nobody(own, issuer, log_in, new_role):
    role = new_role("--claim", "groups=staff", "--principal-claim", "email")
    token = log_in(role, email="zoë@acme.example", email_verified=True)
    [record] = own.kmsctl_json("audit", "list", "--subject", role, "--operation", "login")["records"]
    assert record["principal"] == token.principal == f"oidc:{issuer.name}:zoë@acme.example"
    assert record["detail"].endswith("sub=alice")
    for subject in 4711, "repo:acme/shop:" + "x" * 240:
        accessor = log_in(role, sub=subject, email="zoe@acme.example").accessor
        records = own.kmsctl_json("audit", "list", "--subject", role, "--operation", "login")["records"]
        assert [each["detail"].split()[-1] for each in records if each["accessor"] == accessor] == [f"sub={subject}"]

    with refused(DENIED, "in the JWT of 'mallory'"):
        log_in(role, sub="mallory", groups=[])

    for each in role, new_role("--claim", "email=*@acme.example"):
        assert log_in(each, email="zoe@acme.example")
        for unverified in False, "false":
            with refused(DENIED, "not verified"):
                log_in(each, email="zoe@acme.example", email_verified=unverified)


def test_long_subjects_stay_apart(log_in):
    first, second = (log_in(sub="é" * 200 + end).principal for end in "ab")
    assert first != second and len(first.encode()) <= 256 and first.split("#")[0] == second.split("#")[0]


def test_a_service_account_logs_in_through_an_issuer(issuer, log_in, new_role):
    role = new_role("--service-account", "shop/*", "--claim", "/kubernetes.io/node/name=trusted-*")
    pod = {"sub": "system:serviceaccount:shop:billing", "kubernetes.io": {"node": {"name": "trusted-1"}}}
    assert log_in(role, **pod).principal == f"kubernetes:{issuer.name}:shop/billing"
    for changes, code in [({"sub": "system:serviceaccount:other:billing"}, DENIED), ({"kubernetes.io": {}}, DENIED),
                          ({"sub": "shop/billing"}, UNPROVEN)]:
        with refused(code):
            log_in(role, **{**pod, **changes})


def test_a_role_with_an_issuer_is_checked(own, issuer):
    anyone = [pb.Claim(name="sub", patterns=["*"])]
    for fields, code, words in [
        ({"claims": []}, "INVALID_ARGUMENT", "would admit everyone"), ({"issuer": "nobody"}, "NOT_FOUND", "no issuer"),
        ({"claims": [pb.Claim(name="sub")]}, "INVALID_ARGUMENT", "needs a name and patterns"),
        ({"claims": anyone * 33}, "INVALID_ARGUMENT", "at most 32"), ({"scopes": ["a b"]}, "INVALID_ARGUMENT", "scope"),
        ({"issuer": "", "service_accounts": ["a/b"]}, "INVALID_ARGUMENT", "only a role with an issuer"),
        ({"ttl_seconds": 60, "max_ttl_seconds": 59}, "INVALID_ARGUMENT", "cannot be shorter"),
        ({"max_ttl_seconds": 1 << 63}, "INVALID_ARGUMENT", "30 days"),
        ({"role_id": "x"}, "INVALID_ARGUMENT", "AppRole"),
    ]:
        with refused(code, words):
            own.grpc().PutRole(role=pb.Role(**{"name": "r", "policies": ["admin"], "issuer": issuer.name,
                                               "claims": anyone, **fields}))
    assert "NAME=PATTERN" in own.kmsctl_fails("role", "write", "r", "--policy", "admin", "--issuer", issuer.name,
                                              "--claim", "sub", status=2)
    assert b"repository=acme/*|partner/site, groups=" in own.kmsctl("role", "list")


def test_anyone_learns_where_to_log_in_and_no_more(own, issuer, new_role):
    role = new_role("--claim", "groups=staff", "--audience", "kmsctl", "--scope", "email,groups")
    assert own.grpc("").DescribeLogin(role=role) == pb.DescribeLoginResponse(
        issuer_url=issuer.url, client_id="kmsctl", scopes=["email", "groups"])
    for other in "missing", new_role("--service-account", "a/b"):
        with refused("NOT_FOUND", "has an issuer that people can log in at"):
            own.grpc("").DescribeLogin(role=other)


def test_a_token_is_renewed_only_while_its_role_would_give_it(own, issuer, new_role):
    admin = own.grpc()
    admin.PutPolicy(policy=pb.Policy(name="less", rules=[pb.Rule(operations=["random"])]))
    role = new_role("--claim", "sub=*", "--max-ttl", "1d")
    holder = own.grpc(own.grpc("").Login(role=role, jwt=issuer.token()).secret)
    assert holder.RenewSelf().token.role == role
    own.kmsctl("role", "write", role, "--policy", "less", "--issuer", issuer.name, "--claim", "sub=*")
    with refused("FAILED_PRECONDITION", "log in again"):
        holder.RenewSelf()

    holder = own.grpc(own.grpc("").Login(role=role, jwt=issuer.token()).secret)
    admin.DeleteRole(name=role)
    with refused("FAILED_PRECONDITION", "log in again"):
        holder.RenewSelf()
    assert holder.DescribeSelf().token.policies == ["less"]


@pytest.mark.parametrize("way, changes, words", [
    ("person", {"issuer": "", "claims": []}, "no longer admits"), ("person", {"issuer": "other"}, "no longer admits"),
    ("pod", {"issuer": ""}, "no longer admits"), ("pod", {"issuer": "other"}, "no longer admits"),
    ("pod", {"service_accounts": ["shop/other"]}, "no longer admits"),
    ("service", {"approle": False}, "no longer admits"), ("service", {"max_ttl_seconds": 7200}, "lower limits"),
    ("service", {"ttl_seconds": 60}, "lower limits"), ("service", {"rate_limit": 5}, "lower limits"),
], ids=str)
def test_a_role_that_was_narrowed_renews_no_token_that_it_would_not_give(own, issuer, way, changes, words):
    admin, name = own.grpc(), unique("role")
    admin.PutIssuer(issuer=pb.Issuer(name="other", url="other", static_keys=json.dumps(issuer.jwks())))
    fields = {"name": name, "policies": ["admin"], "issuer": issuer.name, "approle": True, "max_ttl_seconds": 86400}
    fields |= {"service_accounts": ["shop/*"]} if way == "pod" else {"claims": [pb.Claim(name="sub", patterns=["*"])]}
    admin.PutRole(role=pb.Role(**fields))
    made = admin.CreateRoleSecret(role=name)
    proof = {"role_id": made.role_id, "secret_id": made.secret_id} if way == "service" else \
        {"jwt": issuer.token(sub="system:serviceaccount:shop:billing")}
    holder = own.grpc(own.grpc("").Login(role=name, **proof).secret)

    admin.PutRole(role=pb.Role(**{**fields, "ttl_seconds": 7200, "certificate_names": ["another-way.example"]}))
    assert holder.RenewSelf().token.ttl_seconds == 3600
    admin.PutRole(role=pb.Role(**{**fields, **changes}))
    with refused("FAILED_PRECONDITION", words):
        holder.RenewSelf()


def test_deleting_an_issuer_stops_only_the_renewals_of_its_own_logins(own, issuer):
    admin, name = own.grpc(), unique("both")
    admin.PutIssuer(issuer=pb.Issuer(name=name, url=issuer.url))
    own.kmsctl("role", "write", name, "--policy", "admin", "--issuer", name, "--claim", "sub=*", "--approle")
    made = admin.CreateRoleSecret(role=name)
    person = own.grpc(own.grpc("").Login(role=name, jwt=issuer.token()).secret)
    service = own.grpc(own.grpc("").Login(role_id=made.role_id, secret_id=made.secret_id).secret)
    admin.DeleteIssuer(name=name)
    assert service.RenewSelf().token.principal == f"approle:{name}"
    with refused("FAILED_PRECONDITION", "issuer, was deleted"):
        person.RenewSelf()


@pytest.mark.parametrize("mount", ["jwt", "oidc", "github-actions", "team/ci/jwt"])
def test_vaults_clients_log_in_under_any_mount(own, issuer, mount):
    client = hvac.Client(own.env["VAULT_ADDR"], token="")
    client.session.trust_env = False
    lease = client.auth.jwt.jwt_login(issuer.name, issuer.token(**GOOD), path=mount)["auth"]
    assert lease["renewable"] and lease["metadata"]["role"] == issuer.name
    client.token = lease["client_token"]
    assert 0 < client.auth.token.renew_self()["auth"]["lease_duration"] <= 3600


def test_a_login_without_its_fields_says_which_is_missing(own, issuer):
    anyone = Transit(own.env["VAULT_ADDR"])
    assert "missing role" in anyone.refuses("/auth/jwt/login", jwt=issuer.token(**GOOD))
    assert "'jwt'" in anyone.refuses("/auth/jwt/login", role=issuer.name, jwt=None)
    assert "a login needs" in anyone.refuses("/auth/jwt/login")
    assert "has expired" in anyone.refuses("/auth/jwt/login", 403, role=issuer.name, jwt=issuer.token(**GOOD, exp=1))
    assert "kmsctl login" in " ".join(anyone.call("POST", "/auth/oidc/oidc/auth_url", {}).json["errors"])
