"""kmsctl's commands for keys, access and the cluster."""

import json
import os
import pty
import subprocess

from harness import BIN, unique, wait_until


def test_a_key_from_birth_to_deletion_and_back(cluster):
    key = cluster.new_key("aes128-gcm96", "--label", "team=a b", "--rotation-period", "90d")
    first = cluster.kmsctl("encrypt", key, stdin="one")
    cluster.kmsctl("key", "rotate", key)
    cluster.kmsctl("key", "label", key, "owner=x=y", "--remove", "team")
    described = cluster.kmsctl_json("key", "describe", key)["key"]
    assert (described["labels"], described["primary_version"]) == ({"owner": "x=y"}, 2)
    assert "90d" in cluster.kmsctl("key", "describe", key).decode()

    assert cluster.kmsctl_json("key", "list", "--prefix", key, "--label", "owner=x=y")["keys"][0]["name"] == key
    assert cluster.kmsctl_json("key", "list", "--prefix", key, "--label", "owner=z") == {"keys": []}

    cluster.kmsctl("key", "disable", key)
    assert "disabled" in cluster.kmsctl_fails("decrypt", key, stdin=first)
    cluster.kmsctl("key", "enable", key)
    assert cluster.kmsctl("decrypt", key, stdin=first) == b"one"
    second = cluster.kmsctl("rewrap", key, stdin=first)
    cluster.kmsctl("key", "update", key, "--min-decryption-version", 2, "--min-encryption-version", 2)
    assert "version" in cluster.kmsctl_fails("decrypt", key, stdin=first)
    trimmed = cluster.kmsctl_json("key", "trim", key, "--min-available-version", 2, "--yes")["key"]
    assert [version["number"] for version in trimmed["versions"]] == [2]

    assert "delet" in cluster.kmsctl_fails("key", "delete", key, "--yes")
    cluster.kmsctl("key", "update", key, "--deletion-allowed")
    cluster.kmsctl("key", "delete", key, "--yes")
    assert "no key named" in cluster.kmsctl_fails("decrypt", key, stdin=second)
    assert described["id"] in cluster.kmsctl("key", "list", "--deleted", "--prefix", key).decode()
    cluster.kmsctl("key", "undelete", key)
    assert cluster.kmsctl("decrypt", key, stdin=second) == b"one"
    assert not cluster.kmsctl_json("key", "update", key, "--no-deletion-allowed")["key"]["deletion_allowed"]


def test_a_terminal_is_asked_before_anything_is_destroyed(cluster):
    key = cluster.new_key("aes256-gcm96", "--deletion-allowed")
    for answer, status in ((b"\n", 1), (b"y\n", 0)):
        cluster.kmsctl("key", "describe", key)
        ours, theirs = pty.openpty()
        os.write(ours, answer)
        done = subprocess.run(["kmsctl", "key", "delete", key], stdin=theirs, env=cluster.env, capture_output=True)
        os.close(ours)
        os.close(theirs)
        assert done.returncode == status and b"[y/N]" in done.stderr
    cluster.kmsctl_fails("key", "describe", key)


def test_export_needs_an_exportable_key_and_replaces_no_file(cluster, tmp_path):
    key, path = cluster.new_key("ecdsa-p384", "--exportable"), tmp_path / "key.pem"
    cluster.kmsctl("key", "export", key, "--out", path)
    assert path.stat().st_mode & 0o777 == 0o600
    assert cluster.run("openssl", "pkey", "-in", path, "-pubout").stdout == cluster.kmsctl("key", "public", key)
    assert "exists" in cluster.kmsctl_fails("key", "export", key, "--out", path)
    assert "export" in cluster.kmsctl_fails("key", "export", cluster.new_key())


def test_policies_and_tokens_in_a_namespace(cluster, tmp_path):
    space = unique("space")
    inside = {"KEYMILL_NAMESPACE": space}
    cluster.kmsctl("namespace", "create", space)
    assert space in cluster.kmsctl("namespace", "list").decode()
    cluster.kmsctl("policy", "put", "app", "--allow", "random,hash", **inside)
    token = cluster.kmsctl("token", "create", "--policy", "app", "--principal", "shop", "--ttl=1h", **inside).decode()
    assert cluster.kmsctl("random", KEYMILL_TOKEN=token)
    cluster.kmsctl_fails("key", "list", KEYMILL_TOKEN=token)
    described = cluster.kmsctl_json("token", "describe", KEYMILL_TOKEN=token)["token"]
    assert (described["namespace"], described["principal"], described["ttl_seconds"]) == (space, "shop", 3600)
    cluster.kmsctl("token", "renew", KEYMILL_TOKEN=token)
    assert described["accessor"] in cluster.kmsctl("token", "list", **inside).decode()

    printed = cluster.kmsctl("policy", "get", "app", **inside).decode()
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / "policy").write_bytes(printed.replace("\n", "\r\n").encode(encoding))
        stored = cluster.kmsctl_json("policy", "put", "copy", "--in", tmp_path / "policy", **inside)["policy"]
        assert stored["rules"] == json.loads(printed)["rules"] == [{"operations": ["random", "hash"], "keys": []}]
    for text, cause in (('path "transit/*" {}', "JSON"), ('{"rulez": []}', "rulez"), ('{"rules": [', "JSON")):
        assert cause in cluster.kmsctl_fails("policy", "put", "bad", "--in", "-", stdin=text, **inside)
    cluster.kmsctl("policy", "delete", "copy", "--yes", **inside)
    assert "copy" not in cluster.kmsctl("policy", "list", **inside).decode()

    cluster.kmsctl("token", "revoke", described["accessor"], "--yes", **inside)
    assert "token" in cluster.kmsctl_fails("random", KEYMILL_TOKEN=token)
    cluster.kmsctl("namespace", "delete", space, "--yes")
    assert space not in cluster.kmsctl("namespace", "list").decode()


def test_top_shows_the_work_of_each_worker(cluster):
    key = cluster.new_key()
    command = [BIN / "kmsctl", "top", "--json", "--interval", "200ms", "--count", "0"]
    with subprocess.Popen(command, env=cluster.env, stdout=subprocess.PIPE) as top:
        def busy_workers() -> list[dict]:
            cluster.kmsctl("encrypt", key, "--batch", stdin="AAAA\n" * 100)
            return [row for row in json.loads(top.stdout.readline())["workers"] if row["calls_per_second"] > 0]
        try:
            assert wait_until(busy_workers, "top to show work")[0]["latency_us"] > 0
        finally:
            top.kill()
    screen = cluster.kmsctl("top", "--interval", "100ms", "--count", 1).decode()
    assert all(worker["id"] in screen for worker in cluster.status()["workers"])


def test_listing_a_namespace_that_does_not_exist_names_it(cluster):
    assert "no namespace named 'mistyped'" in cluster.kmsctl_fails("key", "list", "--namespace", "mistyped")
