"""kmsctl login at a provider that can misbehave, the saved login, and commands under KEYMILL_ROLE.

tests/slow has logins at a real provider.
"""

import json
import signal
import ssl
import stat
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request

import pytest

from harness import BIN, free_port, unique, wait_until
from harness.issuer import DISCOVERY, Issuer, challenge_of, fields_of
from harness.person import Person
from harness.pki import Pki
from harness.rpc import pb
from harness.sanitizers import with_sanitizer_options
from harness.waiting import with_short_lifetime


class Provider(Issuer):
    """It has a private authority, and gives the token endpoint's replies from a list."""

    def __init__(self, pki: Pki) -> None:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(pki.dir / "coordinator.crt", pki.dir / "coordinator.key")
        super().__init__(tls)
        self.url = f"https://localhost:{self.server.server_port}"
        self.token_replies = []

    def _redeem(self, form: dict[str, str]) -> tuple[int, object]:
        reply = self.token_replies.pop(0)
        return 400 if "error" in reply else 200, reply

    def _reply(self, path: str) -> tuple[int, object]:
        url = self.url
        if path == "/device":
            return 200, {"device_code": "d", "user_code": "ABCD", "interval": 1,
                         "verification_uri": self.discovery.get("verification_uri", url)}
        status, body = super()._reply(path)
        if path == DISCOVERY:
            body |= {"device_authorization_endpoint": f"{url}/device",
                     "token_endpoint_auth_methods_supported": ["client_secret_post"], **self.discovery}
        return status, body

    def id_token(self, **claims) -> str:
        return self.token(sub="ada", aud="cli", **claims)


@pytest.fixture(scope="module")
def cluster(make_module_cluster):
    """Not the shared one, which would keep an issuer whose server is gone."""
    return make_module_cluster()


@pytest.fixture(scope="module")
def running_provider(cluster, tmp_path_factory):
    pki = Pki(tmp_path_factory.mktemp("provider") / "pki", "--dns", "localhost")
    server = Provider(pki)
    cluster.kmsctl("issuer", "write", server.name, "--url", server.url, "--issuer-ca-file", pki.ca_file)
    yield server
    server.stop()


@pytest.fixture
def provider(running_provider):
    running_provider.discovery, running_provider.posted, running_provider.token_replies = {}, [], []
    return running_provider


@pytest.fixture
def person(cluster, tmp_path, spawn):
    return Person(cluster, tmp_path, spawn)


def issuer_role(cluster, provider, *options: object) -> str:
    role = unique("role")
    cluster.kmsctl("role", "write", role, "--policy", "admin", "--issuer", provider.name, "--audience", "cli",
                   "--claim", "sub=ada", *options)
    return role


def live_tokens(cluster, role: str) -> int:
    return len(cluster.grpc().ListTokens(filter=pb.TokenFilter(role=role)).tokens)


def come_back(url: str, **parameters: str) -> int:
    """Does what the provider makes the browser do. Returns the HTTP status."""
    asked = fields_of(urllib.parse.urlsplit(url).query)
    target = asked["redirect_uri"] + "?" + urllib.parse.urlencode({"state": asked["state"], **parameters})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(target, timeout=60) as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


def log_in(person, provider, *args: object, **env: str) -> str:
    login, url = person.begin_login(*args, **env)
    provider.token_replies = [{"id_token": provider.id_token(nonce=fields_of(url)["nonce"])}]
    assert come_back(url, code="c") == 200
    assert login.wait(60) == 0, login.log()
    return login.log()


# ---- People

def test_the_browser_flow_checks_its_state_and_proves_its_challenge(cluster, provider, person, tmp_path):
    browser, secret = tmp_path / "browser", tmp_path / "secret"
    browser.write_text(f'#!/bin/sh\necho "$1 ${{KEYMILL_ADDR-clean}}" > {tmp_path}/opened\n')
    browser.chmod(0o755)
    secret.write_bytes(b"\xef\xbb\xbfs&1\r\n")
    back = f"http://localhost:{free_port()}/in"
    login, url = person.begin_login("--role", issuer_role(cluster, provider, "--scope", "email"),
                                    "--redirect-url", back, "--client-secret-file", secret, BROWSER=str(browser))
    wait_until(lambda: (tmp_path / "opened").exists() and (tmp_path / "opened").read_text() == f"{url} clean\n")
    asked = fields_of(urllib.parse.urlsplit(url).query)
    assert (asked["tenant"], asked["scope"], asked["redirect_uri"]) == ("a", "openid email", back)

    assert come_back(url, code="forged", state="x" * len(asked["state"])) == 400
    assert come_back(url, error="access_denied", state="") == 400
    provider.token_replies = [{"id_token": provider.id_token(nonce=asked["nonce"])}]
    assert come_back(url, code="a/b c", iss=provider.url) == 200
    assert login.wait(60) == 0
    [form] = [fields_of(body.decode()) for body in provider.posted]
    challenge = challenge_of(form["code_verifier"])
    assert (form["code"], form["client_secret"], challenge) == ("a/b c", "s&1", asked["code_challenge"])


