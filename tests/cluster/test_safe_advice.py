"""No refusal advises a step that loses keys, and no option writes over a root key."""

import json
import os

from harness.transit import Transit, b64


def test_a_forced_restore_keeps_the_key_and_offers_another_name(cluster):
    transit = Transit(cluster.env["VAULT_ADDR"], cluster.token)
    name = transit.new_key()
    ciphertext = transit.encrypt(name, b"x")
    policy = {"type": 0, "latest_version": 1, "keys": {"1": {"key": b64(os.urandom(32))}}}
    message = transit.refuses(f"restore/{name}", backup=b64(json.dumps({"policy": policy}).encode()), force=True)
    assert "another name" in message and "delete" not in message
    assert transit.decrypt(name, ciphertext) == b"x"


def test_a_certificate_never_replaces_a_root_key(cluster, tmp_path):
    root_key, text = tmp_path / "root.key", f"keymill-root-key:v1::{os.urandom(32).hex()}\n"
    root_key.write_text(text)
    cluster.kmsctl("pki", "init", "--dir", tmp_path / "pki")
    message = cluster.kmsctl_fails("pki", "issue", "worker", "root", "--dir", tmp_path / "pki", "--out", tmp_path,
                                   "--replace")
    assert "holds a root key" in message and root_key.read_text() == text
