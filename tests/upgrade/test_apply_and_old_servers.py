"""kmsctl apply and dump with a coordinator of release 1.0.0."""

import json

from harness import BIN

RULES = [{"operations": ["encrypt"], "keys": ["*"]}]


def test_an_old_cluster_is_dumped_and_takes_only_what_it_knows(make_cluster, release):
    cluster = make_cluster(start=False)
    cluster.bin = release / "bin"
    cluster.up()
    cluster.bin = BIN
    items = {"keys": {"k": {"type": "ed25519"}}, "policies": {"app": {"rules": RULES}}}
    content = {"version": 1, "namespaces": {"default": {}, "shop": items}}
    cluster.kmsctl("apply", "--in", "-", stdin=json.dumps(content))
    assert cluster.kmsctl_json("dump") == content
    assert cluster.kmsctl_json("apply", "--in", "-", "--prune", stdin=cluster.kmsctl("dump"))["changes"] == []

    denying = {"version": 1, "policies": {"guarded": {"rules": RULES, "deny": RULES}}}
    assert "in this version of Keymill" in cluster.kmsctl_fails("apply", "--in", "-", stdin=json.dumps(denying))
    assert cluster.kmsctl_json("dump") == content
