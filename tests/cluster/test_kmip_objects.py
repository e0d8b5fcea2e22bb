"""KMIP's operations that make, fetch and end objects, in the forms of 1.x and of 2.x."""

import datetime
import hashlib
import os
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness.kmip import (certificate, key_block, material_of, opaque_object, operation, payload_of, refused,
                          secret_data, symmetric_key)
from harness.rpc import pb
from harness.ttlv import Item, T, mask
from harness.waiting import unique

DER = serialization.Encoding.DER
DAY = 86400


@pytest.fixture(params=["1.4", "2.1"])
def client(kmip, request):
    return kmip.at(request.param)


def refused_as(client, in_1: str, in_2: str, words: str = ""):
    return refused(in_2 if client.is_version_2 else in_1, words)


def links(client, key: str) -> dict[str, str]:
    return {link["LinkType"]: link["LinkedObjectIdentifier"] for link in client.attributes(key, "Link").all("Link")}


def names(client, key: str) -> list[str]:
    return [name["NameValue"] for name in client.attributes(key, "Name").all("Name")]


def self_signed() -> bytes:
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=orders")
    start = datetime.datetime(2020, 1, 1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 5, start, start + datetime.timedelta(days=1))
    return builder.sign(key, hashes.SHA256()).public_bytes(DER)


# ---- Create and Get

@pytest.mark.parametrize("version", ["1.0", "1.4", "2.1"])
def test_a_created_key_comes_back_raw_and_with_nothing_else(kmip, version):
    client = kmip.at(version)
    key = client.create(CryptographicLength=192)
    got = client.call("Get", UniqueIdentifier=key)
    material = material_of(got)
    assert len(material) == 24
    assert got.value == [T.ObjectType("SymmetricKey"), T.UniqueIdentifier(key), symmetric_key(material)]
    assert client.attributes(key, "Digest")["Digest"]["DigestValue"] == hashlib.sha256(material).digest()


def test_an_item_without_an_identifier_acts_on_the_object_just_made(client):
    template = client.template(CryptographicAlgorithm="AES", CryptographicLength=128)
    results = client.batch(operation("Create", T.ObjectType("SymmetricKey"), template), operation("Activate"),
                           operation("Get"))
    key, = {payload_of(result)["UniqueIdentifier"] for result in results}
    assert len(results) == 3 and client.state(key) == "Active"


def test_create_refuses_what_it_cannot_honour(client):
    aes = client.template(CryptographicAlgorithm="AES", CryptographicLength=128)
    with refused_as(client, "InvalidField", "InvalidObjectType"):
        client.call("Create", T.ObjectType("PrivateKey"), aes)
    with refused("InvalidField", "two different values for ObjectType"):
        client.create(ObjectType="SecretData")
    with refused("FeatureNotSupported", "templates"):
        client.call("Create", T.ObjectType("SymmetricKey"),
                    T.TemplateAttribute(T.Name(NameValue="usual", NameType="UninterpretedTextString")))
    with refused("InvalidField", "Offset"):
        client.call("Create", T.ObjectType("SymmetricKey"), aes, Offset=5)


def test_create_offers_only_software_storage(kmip):
    client = kmip.at("2.1")
    request = [T.ObjectType("SymmetricKey"), client.template(CryptographicAlgorithm="AES", CryptographicLength=128)]
    client.call("Create", request, ProtectionStorageMasks={"ProtectionStorageMask": ["Hardware", "Software"]})
    with refused("ProtectionStorageUnavailable"):
        client.call("Create", request, ProtectionStorageMasks={"ProtectionStorageMask": "Hardware"})


def test_a_name_belongs_to_one_object(client):
    name = unique("name")
    client.create(Name=name)
    with refused_as(client, "InvalidField", "NonUniqueNameAttribute"):
        client.create(Name=name)
    with refused_as(client, "IllegalOperation", "NonUniqueNameAttribute"):
        client.add_attribute(client.create(), Name=name)


