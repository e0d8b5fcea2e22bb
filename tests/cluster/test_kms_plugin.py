"""keymill-kms-plugin, called as kube-apiserver would. tests/slow/test_kubernetes_kms.py has the real one."""

import signal
import stat
import time

import pytest

from harness import BIN, unique
from harness.kms_plugin import Plugin
from harness.rpc import refused

SEED = bytes(range(32))


@pytest.fixture
def plugin(cluster, spawn, short_tmp):
    started = Plugin(cluster, spawn, short_tmp, cluster.new_key())
    started.start()
    return started


def test_a_seed_comes_back_and_only_the_owner_can_ask(plugin):
    status = plugin.status()
    assert (status.version, status.healthz) == ("v2", "ok")
    wrapped = plugin.encrypt(SEED)
    assert wrapped.key_id == status.key_id and SEED not in wrapped.ciphertext
    assert plugin.decrypt(wrapped.ciphertext, wrapped.key_id) == SEED
    assert stat.S_IMODE(plugin.socket.stat().st_mode) == 0o600
    assert plugin.process.stop() == 0
    assert '"uid":"test-uid"' in plugin.process.log() and plugin.token not in plugin.process.log()


def test_encrypt_keeps_the_key_id_of_the_last_status(cluster, plugin):
    before = plugin.encrypt(SEED)
    cluster.kmsctl("key", "rotate", plugin.key)
    assert plugin.encrypt(SEED).key_id == before.key_id
    rotated = plugin.status().key_id
    assert rotated != before.key_id and plugin.encrypt(SEED).key_id == rotated
    assert plugin.decrypt(before.ciphertext, before.key_id) == SEED


def test_a_new_key_of_the_same_name_has_a_new_key_id(api, plugin):
    first = plugin.status().key_id
    api.UpdateKey(key=plugin.key, deletion_allowed=True)
    api.DeleteKey(key=plugin.key)
    with refused("NOT_FOUND", plugin.key):
        plugin.status()
    api.CreateKey(key=plugin.key)
    assert plugin.status().key_id != first


def test_bad_requests_are_refused(plugin):
    wrapped = plugin.encrypt(SEED)
    with refused("INVALID_ARGUMENT"):
        plugin.decrypt(wrapped.ciphertext[:-1] + bytes([wrapped.ciphertext[-1] ^ 1]), wrapped.key_id)
    with refused("INVALID_ARGUMENT"):
        plugin.decrypt(wrapped.ciphertext, wrapped.key_id + "0")
    with refused("INVALID_ARGUMENT", "not made by this plugin"):
        plugin.decrypt(wrapped.ciphertext, "projects/other/keys/1")
    with refused("INVALID_ARGUMENT", "limit of 1024"):
        plugin.encrypt(bytes(1024))


def test_it_starts_over_a_dead_socket_but_not_over_a_live_one(cluster, plugin):
    wrapped = plugin.encrypt(SEED)
    second = cluster.run(BIN / "keymill-kms-plugin", "--key", plugin.key, "--socket", plugin.socket, status=1)
    assert b"in use" in second.stderr
    plugin.process.kill()
    plugin.process.wait()
    assert plugin.socket.exists()
    plugin.key = cluster.new_key()
    plugin.start()
    assert plugin.decrypt(wrapped.ciphertext, wrapped.key_id) == SEED
    assert plugin.key in plugin.status().key_id
    assert plugin.process.stop() == 0 and not plugin.socket.exists()


def test_a_credential_that_cannot_decrypt_wraps_nothing(cluster, spawn, short_tmp):
    plugin = Plugin(cluster, spawn, short_tmp, cluster.new_key(), grants=["encrypt", "key.describe"])
    plugin.start()
    with refused("PERMISSION_DENIED", "decrypt"):
        plugin.encrypt(SEED)


def test_it_keeps_its_token_alive(cluster, spawn, short_tmp):
    plugin = Plugin(cluster, spawn, short_tmp, cluster.new_key(), ttl_seconds=6)
    first_expiry = cluster.grpc(plugin.token).DescribeSelf().token.expire_time
    plugin.start()
    time.sleep(max(0, first_expiry + 1.5 - time.time()))
    assert plugin.status().healthz == "ok"


def test_status_outlasts_the_database_and_fails_without_keymill(make_cluster, spawn, short_tmp):
    own = make_cluster()
    plugin = Plugin(own, spawn, short_tmp, unique())
    plugin.start()
    with refused("NOT_FOUND"):
        plugin.status()
    own.kmsctl("key", "create", plugin.key)
    key_id = plugin.status().key_id
    own.kill("postgres", signal.SIGINT)
    assert plugin.status().key_id == key_id
    own.kill("coordinator-1")
    with refused("UNAVAILABLE", "coordinator"):
        plugin.status()
    own.up()
    assert plugin.status().key_id == key_id
