"""kmsctl hsm check, on SoftHSM2 and on MODELS of vendors' HSMs. The cluster only supplies the token."""

import json
import re
import signal

import pytest

from harness import BIN, clean_env, run
from harness.faulty_token import CLOUDHSM, LUNA_FIPS_BEFORE_7_9_3, NSHIELD_MODULE_SLOT, YUBIHSM, FaultyToken
from harness.softhsm import Token

CHECK = [BIN / "kmsctl", "hsm", "check"]


@pytest.fixture(scope="module")
def cluster(make_module_cluster):
    cluster = make_module_cluster("--softhsm")
    cluster.kill("softhsm-worker-1", signal.SIGTERM)
    Token(cluster).tool("--keygen", "--key-type", "AES:32", "--label", "theirs", "--id", "01")
    return cluster


@pytest.fixture
def token(cluster, tmp_path):
    """Every test must leave it as it was."""
    token = FaultyToken(cluster, tmp_path)
    before = token.tool("--list-objects")
    yield token
    assert token.tool("--list-objects") == before


def check(token: FaultyToken, *options: object, uri: str = "", status: int = 0):
    return run(*CHECK, uri or token.uri(), *options, env={**clean_env(), **token.env}, status=status)


def report(token: FaultyToken, types: str, status: int = 0) -> dict[str, dict]:
    """The results by "TYPE:OPERATION", and "root_key"."""
    found = json.loads(check(token, "--json", "--duration=0", f"--type={types}", status=status).stdout)
    results = {f"{each['type']}:{operation['name']}": operation
               for each in found["types"] for operation in each["operations"]}
    return {**results, "root_key": found["root_key"]}


def not_ok(results: dict[str, dict]) -> dict[str, str]:
    return {name: each["result"] for name, each in results.items() if each["result"] != "ok"}


def test_it_prints_what_works_why_the_rest_does_not_and_the_rates(token):
    uri = token.uri("theirs", module=token.module)
    text = check(token, "--type=rsa-2048,ecdsa-p256,ed25519", "--duration=10ms", uri=uri).stdout.decode()
    for row in ("root key +seal +ok", "rsa-2048 +sign +ok +PSS with the longest salt", "ecdsa-p256 +destroy +ok",
                "rsa-2048 +encrypt-oaep-sha1 +ok", "ed25519 +generate +unsupported +.*keys of type ed25519"):
        assert re.search(f"^{row}", text, re.M), text
    assert re.findall(r"^ecdsa-p256 +sign +(\d) +[\d.]+ +0$", text, re.M) == ["1", "2", "4", "8"]


def test_the_rates_are_of_calls_that_reach_the_token(token):
    found = json.loads(check(token, "--json", "--type=ecdsa-p256", "--duration=10ms").stdout)
    rates = found["types"][0]["rates"]
    assert found["token"].startswith("keymill-dev") and found["failures"] == 0
    assert [(rate["operation"], rate["in_flight"], rate["failed_calls"]) for rate in rates] == \
        [("sign", in_flight, 0) for in_flight in (1, 2, 4, 8)]
    assert 0 < sum(rate["calls_per_second"] for rate in rates) * 0.01 <= token.count("signatures")


def test_cloudhsm_has_a_size_limit(token):
    token.switch_on(*CLOUDHSM)
    results = report(token, "aes256-gcm96,rsa-2048")
    assert not_ok(results) == {}
    assert results["aes256-gcm96:encrypt-large"]["max_plaintext_bytes"] == 16224 - 16


def test_an_older_luna_holds_the_root_key_but_no_other_aes_key(token):
    token.switch_on(*LUNA_FIPS_BEFORE_7_9_3)
    results = report(token, "aes256-gcm96")
    assert not_ok(results) == {"aes256-gcm96:generate": "unsupported"}
    assert "nonces of 16 bytes" in results["aes256-gcm96:generate"]["detail"]


def test_nshield_signs_with_a_shorter_salt(token):
    token.switch_on(*NSHIELD_MODULE_SLOT)
    results = report(token, "rsa-2048")
    assert not_ok(results) == {} and results["rsa-2048:sign"]["detail"] == "PSS with a salt as long as the hash"


def test_a_failure_gives_status_1_and_the_key_that_it_left_is_destroyed(token):
    token.switch_on(*YUBIHSM, "no-opaque")
    results = report(token, "ecdsa-p256", status=1)
    assert not_ok(results) == {"root_key": "unsupported", "ecdsa-p256:generate": "failed"}
    assert "CKM_AES_GCM" in results["root_key"]["detail"] and "opaque" in results["ecdsa-p256:generate"]["detail"]


def test_a_wrong_signature_is_a_failure(token):
    token.switch_on("garble")
    assert not_ok(report(token, "ecdsa-p256", status=1)) == {"ecdsa-p256:sign": "failed"}


def test_a_wrong_pin_is_tried_once(token):
    (token.folder / "pin").write_text("wrong-one")
    done = check(token, uri=token.uri(pin_file=token.folder / "pin"), status=1)
    assert b"refused the PIN" in done.stderr and b"wrong-one" not in done.stderr + done.stdout
    assert token.count("logins") == 1


def test_wrong_usage_gives_status_2(token):
    assert b"not supported" in check(token, "--type=rsa-1024", status=2).stderr
    assert b"needs a PIN" in check(token, uri=token.uri().split("&pin-source")[0], status=2).stderr
    assert b"1234" not in check(token, uri=token.uri() + "&pin-value=1234", status=2).stderr
    assert token.count("logins") == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_check_destroys_its_keys(token, spawn, number):
    # A shell may have started the tests with SIGINT ignored, which the command would respect.
    process = spawn("env", "--default-signal", *CHECK, token.uri(), "--type=ecdsa-p256", "--duration=1m",
                    env={**clean_env(), **token.env})
    process.wait_ready(lambda: token.count("signatures") > 5)
    assert len(token.keys()) == 3, "theirs, the root key and the pair"
    process.send_signal(number)
    assert process.wait(50) == 1 and "interrupted" in process.log()
