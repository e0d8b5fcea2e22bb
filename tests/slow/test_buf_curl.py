"""The JSON API through `buf curl`, a client of the Connect protocol."""

import json

import pytest

from harness import REPO, run
from harness.curl import SERVICE_PATH
from harness.docs import run_example
from harness.transit import b64


@pytest.fixture(scope="module")
def own(make_module_cluster):
    cluster = make_module_cluster()
    cluster.kmsctl("key", "create", "orders")
    return cluster


def buf_curl(cluster, method: str, request: dict, *options: str, fails: bool = False) -> dict:
    """The response, or the error as buf has understood it."""
    done = run("buf", "curl", "--schema", REPO / "proto", "-H", f"Authorization: Bearer {cluster.token}", "-d", "@-",
               *options, cluster.env["VAULT_ADDR"] + SERVICE_PATH + method, stdin=json.dumps(request), status=None)
    assert (done.returncode != 0) == fails, done.stderr
    return json.loads(done.stderr if fails else done.stdout)


def test_the_example_in_the_docs(own, tmp_path):
    (tmp_path / "proto").symlink_to(REPO / "proto")
    assert run_example("json-api.md", "buf curl", tmp_path, own.env) == "KEY_STATE_ENABLED\n"


def test_a_call_and_a_batch(own):
    sealed = buf_curl(own, "Encrypt", {"key": "orders", "plaintext": b64(b"hello")})["ciphertext"]
    calls = [{"decrypt": {"key": key, "ciphertext": sealed}} for key in ("orders", "missing")]
    opened, failed = buf_curl(own, "Batch", {"calls": calls})["results"]
    assert opened["decrypt"]["plaintext"] == b64(b"hello") and failed["code"] == "CODE_NOT_FOUND"


def test_it_understands_the_errors(own):
    missing = buf_curl(own, "DescribeKey", {"key": "missing"}, fails=True)
    assert missing["code"] == "not_found" and "no key named 'missing'" in missing["message"]
    too_long = buf_curl(own, "ListKeys", {}, "-H", "X-Long: " + "a" * 40000, fails=True)
    assert too_long["code"] == "resource_exhausted" and "32 KiB" in too_long["message"]