@pytest.mark.parametrize("redirect, claims, message", [
    ({"code": "c"}, {"nonce": "another"}, "has another nonce"),
    ({"code": "c"}, {}, "has another nonce"),
    ({"code": "c", "iss": "https://localhost:1"}, {}, "from another issuer"),
    ({"error": "access_denied", "error_description": "No \x1b[2J"}, {}, "refused the login: access_denied: No ?[2J"),
    ({}, {}, "without a code"),
])
def test_a_wrong_answer_gives_no_login(cluster, provider, person, redirect, claims, message):
    role = issuer_role(cluster, provider)
    login, url = person.begin_login(role)
    provider.token_replies = [{"id_token": provider.id_token(**claims)}]
    come_back(url, **redirect)
    assert login.wait(60) == 1 and message in login.log()
    assert live_tokens(cluster, role) == 0 and not list(person.folder.iterdir())


@pytest.mark.parametrize("discovery, options, message", [
    ({"issuer": "https://localhost:1"}, [], "is of another issuer"),
    ({"authorization_endpoint": "file:///nothing"}, [], "is not a URL of the form https"),
    ({"token_endpoint": None}, [], "people cannot log in through it"),
    ({"device_authorization_endpoint": None}, ["--device"], "offers no device codes"),
    ({}, ["--redirect-url", "https://localhost:1/"], "--redirect-url takes"),
    ({}, ["--wait", "100ms"], "did not come back"),
])
def test_a_login_that_cannot_work_says_why(cluster, provider, person, discovery, options, message):
    role, provider.discovery = issuer_role(cluster, provider), discovery
    assert message in person.kmsctl("login", role, *options, status=1)


@pytest.mark.parametrize("member, options", [("authorization_endpoint", []), ("token_endpoint", []),
                                             ("device_authorization_endpoint", ["--device"]),
                                             ("verification_uri", ["--device"])])
def test_an_https_issuer_cannot_name_a_plain_address(cluster, provider, person, member, options):
    plain = Issuer()
    try:
        role, provider.discovery = issuer_role(cluster, provider), {member: plain.url}
        provider.token_replies = [{"error": "access_denied"}]
        said = person.kmsctl("login", role, "--wait", "1s", *options, status=1)
        assert f"{member} must use https://, as the issuer does" in said and plain.requests == []
    finally:
        plain.stop()


def test_the_device_flow_polls_until_the_person_has_decided(cluster, provider, person):
    role = issuer_role(cluster, provider)
    provider.token_replies = [{"error": "access_denied"}, {"error": "authorization_pending"},
                              {"id_token": provider.id_token()}]
    assert "refused the login: access_denied" in person.kmsctl("login", role, "--device", status=1)
    token, *messages = person.kmsctl("login", role, "--device", "--print").splitlines()
    assert messages[0].endswith("enter the code ABCD")
    assert cluster.grpc(token).DescribeSelf().token.role == role and not list(person.folder.iterdir())


def test_the_saved_login_is_private_and_only_for_its_cluster(cluster, provider, person):
    role = issuer_role(cluster, provider)
    printed = log_in(person, provider, "--role", role, "--json")
    [path] = person.folder.iterdir()
    assert json.loads(path.read_text())["token"] not in printed
    assert (stat.S_IMODE(person.folder.stat().st_mode), stat.S_IMODE(path.stat().st_mode)) == (0o700, 0o600)
    person.kmsctl("key", "list")
    person.kmsctl("key", "list", KEYMILL_ROLE=role)
    assert live_tokens(cluster, role) == 1

    person.kmsctl("key", "list", KEYMILL_ROLE="another", status=1)
    assert "token is not valid" in person.kmsctl("key", "list", KEYMILL_TOKEN="wrong", status=1)
    other_address = cluster.address().replace("127.0.0.1", "localhost")
    assert "has no token" in person.kmsctl("key", "list", "--addr", other_address, status=1)
    assert "has no token" in person.kmsctl("key", "list", "--server-name", "other", status=1)
    path.chmod(0o640)
    assert "is not yours alone" in person.kmsctl("key", "list", status=1)