def test_a_pair_is_two_linked_objects_with_common_and_own_attributes(client):
    private, public = client.create_pair(
        CryptographicAlgorithm="ECDSA", CryptographicDomainParameters={"RecommendedCurve": "P_256"},
        ContactInformation="both", ObjectGroup="pairs", private={"ContactInformation": "own", "ObjectGroup": "mine"})
    assert links(client, private) == {"PublicKeyLink": public}
    assert links(client, public) == {"PrivateKeyLink": private}

    asked = ["ObjectType", "ContactInformation", "ObjectGroup"]
    assert client.attributes(private, *asked).plain() == dict(zip(asked, ["PrivateKey", "own", ["mine", "pairs"]]))
    assert client.attributes(public, *asked).plain() == dict(zip(asked, ["PublicKey", "both", "pairs"]))

    loaded = serialization.load_der_private_key(client.get(private, "PKCS_8"), None).public_key()
    assert loaded.public_bytes(DER, serialization.PublicFormat.SubjectPublicKeyInfo) == client.get(public, "X_509")
    client.activate(private)
    assert client.state(public) == "PreActive"


def test_get_gives_the_format_that_is_asked_for_or_refuses(client):
    material = os.urandom(16)
    key = client.register(symmetric_key(material))
    assert client.get(key, "TransparentSymmetricKey") == T.KeyMaterial(Key=material)
    with refused("KeyFormatTypeNotSupported"):
        client.get(key, "PKCS_8")
    with refused("KeyCompressionTypeNotSupported"):
        client.call("Get", UniqueIdentifier=key, KeyCompressionType=2)
    with refused("FeatureNotSupported", "wrap"):
        client.call("Get", UniqueIdentifier=key, KeyWrappingSpecification={"WrappingMethod": "Encrypt"})


@pytest.mark.parametrize("attribute, reason", [({"Sensitive": True}, "Sensitive"),
                                               ({"Extractable": False}, "NotExtractable")])
def test_get_is_refused_with_a_reason_that_the_version_knows(kmip, attribute, reason):
    key = kmip.create(**attribute)
    for version, expected in [("1.3", "PermissionDenied"), ("1.4", reason), ("2.1", reason)]:
        with refused(expected):
            kmip.at(version).get(key)


def test_a_public_key_is_withheld_only_by_its_own_attributes(kmip):
    curve = {"CryptographicAlgorithm": "ECDSA", "CryptographicLength": 256}
    private, public = kmip.create_pair(**curve, Sensitive=True, Extractable=False)
    assert serialization.load_der_public_key(kmip.get(public, "X_509")).key_size == 256
    for withheld in (private, kmip.create_pair(**curve, public={"Sensitive": True})[1]):
        with refused("Sensitive"):
            kmip.get(withheld)


def test_a_role_that_forbids_export_gets_only_public_objects_back(make_kmip):
    client = make_kmip(forbid_export=True)
    private, public = client.create_pair(CryptographicAlgorithm="ECDSA", CryptographicLength=256)
    key = client.create(Extractable=True)
    replacement = client.call("ReKey", client.template(Extractable=True), UniqueIdentifier=key)["UniqueIdentifier"]
    for secret in [key, replacement, private, client.register(secret_data(b"a")), client.register(opaque_object(b"a"))]:
        with refused("NotExtractable"):
            client.get(secret)

    der = self_signed()
    assert client.get(client.register(certificate(der))) == der
    assert serialization.load_der_public_key(client.get(public, "X_509")).key_size == 256


# ---- Register

