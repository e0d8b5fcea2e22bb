"""PyKMIP's client, in each version that it speaks."""

import hmac
import os

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from kmip.core import enums, primitives
from kmip.core import objects as core_objects
from kmip.core.enums import CryptographicAlgorithm as Algorithm, CryptographicUsageMask as Use
from kmip.core.factories.attributes import AttributeFactory
from kmip.pie import objects
from kmip.pie.exceptions import KmipOperationFailure

from harness import unique
from harness.kmip import new_client
from harness.kmip_libraries import pykmip

# PyKMIP uses parts of Python's ssl module that are deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
attribute = AttributeFactory().create_attribute


@pytest.fixture(scope="module")
def endpoint(cluster):
    return new_client(cluster).endpoint


@pytest.fixture
def client(endpoint, version):
    with pykmip(endpoint, version) as connected:
        yield connected


def in_versions(versions: str):
    return pytest.mark.parametrize("version", versions.split())


def reason_of(call, *args, **options) -> str:
    with pytest.raises(KmipOperationFailure) as caught:
        call(*args, **options)
    return caught.value.reason.name


def values_of(client, key: str, name: str) -> list:
    return [each.attribute_value for each in client.get_attributes(key, [name])[1]]


def state_of(client, key: str) -> str:
    state, = values_of(client, key, "State")
    return state.value.name


def named(client, name: str) -> list[str]:
    return list(client.locate(attributes=[attribute(enums.AttributeType.NAME, name)]))


@in_versions("1.0 1.1 1.2 1.3 1.4 2.0")
def test_a_key_goes_through_its_life(client, version):
    name = unique("any text/1:")
    key = client.create(Algorithm.AES, 256, name=name, operation_policy_name=None if version == "2.0" else "default")
    material = client.get(key).value
    assert (len(material), named(client, name), state_of(client, key)) == (32, [key], "PRE_ACTIVE")
    assert {"Name", "State", "Object Type"} <= set(client.get_attribute_list(key))

    client.activate(key)
    assert state_of(client, key) == "ACTIVE"
    assert reason_of(client.destroy, key) == "PERMISSION_DENIED"

    client.revoke(enums.RevocationReasonCode.SUPERSEDED, key, "replaced")
    assert (state_of(client, key), client.get(key).value) == ("DEACTIVATED", material)

    client.destroy(key)
    assert (state_of(client, key), named(client, name)) == ("DESTROYED", [])
    assert reason_of(client.get, key) == ("OBJECT_DESTROYED" if version == "2.0" else "ITEM_NOT_FOUND")


@in_versions("1.0 1.4 2.0")
def test_what_was_registered_comes_back(client):
    for thing in (objects.SymmetricKey(Algorithm.AES, 128, os.urandom(16), [Use.ENCRYPT], unique()),
                  objects.SecretData(b"\0pass\0word\xff", enums.SecretDataType.PASSWORD, name=unique()),
                  objects.OpaqueObject(os.urandom(3001), enums.OpaqueDataType.NONE, unique())):
        identifier = client.register(thing)
        back = client.get(identifier)
        assert (type(back), back.value, named(client, thing.names[0])) == (type(thing), thing.value, [identifier])


@in_versions("1.2 2.0")
def test_cbc_is_what_another_library_computes(client):
    """EDB's PostgreSQL wraps its data key with these calls."""
    key, text = client.create(Algorithm.AES, 256), os.urandom(32)
    how = {"cryptographic_algorithm": Algorithm.AES, "block_cipher_mode": enums.BlockCipherMode.CBC,
           "padding_method": enums.PaddingMethod.PKCS5}
    client.activate(key)
    sealed, iv = client.encrypt(text, key, how | {"random_iv": True})
    cipher = Cipher(algorithms.AES(client.get(key).value), modes.CBC(iv))
    assert cipher.decryptor().update(sealed) == text + b"\x10" * 16
    assert client.decrypt(sealed, key, how, iv) == text