def test_a_new_login_and_a_logout_revoke_the_saved_token(cluster, provider, person):
    role = issuer_role(cluster, provider)
    for mode in 0o600, 0o644, 0o644:  # A token that others could read is the one that most needs revoking.
        log_in(person, provider, role)
        assert live_tokens(cluster, role) == 1
        next(person.folder.iterdir()).chmod(mode)
    assert person.kmsctl("logout", KEYMILL_TOKEN=cluster.token) == "Logged out.\n"
    assert live_tokens(cluster, role) == 0 and not list(person.folder.iterdir())
    assert "There is no saved login" in person.kmsctl("logout")
    cluster.kmsctl("key", "list")


def test_a_login_that_has_ended_says_how(cluster, provider, person):
    role = issuer_role(cluster, provider)
    log_in(person, provider, role)
    cluster.grpc().RevokeTokens(filter=pb.TokenFilter(role=role))
    assert f"your login was revoked; run 'kmsctl login --role {role}'" in person.kmsctl("key", "list", status=1)
    log_in(person, provider, issuer_role(cluster, provider, "--ttl", "1s"))
    wait_until(lambda: "your login has expired; run" in person.kmsctl("key", "list", status=None))
    assert person.kmsctl("logout") == "Logged out.\n"


def test_a_damaged_login_is_removed_only_on_request(cluster, provider, person):
    log_in(person, provider, issuer_role(cluster, provider))
    [path] = person.folder.iterdir()
    path.write_text("{}")
    assert "is damaged; run 'kmsctl login' again" in person.kmsctl("key", "list", status=1)
    assert "still saved (--forget" in person.kmsctl("logout", status=1)
    assert "was not revoked" in person.kmsctl("logout", "--forget") and not path.exists()


# ---- Commands under KEYMILL_ROLE

def approle(cluster, *options: object, uses: int = 100) -> dict[str, str]:
    role = unique("role")
    cluster.kmsctl("role", "write", role, "--policy", "admin", "--approle", *options)
    ids = cluster.kmsctl_json("role", "secret", role, "--uses", uses)
    return {"KEYMILL_TOKEN": "", "KEYMILL_ROLE": role, "KEYMILL_ROLE_ID": ids["role_id"],
            "KEYMILL_SECRET_ID": ids["secret_id"]}


def job(cluster, provider, tmp_path, *options: object) -> dict[str, str]:
    (tmp_path / "jwt").write_text(provider.id_token() + "\r\n")
    return {"KEYMILL_TOKEN": "", "KEYMILL_ROLE": issuer_role(cluster, provider, *options),
            "KEYMILL_JWT_FILE": str(tmp_path / "jwt")}


class Filter(subprocess.Popen):
    """A command that stays, and makes a call whenever it is asked to."""

    def __init__(self, cluster, env: dict[str, str]) -> None:
        # A preexec_fn could reset the signals too, but it needs a full fork, which can deadlock beside gRPC's threads.
        command = ["env", "--default-signal=INT,HUP", BIN / "kmsctl", "encrypt", cluster.new_key(), "--field", "a"]
        super().__init__(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                         env=with_sanitizer_options(cluster.env | env))

    def call(self) -> None:
        self.stdin.write(b'{"a":"b"}\n')
        assert b"vault:v1:" in self.stdout.readline()


def test_a_command_revokes_its_token_whether_or_not_it_works(cluster, provider, tmp_path):
    for env in approle(cluster, "--rate-limit", 2), job(cluster, provider, tmp_path):
        cluster.kmsctl("key", "list", **env)
        assert "no key" in cluster.kmsctl_fails("key", "describe", unique(), **env)
        assert live_tokens(cluster, env["KEYMILL_ROLE"]) == 0


