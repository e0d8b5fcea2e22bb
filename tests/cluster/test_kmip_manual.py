"""The examples of docs/kmip.md. Its recipes are followed in test_kmip_databases.py."""

import json

from harness import unique
from harness.docs import run_example
from harness.kmip import Kmip, refused
from harness.kmip_recipes import follow_recipe


def test_trying_it(cluster, kmip, tmp_path):
    printed = run_example("kmip.md", "Trying it", tmp_path, cluster.env)
    key, = kmip.locate(Name="my first key")
    assert printed == f"{key} 32\n{key}\n"


def test_admitting_a_client(cluster, kmip, tmp_path):
    foreign = kmip.create()
    with Kmip(follow_recipe(cluster, "Admitting a client", "nas", tmp_path)) as client:
        own = client.create()
        assert own.startswith("kmip.nas.") and client.locate() == [own]
        with refused("ItemNotFound"):
            client.get(foreign)


def test_undoing_a_destroy(cluster, kmip, tmp_path):
    name = unique()
    key = kmip.create(active=True, Name=name)
    material = kmip.get(key)
    kmip.revoke(key)
    kmip.destroy(key)
    printed = run_example("kmip.md", "Undoing a Destroy", tmp_path, {**cluster.env, "ID": key})
    assert any(key in line and name in line for line in printed.splitlines())
    assert (kmip.locate(Name=name), kmip.get(key), kmip.state(key)) == ([key], material, "Deactivated")


def test_https_and_json(cluster, tmp_path):
    answer = json.loads(run_example("kmip.md", "HTTPS and JSON", tmp_path, cluster.env))
    data, = answer["value"]
    assert (answer["tag"], data["tag"], len(bytes.fromhex(data["value"]))) == ("RNGRetrieveResponse", "Data", 16)
