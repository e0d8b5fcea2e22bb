"""Control characters in users' and workers' text reach no terminal, log or metric, and JSON keeps their values."""

import json

import pytest

from harness import BIN, unique, wait_until

# DEL, C1 (CSI and NEL), bidirectional marks, overrides and isolates, and the line and paragraph separators.
CONTROLS = "\x7f\x9b\x85\u061c\u200f\u202e\u2066\u2028\u2029"
NODE = f"né{CONTROLS}\x1b[2J"
TEXT = f"é{CONTROLS}z"


def assert_clean(output: bytes | str) -> None:
    text = output.decode() if isinstance(output, bytes) else output
    assert "é" in text, "the text under test is not in this output"
    assert not set(text) & set(CONTROLS + "\x1b")


@pytest.fixture(scope="module")
def site(make_module_cluster):
    return make_module_cluster(f"--worker-arg=--node={NODE}")


def test_a_workers_node_name(site):
    for command in (["cluster", "status"], ["top", "--count", 1, "--interval", "100ms"]):
        assert_clean(site.kmsctl(*command))
        as_json = site.kmsctl(*command, "--json")
        assert_clean(as_json)
        assert json.loads(as_json)["workers"][0]["node"] == NODE
    assert_clean("\n".join(site.metrics()))


def test_a_label(site):
    key = site.new_key("hmac", "--label", f"note={TEXT}")
    for command in (["key", "describe", key], ["key", "list"]):
        assert_clean(site.kmsctl(*command))
        assert_clean(site.kmsctl(*command, "--json"))
    assert site.kmsctl_json("key", "describe", key)["key"]["labels"] == {"note": TEXT}


def test_error_messages(site):
    assert_clean(site.kmsctl_fails("key", "create", unique(), "--type", TEXT))
    assert_clean(site.kmsctl_fails("key", "import", unique(), "--in", TEXT))
    assert_clean(site.run(BIN / "keymill-worker", f"--{TEXT}", status=2).stderr)


def test_the_log(site):
    wait_until(lambda: "né" in site.log("coordinator-1"), "the worker's join to be logged")
    assert_clean(site.log("coordinator-1"))


def test_the_audit_log_still_verifies(site):
    site.kmsctl("backup", "--root-key", site.dir / "root.key", "--out", site.scratch / TEXT)
    assert_clean(site.kmsctl("audit", "list"))
    assert_clean(site.kmsctl("audit", "list", "--json"))
    assert site.kmsctl_json("audit", "verify")["records"] > 0
