"""Keys that CreateKey and ImportKey make with their attributes."""

import os

import pytest

from harness import unique
from harness.attributes import attribute, instances, name_attribute
from harness.keys import wrap_for_import
from harness.rpc import refused


@pytest.fixture(params=["key.create", "key.import"])
def grant(request) -> str:
    return request.param


@pytest.fixture
def make(cluster, api, grant):
    """Makes a key with a token that has only the grant for that."""
    client = cluster.grpc(cluster.new_token([grant]))
    if grant == "key.create":
        return client.CreateKey
    wrapped = wrap_for_import(api.GetImportKey().pem, os.urandom(32))
    return lambda **fields: client.ImportKey(versions=[{"wrapped_key": wrapped}], **fields)


def test_the_key_has_its_attributes_at_once_and_is_found_by_them(api, make, grant):
    name, owner, retry = unique(), unique(), unique()
    given = [attribute("x-Owner", text=owner), name_attribute("orders"), attribute("x-Owner", data=b"\0")]
    given[0].index = 7
    made = make(key=name, attributes=given, idempotency_id=retry).key
    assert make(key=name, attributes=given, idempotency_id=retry).key == made

    for key in (made, api.DescribeKey(key=name).key):
        assert instances(key, "x-Owner") == {0: owner, 1: b"\0"}
        assert instances(key, "Name") == {0: ["orders", 1]}
        assert key.creation_order and not key.object_state
    assert api.SearchKeys(attributes=[attribute("x-Owner", text=owner)]).keys == [name]
    [record] = api.ListAudit(subject=name).records
    assert record.operation == grant
    assert record.detail.endswith(
        ' version=1 add_attribute="x-Owner" add_attribute="Name" value="orders" add_attribute="x-Owner"')


@pytest.mark.parametrize("given, code, words", [
    ([attribute("Colour", text="red")], "INVALID_ARGUMENT", "KMIP defines no attribute named 'Colour'"),
    ([attribute("y-a", text="a")], "INVALID_ARGUMENT", "only the server sets"),
    ([attribute("ActivationDate", time=1)], "INVALID_ARGUMENT", "only an object can have"),
    ([attribute("Comment", text=text) for text in "ab"], "INVALID_ARGUMENT", "only one value"),
    ([name_attribute("a")] * 2, "ALREADY_EXISTS", "has the Name 'a' already"),
    ([attribute("x-a", integer=1)] * 201, "INVALID_ARGUMENT", "at most 200 attributes"),
    ([attribute("x-a", data=bytes(4096))] * 5, "INVALID_ARGUMENT", "16384"),
])
def test_bad_attributes_leave_no_key(api, make, given, code, words):
    name = unique()
    with refused(code, words):
        make(key=name, attributes=given)
    assert not api.ListKeys(prefix=name).keys


def test_bad_attributes_are_refused_before_a_worker_is_asked(api):
    # No worker has this backend, and the material is not wrapped to the import key.
    bad = [attribute("Colour", text="red")]
    with refused("INVALID_ARGUMENT", "Colour"):
        api.CreateKey(key=unique(), type="ecdsa-p256", backend="pkcs11", group="none", attributes=bad)
    with refused("INVALID_ARGUMENT", "Colour"):
        api.ImportKey(key=unique(), versions=[{"wrapped_key": bytes(552)}], attributes=bad)


def test_kmsctl_makes_a_key_with_attributes(cluster, api):
    name = cluster.new_key("ed25519", "--attribute", "Name=signer", "--attribute", "x-a=1", "--attribute", "x-a=2")
    key = api.DescribeKey(key=name).key
    assert (instances(key, "Name"), instances(key, "x-a")) == ({0: ["signer", 1]}, {0: "1", 1: "2"})
    assert "NAME=VALUE" in cluster.kmsctl_fails("key", "create", unique(), "--attribute", "x-a", status=2)
