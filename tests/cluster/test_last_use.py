"""When keys and their versions were last used, and the commands that go by it."""

import os
import signal
import time

from harness import unique, wait_until
from harness.keys import wrap_for_import
from harness.recovery import empty_database
from harness.rpc import refused

DAY = 86400


def last_uses(api, key: str) -> list[int]:
    return [version.last_use_time for version in api.DescribeKey(key=key).key.versions]


def wait_for_use(api, key: str, version: int, after: int = 0) -> int:
    return wait_until(lambda: (used := last_uses(api, key)[version - 1]) > after and used, "the use to be recorded")


def set_last_use(cluster, key: str, days_ago: int) -> None:
    cluster.psql(f"UPDATE key_uses SET use_time = {int(time.time()) - days_ago * DAY} "
                 f"WHERE key_id = '{cluster.grpc().DescribeKey(key=key).key.id}'")


def test_each_version_has_the_time_of_its_own_last_use(cluster, api):
    key, began = api.CreateKey(key=unique()).key.name, int(time.time())
    ciphertext = api.Encrypt(key=key).ciphertext
    api.RotateKey(key=key)
    api.RotateKey(key=key)
    first = wait_for_use(api, key, 1)
    assert began - 1 <= first <= time.time() and last_uses(api, key) == [first, 0, 0]

    # A rewrap uses two versions.
    wait_until(lambda: api.Rewrap(key=key, ciphertext=ciphertext) and last_uses(api, key)[0] > first, "a later use")
    wait_for_use(api, key, 3)
    described = api.DescribeKey(key=key).key
    assert described.versions[1].last_use_time == 0
    assert described.last_use_time == max(version.last_use_time for version in described.versions)
    assert api.ListKeys(prefix=key).keys[0].last_use_time >= described.last_use_time
    assert b"LAST USED" in cluster.kmsctl("key", "describe", key)


def test_a_refused_call_is_no_use(cluster, api):
    refusing, witness = (api.CreateKey(key=unique()).key.name for _ in range(2))
    with refused("INVALID_ARGUMENT"):
        api.Sign(key=refusing)
    with refused("PERMISSION_DENIED"):
        cluster.grpc(cluster.new_token(["random"])).Encrypt(key=refusing)
    api.Encrypt(key=witness)
    wait_for_use(api, witness, 1)
    assert last_uses(api, refusing) == [0]


def test_unused_keys_are_listed(cluster, api):
    prefix = unique()
    never, once, lately = (api.CreateKey(key=f"{prefix}-{name}").key.name for name in ("never", "once", "lately"))

    def unused(duration: str) -> list[str]:
        return [key["name"] for key in
                cluster.kmsctl_json("key", "list", "--prefix", prefix, "--unused-for", duration).get("keys", [])]

    for key in (once, lately):
        api.Encrypt(key=key)
        wait_for_use(api, key, 1)
    assert unused("90d") == []  # None is that old.
    set_last_use(cluster, lately, days_ago=-1)
    wait_until(lambda: unused("2s") == [never, once], "two keys to be unused")
    assert b"LAST USED" in cluster.kmsctl("key", "list", "--prefix", prefix, "--unused-for", "2s")
    assert "--unused-for" in cluster.kmsctl_fails("key", "list", "--unused-for", "0", status=2)


def test_a_key_that_arrives_with_an_old_history_is_not_called_unused(cluster, api):
    wrapped = wrap_for_import(api.GetImportKey().pem, os.urandom(32))
    version = {"wrapped_key": wrapped, "create_time": int(time.time()) - 400 * DAY}
    key = api.ImportKey(key=unique(), versions=[version], migrated=True).key.name
    assert not api.ListKeys(prefix=key, unused_seconds=90 * DAY).keys
    wait_until(lambda: api.ListKeys(prefix=key, unused_seconds=2).keys, "the key to be unused since it arrived")


def test_trim_and_delete_warn_of_recent_use(cluster, api):
    key = api.CreateKey(key=unique(), deletion_allowed=True).key.name
    for _ in range(2):
        api.RotateKey(key=key)
    api.Encrypt(key=key, key_version=2)
    wait_for_use(api, key, 2)
    api.UpdateKey(key=key, min_decryption_version=3, min_encryption_version=3)

    def said(*args: object, **options) -> str:
        return cluster.run(cluster.bin / "kmsctl", "key", *args, **options).stderr.decode()

    warning = f"Warning: version 2 of '{key}' was used recently"
    assert "Warning" not in said("trim", key, "--min-available-version", 2, "--yes")
    assert warning in said("delete", key, status=2)  # It comes before the question.
    assert warning in said("trim", key, "--min-available-version", 3, "--yes")
    api.UntrimKey(key=key)
    assert warning in said("delete", key, "--yes")
    api.UndeleteKey(key=key)
    assert "Warning" not in said("delete", key, "--yes", KEYMILL_TOKEN=cluster.new_token(["key.delete"]))
    api.UndeleteKey(key=key)
    set_last_use(cluster, key, days_ago=31)
    assert "Warning" not in said("delete", key, "--yes")


def test_uses_outlast_a_restart_and_a_backup_and_end_with_their_key(make_cluster):
    cluster = make_cluster("--coordinator-arg=--deletion-wait=1s")
    api = cluster.grpc()
    keys = [api.CreateKey(key=f"k{i}", deletion_allowed=True).key.name for i in range(3)]
    api.Encrypt(key="k0")
    api.Encrypt(key="k1")
    cluster.kill("coordinator-1", signal.SIGTERM)
    assert cluster.psql("SELECT count(*) FROM key_uses") == "2"
    cluster.up()
    api = cluster.grpc()
    before = {key: last_uses(api, key) for key in keys}

    # As after an upgrade or a restore: the keys are older than the record, so they may have been used.
    wait_until(lambda: len(api.ListKeys(unused_seconds=2).keys) == 3, "the keys to age")
    cluster.psql(f"UPDATE key_uses_start SET start_time = {int(time.time()) + DAY}")
    assert "the key 'k0' is older than the record of uses" in cluster.kmsctl_fails("key", "list", "--unused-for", "2s")

    backup, root_key = cluster.scratch / "backup", ("--root-key", cluster.dir / "root.key")
    cluster.kmsctl("backup", "--out", backup, *root_key)
    url = empty_database(cluster)
    cluster.kmsctl("restore", "--in", backup, *root_key, KEYMILL_DATABASE_URL=url)
    restored = cluster.run("psql", "-At", url, "-c", "SELECT name, use_time FROM keys JOIN key_uses ON key_id = id"
                           " WHERE number = 1 ORDER BY name").stdout.decode()
    assert restored.split() == [f"{key}|{before[key][0]}" for key in ("k0", "k1")]

    api.DeleteKey(key="k0")
    wait_until(lambda: cluster.psql("SELECT count(*) FROM key_uses") == "1", "the key to be destroyed")
