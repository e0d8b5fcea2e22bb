"""Attributes and objects beside programs of release 1.0.0, which would ignore states and leave the index stale."""

import signal

from harness import BIN, unique
from harness.rpc import pb, refused

AES = [pb.Attribute(name="ObjectType", value={"enumeration": 2}),
       pb.Attribute(name="CryptographicAlgorithm", value={"enumeration": 3}),
       pb.Attribute(name="CryptographicLength", value={"integer": 256})]


def test_they_wait_for_old_coordinators_and_then_shut_old_programs_out(make_cluster, release):
    cluster = make_cluster(start=False, coordinators=2)
    cluster.bin = release / "bin"
    cluster.up()
    key, root = cluster.new_key(), ["--root-key", cluster.dir / "root.key"]
    for name in ("coordinator-1", "worker-1"):
        cluster.kill(name, signal.SIGTERM)
    cluster.bin = BIN
    cluster.up()
    cluster.use_only_first_coordinator()
    api = cluster.grpc()
    assert "release 1.0.0, which cannot take objects or attributes" in cluster.kmsctl_fails(
        "key", "update", key, "--set-attribute", "x-a=b")
    with refused("FAILED_PRECONDITION", "release 1.0.0"):
        api.CreateObject(key=unique(), attributes=AES)
    assert "release 1.0.0, which cannot take objects or attributes" in cluster.kmsctl_fails(
        "key", "create", unique(), "--attribute", "x-a=b")
    assert not api.SearchKeys().keys

    cluster.kill("coordinator-2", signal.SIGTERM)
    made = api.CreateObject(key=unique(), attributes=AES, timeout=60).key.name
    backup = cluster.scratch / "backup"
    cluster.kmsctl("backup", "--out", backup, *root)

    cluster.bin = release / "bin"
    for command in (["backup", "--out", cluster.scratch / "old"], ["root-key", "rewrap"], ["doctor"]):
        assert "newer than this program's" in cluster.kmsctl_fails(*command, *root)
    assert "format 2" in cluster.kmsctl_fails("backup", "verify", "--in", backup, *root)
    assert {each["name"] for each in cluster.kmsctl_json("key", "list")["keys"]} == {key, made}
    cluster.bin = BIN