def test_tokens_that_a_command_hands_out_stay_valid(cluster):
    env = approle(cluster)
    for command in ["token", "create", "--policy", "admin"], ["login"]:
        cluster.kmsctl("key", "list", KEYMILL_TOKEN=cluster.kmsctl(*command, **env).decode())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, None], ids=str)
def test_an_interrupted_command_revokes_its_token(cluster, number):
    env = approle(cluster)
    with Filter(cluster, env) as command:
        command.call()
        assert live_tokens(cluster, env["KEYMILL_ROLE"]) == 1
        if number:
            command.send_signal(number)
        else:
            command.stdout.close()
            command.stdin.write(b'{"a":"b"}\n')
        assert command.wait(60) == (-number if number else 1)
    assert live_tokens(cluster, env["KEYMILL_ROLE"]) == 0


def test_input_that_ends_with_an_interruption_is_not_taken_for_whole(cluster, tmp_path):
    """Ctrl-C ends the program that fills the pipe too, while kmsctl stays to revoke its token."""
    env, out = approle(cluster), tmp_path / "out"
    out.write_text("the last good file")
    with subprocess.Popen([BIN / "kmsctl", "file", "encrypt", cluster.new_key(), "--out", out, "--yes"],
                          stdin=subprocess.PIPE, env=with_sanitizer_options(cluster.env | env)) as command:
        command.stdin.write(bytes(1 << 20))  # More than a pipe holds, so kmsctl has its data key and is reading.
        command.stdin.flush()
        with cluster.frozen("coordinator-1"):
            command.terminate()
            command.stdin.close()
    assert command.returncode == -signal.SIGTERM and out.read_bytes() == b"the last good file"


def test_a_long_command_revokes_the_tokens_of_all_its_logins(cluster, provider, tmp_path):
    env = job(cluster, provider, tmp_path, "--ttl", "6s")
    with Filter(cluster, env) as command:
        command.call()
        wait_until(lambda: live_tokens(cluster, env["KEYMILL_ROLE"]) >= 2, "a second login")
    assert command.returncode == 0 and live_tokens(cluster, env["KEYMILL_ROLE"]) == 0


@pytest.mark.parametrize("proof", ["a secret for one use", "a JWT that expires"])
def test_a_command_outlasts_its_proof_by_renewing(cluster, provider, tmp_path, proof):
    def outlast(seconds: int) -> None:
        lifetimes = "--ttl", f"{seconds}s", "--max-ttl", "1h"
        env = job(cluster, provider, tmp_path, *lifetimes) if "JWT" in proof else approle(cluster, *lifetimes, uses=1)

        def renewed() -> bool:
            tokens = cluster.grpc().ListTokens(filter=pb.TokenFilter(role=env["KEYMILL_ROLE"])).tokens
            return any(token.expire_time > token.create_time + seconds for token in tokens)
        with Filter(cluster, env) as command:
            command.call()
            (tmp_path / "expired").write_text(provider.id_token(exp=int(time.time()) - 3600))
            (tmp_path / "expired").rename(tmp_path / "jwt")
            wait_until(renewed, "a renewal")
            command.call()
        assert command.returncode == 0
    with_short_lifetime(outlast, 4, 30)


def test_an_approle_s_ids_come_from_files_too_and_need_no_role_name(cluster, tmp_path):
    env = approle(cluster)
    for name in "KEYMILL_ROLE_ID", "KEYMILL_SECRET_ID":
        (tmp_path / name).write_text(env[name] + "\r\n")
    role_id, secret_id = tmp_path / "KEYMILL_ROLE_ID", tmp_path / "KEYMILL_SECRET_ID"
    cluster.kmsctl("key", "list", KEYMILL_TOKEN="", KEYMILL_ROLE_ID_FILE=role_id, KEYMILL_SECRET_ID_FILE=secret_id)
    cluster.kmsctl("key", "list", "--role-id-file", role_id, "--secret-id-file", secret_id, KEYMILL_TOKEN="ignored")
    assert live_tokens(cluster, env["KEYMILL_ROLE"]) == 0
    assert "also needs a secret id" in cluster.kmsctl_fails("key", "list", "--role-id-file", role_id)
    assert "not both" in cluster.kmsctl_fails("key", "list", KEYMILL_JWT_FILE=role_id, **env)
    cluster.kmsctl("key", "list", KEYMILL_ROLE_ID="a token comes first")