def every_kind() -> list[Item]:
    pair = ec.generate_private_key(ec.SECP256R1())
    private = pair.private_bytes(DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    public = pair.public_key().public_bytes(DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    return [
        symmetric_key(os.urandom(32)),
        symmetric_key(os.urandom(32), "HMAC_SHA256"),
        T.SymmetricKey(key_block({"Key": os.urandom(16)}, "TransparentSymmetricKey", "AES", 128)),
        T.PrivateKey(key_block(private, "PKCS_8", "ECDSA", 256)),
        T.PublicKey(key_block(public, "X_509", "ECDSA", 256)),
        T.PublicKey(key_block({"Modulus": 2**2047 + 1, "PublicExponent": 65537}, "TransparentRSAPublicKey", "RSA",
                              2048)),
        secret_data(os.urandom(96), "Seed"),
        opaque_object(b"\0any bytes\0"),
        certificate(self_signed()),
    ]


def test_get_returns_each_kind_of_object_as_it_was_registered(client):
    for thing in every_kind():
        key = client.register(thing)
        got = client.call("Get", UniqueIdentifier=key)
        assert got.value == [T.ObjectType(thing.tag), T.UniqueIdentifier(key), thing]


def test_a_transparent_ec_key_has_the_format_that_the_version_knows(kmip):
    def public_key(key_format: str) -> Item:
        point = {"RecommendedCurve": "P_256", "QString": b"\4" + bytes(64)}
        return T.PublicKey(key_block(point, key_format, "ECDSA", 256))

    old, new = kmip.at("1.2"), kmip.at("2.1")
    key = old.register(public_key("TransparentECDSAPublicKey"))
    assert old.call("Get", UniqueIdentifier=key)["PublicKey"] == public_key("TransparentECDSAPublicKey")
    assert new.attributes(key, "KeyFormatType")["KeyFormatType"] == "TransparentECPublicKey"
    for asked in (None, "TransparentECPublicKey"):
        got = new.call("Get", UniqueIdentifier=key, KeyFormatType=asked)
        assert got["PublicKey"] == public_key("TransparentECPublicKey")
    with refused("KeyFormatTypeNotSupported"):
        new.get(key, "TransparentECPrivateKey")

    key = new.register(public_key("TransparentECPublicKey"))
    with refused("KeyFormatTypeNotSupported", "later version"):
        old.get(key)
    assert old.get(key, "TransparentECDSAPublicKey") == new.get(key)


def test_what_a_key_block_says_becomes_attributes(client):
    beside = client.template(x_inner="a") if client.is_version_2 else client.attribute(x_inner="a")
    block = T.KeyBlock(T.KeyFormatType("Raw"), T.KeyCompressionType(1), T.KeyValue(T.KeyMaterial(bytes(16)), beside),
                       CryptographicAlgorithm="AES", CryptographicLength=128)
    key = client.register(T.SymmetricKey(block), CryptographicLength=128)
    assert client.attributes(key, "CryptographicAlgorithm", "CryptographicLength", "x-inner").plain() == {
        "CryptographicAlgorithm": "AES", "CryptographicLength": 128, "x-inner": "a"}
    assert client.call("Get", UniqueIdentifier=key)["SymmetricKey"] == symmetric_key(bytes(16))


def test_register_stores_nothing_that_it_does_not_understand(client):
    group = unique("group")
    wrapped = T.KeyBlock(KeyFormatType="Raw", KeyValue=bytes(24), KeyWrappingData={"WrappingMethod": "Encrypt"})
    with refused("FeatureNotSupported", "wrapped"):
        client.register(T.SymmetricKey(wrapped), ObjectGroup=group)
    with refused("InvalidField", "KeyMaterial is empty"):
        client.register(T.SymmetricKey(key_block(b"", "Raw", "AES", 256)), ObjectGroup=group)
    with refused("InvalidField", "two different values for CryptographicLength"):
        client.register(symmetric_key(bytes(16)), CryptographicLength=256, ObjectGroup=group)
    with refused("InvalidField", "SecretData"):
        client.call("Register", T.ObjectType("SecretData"), client.template(ObjectGroup=group), opaque_object(b"a"))
    with refused_as(client, "InvalidField", "InvalidObjectType"):
        client.register(T.SplitKey(SplitKeyParts=2), ObjectGroup=group)
    assert client.locate(ObjectGroup=group) == []


# ---- States

def test_a_key_goes_through_its_states_and_never_back(client):
    key = client.create(active=True)
    material = client.get(key)
    for step in (client.activate, client.destroy):
        with refused_as(client, "PermissionDenied", "WrongKeyLifecycleState"):
            step(key)

    client.revoke(key, "Superseded")
    assert client.state(key) == "Deactivated"
    with refused_as(client, "PermissionDenied", "WrongKeyLifecycleState"):
        client.activate(key)

    reason = {"RevocationReasonCode": "CACompromise", "RevocationMessage": "stolen"}
    client.call("Revoke", UniqueIdentifier=key, RevocationReason=reason, CompromiseOccurrenceDate=6)
    assert client.attributes(key, "State", "RevocationReason", "CompromiseOccurrenceDate").plain() == {
        "State": "Compromised", "RevocationReason": reason, "CompromiseOccurrenceDate": 6}
    assert client.get(key) == material

    client.destroy(key)
    assert client.state(key) == "DestroyedCompromised"


OPERATIONS_ON_AN_OBJECT = ["Get", "Check", "Activate", "Destroy", "ReKey"]


def test_a_destroyed_object_has_only_its_attributes_left(client):
    name = unique("name")
    key = client.create(Name=name)
    client.destroy(key)
    assert client.state(key) == "Destroyed" and client.locate(Name=name) == []
    for name in OPERATIONS_ON_AN_OBJECT:
        with refused_as(client, "ItemNotFound", "ObjectDestroyed"):
            client.call(name, UniqueIdentifier=key)


def test_an_identifier_that_no_object_has_is_not_found(client):
    absent = client.create()[:-32] + "0" * 32
    for identifier in (absent, "17"):
        for name in [*OPERATIONS_ON_AN_OBJECT, "GetAttributes", "GetAttributeList"]:
            with refused_as(client, "ItemNotFound", "ObjectNotFound"):
                client.call(name, UniqueIdentifier=identifier)


def test_check_looks_at_the_mask_the_state_and_the_lease(client):
    key = client.create(CryptographicUsageMask="Decrypt")
    with refused_as(client, "PermissionDenied", "WrongKeyLifecycleState"):
        client.call("Check", UniqueIdentifier=key, CryptographicUsageMask="Decrypt")

    client.activate(key)
    lease = client.attributes(key, "LeaseTime")["LeaseTime"]
    passed = client.call("Check", UniqueIdentifier=key, UsageLimitsCount=10**12, CryptographicUsageMask="Decrypt",
                         LeaseTime=lease)
    assert passed.plain() == {"UniqueIdentifier": key}
    with refused_as(client, "PermissionDenied", "IncompatibleCryptographicUsageMask"):
        client.call("Check", UniqueIdentifier=key, CryptographicUsageMask="Encrypt Decrypt")
    with refused("PermissionDenied", "LeaseTime"):
        client.call("Check", UniqueIdentifier=key, LeaseTime=lease + 1)


def test_check_refuses_a_key_that_an_operator_has_disabled(cluster, kmip):
    key = kmip.create(active=True)
    cluster.kmsctl("key", "disable", key)
    with refused("WrongKeyLifecycleState", "disabled"):
        kmip.at("2.1").call("Check", UniqueIdentifier=key)


def test_a_failed_check_keeps_the_next_item_from_the_object(kmip):
    name = unique("name")
    kmip.create(Name=name, active=True)
    results = kmip.batch(operation("Locate", kmip.attribute(Name=name)),
                         operation("Check", CryptographicUsageMask="Sign"), operation("Get"),
                         BatchErrorContinuationOption="Continue")
    assert [result["ResultStatus"] for result in results] == ["Success", "OperationFailed", "OperationFailed"]


# ---- Re-key

def test_rekey_moves_the_names_to_new_material_and_links_the_two(client):
    first, second = unique("name"), unique("name")
    old = client.create(active=True, Name=[first, second], CryptographicLength=128, x_owner="tapes", x_shelf=1)
    material = client.get(old)
    new = client.call("ReKey", T.UniqueIdentifier(old), client.template(x_shelf=2))["UniqueIdentifier"]

    assert (names(client, old), names(client, new), client.locate(Name=first)) == ([], [first, second], [new])
    assert (links(client, old), links(client, new)) == ({"ReplacementObjectLink": new}, {"ReplacedObjectLink": old})
    assert client.attributes(new, "State", "Fresh", "CryptographicUsageMask", "x-owner", "x-shelf").plain() == {
        "State": "Active", "Fresh": True, "CryptographicUsageMask": mask("Encrypt Decrypt"), "x-owner": "tapes",
        "x-shelf": 2}
    assert client.state(old) == "Active" and client.get(old) == material
    assert len(client.get(new)) == 16 and client.get(new) != material

    third = unique("name")
    newest = client.call("ReKey", T.UniqueIdentifier(new), client.template(Name=third))["UniqueIdentifier"]
    assert names(client, newest) == [first, second, third]
    assert links(client, new) == {"ReplacedObjectLink": old, "ReplacementObjectLink": newest}
    assert links(client, newest) == {"ReplacedObjectLink": new}


@pytest.mark.parametrize("offset, state", [(None, "Deactivated"), (0, "Active"), (DAY, "PreActive")])
def test_rekey_copies_the_dates_or_moves_them_by_the_offset(client, offset, state):
    dates = {"ActivationDate": DAY, "ProcessStartDate": 2 * DAY, "ProtectStopDate": 30 * DAY,
             "DeactivationDate": 40 * DAY}
    old = client.create(**dates)
    client.revoke(old, "KeyCompromise")
    before = int(time.time())
    new = client.call("ReKey", UniqueIdentifier=old, Offset=offset)["UniqueIdentifier"]

    found = client.attributes(new)
    shift = found["ActivationDate"] - DAY
    assert shift == 0 if offset is None else before <= found["ActivationDate"] - offset <= time.time()
    assert {name: found[name] - shift for name in dates} == dates
    assert found["State"] == state and "RevocationReason" not in found and "CompromiseDate" not in found


def test_rekey_keeps_the_order_of_values_after_an_index_was_used_again(kmip):
    gcm, cbc = {"BlockCipherMode": "GCM"}, {"BlockCipherMode": "CBC"}
    old = kmip.create(CryptographicParameters=[{"BlockCipherMode": "CTR"}, cbc])
    kmip.call("DeleteAttribute", UniqueIdentifier=old, AttributeName="Cryptographic Parameters")
    kmip.add_attribute(old, CryptographicParameters=gcm)
    new = kmip.call("ReKey", UniqueIdentifier=old)["UniqueIdentifier"]
    for key in (old, new):
        found = kmip.call("GetAttributes", UniqueIdentifier=key, AttributeName="Cryptographic Parameters")
        assert found.items("Attribute") == [kmip.attribute(CryptographicParameters=gcm),
                                            kmip.attribute(CryptographicParameters=cbc, index=1)]


def test_rekey_of_a_shared_key_leaves_the_name_in_its_owners_scope(make_kmip):
    owner = make_kmip()
    old = owner.create(Name="orders")

    def sharer(*grants: str):
        return make_kmip(rules=[pb.Rule(operations=grants, keys=[f"kmip.{owner.scope}.*"])])

    with refused("PermissionDenied", "key.create"):
        sharer("key.describe", "object.update").call("ReKey", UniqueIdentifier=old)
    assert owner.locate(Name="orders") == [old]
    new = sharer("key.describe", "object.update", "key.create").call("ReKey", UniqueIdentifier=old)["UniqueIdentifier"]
    assert owner.locate(Name="orders") == [new]


@pytest.mark.parametrize("flag, locked, reason", [("Extractable", False, "NotExtractable"),
                                                  ("Sensitive", True, "Sensitive")])
def test_rekey_cannot_put_an_exportable_key_in_the_place_of_one_that_is_not(client, flag, locked, reason):
    name = unique("name")
    old = client.create(Name=name, **{flag: locked})
    with refused("PermissionDenied", "neither can its replacement"):
        client.call("ReKey", T.UniqueIdentifier(old), client.template(**{flag: not locked}))
    assert client.locate(Name=name) == [old]

    # A replacement may be as strict as the key was, or stricter.
    for key in (old, client.create()):
        new = client.call("ReKey", T.UniqueIdentifier(key), client.template(**{flag: locked}))["UniqueIdentifier"]
        with refused(reason):
            client.get(new)


def test_a_key_is_replaced_only_once(kmip):
    old = kmip.create()
    new = kmip.call("ReKey", UniqueIdentifier=old)["UniqueIdentifier"]
    with refused("PermissionDenied", "replaced already"):
        kmip.call("ReKey", UniqueIdentifier=old)
    assert links(kmip, old) == {"ReplacementObjectLink": new}


def test_a_refused_rekey_leaves_the_old_key_as_it_was(client):
    name = unique("name")
    old = client.create(Name=name, ActivationDate=-2**63, DeactivationDate=2**63 - 1)
    with refused("InvalidField", "out of range"):
        client.call("ReKey", UniqueIdentifier=old, Offset=1)
    with refused("InvalidField"):
        client.call("ReKey", T.UniqueIdentifier(old), client.template(CryptographicLength=100))
    assert names(client, old) == [name] and links(client, old) == {}
    with refused_as(client, "PermissionDenied", "InvalidObjectType"):
        client.call("ReKey", UniqueIdentifier=client.register(secret_data(b"word")))
