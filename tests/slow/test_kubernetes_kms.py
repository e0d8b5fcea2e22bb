"""keymill-kms-plugin under a real kube-apiserver and etcd."""

import base64

from harness import REPO, wait_until
from harness.kms_plugin import Plugin

VALUE = "correct-horse-battery-staple"


def test_a_secret_is_unreadable_in_etcd_and_survives_a_rotation_and_a_restart_of_everything(
        make_cluster, spawn, make_kube, short_tmp):
    cluster = make_cluster()
    plugin = Plugin(cluster, spawn, short_tmp, cluster.new_key())
    plugin.start()
    config = short_tmp / "encryption.yaml"
    config.write_text((REPO / "deploy/kubernetes/encryption-config.yaml").read_text()
                      .replace("/run/keymill/kms.sock", str(plugin.socket)))
    assert str(plugin.socket) in config.read_text()
    kube = make_kube(f"--encryption-provider-config={config}")

    def stored(name):
        return kube.stored(f"/registry/secrets/default/{name}")

    def create(name):
        kube.kubectl("create", "secret", "generic", name, f"--from-literal=password={VALUE}")
        assert stored(name).startswith(b"k8s:enc:kms:v2:keymill:") and VALUE.encode() not in stored(name)

    def read(name):
        return base64.b64decode(kube.kubectl("get", "secret", name, "-o", "jsonpath={.data.password}")).decode()

    create("before")
    kube.kubectl("create", "configmap", "plain", f"--from-literal=password={VALUE}")
    assert VALUE.encode() in kube.stored("/registry/configmaps/default/plain")
    old_id = plugin.status().key_id
    assert old_id.encode() in stored("before")

    # The health check makes the API server ask for the status, once its last answer is 20 s old.
    cluster.kmsctl("key", "rotate", plugin.key)
    wraps = plugin.process.log().count('"wrapping a seed"')
    wait_until(lambda: kube.kubectl("get", "--raw", "/healthz/kms-providers")
               and plugin.process.log().count('"wrapping a seed"') > wraps, "the API server to see the rotation", 120)
    new_id = plugin.status().key_id
    create("after")
    assert new_id != old_id and new_id.encode() in stored("after")

    # The API server caches unwrapped seeds for a day, so only a restart shows that Decrypt works.
    kube.stop()
    plugin.process.kill()
    plugin.process.wait()
    for name in cluster.names():
        cluster.kill(name)
    cluster.up()
    plugin.start()
    kube.start()
    assert [read("before"), read("after")] == [VALUE, VALUE]
    plugin.process.wait_ready(lambda: plugin.process.log().count("unwrapping a seed") >= 2)

    kube.kubectl("replace", "-f", "-", stdin=kube.kubectl("get", "secret", "before", "-o", "json"))
    assert new_id.encode() in stored("before") and read("before") == VALUE