@in_versions("1.2 2.0")
def test_a_signature_is_what_another_library_accepts(client):
    public, private = client.create_key_pair(Algorithm.RSA, 2048, public_usage_mask=[Use.VERIFY],
                                             private_usage_mask=[Use.SIGN])
    how = {"cryptographic_algorithm": Algorithm.RSA, "hashing_algorithm": enums.HashingAlgorithm.SHA_256,
           "padding_method": enums.PaddingMethod.PKCS1v15}
    client.activate(public)
    client.activate(private)
    signature = client.sign(b"text", private, how)
    verifier = serialization.load_der_public_key(client.get(public).value)
    verifier.verify(signature, b"text", padding.PKCS1v15(), hashes.SHA256())
    verdicts = [client.signature_verify(text, signature, public, how).name for text in (b"text", b"other")]
    assert verdicts == ["VALID", "INVALID"]


@in_versions("1.2 2.0")
def test_a_mac_is_what_another_library_computes(client):
    secret = os.urandom(32)
    key = client.register(objects.SymmetricKey(Algorithm.HMAC_SHA256, 256, secret, [Use.MAC_GENERATE], unique()))
    client.activate(key)
    assert client.mac(b"text", key, Algorithm.HMAC_SHA256) == (key, hmac.digest(secret, b"text", "sha256"))


@in_versions("1.0 1.4")
def test_rekey_moves_the_name_to_a_new_key(client):
    name = unique()
    old = client.create(Algorithm.AES, 256, name=name)
    client.activate(old)
    new = client.rekey(old)
    assert named(client, name) == [new] != [old]
    assert client.get(new).value != client.get(old).value


@in_versions("1.2 2.0")
def test_check_allows_a_use_within_the_mask(client):
    """PyKMIP cannot read a refusal of Check, because that has no payload."""
    key = client.create(Algorithm.AES, 256)
    client.activate(key)
    assert client.check(key, cryptographic_usage_mask=[Use.ENCRYPT]) == key


@in_versions("1.2")
def test_attributes_change_by_index(client):
    key, name = client.create(Algorithm.AES, 256, name=unique()), unique()
    _, echoed = client.modify_attribute(key, attribute=attribute(enums.AttributeType.NAME, name, 0))
    assert (echoed.attribute_value.name_value.value, named(client, name)) == (name, [key])
    client.delete_attribute(key, attribute_name="Name", attribute_index=0)
    assert (values_of(client, key, "Name"), named(client, name)) == ([], [])


@in_versions("2.0")
def test_attributes_change_by_value(client):
    def group(text: str) -> primitives.TextString:
        return primitives.TextString(text, enums.Tags.OBJECT_GROUP)

    def groups() -> list[str]:
        return [each.value for each in values_of(client, key, "Object Group")]

    key = client.create(Algorithm.AES, 256)
    client.set_attribute(key, attribute_name="Object Group", attribute_value="first")
    assert groups() == ["first"]
    client.modify_attribute(key, current_attribute=core_objects.CurrentAttribute(group("first")),
                            new_attribute=core_objects.NewAttribute(group("second")))
    assert groups() == ["second"]
    client.delete_attribute(key, current_attribute=core_objects.CurrentAttribute(group("second")))
    assert client.locate(attributes=[attribute(enums.AttributeType.OBJECT_GROUP, "second")]) == []


@in_versions("1.2")
def test_what_is_left_out_is_refused_in_a_way_that_it_can_read(client):
    key = client.create(Algorithm.AES, 256, cryptographic_usage_mask=[Use.DERIVE_KEY])
    how = {"cryptographic_parameters": {"hashing_algorithm": enums.HashingAlgorithm.SHA_256}, "derivation_data": b"x"}
    assert reason_of(client.derive_key, enums.ObjectType.SYMMETRIC_KEY, [key], enums.DerivationMethod.HMAC, how,
                     cryptographic_length=128, cryptographic_algorithm=Algorithm.AES) == "OPERATION_NOT_SUPPORTED"
    assert reason_of(client.create, Algorithm.TRIPLE_DES, 168) == "INVALID_FIELD"
    assert reason_of(client.create_key_pair, Algorithm.RSA, 1024) == "INVALID_FIELD"
    assert state_of(client, key) == "PRE_ACTIVE"
